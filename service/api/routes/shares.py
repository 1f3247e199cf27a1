"""Sharing a dataset or a job, read-only. `docs/users.md` states what each reveals."""

from datetime import datetime
from itertools import product
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from gpu_kernels import InputError
from service.accounts.tables import User
from service.analyses import load_spec
from service.api.dependencies import Auth, Caller, Services, UserInPath, record_in_path
from service.api.paging import Page
from service.core.problems import Note, ServiceError
from service.datasets.tables import DatasetRecord
from service.jobs.tables import JobRecord
from service.storage.records import Owned, Share

router = APIRouter(tags=["sharing"])


class Reader(BaseModel):
    user: str
    created_at: datetime


def _add_routes(table: type[Owned]) -> None:
    noun = table.noun
    path = f"/v1/{noun}s/{{{noun}_id}}/shares"
    own_record = record_in_path(noun, table.require)

    @router.put(path + "/{user}", name=f"share_{noun}")
    async def share(
        record: Annotated[Owned, own_record], user: UserInPath, caller: Caller, services: Services
    ) -> Reader:
        """Let a user read it, and name it in their own jobs. A job's table and figures show its rows."""
        return await services.database.write(_share, record, caller, user)

    @router.get(path, name=f"list_{noun}_shares")
    async def list_shares(record: Annotated[Owned, own_record], services: Services) -> Page[Reader]:
        """Whom you have shared it with."""
        return Page(items=await services.database.read(_readers, record), next=None)

    @router.delete(path + "/{user}", status_code=204, name=f"unshare_{noun}")
    async def unshare(
        record: Annotated[Owned, own_record], user: UserInPath, auth: Auth, services: Services
    ) -> None:
        """Withdraw a share at once. The user's unfinished jobs that read it are cancelled."""
        reader, lost = await services.database.write(_withdraw, record, user)
        for open_request, other in product(auth.open_requests, lost):
            if open_request.identity.user.id == reader.id and other.id in open_request.path:
                open_request.interrupt(other.not_found(other.id))
        why = Note(
            code="input_withdrawn", message=f"A {noun} that this job needs is no longer shared with you."
        )
        await services.dispatcher.cancel_readers({other.id for other in lost}, why, reader.id)


_add_routes(DatasetRecord)
_add_routes(JobRecord)


def _share(session: Session, record: Owned, owner: User, name: str) -> Reader:
    reader = User.require(session, name)
    if reader.id == owner.id:
        raise InputError("own_record", f"This {record.noun} is yours already. Name another user.")
    if isinstance(record, JobRecord):
        _require_sources_shared(session, record, reader)
    if not (share := session.get(Share, (record.id, reader.id))):
        session.add(share := Share(record_id=record.id, reader_id=reader.id, shared_by=owner.name))
        session.flush()
    return Reader(user=name, created_at=share.created_at)


def _sources(job: JobRecord) -> list[str]:
    """The ids of the datasets and jobs that its spec names."""
    return [record_id for record_id in load_spec(job.spec).references() if record_id]


def _require_sources_shared(session: Session, job: JobRecord, reader: User) -> None:
    """Sharing a job must not pass on what someone else shared with its owner."""
    for source_id in _sources(job):
        source = DatasetRecord.with_id(session, source_id) or JobRecord.with_id(session, source_id)
        if source is None or source.owner_id == job.owner_id:
            continue
        if not source.find_readable(session, reader.id, source_id):
            detail = (
                f"This job shows what is in {source.noun} {source_id}, which is not yours. "
                f"Ask its owner to share that with {reader.name} first."
            )
            raise ServiceError(403, "source_not_shared", detail)


def _readers(session: Session, record: Owned) -> list[Reader]:
    query = select(User.name, Share.created_at).where(
        Share.reader_id == User.id, Share.record_id == record.id
    )
    rows = session.execute(query.order_by(Share.created_at.desc()))
    return [Reader(user=name, created_at=moment) for name, moment in rows]


def _withdraw(session: Session, record: Owned, name: str) -> tuple[User, list[Owned]]:
    """Returns what the reader has lost: the record, and third parties' jobs that would still show it."""
    reader = User.require(session, name)
    if not session.get(Share, (record.id, reader.id)):
        raise ServiceError(404, "share_not_found", f"This {record.noun} is not shared with {name}.")
    query = select(JobRecord).where(Share.record_id == JobRecord.id, Share.reader_id == reader.id)
    shared_jobs = session.scalars(query).all()
    lost: list[Owned] = [record]
    for source in lost:  # It grows, as jobs build on jobs.
        borrowers = [job for job in shared_jobs if job.owner_id != source.owner_id and job not in lost]
        lost += [job for job in borrowers if source.id in _sources(job)]
        session.delete(session.get_one(Share, (source.id, reader.id)))
    return reader, lost
