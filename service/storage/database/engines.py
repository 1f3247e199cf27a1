"""Connecting to SQLite and to PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import SecretStr
from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from service.core.problems import StartError
from service.storage.database.columns import from_postgres_json, postgres_json, strict_json

_SERVER_LOCK = int.from_bytes(b"julei")
# Either side learns within a minute that the other's machine is gone. That also frees the lock.
_POSTGRES_CLIENT = {
    "application_name": "julei",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "tcp_user_timeout": "60000",
}
_POSTGRES_WRITER = ("tcp_keepalives_idle = 30", "tcp_keepalives_interval = 10", "tcp_keepalives_count = 3")


def locate(configured: SecretStr | None, file: Path) -> URL:
    """JULEI_DATABASE_URL if it is set, or else SQLite in `file`."""
    if configured is None:
        return URL.create("sqlite", database=str(file))
    try:
        url = make_url(configured.get_secret_value())
    except (ArgumentError, ValueError):
        url = None
    # An unescaped @ would move the rest of the password into the host's name, and so into messages.
    if (
        url is None
        or url.drivername not in ("postgres", "postgresql", "postgresql+psycopg")
        or "@" in f"{url.host}{url.database}"
    ):
        raise StartError(
            "JULEI_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME, with any @ or / in the "
            "password written as %40 or %2F. Leave it unset for SQLite."
        )
    return url.set(drivername="postgresql+psycopg", query=_POSTGRES_CLIENT | dict(url.query))


def is_sqlite(url: URL) -> bool:
    return url.drivername == "sqlite"


def describe(url: URL) -> str:
    """Names the database, and never its password."""
    if is_sqlite(url):
        return f"the SQLite file {url.database}"
    return f"the PostgreSQL database '{url.database}' on {url.host or url.query.get('host', 'this machine')}"


def open_engine(url: URL, *, is_sole_writer: bool = False) -> Engine:
    """A sole writer holds PostgreSQL against other servers. For SQLite, the directory's lock does."""
    options: dict[str, Any] = {"json_serializer": strict_json, "hide_parameters": True}
    if not is_sqlite(url):
        options |= {"json_serializer": postgres_json, "json_deserializer": from_postgres_json}
    if is_sole_writer:
        options |= {"pool_size": 1, "max_overflow": 0}
    try:
        engine = create_engine(url, **options)
    except ImportError:
        raise StartError("JULEI_DATABASE_URL needs the postgres extra: install julei[postgres].") from None
    if is_sqlite(url):
        event.listen(engine, "connect", _configure_sqlite)
    elif is_sole_writer:
        event.listen(engine, "connect", _lock_postgres)
    return engine


@contextmanager
def explaining_faults(url: URL) -> Iterator[None]:
    """For starting and for commands: a database's error becomes a message for the admin."""
    try:
        yield
    except DBAPIError as error:
        reason = " ".join(str(error.orig).split())
        raise StartError(f"Cannot use {describe(url)}: {reason}") from None


def _configure_sqlite(connection: Any, _record: object) -> None:
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _lock_postgres(connection: Any, _record: object) -> None:
    """The lock lasts as long as the connection that writes, so no write is ever made without it."""
    from psycopg import OperationalError
    from psycopg.errors import LockNotAvailable

    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise OperationalError(f"its encoding is {encoding}. Create it with --encoding=UTF8.")
    for setting in _POSTGRES_WRITER:
        connection.execute(f"SET {setting}")
    connection.execute("SET LOCAL lock_timeout = '2s'")  # A killed server's connection takes a moment to end.
    try:
        connection.execute("SELECT pg_advisory_lock(%s)", [_SERVER_LOCK])
    except LockNotAvailable:
        raise OperationalError("another Julei server is using it. Stop that one first.") from None
    connection.commit()
