"""Each change of a job's state, written to the record, the log and the metrics.

Writes happen in the order of the calls, and none changes a job that has ended. So a cancel stands, whatever
its attempt reports later.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import insert
from sqlalchemy.orm import Session

from service.analyses import load_spec
from service.analyses.base import JobSpec
from service.core.problems import Note, Problem, ServiceError, counted
from service.jobs import metrics
from service.jobs.active_job import ActiveJob
from service.jobs.admission import recheck_sources, require_disk
from service.jobs.deletions import is_any_deleted
from service.jobs.disk_usage import charge
from service.jobs.quota import DiskQuota
from service.jobs.schemas import abridged
from service.jobs.tables import JobRecord, fields_from_spec
from service.storage.database import Database, DatabaseLostError
from service.storage.directory import DataDirectory, publish, remove
from service.workers.common.messages import Success

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_WRITES = 2.0
_INSERT = insert(JobRecord)
_SUBMITTED = ("id", "owner_id", "idempotency_key", "request_sha256", "spec", "estimate")


class Recorder:
    def __init__(self, database: Database, directory: DataDirectory, quota: DiskQuota) -> None:
        self._database, self._directory, self._quota = database, directory, quota

    async def accepted(self, job: JobRecord, spec: JobSpec, max_unfinished: int) -> JobRecord:
        """Returns the new record, or for a retry the job that its first try made."""
        stored = await self._database.write(self._add, job, spec, max_unfinished)
        if stored.id == job.id:
            fields = {"job": job.id, "user": job.owner_id}
            log.info("Job %s (%s) was accepted.", job.id, job.spec["algorithm"], extra=fields)
        return stored

    def started(self, job: ActiveJob) -> asyncio.Future[bool]:
        """The attempt need not wait for this write, as its last write sets the same fields."""
        log.info("Job %s started on %s.", job.id, ", ".join(job.worker_names), extra=job.log_fields)
        return self._change(job, state="running", device=job.device)

    async def succeeded(self, job: ActiveJob, folder: Path, success: Success) -> bool:
        """False if the job ended first. A result waits for a lost database, but not on a full disk."""
        write = partial(self._database.write, self._publish, job, folder, success)
        if is_recorded := await _with_retries(job, write, DatabaseLostError):
            _log_end(job, "succeeded")
        return is_recorded

    async def discard_files(self, job: ActiveJob, folder: Path) -> None:
        await asyncio.to_thread(remove, folder, self._directory.jobs / job.id)

    async def has_deleted_input(self, job: ActiveJob) -> bool:
        ids = list(filter(None, job.references))
        return await _with_retries(job, partial(self._database.read, is_any_deleted, ids))

    async def requeued(self, job: ActiveJob) -> None:
        await _with_retries(job, partial(self._change, job, state="queued", device=None))

    async def failed(self, job: ActiveJob, error: Problem) -> None:
        write = partial(self._change, job, state="failed", error=error, timings={"total": job.age})
        if await _with_retries(job, write):
            _log_end(job, "failed", f" with {error['code']}")

    async def cancelled(self, jobs: Mapping[str, ActiveJob | None], notes: list[Note]) -> None:
        """By the ids of the jobs, some of which may have ended."""
        for job in await self._database.write(_cancel, jobs, notes):
            _log_end(job, "cancelled")

    def _add(self, session: Session, job: JobRecord, spec: JobSpec, max_unfinished: int) -> JobRecord:
        """Checked within the write, so that the limits hold however many requests run together."""
        if job.idempotency_key and (
            earlier := JobRecord.with_key(session, job.owner_id, job.idempotency_key)
        ):
            # A request's digest changes when an upgrade adds a field, and what it completes to does not.
            if load_spec(earlier.spec).model_dump(mode="json") != job.spec:
                earlier.require_request(job.request_sha256)
            return earlier
        recheck_sources(session, job.owner_id, spec, self._directory)
        if JobRecord.count_unfinished(session, job.owner_id) >= max_unfinished:
            detail = (
                f"You may have {counted(max_unfinished, 'unfinished job')} (JULEI_USER_JOBS, or what an "
                "admin set for you). Wait for some to end, or cancel them."
            )
            raise ServiceError(429, "too_many_jobs", detail)
        require_disk(self._quota.limits(session, job.owner_id), job.estimate, spec.advice_if_too_large())
        # Not `session.add`, which would mark `job` as stored: a write that finds the disk full is run again.
        fields = {name: getattr(job, name) for name in _SUBMITTED} | fields_from_spec(job.spec)
        session.connection().execute(_INSERT, fields)
        charge(session.connection(), job.owner_id, fields["size_bytes"])
        return JobRecord.require(session, job.owner_id, job.id)

    def _publish(self, session: Session, job: ActiveJob, folder: Path, success: Success) -> bool:
        """Runs on the database's thread. The files are in place before the record commits."""
        fields = vars(success) | {
            "state": "succeeded",
            "brief_result": abridged(success.result),
            "attempts": job.attempts,
            "device": job.device,
            "timings": {"queued": job.seconds_queued, **success.timings, "total": job.age},
            "notes": success.notes + job.notes,
        }
        if not JobRecord.change_unfinished(session, job.id, **fields):
            return False
        self._quota.record_result(session, job.id, folder)
        publish(folder, self._directory.jobs / job.id)
        return True

    def _change(self, job: ActiveJob, **fields: Any) -> asyncio.Future[bool]:
        fields |= {"attempts": job.attempts, "crashes": job.crashes}
        return self._database.write(JobRecord.change_unfinished, job.id, **fields)


def _cancel(session: Session, jobs: Mapping[str, ActiveJob | None], notes: list[Note]) -> list[ActiveJob]:
    ended = []
    for job_id, job in jobs.items():
        timings = {"total": job.age} if job else {}
        fields = {"state": "cancelled", "timings": timings, "notes": notes}
        if JobRecord.change_unfinished(session, job_id, **fields) and job:
            ended.append(job)
    return ended


async def _with_retries(
    job: ActiveJob, write: Callable[[], Awaitable[bool]], transient: type[Exception] = Exception
) -> bool:
    """Keep trying while the fault is `transient`: the disk may be full, or the database unreachable."""
    is_logged = False
    while not job.is_over.is_set():
        try:
            return await write()
        except transient as error:
            if not is_logged:
                log.error("Cannot yet record the state of job %s: %r", job.id, error, extra=job.log_fields)
            is_logged = True
            await asyncio.sleep(_SECONDS_BETWEEN_WRITES)
    return False


def _log_end(job: ActiveJob, state: str, cause: str = "") -> None:
    metrics.JOBS_ENDED.labels(job.plan.spec.algorithm, state).inc()
    verb = "was cancelled" if state == "cancelled" else state
    fields = job.log_fields | {"state": state}
    log.info("Job %s %s%s after %.3f s.", job.id, verb, cause, job.age, extra=fields)
