"""Who holds how much of the disk.

Work is checked twice: beforehand, so that a refusal is quick, and in the transaction that records it. Writes
happen one at a time, so the second check holds however many requests run together.
"""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import Session

from service.accounts.tables import User
from service.core.settings import Settings
from service.datasets.tables import DatasetRecord
from service.jobs.schemas import UNFINISHED
from service.jobs.tables import JobRecord
from service.storage.database import Database
from service.storage.directory import DataDirectory, folder_size
from service.storage.disk_limits import DiskLimits, floor_for
from service.storage.tables import ResultSize

_PROMISED = select(func.sum(JobRecord.estimate["disk_bytes"].as_float())).where(
    JobRecord.state.in_(UNFINISHED)
)
_HELD = (
    select(func.sum(DatasetRecord.size_bytes)).where(DatasetRecord.owner_id == bindparam("owner")),
    select(func.sum(ResultSize.size_bytes)).join(JobRecord).where(JobRecord.owner_id == bindparam("owner")),
    _PROMISED.where(JobRecord.owner_id == bindparam("owner")),
)


def used_bytes(session: Session, owner_id: str) -> int:
    """A user's datasets and results, and what their unfinished jobs are expected to write."""
    return sum(int(session.scalar(part, {"owner": owner_id}) or 0) for part in _HELD)


class DiskQuota:
    def __init__(self, settings: Settings, directory: DataDirectory, database: Database) -> None:
        self._settings, self._directory, self._database = settings, directory, database
        self.floor = floor_for(settings, directory.root)
        self._uploading = Counter[str]()  # the bytes of each user's uploads in progress

    def limits(self, session: Session, owner_id: str) -> DiskLimits:
        own = session.scalar(select(User.max_disk_bytes).where(User.id == owner_id))
        quota = self._settings.user_disk if own is None else own
        used = 0 if quota is None else used_bytes(session, owner_id)
        promised = int(session.scalar(_PROMISED) or 0)
        return DiskLimits(self._directory, self.floor, promised, quota, used)

    @asynccontextmanager
    async def reservation(self, owner_id: str) -> AsyncIterator["UploadReservation"]:
        reservation = UploadReservation(
            await self._database.read(self.limits, owner_id), owner_id, self._uploading
        )
        try:
            yield reservation
        finally:
            self._uploading[owner_id] -= reservation.size

    def add_dataset(self, session: Session, dataset: DatasetRecord) -> DatasetRecord:
        """Record a dataset whose files are written, if they may stay. A retry gets the first try's record."""
        limits = self.limits(session, dataset.owner_id)
        if (stored := DatasetRecord.add_once(session, dataset)) is dataset:
            limits.require(dataset.size_bytes, "This dataset", written=dataset.size_bytes)
        return stored

    def can_hold(self, size: int) -> bool:
        """Whether an accepted job may start: another program may have taken the room that it was promised."""
        try:
            return size <= self._directory.free_bytes() - self.floor
        except OSError:  # A network filesystem is away. The dispatcher must outlast that.
            return False

    def record_result(self, session: Session, job_id: str, folder: Path) -> None:
        """Call it in the write that marks the job as succeeded, after that change."""
        # If the write is being run again, the folder has been published.
        size = folder_size(folder if folder.exists() else self._directory.jobs / job_id)
        owner_id, estimate = session.execute(
            select(JobRecord.owner_id, JobRecord.estimate).where(JobRecord.id == job_id)
        ).one()
        if size > estimate["disk_bytes"]:
            self.limits(session, owner_id).require_quota(size, "This job's result")
        session.add(ResultSize(job_id=job_id, size_bytes=size))


class UploadReservation:
    """One upload on its way in. A user's uploads share what is left of their quota, first come first."""

    def __init__(self, limits: DiskLimits, owner_id: str, uploading: Counter[str]) -> None:
        self.limits, self.size = limits, 0
        self._owner_id, self._uploading = owner_id, uploading

    def expect(self, size: int, *, written: int = 0) -> None:
        """The upload has at least `size` bytes, of which `written` are on the disk."""
        size, others = max(size, self.size), self._uploading[self._owner_id] - self.size
        replace(self.limits, used=self.limits.used + others).require(size, "This upload", written=written)
        self.size, self._uploading[self._owner_id] = size, others + size
