"""The SQL record, in SQLite or PostgreSQL."""

from service.storage.database.columns import Table, UtcTime, now
from service.storage.database.transactions import Database, DatabaseLostError, note_use

__all__ = ["Database", "DatabaseLostError", "Table", "UtcTime", "note_use", "now"]
