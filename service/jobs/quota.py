"""Enforcing each user's disk quota, and the free-disk floor.

Work is checked twice: beforehand, so that a refusal is quick, and in the transaction that records it. Writes
happen one at a time, so the second check holds however many requests run together.
"""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from service.accounts.tables import User
from service.core.settings import Settings
from service.datasets.tables import DatasetRecord
from service.jobs.disk_usage import charge, reserved_bytes, result_sizes, used_bytes
from service.jobs.schemas import Estimate
from service.jobs.tables import JobRecord, spec_bytes
from service.storage.database import Database
from service.storage.directory import DataDirectory
from service.storage.disk_limits import DiskLimits, floor_for

# For the headers of a job's `.npy` files.
_HEADER_BYTES = 16 * 128
_UPDATE_JOB = update(JobRecord).where(JobRecord.id == bindparam("job"))


def with_overhead(estimate: Estimate, spec: dict[str, Any]) -> Estimate:
    """Add what a job is charged beyond its arrays' values."""
    return {**estimate, "disk_bytes": estimate["disk_bytes"] + _HEADER_BYTES + spec_bytes(spec)}


class DiskQuota:
    def __init__(self, settings: Settings, directory: DataDirectory, database: Database) -> None:
        self._settings, self._directory, self._database = settings, directory, database
        self.floor = floor_for(settings, directory.root)
        self._uploading = Counter[str]()  # the bytes of each user's uploads in progress

    def limits(self, session: Session, owner_id: str) -> DiskLimits:
        own = session.scalar(select(User.max_disk_bytes).where(User.id == owner_id))
        quota = self._settings.user_disk if own is None else own
        used = 0 if quota is None else used_bytes(session, owner_id)
        return DiskLimits(self._directory, self.floor, reserved_bytes(session), quota, used)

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
        """Record a dataset whose files are written, if they fit. A retry gets the first try's record."""
        limits = self.limits(session, dataset.owner_id)
        if (stored := DatasetRecord.add_once(session, dataset)) is dataset:
            limits.require(dataset.size_bytes, "This dataset", written=dataset.size_bytes)
            charge(session.connection(), dataset.owner_id, dataset.size_bytes)
        return stored

    def can_hold(self, size: int) -> bool:
        """Whether an accepted job may start: another program may have used the space reserved for it."""
        try:
            return size <= self._directory.free_bytes() - self.floor
        except OSError:  # A network filesystem is unreachable, which must not stop the dispatcher.
            return False

    def record_result(self, session: Session, job_id: str, folder: Path) -> None:
        """Call it in the write that marks the job as succeeded, after that change."""
        # If the write is being run again, the folder has been published.
        folder = folder if folder.exists() else self._directory.jobs / job_id
        fields = (JobRecord.owner_id, JobRecord.dataset_id, JobRecord.estimate, JobRecord.size_bytes)
        owner_id, dataset_id, estimate, charged = session.execute(select(*fields).filter_by(id=job_id)).one()
        size, linked = result_sizes(folder, self._directory.datasets / str(dataset_id))
        if charged + size > estimate["disk_bytes"]:
            self.limits(session, owner_id).require_quota(size, "This job's result")
        connection = session.connection()
        connection.execute(_UPDATE_JOB, {"job": job_id, "size_bytes": charged + size, "linked_bytes": linked})
        charge(connection, owner_id, size)


class UploadReservation:
    """The quota that one upload in progress holds. A user's uploads share what is left."""

    def __init__(self, limits: DiskLimits, owner_id: str, uploading: Counter[str]) -> None:
        self.limits, self.size = limits, 0
        self._owner_id, self._uploading = owner_id, uploading

    def expect(self, size: int, *, written: int = 0) -> None:
        """The upload has at least `size` bytes, of which `written` are on the disk."""
        size, others = max(size, self.size), self._uploading[self._owner_id] - self.size
        replace(self.limits, used=self.limits.used + others).require(size, "This upload", written=written)
        self.size, self._uploading[self._owner_id] = size, others + size
