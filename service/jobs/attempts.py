"""One attempt at a job, from its start to the record of how it ended."""

import asyncio
import logging
import time
from collections.abc import Awaitable

from service.core.problems import Problem, problem, problem_from
from service.jobs import metrics
from service.jobs.deletions import INPUT_DELETED
from service.jobs.recorder import Recorder
from service.jobs.schemas import Why
from service.jobs.ticket import Ticket
from service.workers.common.messages import Attempt, Ending, Failure, Lost, Postponed, Stopped, Success

log = logging.getLogger(__name__)

MAX_CRASHES = 3
# A full disk is no fault of the job's. But one that never mends must not loop for ever.
_MAX_FAILED_WRITES = 10
_SECONDS_AFTER_FAILED_WRITE = 2.0
# Gives a mount time to return.
_SECONDS_AFTER_MISSING_FILE = 3.0


async def run_within(seconds: float, ticket: Ticket, running: Awaitable[Ending]) -> Ending:
    started = time.monotonic()
    deadline = asyncio.get_running_loop().call_later(seconds, ticket.stop.set)
    if ticket.attempts == 1:
        metrics.QUEUED_SECONDS.labels(ticket.size).observe(ticket.seconds_queued)
    try:
        ending = await running
    except Exception as error:
        ending = Failure(problem_from(error))
    finally:
        deadline.cancel()
    metrics.RUN_SECONDS.labels(ticket.kind).observe(time.monotonic() - started)
    metrics.ATTEMPTS.labels(type(ending).__name__.lower()).inc()
    if ticket.is_over.is_set():
        return Stopped()
    if ticket.stop.is_set() and not isinstance(ending, Success):
        detail = (
            f"The job was stopped at this server's limit of {seconds:,g} s (JULEI_JOB_SECONDS). "
            "Use fewer rows, restarts or iterations, or ask an admin for more time."
        )
        return Failure(problem(422, "time_limit", detail))
    return Lost("it was interrupted") if isinstance(ending, Stopped) else ending


async def settle(ticket: Ticket, attempt: Attempt, ending: Ending, recorder: Recorder) -> float | None:
    """Record the ending. If the job is to run again, returns the seconds that it should rest first."""
    if isinstance(ending, Success):
        try:
            if await recorder.succeeded(ticket, attempt.folder, ending):
                return None
        except Exception as error:
            ending = Failure(problem_from(error))
    await recorder.discard_files(ticket, attempt.folder)
    match ending:
        case Failure({"code": "disk_full"}) if ticket.failed_writes < _MAX_FAILED_WRITES:
            ticket.failed_writes += 1
            why: Why = "disk", "Its result could not be stored. It runs again when the disk has room."
            return await _postpone(ticket, why, _SECONDS_AFTER_FAILED_WRITE * ticket.failed_writes, recorder)
        case Failure({"code": "file_unavailable"}):
            return await _retry_unless_deleted(ticket, ending.problem, recorder)
        case Failure(cause):
            await recorder.failed(ticket, cause)
        case Postponed(reason, seconds):
            ticket.avoids = ticket.places[0]
            return await _postpone(ticket, ("device", reason), seconds, recorder)
        case Lost(reason):
            ticket.crashes += 1
            message = "Attempt %d of job %s ended because %s."
            log.warning(message, ticket.attempts, ticket.id, reason, extra=ticket.log_fields)
            if ticket.crashes < MAX_CRASHES:
                await recorder.requeued(ticket)
                return 0.0
            detail = (
                f"The job was given up after {ticket.attempts} attempts. The last ended because {reason}."
            )
            await recorder.failed(ticket, problem(500, "worker_died", detail))
    return None


async def _retry_unless_deleted(ticket: Ticket, cause: Problem, recorder: Recorder) -> float | None:
    if await recorder.has_deleted_input(ticket):
        await recorder.failed(ticket, INPUT_DELETED)
        return None
    ticket.crashes += 1
    message = "Attempt %d of job %s could not reach a file on %s. Check the data directory's mount there."
    log.warning(message, ticket.attempts, ticket.id, ", ".join(ticket.places), extra=ticket.log_fields)
    if ticket.crashes >= MAX_CRASHES:
        await recorder.failed(ticket, cause)
        return None
    ticket.avoids = ticket.places[0]
    ticket.resting = "disk", "Its worker could not reach a file. It runs again shortly."
    await recorder.requeued(ticket)
    return _SECONDS_AFTER_MISSING_FILE * ticket.crashes


async def _postpone(ticket: Ticket, why: Why, seconds: float, recorder: Recorder) -> float:
    log.info("Job %s is postponed. %s", ticket.id, why[1], extra=ticket.log_fields)
    ticket.attempts, ticket.resting = ticket.attempts - 1, why if seconds else None
    await recorder.requeued(ticket)
    return seconds
