from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from service.problems import Note, Problem
from service.workers.devices import DeviceKind
from service.workers.messages import ArrayInfo

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = ("queued", "running")


class Estimate(TypedDict):
    """Upper estimates, made at submission."""

    memory_bytes: int
    disk_bytes: int
    device: DeviceKind
    is_small: bool  # may run beside the workers when they are all busy


class Progress(TypedDict):
    stage: str
    fraction: float  # of that stage


class Job(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    state: State
    created_at: datetime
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


class DryRun(BaseModel):
    spec: dict[str, Any]
    n_rows: int
    n_columns: int
    estimate: Estimate
    notes: list[Note]


class SubmitQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dry_run: bool = Field(False, description="Check the job and estimate its needs, but queue nothing.")
