"""The dispatcher's view of one unfinished job, which requests can wait on."""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime

from service.jobs.schemas import Progress, State
from service.problems import Note
from service.workers.devices import DeviceKind
from service.workers.messages import Plan


@dataclass(eq=False)
class Ticket:
    id: str
    created_at: datetime
    plan: Plan
    kind: DeviceKind
    memory: int
    is_small: bool
    attempts: int
    state: State = "queued"
    progress: Progress = field(default_factory=lambda: Progress(stage="queued", fraction=0.0))
    notes: list[Note] = field(default_factory=list)
    # Set when the job's record is final or the server is stopping. It also stops a running attempt.
    is_over: asyncio.Event = field(default_factory=asyncio.Event)
    # Replaced after each change, so take it before reading the ticket.
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def attempt_key(self) -> str:
        return f"{self.id}-{self.attempts}"

    def report(self, state: State, stage: str, fraction: float = 0.0) -> None:
        self.state, self.progress = state, Progress(stage=stage, fraction=fraction)
        self.changed.set()
        self.changed = asyncio.Event()

    def close(self) -> None:
        self.is_over.set()
        self.changed.set()

    def reads(self, record_id: str) -> bool:
        return record_id in self.plan.spec.references()
