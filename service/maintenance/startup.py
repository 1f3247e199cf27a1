"""Opening the database at start, and bringing the data directory into line with it."""

import errno
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.core.problems import StartError
from service.core.settings import Settings
from service.datasets.tables import DatasetRecord
from service.jobs.tables import JobRecord
from service.maintenance.expiry import note_all_used
from service.maintenance.storage_id import ensure_storage_id, require_same_storage_id
from service.storage import intent_markers
from service.storage.database import Database
from service.storage.database.engines import describe, explaining_faults, locate
from service.storage.database.schema import migrate, rebuilding, revision_of
from service.storage.directory import FORMAT, DataDirectory, folder_size, named_folders, remove
from service.storage.tables import ResultSize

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
        directory.reserve.shrink_if_full()  # On a full disk, SQLite needs room even to read.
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
    for job_id in results.difference(session.scalars(select(ResultSize.job_id))):  # 0.1.0 kept no sizes.
        if (folder := directory.jobs / job_id).exists():
            session.add(ResultSize(job_id=job_id, size_bytes=folder_size(folder)))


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
