"""Uploaded tables: receiving, reading, storing and serving them."""
