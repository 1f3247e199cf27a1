from datetime import datetime
from typing import Any, Literal, NotRequired

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from service.core.problems import Note, Problem
from service.core.validation import RequestModel
from service.workers.common.devices import DeviceKind
from service.workers.common.messages import ArrayInfo

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = ("queued", "running")
BRIEF_LENGTH = 50


class Estimate(TypedDict):
    """Upper estimates, made at submission."""

    memory_bytes: int  # for each of its workers
    disk_bytes: int
    device: DeviceKind
    is_small: bool  # may run beside the workers when they are all busy
    is_short: NotRequired[bool]  # may run beside them when they have long jobs


class Progress(TypedDict):
    stage: str
    fraction: float  # of that stage


Reason = Literal["turn", "workers_busy", "starting", "no_worker", "memory", "device", "disk", "stopping"]
# The message is read by the job's owner, so it says nothing of other people or their jobs.
Why = tuple[Reason, str]


class Waiting(BaseModel):
    position: int = Field(description="1 is next. Other users' jobs and their device time can change it.")
    reason: Reason
    message: str


class Job(BaseModel):
    id: str
    state: State
    created_at: datetime
    dataset_name: str | None = Field(description="Null once the dataset is deleted.")
    shared_by: str | None = Field(None, description="Its owner, if that is someone else.")
    queue: Waiting | None = Field(None, description="While it is queued: its place, and why it waits.")
    spec: dict[str, Any] = Field(description="The request, with every default filled in.")
    estimate: Estimate
    device: str | None = Field(description="Where it ran: `cpu` or `cuda:N`.")
    resident: bool | None = Field(description="Whether its prepared rows were on the device already.")
    attempts: int
    progress: Progress
    notes: list[Note]
    error: Problem | None
    timings: dict[str, float] = Field(description="Seconds: queued, load, compute, write and total.")
    result: dict[str, Any] | None
    arrays: dict[str, ArrayInfo]


def abridged(fields: dict[str, Any]) -> dict[str, Any]:
    """A spec or a result, without the fields that grow with the data."""
    return {name: value for name, value in fields.items() if not _is_long(value)}


def _is_long(value: object) -> bool:
    if not isinstance(value, list | dict):
        return False
    items = value.values() if isinstance(value, dict) else value
    return len(items) > BRIEF_LENGTH or any(map(_is_long, items))


class DryRun(BaseModel):
    spec: dict[str, Any]
    n_rows: int
    n_columns: int
    estimate: Estimate
    notes: list[Note]


class SubmitQuery(RequestModel):
    dry_run: bool = Field(False, description="Check the job and estimate its needs, but queue nothing.")
