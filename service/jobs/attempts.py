"""One attempt at a job, from its start to the record of how it ended."""

import asyncio
import logging
import time
from collections.abc import Awaitable

from service.core.problems import Problem, problem, problem_from
from service.jobs import metrics
from service.jobs.active_job import ActiveJob
from service.jobs.deletions import INPUT_DELETED
from service.jobs.policy.sizes import next_size
from service.jobs.recorder import Recorder
from service.jobs.schemas import Why
from service.workers.common.messages import (
    Attempt,
    AttemptOutcome,
    Failure,
    Lost,
    Postponed,
    Stopped,
    Success,
)

log = logging.getLogger(__name__)

MAX_CRASHES = 3
# A full disk is no fault of the job's. But the job must not be retried for ever.
_MAX_FAILED_WRITES = 10
_SECONDS_AFTER_FAILED_WRITE = 2.0
# Gives a mount time to return.
_SECONDS_AFTER_MISSING_FILE = 3.0


async def run_within(seconds: float, job: ActiveJob, running: Awaitable[AttemptOutcome]) -> AttemptOutcome:
    started = time.monotonic()
    deadline = asyncio.get_running_loop().call_later(seconds, job.stop.set)
    if job.attempts == 1 and not job.was_postponed:
        metrics.QUEUED_SECONDS.labels(job.size).observe(job.seconds_queued)
    try:
        outcome = await running
    except Exception as error:
        outcome = Failure(problem_from(error))
    finally:
        deadline.cancel()
    metrics.RUN_SECONDS.labels(job.kind).observe(time.monotonic() - started)
    metrics.ATTEMPTS.labels(type(outcome).__name__.lower()).inc()
    if job.is_over.is_set():
        return Stopped()
    if job.is_preempted and not isinstance(outcome, Success):
        job.size = next_size(job.size)
        return Postponed(f"It ran too long for its side lane, and starts again as a {job.size} job.")
    if job.stop.is_set() and not isinstance(outcome, Success):
        detail = (
            f"The job was stopped at this server's limit of {seconds:,g} s (JULEI_JOB_SECONDS). "
            "Use fewer rows, restarts or iterations, or ask an admin for more time."
        )
        return Failure(problem(422, "time_limit", detail))
    return Lost("it was interrupted") if isinstance(outcome, Stopped) else outcome


async def settle(
    job: ActiveJob, attempt: Attempt, outcome: AttemptOutcome, recorder: Recorder
) -> float | None:
    """Record the outcome. If the job is to run again, returns its backoff in seconds."""
    if isinstance(outcome, Success):
        try:
            if await recorder.succeeded(job, attempt.folder, outcome):
                return None
        except Exception as error:
            outcome = Failure(problem_from(error))
    await recorder.discard_files(job, attempt.folder)
    match outcome:
        case Failure({"code": "disk_full"}) if job.failed_writes < _MAX_FAILED_WRITES:
            job.failed_writes += 1
            why: Why = "disk", "Its result could not be stored. It runs again when the disk has room."
            return await _postpone(job, why, _SECONDS_AFTER_FAILED_WRITE * job.failed_writes, recorder)
        case Failure({"code": "file_unavailable"}):
            return await _retry_unless_deleted(job, outcome.problem, recorder)
        case Failure(cause):
            await recorder.failed(job, cause)
        case Postponed(reason, seconds):
            job.avoids = job.worker_names[0]
            return await _postpone(job, ("device", reason), seconds, recorder)
        case Lost(reason):
            job.crashes += 1
            message = "Attempt %d of job %s ended because %s."
            log.warning(message, job.attempts, job.id, reason, extra=job.log_fields)
            if job.crashes < MAX_CRASHES:
                await recorder.requeued(job)
                return 0.0
            detail = f"The job was given up after {job.attempts} attempts. The last ended because {reason}."
            await recorder.failed(job, problem(500, "worker_died", detail))
    return None


async def _retry_unless_deleted(job: ActiveJob, cause: Problem, recorder: Recorder) -> float | None:
    if await recorder.has_deleted_input(job):
        await recorder.failed(job, INPUT_DELETED)
        return None
    job.crashes += 1
    message = "Attempt %d of job %s could not reach a file on %s. Check the data directory's mount there."
    log.warning(message, job.attempts, job.id, ", ".join(job.worker_names), extra=job.log_fields)
    if job.crashes >= MAX_CRASHES:
        await recorder.failed(job, cause)
        return None
    job.avoids = job.worker_names[0]
    job.backoff = "disk", "Its worker could not reach a file. It runs again shortly."
    await recorder.requeued(job)
    return _SECONDS_AFTER_MISSING_FILE * job.crashes


async def _postpone(job: ActiveJob, why: Why, seconds: float, recorder: Recorder) -> float:
    log.info("Job %s is postponed. %s", job.id, why[1], extra=job.log_fields)
    job.was_postponed = True
    job.attempts, job.backoff = job.attempts - 1, why if seconds else None
    await recorder.requeued(job)
    return seconds
