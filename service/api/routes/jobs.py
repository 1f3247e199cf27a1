import asyncio
import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Header, Query, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field

from service.accounts.tables import User
from service.analyses import AnySpec
from service.api import examples
from service.api.dependencies import Caller, IdempotencyKey, Services, record_in_path
from service.api.paging import Page, PageQuery, described, fetch_page, page_response
from service.jobs.admission import admit, find_sources, require_disk
from service.jobs.quota import with_overhead
from service.jobs.schemas import BRIEF_LENGTH, UNFINISHED, DryRun, Job, State, SubmitQuery
from service.jobs.tables import JobRecord
from service.storage.directory import new_id, remove
from service.storage.intent_markers import intent_marked

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

MAX_WAIT_SECONDS = 60
_SECONDS_BETWEEN_POSITIONS = 1.0
_WAIT = re.compile(r'(?:^|[,;\s])wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', re.IGNORECASE)


async def _seconds_to_wait(
    prefer: Annotated[
        str | None,
        Header(
            description="`wait=N` holds the answer until the job ends, for 60 s at most.",
            examples=["wait=30"],
        ),
    ] = None,
) -> float:
    wait = _WAIT.search(prefer or "")
    return min(float(wait[1]), MAX_WAIT_SECONDS) if wait else 0


OwnJob = Annotated[JobRecord, record_in_path("job", JobRecord.require)]
ReadableJob = Annotated[JobRecord, record_in_path("job", JobRecord.require_readable)]
Wait = Annotated[float, Depends(_seconds_to_wait)]


class JobsQuery(PageQuery):
    state: list[State] = Field([], description="Only jobs in this state. Repeat it for several.")
    dataset: str | None = Field(
        None, pattern="^[0-9A-Za-z_]{1,100}$", description="Only jobs on this dataset."
    )
    brief: bool = Field(
        False, description=f"Leave long lists (over {BRIEF_LENGTH}) out of `spec` and `result`."
    )


def max_jobs(user: User, services: Services) -> int:
    return services.settings.user_jobs if user.max_jobs is None else user.max_jobs


def _describe(record: JobRecord, services: Services, *, brief: bool = False) -> Job:
    spec, result = (record.brief_spec, record.brief_result) if brief else (record.spec, record.result)
    job, queue = described(Job, record, spec=spec, result=result, queue=None), services.dispatcher.queue
    # The record is written behind the active job, which says what is happening now.
    if job.state in UNFINISHED and (active := queue.jobs.get(job.id)) and active.state in UNFINISHED:
        job.state, job.progress, job.attempts = active.state, active.progress, active.attempts
        job.device, job.queue = active.device if active.state == "running" else None, queue.waiting(active)
    return job


async def _current(record: JobRecord, caller: User, services: Services, wait: float = 0) -> Job:
    if wait and (active := services.dispatcher.queue.jobs.get(record.id)):
        with suppress(TimeoutError):
            await asyncio.wait_for(active.is_over.wait(), wait)
    return _describe(await services.database.read(JobRecord.require_readable, caller.id, record.id), services)


@router.post(
    "", status_code=201, response_model=Job, responses={200: {"model": DryRun, "description": "A dry run"}}
)
async def submit_job(
    spec: Annotated[AnySpec, Body(discriminator="algorithm", openapi_examples=examples.JOBS)],
    query: Annotated[SubmitQuery, Query()],
    wait: Wait,
    response: Response,
    caller: Caller,
    services: Services,
    idempotency_key: IdempotencyKey = None,
) -> Job | Response:
    """Queue a job. What can be known to fail is refused at once, with a 422."""
    database, job = services.database, None
    digest = hashlib.sha256(spec.model_dump_json().encode()).hexdigest() if idempotency_key else None
    if idempotency_key and not query.dry_run:
        job = await database.read(JobRecord.with_key, caller.id, idempotency_key)
    if job is None or job.request_sha256 != digest:
        sources = await database.read(find_sources, caller.id, spec, services.directory)
        admitted = await asyncio.to_thread(admit, spec, sources, services.dispatcher.capacity())
        completed = admitted.plan.spec.model_dump(mode="json")
        fields: dict[str, Any] = {"spec": completed, "estimate": with_overhead(admitted.estimate, completed)}
        if query.dry_run:
            limits = await database.read(services.quota.limits, caller.id)
            require_disk(limits, fields["estimate"], admitted.plan.spec.advice_if_too_large())
            used = admitted.selection
            answer = DryRun(n_rows=used.n_rows, n_columns=used.n_columns, notes=used.notes, **fields)
            return Response(answer.model_dump_json(), media_type="application/json")
        record = JobRecord(
            id=new_id(), owner_id=caller.id, idempotency_key=idempotency_key, request_sha256=digest, **fields
        )
        job = await services.dispatcher.submit(record, admitted.plan, max_jobs(caller, services))
    response.headers["Location"] = f"{router.prefix}/{job.id}"
    return await _current(job, caller, services, wait) if wait else _describe(job, services)


@router.get("", response_model=Page[Job])
async def list_jobs(query: Annotated[JobsQuery, Query()], caller: Caller, services: Services) -> Response:
    """Your jobs, newest first."""
    conditions = [JobRecord.state.in_(query.state)] if query.state else []
    if query.dataset:
        conditions.append(JobRecord.dataset_id.in_([query.dataset]))
    unread = [JobRecord.spec, JobRecord.result] if query.brief else []
    records, cursor = await fetch_page(
        services.database, JobRecord, caller, query, *conditions, unread=unread
    )
    return await page_response([_describe(record, services, brief=query.brief) for record in records], cursor)


@router.get("/{job_id}")
async def read_job(job: ReadableJob, wait: Wait, caller: Caller, services: Services) -> Job:
    """A job's state and, once it has succeeded, its result."""
    return await _current(job, caller, services, wait) if wait else _describe(job, services)


@router.get("/{job_id}/events", response_class=EventSourceResponse)
async def follow_job(job: ReadableJob, caller: Caller, services: Services) -> AsyncIterator[ServerSentEvent]:
    """Server-sent events: `progress` as the state, progress or queue changes, then `end` with the job."""
    queue, sent = services.dispatcher.queue, None
    active = queue.jobs.get(job.id)
    while active and not active.is_over.is_set():
        changed = active.changed
        data = {"state": active.state, "progress": active.progress, "queue": queue.waiting(active)}
        if data != sent and active.state in UNFINISHED:
            yield ServerSentEvent(event="progress", data=(sent := data))
        with suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), _SECONDS_BETWEEN_POSITIONS)
    record = await services.database.read(JobRecord.find_readable, caller.id, job.id)
    if record and record.state not in UNFINISHED:  # Otherwise deleted, or the server is stopping.
        yield ServerSentEvent(event="end", data=_describe(record, services))


@router.post("/{job_id}/cancel")
async def cancel_job(job: OwnJob, caller: Caller, services: Services) -> Job:
    """Stop a job. One that has already ended stays as it is."""
    await services.dispatcher.cancel([job.id])
    return await _current(job, caller, services)


@router.delete("/{job_id}", status_code=204)
async def delete_job(job: OwnJob, services: Services) -> None:
    """Stop a job if need be, and remove it and its files."""
    await services.dispatcher.release(job)
    await services.dispatcher.cancel([job.id])
    async with intent_marked(services.directory, [job.id]):
        await services.database.write(JobRecord.delete, job.owner_id, job.id)
        await asyncio.to_thread(remove, services.directory.jobs / job.id)
