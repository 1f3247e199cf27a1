"""What passes between the dispatcher and whatever runs a job."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from typing_extensions import TypedDict

from service.analyses.base import JobSpec
from service.analyses.sources import Sources
from service.core.problems import Note, Problem
from service.preparation.pipeline import LEVEL_METRICS
from service.preparation.recipe import Recipe

PROGRESS_TOPIC = "progress"
COMPILE_TOPIC = "compile"


class ArrayInfo(TypedDict):
    shape: list[int]
    dtype: str


@dataclass(frozen=True)
class Plan:
    """An admitted job: its completed spec, and what that reads."""

    spec: JobSpec
    sources: Sources

    @cached_property
    def data_key(self) -> str:
        """Equal for plans whose prepared rows are equal."""
        spec = self.spec
        recipe = spec.model_dump_json(include=set(Recipe.model_fields) - {"metric", "p"})
        # Most metrics share their rows with others.
        metric = spec.metric if spec.metric in LEVEL_METRICS else spec.distance.row_transform.name
        # A parent job fixes the statistics, and may fix the rows.
        parent = self.sources.parent and (spec.algorithm, self.sources.parent.id)
        parts = (self.sources.dataset.id, recipe, metric, spec.is_supervised, spec.reserved_columns, parent)
        return hashlib.sha256(repr(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Attempt:
    key: str  # names the attempt in progress reports and in a request to stop
    plan: Plan
    folder: Path  # to create and fill


@dataclass(frozen=True)
class ShardAttempt(Attempt):
    rank: int  # 0 is the leader
    addresses: tuple[str, ...]  # by rank
    leader_key: str

    @property
    def data_key(self) -> str:
        return f"{self.plan.data_key}/{self.rank}/{len(self.addresses)}"


@dataclass(frozen=True)
class Success:
    """The fields of the job's record. The attempt's folder is on the disk."""

    result: dict[str, Any]
    arrays: dict[str, ArrayInfo]
    notes: list[Note]
    model: dict[str, Any]
    resident: bool
    timings: dict[str, float]


@dataclass(frozen=True)
class Stopped:
    """The attempt was cancelled."""


@dataclass(frozen=True)
class Lost:
    """The process or its device failed under the attempt. Another attempt may do better."""

    reason: str


@dataclass(frozen=True)
class Postponed:
    """The job goes back to the queue, and this does not count as an attempt."""

    reason: str  # a sentence for the job's owner
    retry_seconds: float = 0.0  # how long to leave it in the queue


@dataclass(frozen=True)
class Failure:
    problem: Problem


AttemptOutcome = Success | Failure | Stopped | Lost | Postponed


@dataclass(frozen=True)
class WorkerReply:
    outcome: AttemptOutcome
    cached: dict[str, int] = field(default_factory=dict)  # bytes, by `Plan.data_key`
    has_room: bool = True  # False if other programs leave too little of its GPU for any job
