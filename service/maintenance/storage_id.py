"""A data directory and its database share a random id, so that a mismatched pair is refused."""

from sqlalchemy import URL, Connection, delete, insert, inspect, select, table
from sqlalchemy.engine import Engine

from service.core.problems import StartError
from service.storage.database.engines import describe, is_sqlite
from service.storage.database.schema import revision_of
from service.storage.directory import STORAGE_ID, DataDirectory, named_folders, new_id
from service.storage.tables import StorageId


def require_same_storage_id(directory: DataDirectory, engine: Engine) -> None:
    """Changes nothing."""
    url, metadata = engine.url, directory.read_metadata()
    revision = storage_id = None
    has_records = False
    if not is_sqlite(url) or directory.database.exists():  # Connecting would create the file.
        with engine.connect() as connection:
            if revision := revision_of(connection):
                storage_id = _stored_id(connection)
                has_records = any(
                    connection.scalar(select(1).select_from(table(name)).limit(1))
                    for name in ("datasets", "jobs")
                )
    if metadata:
        if metadata[STORAGE_ID] != storage_id:
            raise _mismatch(directory, url, metadata["database"], is_empty=revision is None)
        return
    # No metadata: the directory is new, or from 0.1.0, or its first start was cut short.
    has_folders = bool(named_folders(directory.datasets) or named_folders(directory.jobs))
    if is_sqlite(url):
        if has_folders and revision is None:
            raise _mismatch(directory, url, "its own julei.db", is_empty=True)
    elif has_folders or directory.database.exists():
        raise _mismatch(directory, url, "its own julei.db", is_empty=revision is None)
    elif has_records:
        raise StartError(
            f"The files of {describe(url)} are not in {directory.root}. Nothing was changed. "
            "Pass the --data-dir that belongs to it, or use an empty database."
        )


def ensure_storage_id(connection: Connection, *, renew: bool = False) -> str:
    """The database's id, made if need be. Write it to the directory once this is committed."""
    if renew or not (storage_id := _stored_id(connection)):
        connection.execute(delete(StorageId))
        connection.execute(insert(StorageId).values(id=(storage_id := new_id())))
    return storage_id


def _stored_id(connection: Connection) -> str | None:
    has_table = inspect(connection).has_table(StorageId.__tablename__)
    return connection.scalar(select(StorageId.id)) if has_table else None


def _mismatch(directory: DataDirectory, url: URL, expected: str, *, is_empty: bool) -> StartError:
    return StartError(
        f"The data directory {directory.root} was last used with {expected}, but {describe(url)} "
        f"{'is missing or empty' if is_empty else 'belongs to another directory'}. Nothing was changed. "
        "Correct JULEI_DATABASE_URL or put the database back. To move to another database, use "
        "`julei backup` and `julei restore`. To start afresh, choose a new --data-dir."
    )
