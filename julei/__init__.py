"""Julei, a GPU-backed clustering service."""
