"""Keeping the data directory healthy: start-up checks, expiry, backups and `julei doctor`."""
