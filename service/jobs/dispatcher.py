"""The one owner of the queue's order, of attempts and of cancellation.

The SQL table is the record. The dispatcher holds a ticket for each unfinished job, and rebuilds them from
the table at start. All of it runs on the event loop, so it needs no locks.
"""

import asyncio
import logging
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from sqlalchemy.orm import Session

from service.analyses import load_spec
from service.database import Database, now
from service.jobs.admission import find_sources
from service.jobs.tables import JobRecord
from service.jobs.ticket import Ticket
from service.pool import HelperDiedError, Pool
from service.problems import Note, Problem, ServiceError, in_bytes, listed, problem, problem_from
from service.storage import DataDirectory, publish, remove
from service.workers.cluster import Cluster
from service.workers.messages import Attempt, Ending, Failure, Lost, Plan, Success
from service.workers.runtime import run_in_helper
from service.workers.worker import Process, Worker

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
_SECONDS_BETWEEN_WRITES = 2.0


class Dispatcher:
    def __init__(
        self, database: Database, directory: DataDirectory, cluster: Cluster, memory_budget: int
    ) -> None:
        self.memory_budget = memory_budget
        self.tickets: dict[str, Ticket] = {}  # in order of submission
        self._database, self._directory, self._cluster = database, directory, cluster
        self._reserved: dict[Ticket, int] = {}  # the memory of the running attempts
        self._helper, self._helper_is_busy = Pool(1), False
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_open = False

    async def open(self) -> None:
        """Take up the jobs that the last server left."""
        await self._database.write(JobRecord.requeue_running, refund_attempt=False)
        for job in await self._database.read(JobRecord.queued):
            try:
                spec = load_spec(job.spec)
                sources = await self._database.read(find_sources, job.owner_id, spec, self._directory)
                self._add_ticket(job, Plan(spec, sources))
            except Exception as error:
                fields = {"state": "failed", "error": problem_from(error)}
                await self._database.write(JobRecord.change_unfinished, job.id, None, **fields)
        if self.tickets:
            log.info("Resuming %d unfinished jobs.", len(self.tickets))
        self._cluster.on_change, self._cluster.on_progress = self._dispatch, self._on_progress
        self._is_open = True
        self._dispatch()

    async def close(self) -> None:
        """Put the running jobs back in the queue, at no cost to their attempts, and release all waiters."""
        if not self._is_open:
            return
        self._is_open = False
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._helper.close()
        await self._database.write(JobRecord.requeue_running, refund_attempt=True)
        for ticket in list(self.tickets.values()):
            self._drop(ticket)

    async def submit(self, job: JobRecord, plan: Plan) -> JobRecord:
        """Return once the job is on the disk. A retry gets the job that its first try made."""
        stored = await self._database.write(JobRecord.add_once, job)
        if stored is job and self._is_open:
            self._add_ticket(job, plan)
            self._dispatch()
        return stored

    async def cancel(self, job: JobRecord) -> None:
        """The record is final at once. A running attempt is stopped behind it."""
        fields = {"state": "cancelled", "timings": {"total": (now() - job.created_at).total_seconds()}}
        await self._database.write(JobRecord.change_unfinished, job.id, None, **fields)
        if ticket := self.tickets.get(job.id):
            self._drop(ticket)
            self._dispatch()

    def require_unused(self, record_id: str) -> None:
        if readers := [ticket.id for ticket in self.tickets.values() if ticket.reads(record_id)]:
            detail = f"Unfinished jobs still need it: {listed(readers)}. Wait for them, or cancel them."
            raise ServiceError(409, "in_use", detail)

    def _add_ticket(self, job: JobRecord, plan: Plan) -> None:
        estimate = job.estimate
        self.tickets[job.id] = Ticket(
            job.id,
            job.created_at,
            plan,
            estimate["device"],
            estimate["memory_bytes"],
            estimate["is_small"],
            job.attempts,
        )

    def _drop(self, ticket: Ticket) -> None:
        self.tickets.pop(ticket.id, None)
        ticket.close()

    def _on_progress(self, key: str, stage: str, fraction: float) -> None:
        ticket = self.tickets.get(key.partition("-")[0])
        if ticket and ticket.state == "running" and ticket.attempt_key == key:
            ticket.report("running", stage, fraction)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _dispatch(self) -> None:
        """Start every queued job that can start, oldest first."""
        memory_is_awaited = False
        for ticket in list(self.tickets.values()) if self._is_open else ():
            if ticket.state != "queued":
                continue
            if refusal := self._reason_it_cannot_run(ticket):
                ticket.state = "failed"
                self._spawn(self._fail(ticket, refusal))
                continue
            workers = self._cluster.of_kind(ticket.kind)
            idle = [worker for worker in workers if worker.state == "idle"]
            fits_helper = ticket.is_small and ticket.kind == "cpu" and not self._helper_is_busy
            if not idle and not (fits_helper and any(worker.state == "busy" for worker in workers)):
                continue
            # Only small jobs may pass one that waits for memory, or it might wait for ever.
            if ticket.memory > self._free_memory(evicting=True) or (
                memory_is_awaited and not ticket.is_small
            ):
                memory_is_awaited = True
                continue
            self._start(
                ticket, max(idle, key=lambda worker: ticket.plan.data_key in worker.cached, default=None)
            )

    def _reason_it_cannot_run(self, ticket: Ticket) -> Problem | None:
        """The server may have lost a device, or been restarted with less, since it accepted the job."""
        if ticket.kind == "gpu" and ticket.plan.spec.device == "auto" and not self._cluster.of_kind("gpu"):
            ticket.kind = "cpu"
            ticket.notes.append(
                Note(code="gpu_lost", message="No GPU was in service, so this ran on the CPU.")
            )
        if not self._cluster.of_kind(ticket.kind):
            detail = f"No {ticket.kind.upper()} worker is in service. GET /v1/system says why."
            return problem(503, "no_worker", detail)
        if ticket.memory > self.memory_budget:
            detail = f"This job needs {in_bytes(ticket.memory)}, which is more than the server now allows."
            return problem(422, "insufficient_memory", detail)
        return None

    def _free_memory(self, *, evicting: bool) -> int:
        """What the budget leaves, if need be by emptying the caches of the idle workers."""
        holders = [worker for worker in self._cluster.workers if not (evicting and worker.state == "idle")]
        cached = sum(size for worker in holders for size in worker.cached.values())
        return self.memory_budget - sum(self._reserved.values()) - cached

    def _start(self, ticket: Ticket, worker: Worker | None) -> None:
        """Run a job on a worker, or with None in the helper."""
        if worker:
            worker.cached.pop(ticket.plan.data_key, None)  # The job's own estimate covers these rows.
        must_evict = ticket.memory > self._free_memory(evicting=False)
        idle = [other for other in self._cluster.workers if other.state == "idle"]
        evictions = [
            other.evict_all_but(ticket.plan.data_key if other is worker else None)
            for other in idle
            if must_evict
        ]
        self._reserved[ticket] = ticket.memory
        self._helper_is_busy |= worker is None
        ticket.attempts += 1
        ticket.report("running", "load")
        self._spawn(self._attempt(ticket, (worker, worker.claim()) if worker else None, evictions))

    async def _attempt(
        self,
        ticket: Ticket,
        place: tuple[Worker, Process] | None,
        evictions: list[Coroutine[None, None, None]],
    ) -> None:
        queued = (now() - ticket.created_at).total_seconds()
        device = place[0].device if place else "cpu"
        attempt = Attempt(ticket.attempt_key, ticket.plan, self._directory.new_staging_path())
        # Writes are ordered, so the job need not wait for this one, and the last one stands without it.
        marked = self._change(ticket, state="running", device=device)
        try:
            await asyncio.gather(*evictions)
            ending = await (
                place[0].run(place[1], attempt, ticket.is_over) if place else self._in_helper(attempt)
            )
        finally:
            del self._reserved[ticket]
            await asyncio.gather(marked, return_exceptions=True)
        self._dispatch()

        if isinstance(ending, Success):
            try:
                if await self._database.write(
                    self._record_success, ticket, attempt.folder, ending, device, queued
                ):
                    return self._drop(ticket)
            except Exception as error:
                ending = Failure(problem_from(error))
        for folder in (attempt.folder, self._directory.jobs / ticket.id):
            await asyncio.to_thread(remove, folder)
        if isinstance(ending, Lost):
            await self._retry(ticket, ending.reason)
        elif isinstance(ending, Failure):
            await self._fail(ticket, ending.problem)
        return None

    async def _in_helper(self, attempt: Attempt) -> Ending:
        try:
            return await self._helper.run(run_in_helper, attempt)
        except HelperDiedError:
            return Lost("its process died")
        except Exception as error:
            return Failure(problem_from(error))
        finally:
            self._helper_is_busy = False

    def _record_success(
        self, session: Session, ticket: Ticket, folder: Path, success: Success, device: str, queued: float
    ) -> bool:
        """Runs on the database's thread. The files are in place before the record commits."""
        timings = {"queued": queued, **success.timings, "total": (now() - ticket.created_at).total_seconds()}
        fields = vars(success) | {"timings": timings, "notes": success.notes + ticket.notes, "device": device}
        if not JobRecord.change_unfinished(session, ticket.id, ticket.attempts, state="succeeded", **fields):
            return False
        publish(folder, self._directory.jobs / ticket.id)
        return True

    async def _retry(self, ticket: Ticket, reason: str) -> None:
        log.warning("Attempt %d of job %s ended because %s.", ticket.attempts, ticket.id, reason)
        if ticket.attempts >= MAX_ATTEMPTS:
            detail = (
                f"The job was given up after {ticket.attempts} attempts. The last ended because {reason}."
            )
            await self._fail(ticket, problem(500, "worker_died", detail))
            return
        await self._insist(ticket, state="queued", device=None)
        ticket.report("queued", "queued")
        self._dispatch()

    async def _fail(self, ticket: Ticket, error: Problem) -> None:
        timings = {"total": (now() - ticket.created_at).total_seconds()}
        await self._insist(ticket, state="failed", error=error, timings=timings)
        self._drop(ticket)

    def _change(self, ticket: Ticket, **fields: Any) -> asyncio.Future[bool]:
        return self._database.write(JobRecord.change_unfinished, ticket.id, ticket.attempts, **fields)

    async def _insist(self, ticket: Ticket, **fields: Any) -> None:
        """Keep trying to record a change, as the disk may be full for a while."""
        while True:
            try:
                await self._change(ticket, **fields)
                return
            except Exception as error:
                log.error("Cannot record the state of job %s: %r", ticket.id, error)
                await asyncio.sleep(_SECONDS_BETWEEN_WRITES)
