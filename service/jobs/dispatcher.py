"""The one owner of the queue's order, of attempts and of cancellation.

The SQL table is the record. The dispatcher holds a ticket for each unfinished job, and rebuilds them from
the table at start. All of it runs on the event loop, so it needs no locks.
"""

import asyncio
import time
from collections.abc import Awaitable, Collection, Coroutine, Set
from contextlib import suppress

from service.core import host
from service.core.problems import Note, Problem, ServiceError, in_bytes, listed, problem
from service.core.settings import Settings
from service.jobs import attempts
from service.jobs.admission import Capacity
from service.jobs.fleet import Fleet
from service.jobs.memory import Memory
from service.jobs.queue import Queue
from service.jobs.quota import DiskQuota
from service.jobs.recorder import Recorder
from service.jobs.recovery import recover
from service.jobs.tables import DeviceTime, JobRecord
from service.jobs.ticket import Ticket
from service.storage.database import Database
from service.storage.directory import DataDirectory, new_id
from service.storage.records import Owned
from service.workers.common.devices import DeviceKind
from service.workers.common.messages import Attempt, Ending, Plan
from service.workers.server.cluster import Cluster

_TICK_SECONDS = 2.0


class Dispatcher:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        directory: DataDirectory,
        cluster: Cluster,
        quota: DiskQuota,
    ) -> None:
        self._settings, self._database, self._directory = settings, database, directory
        self._cluster, self._recorder = cluster, Recorder(database, directory, quota)
        self.memory = Memory(host.memory_budget(settings), cluster, self._dispatch)
        self._fleet = Fleet(cluster, self.memory)
        self.queue = Queue(cluster, self._fleet, self.memory, quota.can_hold)
        self._running: set[asyncio.Task[None]] = set()
        self._other_tasks: set[asyncio.Task[None]] = set()
        self._budgets: dict[DeviceKind, int | None] = {}  # as of the last review
        self._is_open = self._has_unsaved_usage = False

    async def open(self) -> None:
        self.queue.usage = await self._database.read(DeviceTime.load)
        for ticket in await self._database.write(recover, self._directory):
            self.queue.line_up(ticket)
        self._cluster.on_change, self._cluster.on_progress = self._on_cluster_change, self._on_progress
        self._is_open = True
        _spawn(self._tick(), self._other_tasks)
        self._on_cluster_change()

    async def drain(self) -> None:
        """Start and accept nothing more, and wait for the running jobs."""
        self.queue.is_stopping = True
        if self._running:
            await asyncio.wait(self._running)

    async def close(self) -> None:
        """Put the running jobs back in the queue, at no cost to their attempts, and release all waiters."""
        if not self._is_open:
            return
        self._is_open, self.queue.is_stopping = False, True
        self._database.stop_waiting()
        await asyncio.sleep(0)  # A task that has not begun would skip its cleanup.
        for task in (tasks := self._running | self._other_tasks):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._fleet.close()
        with suppress(OSError, ServiceError):  # Then the next server does it, and counts the attempts.
            await self._database.write(JobRecord.requeue_running, refund_attempt=True)
        await self._save_usage()
        for ticket in list(self.queue.tickets.values()):
            self.queue.drop(ticket)

    def require_open(self) -> None:
        if self.queue.is_stopping:
            raise ServiceError(503, "shutting_down", "The server is stopping. Retry when it is back.")

    def capacity(self) -> Capacity:
        prefers_gpu = self._settings.device == "gpu"
        threads = max((worker.threads for worker in self._cluster.of_kind("cpu")), default=0)
        gpus = [worker.gpu for worker in self._cluster.of_kind("gpu") if worker.gpu]
        slots, hosts = self._fleet.slots(), self.memory.hosts()
        return Capacity(self._current_budgets(), slots, hosts, prefers_gpu, threads, gpus)

    async def submit(self, job: JobRecord, plan: Plan, max_unfinished: int) -> JobRecord:
        """Return once the job is on the disk. A retry gets the job that its first try made."""
        self.require_open()

        async def accept() -> JobRecord:
            stored = await self._recorder.accepted(job, plan.spec, max_unfinished)
            if stored.id == job.id and self._is_open:
                self._line_up(Ticket.of(stored, plan))
            return stored

        return await asyncio.shield(accept())  # A request that is cut off must not part record and ticket.

    async def cancel(self, job_ids: Collection[str], why: Note | None = None) -> None:
        """The records are final at once, and together. Running attempts are stopped behind that."""
        tickets = self.queue.tickets

        async def end() -> None:
            await self._recorder.cancelled({id_: tickets.get(id_) for id_ in job_ids}, [why] if why else [])
            for ticket in filter(None, map(tickets.get, job_ids)):
                self.queue.drop(ticket)
            self._dispatch()

        if job_ids:
            await asyncio.shield(end())

    async def cancel_readers(self, record_ids: Set[str], why: Note, owner_id: str | None = None) -> None:
        """Cancel the unfinished jobs that name any of these records: one user's, or everyone's."""
        await self.cancel(self.queue.readers(record_ids, owner_id), why)

    def require_unused(self, record_id: str, owner_id: str | None = None) -> None:
        """By the unfinished jobs of this user, or of anyone."""
        if jobs := self.queue.readers({record_id}, owner_id):
            detail = f"Unfinished jobs still need it: {listed(jobs)}. Wait for them, or cancel them."
            raise ServiceError(409, "in_use", detail)

    async def release(self, record: Owned) -> None:
        """Before a deletion. The owner's own jobs forbid it, and other readers' jobs are cancelled."""
        self.require_unused(record.id, record.owner_id)
        why = Note(code="input_deleted", message=f"The owner deleted a {record.noun} that this job reads.")
        await self.cancel_readers({record.id}, why)

    def _line_up(self, ticket: Ticket) -> None:
        self.queue.line_up(ticket)
        self._review(ticket)
        self._dispatch()

    def _dispatch(self) -> None:
        """Start every job that can start."""
        while self._is_open and (ticket := (decision := self.queue.take_next()).start):
            ticket.begin_attempt(new_id())
            attempt = Attempt(ticket.attempt_key, ticket.plan, self._directory.new_staging_path())
            self._charge(ticket, ticket.n_workers)
            running = self._fleet.claim(ticket, decision.slots, attempt)
            _spawn(self._attempt(ticket, attempt, running), self._running)

    async def _attempt(self, ticket: Ticket, attempt: Attempt, running: Awaitable[Ending]) -> None:
        marked = self._recorder.started(ticket)
        try:
            ending = await attempts.run_within(self._settings.job_seconds, ticket, running)
        finally:
            self._charge(ticket, -ticket.n_workers)
            await asyncio.gather(marked, return_exceptions=True)
        self._dispatch()
        rest = await attempts.settle(ticket, attempt, ending, self._recorder)
        if rest is None or ticket.is_over.is_set():
            self.queue.drop(ticket)
            return
        if rest:
            asyncio.get_running_loop().call_later(rest, self._end_rest, ticket)
        self._line_up(ticket)

    def _end_rest(self, ticket: Ticket) -> None:
        ticket.resting = None
        self._dispatch()

    def _on_progress(self, key: str, stage: str, fraction: float) -> None:
        ticket = self.queue.tickets.get(key.partition("-")[0])
        if ticket and ticket.state == "running" and ticket.attempt_key == key:
            ticket.report("running", stage, fraction)

    def _on_cluster_change(self) -> None:
        if self._is_open and (budgets := self._current_budgets()) != self._budgets:
            self._budgets = budgets
            for ticket in [ticket for ticket in self.queue.tickets.values() if ticket.state == "queued"]:
                self._review(ticket)
        self.memory.wake_waiters()
        self._dispatch()

    def _current_budgets(self) -> dict[DeviceKind, int | None]:
        return {"cpu": self._cluster.budget_for("cpu"), "gpu": self._cluster.budget_for("gpu")}

    def _review(self, ticket: Ticket) -> None:
        """The server may have lost a device, or been restarted with less, since it accepted the job."""
        budget = self._cluster.budget_for(ticket.kind)
        if budget is None and ticket.kind == "gpu" and ticket.plan.spec.device == "auto":
            self.queue.withdraw(ticket)
            ticket.kind, budget = "cpu", self._cluster.budget_for("cpu")
            ticket.notes.append(
                Note(code="gpu_lost", message="No GPU was in service, so this ran on the CPU.")
            )
            self.queue.line_up(ticket)
        if budget is not None and ticket.memory > budget:  # With no worker at all, it waits for one.
            detail = f"This job needs {in_bytes(ticket.memory)}, which is more than the server now allows."
            self._give_up(ticket, problem(422, "insufficient_memory", detail))

    def _give_up(self, ticket: Ticket, error: Problem) -> None:
        async def fail() -> None:
            await self._recorder.failed(ticket, error)
            self.queue.drop(ticket)

        self.queue.withdraw(ticket)
        ticket.state = "failed"
        _spawn(fail(), self._other_tasks)

    def _charge(self, ticket: Ticket, n_workers: int) -> None:
        self.queue.usage.change(ticket.owner_id, n_workers, time.time())
        self._has_unsaved_usage = True

    async def _tick(self) -> None:
        """Standings drift and the disk empties without any event to say so."""
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._on_cluster_change()
            if lane := self._fleet.lane_to_warm():
                _spawn(lane.warm_up(), self._other_tasks)
            await self._save_usage()

    async def _save_usage(self) -> None:
        if self._has_unsaved_usage:
            self._has_unsaved_usage, now = bool(self._running), time.time()
            try:
                await self._database.write(DeviceTime.replace_all, self.queue.usage.worth_keeping(now), now)
            except Exception:  # A job's own writes report what is wrong with the database.
                self._has_unsaved_usage = True


def _spawn(work: Coroutine[None, None, None], tasks: set[asyncio.Task[None]]) -> None:
    tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(tasks.discard)
