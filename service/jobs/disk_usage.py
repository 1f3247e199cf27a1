"""What each user stores, as a running total in `User.stored_bytes`, so that no request sums their records.

A job's hard link to its dataset's file is free while the dataset exists. After that, each user whose jobs
keep the file is charged for it once.
"""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, bindparam, event, func, select, update
from sqlalchemy.orm import Session

from service.accounts.tables import User
from service.datasets.storage import storage_in
from service.datasets.tables import DatasetRecord
from service.jobs.schemas import UNFINISHED
from service.jobs.tables import JobRecord
from service.storage.directory import folder_size

_CHARGE = (
    update(User)
    .where(User.id == bindparam("owner"))
    .values(stored_bytes=User.stored_bytes + bindparam("size"))
)
_STORED = select(User.stored_bytes).where(User.id == bindparam("owner"))
# An estimate includes the spec, which is stored already.
_RESERVED = select(func.sum(JobRecord.estimate["disk_bytes"].as_float() - JobRecord.size_bytes)).where(
    JobRecord.state.in_(UNFINISHED)
)
_RESERVED_BY_OWNER = _RESERVED.where(JobRecord.owner_id == bindparam("owner"))
# The files of deleted datasets that each user's jobs keep.
_KEPT_FILES = (
    select(JobRecord.owner_id, func.max(JobRecord.linked_bytes))
    .where(
        JobRecord.linked_bytes > 0,
        ~select(DatasetRecord.id).where(DatasetRecord.id == JobRecord.dataset_id).exists(),
    )
    .group_by(JobRecord.dataset_id, JobRecord.owner_id)
)


def used_bytes(session: Session, owner_id: str) -> int:
    """A user's datasets and jobs, and what their unfinished jobs are expected to write."""
    return sum(
        int(session.scalar(query, {"owner": owner_id}) or 0) for query in (_STORED, _RESERVED_BY_OWNER)
    )


def reserved_bytes(session: Session) -> int:
    """What everyone's unfinished jobs are expected to write."""
    return int(session.scalar(_RESERVED) or 0)


def charge(connection: Connection, owner_id: str, size: int) -> None:
    if size:
        connection.execute(_CHARGE, {"owner": owner_id, "size": size})


def result_sizes(folder: Path, dataset_folder: Path) -> tuple[int, int]:
    """The bytes of a job's own files, and of its hard links to the dataset's."""
    linked = 0
    with suppress(FileNotFoundError):  # The dataset was deleted.
        shared = storage_in(dataset_folder).path.stat()
        linked = shared.st_size * sum(os.path.samestat(path.stat(), shared) for path in folder.iterdir())
    return folder_size(folder) - linked, linked


def recount(session: Session) -> None:
    """Sum every user's records again: at start, and after a bulk delete, which fires no events."""
    totals = Counter[str]()
    sums = (
        select(table.owner_id, func.sum(table.size_bytes)).group_by(table.owner_id)
        for table in (DatasetRecord, JobRecord)
    )
    for query in (*sums, _KEPT_FILES):
        for owner_id, size in session.execute(query):
            totals[owner_id] += int(size)
    for owner_id, stored in session.execute(select(User.id, User.stored_bytes)).all():
        charge(session.connection(), owner_id, totals[owner_id] - stored)


@event.listens_for(DatasetRecord, "after_delete")
def _refund_dataset(_mapper: object, connection: Connection, dataset: DatasetRecord) -> None:
    charge(connection, dataset.owner_id, -dataset.size_bytes)
    for owner_id, size in connection.execute(_KEPT_FILES.where(JobRecord.dataset_id == dataset.id)).all():
        charge(connection, owner_id, size)


@event.listens_for(JobRecord, "after_delete")
def _refund_job(_mapper: object, connection: Connection, job: JobRecord) -> None:
    dataset = select(DatasetRecord.id).filter_by(id=job.dataset_id)
    links = select(JobRecord.id).filter_by(dataset_id=job.dataset_id, owner_id=job.owner_id)
    holders = dataset.exists() | links.where(JobRecord.linked_bytes > 0).exists()
    was_last_link = job.linked_bytes > 0 and not connection.scalar(select(holders))
    charge(connection, job.owner_id, -job.size_bytes - was_last_link * job.linked_bytes)
