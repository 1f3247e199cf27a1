"""The data directory and the database, and keeping the two consistent."""
