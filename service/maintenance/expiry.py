"""Datasets and jobs that nobody has used for JULEI_EXPIRE_DAYS."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import Connection, delete, func, insert, literal, select
from sqlalchemy.orm import Session

from service.datasets.tables import DatasetRecord
from service.jobs.schemas import UNFINISHED
from service.jobs.tables import JobRecord
from service.storage.database import UtcTime, now
from service.storage.tables import LastUse

Expiring = type[DatasetRecord] | type[JobRecord]

_IDS_AT_ONCE = 1000


def save_uses(session: Session, record_ids: Iterable[str]) -> None:
    """Using a job uses its dataset, which its tables and figures are made from."""
    ids, moment = list(record_ids), now()
    for start in range(0, len(ids), _IDS_AT_ONCE):
        batch = set(ids[start : start + _IDS_AT_ONCE])
        datasets = select(JobRecord.dataset_id).where(JobRecord.id.in_(batch))
        batch.update(filter(None, session.scalars(datasets).all()))
        session.execute(delete(LastUse).where(LastUse.record_id.in_(batch)))
        session.execute(insert(LastUse), [{"record_id": record_id, "used_at": moment} for record_id in batch])


def note_unfinished_used(session: Session) -> None:
    """So that a job's time counts from its end, however long it took."""
    save_uses(session, session.scalars(select(JobRecord.id).where(JobRecord.state.in_(UNFINISHED))))


def note_all_used(connection: Connection) -> None:
    """For records from a version that kept no track: nothing says that they went unused."""
    for kind in (DatasetRecord, JobRecord):
        untracked = select(kind.id, literal(now(), UtcTime)).where(kind.id.not_in(select(LastUse.record_id)))
        connection.execute(insert(LastUse).from_select(["record_id", "used_at"], untracked))


def forget_deleted(session: Session) -> None:
    is_deleted = [
        ~select(kind.id).where(kind.id == LastUse.record_id).exists() for kind in (DatasetRecord, JobRecord)
    ]
    session.execute(delete(LastUse).where(*is_deleted))


def unused_since(session: Session, kind: Expiring, moment: datetime) -> list[tuple[str, str]]:
    """Each one's owner and id."""
    query = (
        select(kind.owner_id, kind.id)
        .outerjoin(LastUse, LastUse.record_id == kind.id)
        .where(func.coalesce(LastUse.used_at, kind.created_at) < moment)
    )
    if kind is JobRecord:
        query = query.where(JobRecord.state.not_in(UNFINISHED))
    return [(owner_id, record_id) for owner_id, record_id in session.execute(query)]
