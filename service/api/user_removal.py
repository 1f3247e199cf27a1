"""Removing a user with everything that they own."""

import asyncio
from pathlib import Path

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from service.accounts.authentication import Authenticator
from service.accounts.tables import GrantRecord, Token, User
from service.core.problems import Note, ServiceError
from service.datasets.tables import DatasetRecord
from service.jobs.disk_usage import recount
from service.jobs.tables import JobRecord
from service.lifespan import AppState
from service.storage.directory import DataDirectory, remove
from service.storage.intent_markers import intent_marked

_SECONDS_FOR_OPEN_REQUESTS = 10


async def remove_with_data(user: User, auth: Authenticator, services: AppState) -> None:
    """The user is disabled already."""
    await _stop_activity(user, auth, services)
    ids = await services.database.read(_ids_of, user)
    why = Note(
        code="input_withdrawn", message="The owner of a dataset or job that this one needs was removed."
    )
    await services.dispatcher.cancel_readers(ids, why)
    async with intent_marked(services.directory, ids):
        folders = await auth.change(_delete_records, user, services.directory)
        await asyncio.to_thread(remove, *folders)
    await services.cluster.evict_deleted_datasets()


async def _stop_activity(user: User, auth: Authenticator, services: AppState) -> None:
    """Cancel their jobs, and wait for their open requests: one may yet add a dataset or a job."""
    dispatcher = services.dispatcher
    for _ in range(10 * _SECONDS_FOR_OPEN_REQUESTS):
        own = [job.id for job in dispatcher.queue.jobs.values() if job.owner_id == user.id]
        if not own and all(open_request.identity.user.id != user.id for open_request in auth.open_requests):
            return
        await asyncio.gather(asyncio.sleep(0.1), dispatcher.cancel(own))
    detail = f"{user.name} is now disabled, but a file of theirs is still being read. Retry in a while."
    raise ServiceError(409, "in_use", detail)


def _ids_of(session: Session, user: User) -> set[str]:
    tables = (DatasetRecord, JobRecord)
    return {id_ for table in tables for id_ in session.scalars(select(table.id).filter_by(owner_id=user.id))}


def _delete_records(session: Session, user: User, directory: DataDirectory) -> list[Path]:
    """Returns their folders. Shares, sessions and the record of issued tokens go by their foreign keys."""
    folders: list[Path] = []
    for table, parent in ((JobRecord, directory.jobs), (DatasetRecord, directory.datasets)):
        deleted = session.scalars(delete(table).filter_by(owner_id=user.id).returning(table.id))
        folders += [parent / record_id for record_id in deleted]
    session.execute(delete(GrantRecord).filter_by(owner_id=user.id))
    session.execute(delete(Token).filter_by(user_id=user.id))
    session.execute(delete(User).filter_by(id=user.id))
    recount(session)  # Other users' jobs may keep the files of these datasets.
    return folders
