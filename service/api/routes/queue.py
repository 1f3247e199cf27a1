"""The admin's view of everyone's unfinished jobs. It shows what they take, and nothing of their data."""

import time
from collections import Counter
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from service.accounts.audit import log_act
from service.accounts.tables import User
from service.api import examples
from service.api.dependencies import Admin, Services
from service.core.problems import Note, ServiceError, quoted
from service.jobs.schemas import Progress, State, Waiting
from service.jobs.tables import JobRecord

router = APIRouter(prefix="/v1/queue")


class QueueQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    limit: int = Field(100, ge=1, le=1000)
    user: str | None = Field(None, description="Only this user's jobs.")


class QueuedJob(BaseModel):
    id: str
    user: str
    algorithm: str
    state: State
    created_at: datetime
    attempts: int
    memory_bytes: int = Field(description="Reserved while it runs, over all its workers.")
    workers: list[str] = Field(description="Where it is running.")
    progress: Progress
    queue: Waiting | None


class UserShare(BaseModel):
    name: str
    queued: int
    running: int
    device_seconds: float = Field(description="Halved every hour.")


class QueueView(BaseModel):
    items: list[QueuedJob] = Field(
        description="Running jobs, then each user's oldest in turn, up to `limit`."
    )
    users: list[UserShare] = Field(description="Those with jobs or recent device time, the least used first.")


@router.get("")
async def read_queue(query: Annotated[QueueQuery, Query()], admin: Admin, services: Services) -> QueueView:
    """Everyone's unfinished jobs and recent device time. For admins."""
    names, queue = await services.database.read(_user_names), services.dispatcher.queue
    seconds = Counter(queue.usage.totals(time.time()))
    counts, ranked = Counter[tuple[str, str]](), []
    for job in queue.jobs.values():
        counts[job.owner_id, job.state] += 1
        if job.owner_id in names and query.user in (None, names[job.owner_id]):
            turn = counts[job.owner_id, job.state]
            ranked.append(((job.state != "running", turn, seconds[job.owner_id]), job))
    ranked.sort(key=lambda pair: pair[0])
    items = [
        QueuedJob(
            id=job.id,
            user=names[job.owner_id],
            algorithm=job.plan.spec.algorithm,
            state=job.state,
            created_at=job.created_at,
            attempts=job.attempts,
            memory_bytes=job.memory * job.n_workers,
            workers=job.worker_names if job.state == "running" else [],
            progress=job.progress,
            queue=queue.waiting(job),
        )
        for _, job in ranked[: query.limit]
    ]
    users = [
        UserShare(
            name=name,
            queued=counts[user, "queued"],
            running=counts[user, "running"],
            device_seconds=seconds[user],
        )
        for user, name in names.items()
        if seconds[user] or counts[user, "queued"] or counts[user, "running"]
    ]
    return QueueView(items=items, users=sorted(users, key=lambda user: user.device_seconds))


@router.post("/{job_id}/cancel", status_code=204)
async def cancel_any_job(
    job_id: Annotated[str, Path(examples=[examples.JOB_ID])], admin: Admin, services: Services
) -> None:
    """Stop anyone's job, and note on it who did. One that has ended stays as it is. For admins."""
    if job_id in services.dispatcher.queue.jobs:
        why = Note(code="cancelled_by_admin", message=f"The admin {quoted(admin.name)} cancelled this job.")
        await services.dispatcher.cancel([job_id], why)
        log_act(admin, f"cancelled the job {job_id}")
    elif not await services.database.read(JobRecord.with_id, job_id):
        detail = f"There is no job {quoted(job_id)}. GET /v1/queue lists the unfinished ones."
        raise ServiceError(404, "job_not_found", detail)


def _user_names(session: Session) -> dict[str, str]:
    return {user.id: user.name for user in session.scalars(select(User))}
