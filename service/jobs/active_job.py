"""The dispatcher's view of one unfinished job, which requests can wait on."""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from service.analyses.sources import References
from service.core.problems import Note
from service.jobs.policy.fair_share import ResourceRequest
from service.jobs.schemas import Progress, State, Why
from service.jobs.tables import JobRecord
from service.storage.database import now
from service.workers.common.devices import DeviceKind
from service.workers.common.messages import Plan


@dataclass(eq=False, kw_only=True)
class ActiveJob(ResourceRequest):
    id: str
    created_at: datetime
    plan: Plan
    references: References
    kind: DeviceKind
    preferred_kind: DeviceKind  # differs from `kind` while an `auto` job falls back to the CPU
    disk: int
    attempts: int
    crashes: int
    failed_writes: int = 0
    was_postponed: bool = False
    state: State = "queued"
    progress: Progress = field(default_factory=lambda: Progress(stage="queued", fraction=0.0))
    notes: list[Note] = field(default_factory=list)
    # Set when the job's record is final or the server is stopping.
    is_over: asyncio.Event = field(default_factory=asyncio.Event)
    # Replaced after each change, so take it before reading the job.
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    # Of the latest attempt:
    attempt_key: str = ""
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    is_preempted: bool = False
    worker_names: list[str] = field(default_factory=list)
    device: str | None = None
    seconds_queued: float = 0.0
    backoff: Why | None = None  # why it may not start again yet

    @classmethod
    def of(cls, record: JobRecord, plan: Plan) -> Self:
        estimate = record.estimate
        return cls(
            id=record.id,
            serial=record.serial,
            owner_id=record.owner_id,
            created_at=record.created_at,
            plan=plan,
            references=plan.spec.references(),
            data_key=plan.data_key,
            kind=estimate["device"],
            preferred_kind=estimate["device"],
            size="small" if estimate["is_small"] else "medium" if estimate.get("is_short") else "large",
            memory=estimate["memory_bytes"],
            n_workers=plan.spec.n_workers,
            disk=estimate["disk_bytes"],
            attempts=record.attempts,
            crashes=record.crashes,
        )

    @property
    def age(self) -> float:
        return (now() - self.created_at).total_seconds()

    @property
    def log_fields(self) -> dict[str, str]:
        return {"job": self.id, "user": self.owner_id}

    def begin_attempt(self, name: str) -> None:
        self.attempts += 1
        self.attempt_key, self.stop = f"{self.id}-{name}", asyncio.Event()
        self.seconds_queued, self.is_preempted = self.age, False
        self.report("running", "load")

    def preempt(self) -> None:
        if not self.stop.is_set():
            self.is_preempted = True
            self.stop.set()

    def report(self, state: State, stage: str, fraction: float = 0.0) -> None:
        self.state, self.progress = state, Progress(stage=stage, fraction=fraction)
        self.changed.set()
        self.changed = asyncio.Event()

    def close(self) -> None:
        for event in (self.is_over, self.stop, self.changed):
            event.set()
