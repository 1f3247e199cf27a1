"""Opening the database at start, and bringing the data directory into line with it."""

import errno
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from service.core.problems import StartError
from service.core.settings import Settings
from service.datasets.tables import DatasetRecord
from service.jobs.disk_usage import recount, result_sizes
from service.jobs.schemas import abridged
from service.jobs.tables import JobRecord, fields_from_spec
from service.maintenance.expiry import note_all_used
from service.maintenance.storage_id import ensure_storage_id, require_same_storage_id
from service.storage import intent_markers
from service.storage.database import Database
from service.storage.database.engines import describe, explaining_faults, locate
from service.storage.database.schema import migrate, rebuilding, revision_of
from service.storage.directory import FORMAT, DataDirectory, named_folders, remove

log = logging.getLogger(__name__)


@asynccontextmanager
async def opened_database(settings: Settings, directory: DataDirectory) -> AsyncIterator[Database]:
    url = locate(settings.database_url, directory.database)
    with closing(Database(url, directory.reserve)) as database:
        try:
            with explaining_faults(url):
                _migrate(database, directory)
                await database.write(_reconcile, directory)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise StartError(f"The disk of {directory.root} is full. Free a few megabytes.") from error
        yield database


def _migrate(database: Database, directory: DataDirectory) -> None:
    if directory.read_metadata():
        directory.reserve.shrink_if_full()  # On a full disk, SQLite needs space even to read.
    require_same_storage_id(directory, database.engine)
    with rebuilding(database.engine) as connection:
        if (revision := revision_of(connection)) != FORMAT:
            if revision:
                log.info("Migrating the storage from format %s to %s.", revision, FORMAT)
            migrate(connection)
            note_all_used(connection)
        storage_id = ensure_storage_id(connection)
    directory.write_metadata(storage_id, describe(database.url))
    directory.reserve.refill()


def _reconcile(session: Session, directory: DataDirectory) -> None:
    directory.finish_deleting()
    states = dict(session.execute(select(JobRecord.id, JobRecord.state)).all())
    for folder in named_folders(directory.jobs):
        if states.get(folder.name, "succeeded") != "succeeded":  # Renamed, and then the server died.
            remove(folder)
    results = {job_id for job_id, state in states.items() if state == "succeeded"}
    datasets, markers = set(session.scalars(select(DatasetRecord.id))), intent_markers.markers_left(directory)
    for parent, listed in ((directory.jobs, results), (directory.datasets, datasets)):
        remove(*(parent / marker.stem for marker in markers if marker.stem not in listed))
        _set_aside_unlisted(directory, parent, listed)
    intent_markers.clear(markers)
    _summarize_old_jobs(session, directory)
    recount(session)


def _summarize_old_jobs(session: Session, directory: DataDirectory) -> None:
    """Fill in the columns that jobs of 0.2.0 and earlier lack. One at a time, as a spec can be large."""
    connection = session.connection()
    read = select(JobRecord.spec, JobRecord.result).where(JobRecord.id == bindparam("job"))
    write = update(JobRecord).where(JobRecord.id == bindparam("job"))
    for job_id in connection.scalars(select(JobRecord.id).filter_by(dataset_id=None)).all():
        spec, result = connection.execute(read, {"job": job_id}).one()
        fields = fields_from_spec(spec)
        fields["brief_result"] = result and abridged(result)
        if (folder := directory.jobs / job_id).exists():
            size, fields["linked_bytes"] = result_sizes(folder, directory.datasets / spec["dataset"])
            fields["size_bytes"] += size
        connection.execute(write, {"job": job_id, **fields})


def _set_aside_unlisted(directory: DataDirectory, parent: Path, listed: set[str]) -> None:
    """The database may be an older copy of the right one. So a folder with no record is kept, and returns if
    its record does."""
    aside = directory.unlisted / parent.name
    for folder in named_folders(aside):
        if folder.name in listed and not (parent / folder.name).exists():
            folder.rename(parent / folder.name)
    for folder in named_folders(parent):
        if folder.name in listed:
            continue
        if any(folder.iterdir()):
            aside.mkdir(parents=True, exist_ok=True)
            folder.rename(aside / folder.name)
            log.warning(
                "The database does not list %s/%s, so it moved to %s.", parent.name, folder.name, aside
            )
        else:
            folder.rmdir()
