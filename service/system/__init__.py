"""Health, and what this server can do."""
