"""The SQL record, in SQLite or PostgreSQL."""

from service.storage.database.columns import Base, UtcTime, now
from service.storage.database.transactions import Database, DatabaseLostError, note_use

__all__ = ["Base", "Database", "DatabaseLostError", "UtcTime", "note_use", "now"]
