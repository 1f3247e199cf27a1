"""The record of every job, and the changes of state that it allows."""

import json
from typing import Any, Self

from sqlalchemy import JSON, BigInteger, Index, UniqueConstraint, bindparam, delete, func, or_, select, update
from sqlalchemy.orm import Mapped, Session, column_property, mapped_column

from service.core.problems import Note, Problem, ServiceError
from service.datasets.tables import DatasetRecord
from service.jobs.policy.usage import Usage, UsageSample
from service.jobs.schemas import UNFINISHED, Estimate, Progress, abridged
from service.storage.database import Base
from service.storage.idempotency import Keyed
from service.workers.common.messages import ArrayInfo

# A smaller spec is not charged, like the rest of a job's record.
_LARGE_SPEC_BYTES = 10_000


def spec_bytes(spec: dict[str, Any]) -> int:
    """What a spec counts toward its owner's quota."""
    size = len(json.dumps(spec))
    return size if size >= _LARGE_SPEC_BYTES else 0


def fields_from_spec(spec: dict[str, Any]) -> dict[str, Any]:
    return {"dataset_id": spec["dataset"], "brief_spec": abridged(spec), "size_bytes": spec_bytes(spec)}


class JobRecord(Keyed):
    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("owner_id", "idempotency_key"),
        Index(None, "owner_id", "state"),
        Index(None, "dataset_id", "owner_id", "linked_bytes"),
    )
    noun = "job"

    state: Mapped[str] = mapped_column(default="queued", index=True)
    spec: Mapped[dict[str, Any]] = mapped_column(JSON)
    estimate: Mapped[Estimate] = mapped_column(JSON)
    attempts: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)  # the attempts whose worker died
    device: Mapped[str | None]
    resident: Mapped[bool | None]
    timings: Mapped[dict[str, float]] = mapped_column(JSON, default=dict)
    notes: Mapped[list[Note]] = mapped_column(JSON, default=list)
    error: Mapped[Problem | None] = mapped_column(JSON)
    result: Mapped[dict[str, Any] | None] = mapped_column(JSON)
    arrays: Mapped[dict[str, ArrayInfo]] = mapped_column(JSON, default=dict)
    # The fitted preparation, and whatever else `predict` needs beyond the arrays.
    model: Mapped[dict[str, Any] | None] = mapped_column(JSON, deferred=True)
    # Copied from `spec` and `result`, which can take megabytes, so that lists need not read those.
    dataset_id: Mapped[str | None] = mapped_column()
    brief_spec: Mapped[dict[str, Any] | None] = mapped_column(JSON)
    brief_result: Mapped[dict[str, Any] | None] = mapped_column(JSON)
    # Its own files and a large spec; and the dataset's file, if its folder has a hard link to that.
    size_bytes: Mapped[int] = mapped_column(BigInteger, server_default="0")
    linked_bytes: Mapped[int] = mapped_column(BigInteger, server_default="0")
    dataset_name: Mapped[str | None] = column_property(
        select(DatasetRecord.name).where(DatasetRecord.id == dataset_id).scalar_subquery()
    )

    @property
    def progress(self) -> Progress:
        """As far as the state tells. The dispatcher knows more of a running job."""
        if self.state == "succeeded":
            return Progress(stage="done", fraction=1.0)
        return Progress(stage=self.state, fraction=0.0)

    def require_success(self) -> None:
        if self.state != "succeeded":
            advice = " Wait for it with `Prefer: wait=60`." if self.state in UNFINISHED else ""
            raise ServiceError(409, "no_result", f"Job {self.id} has no result: it is {self.state}.{advice}")

    @classmethod
    def count_unfinished(cls, session: Session, owner_id: str) -> int:
        return session.connection().scalars(_COUNT_UNFINISHED, {"owner": owner_id}).one()

    @classmethod
    def change_unfinished(cls, session: Session, job_id: str, /, **fields: Any) -> bool:
        """Change a job unless it has ended. Says whether it did."""
        return session.connection().execute(_CHANGE_UNFINISHED, {"job": job_id, **fields}).rowcount == 1

    @classmethod
    def requeue_running(cls, session: Session, *, refund_attempt: bool) -> None:
        fields = {"state": "queued", "device": None, "attempts": cls.attempts - int(refund_attempt)}
        session.execute(update(cls).where(cls.state == "running").values(fields))

    @classmethod
    def queued(cls, session: Session) -> list[Self]:
        return list(session.scalars(select(cls).where(cls.state == "queued").order_by(cls.serial)))


# Every job runs these, and building a statement takes longer than running it.
_IS_UNFINISHED = or_(*(JobRecord.state == state for state in UNFINISHED))
_COUNT_UNFINISHED = select(func.count()).where(JobRecord.owner_id == bindparam("owner"), _IS_UNFINISHED)
_CHANGE_UNFINISHED = update(JobRecord).where(JobRecord.id == bindparam("job"), _IS_UNFINISHED)


class DeviceTime(Base):
    """A copy of the dispatcher's `Usage`. A table of its own, so that deleting jobs does not reset it."""

    __tablename__ = "device_time"

    user_id: Mapped[str] = mapped_column(primary_key=True)  # No foreign key: a removed user's row decays.
    seconds: Mapped[float]
    at: Mapped[float]  # Unix time

    @classmethod
    def load(cls, session: Session) -> Usage:
        return Usage({row.user_id: UsageSample(row.seconds, row.at) for row in session.scalars(select(cls))})

    @classmethod
    def replace_all(cls, session: Session, totals: dict[str, float], at: float) -> None:
        session.execute(delete(cls))
        session.add_all(cls(user_id=user, seconds=seconds, at=at) for user, seconds in totals.items())
