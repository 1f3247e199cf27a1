"""Migrating a database, and copying one into another."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import JSON, Connection, DateTime, Engine, MetaData, String, Table, func, select

from service.storage.database.columns import AnyText, UtcTime
from service.storage.directory import require_known_format

_ROWS_AT_ONCE = 200


@contextmanager
def rebuilding(engine: Engine) -> Iterator[Connection]:
    """One transaction that may change the tables themselves."""
    with engine.connect() as connection:
        if engine.name == "sqlite":
            # SQLite alters a table by dropping it, which would delete the rows that refer to it.
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
            connection.detach()
            # sqlite3 would otherwise commit each CREATE alone, and a crash would leave half a schema.
            connection.exec_driver_sql("BEGIN")
        yield connection
        connection.commit()


@contextmanager
def snapshot(engine: Engine) -> Iterator[Connection]:
    """Sees the database as it was at the first query, whatever is written meanwhile."""
    with engine.connect() as connection:
        if engine.name == "sqlite":
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        yield connection


def revision_of(connection: Connection) -> str | None:
    """None for a database that Julei has not used. Refuses one from a newer Julei."""
    if revision := MigrationContext.configure(connection).get_current_revision():
        require_known_format(revision, "The database")
    return revision


def migrate(connection: Connection, revision: str = "head") -> None:
    revision_of(connection)
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "service.storage:migrations")
    command.upgrade(config, revision)


def copy_records(source: Connection, target: Connection) -> None:
    """Fill an empty database. The tables are read from the source, so that any revision can be copied."""
    revision = revision_of(source)
    assert revision is not None
    migrate(target, revision)
    originals, copies = _tables(source), _tables(target)
    for name, table in copies.items():
        target.execute(table.delete())  # A migration may have added rows.
        rows = source.execute(select(originals[name]), execution_options={"yield_per": _ROWS_AT_ONCE})
        for batch in rows.mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in batch])
        if target.engine.name == "postgresql" and (counter := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(name, counter.name)
            target.execute(select(func.setval(sequence, func.max(counter))))


def _tables(connection: Connection) -> dict[str, Table]:
    """Each comes after those that it refers to."""
    portable: dict[Any, Any] = {String: AnyText(), DateTime: UtcTime(), JSON: JSON(none_as_null=True)}
    (metadata := MetaData()).reflect(connection)
    for column in (column for table in metadata.tables.values() for column in table.columns):
        column.type = next(
            (new for old, new in portable.items() if isinstance(column.type, old)), column.type
        )
    return {table.name: table for table in metadata.sorted_tables if table.name != "alembic_version"}
