"""The one owner of the queue's order, of attempts and of cancellation.

The SQL table is the record. The dispatcher holds an `ActiveJob` for each unfinished job, and rebuilds them
from the table at start. All of it runs on the event loop, so it needs no locks.
"""

import asyncio
import time
from collections.abc import Awaitable, Collection, Coroutine, Set
from contextlib import suppress

from service.core import host
from service.core.problems import Note, Problem, ServiceError, in_bytes, listed, problem
from service.core.settings import Settings
from service.jobs import attempts
from service.jobs.active_job import ActiveJob
from service.jobs.admission import Capacity
from service.jobs.allocator import Allocator
from service.jobs.memory import MemoryManager
from service.jobs.policy.sizes import TIME_LIMITS
from service.jobs.queue import JobQueue
from service.jobs.quota import DiskQuota
from service.jobs.recorder import Recorder
from service.jobs.recovery import recover
from service.jobs.tables import DeviceTime, JobRecord
from service.storage.database import Database
from service.storage.directory import DataDirectory, new_id
from service.storage.records import Owned
from service.workers.common.devices import DeviceKind
from service.workers.common.messages import Attempt, AttemptOutcome, Plan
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
        self.memory = MemoryManager(host.memory_budget(settings), cluster, self._dispatch)
        self._allocator = Allocator(
            cluster, self.memory, lambda size: self.queue.has_waiting(size), self._on_cluster_change
        )
        self.queue: JobQueue = JobQueue(cluster, self._allocator, self.memory, quota.can_hold)
        self._running: set[asyncio.Task[None]] = set()
        self._other_tasks: set[asyncio.Task[None]] = set()
        self._reviewed_for: object = None  # the budgets and the GPUs' load at the last review of the queue
        self._is_open = self._has_unsaved_usage = False

    async def open(self) -> None:
        self.queue.usage = await self._database.read(DeviceTime.load)
        for job in await self._database.write(recover, self._directory):
            self.queue.enqueue(job)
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

        with suppress(OSError, ServiceError):  # Then the next server does it, and counts the attempts.
            await self._database.write(JobRecord.requeue_running, refund_attempt=True)
        await self._save_usage()
        for job in list(self.queue.jobs.values()):
            self.queue.drop(job)

    def require_open(self) -> None:
        if self.queue.is_stopping:
            raise ServiceError(503, "shutting_down", "The server is stopping. Retry when it is back.")

    def capacity(self) -> Capacity:
        prefers_gpu = self._settings.device == "gpu"
        threads = max((worker.threads for worker in self._cluster.of_kind("cpu")), default=0)
        gpus = [worker.gpu for worker in self._cluster.of_kind("gpu") if worker.gpu]
        slots, hosts = self._allocator.slots(), self.memory.hosts()
        return Capacity(self._current_budgets(), slots, hosts, prefers_gpu, threads, gpus)

    async def submit(self, record: JobRecord, plan: Plan, max_unfinished: int) -> JobRecord:
        """Return once the job is on the disk. A retry gets the job that its first try made."""
        self.require_open()

        async def accept() -> JobRecord:
            stored = await self._recorder.accepted(record, plan.spec, max_unfinished)
            if stored.id == record.id and self._is_open:
                self._enqueue(ActiveJob.of(stored, plan))
            return stored

        return await asyncio.shield(accept())  # A request that is cut off must not leave the job unqueued.

    async def cancel(self, job_ids: Collection[str], why: Note | None = None) -> None:
        """The records are final at once, and together. Running attempts are stopped behind that."""
        jobs = self.queue.jobs

        async def end() -> None:
            await self._recorder.cancelled({id_: jobs.get(id_) for id_ in job_ids}, [why] if why else [])
            for job in filter(None, map(jobs.get, job_ids)):
                self.queue.drop(job)
            self._dispatch()

        if job_ids:
            await asyncio.shield(end())

    async def cancel_readers(self, record_ids: Set[str], why: Note, owner_id: str | None = None) -> None:
        """Cancel the unfinished jobs that name any of these records: one user's, or everyone's."""
        await self.cancel(self.queue.readers(record_ids, owner_id), why)

    def require_unused(self, record_id: str, owner_id: str | None = None) -> None:
        """By the unfinished jobs of this user, or of anyone."""
        if ids := self.queue.readers({record_id}, owner_id):
            detail = f"Unfinished jobs still need it: {listed(ids)}. Wait for them, or cancel them."
            raise ServiceError(409, "in_use", detail)

    async def release(self, record: Owned) -> None:
        """Before a deletion. The owner's own jobs forbid it, and other readers' jobs are cancelled."""
        self.require_unused(record.id, record.owner_id)
        why = Note(code="input_deleted", message=f"The owner deleted a {record.noun} that this job reads.")
        await self.cancel_readers({record.id}, why)

    def _enqueue(self, job: ActiveJob) -> None:
        self.queue.enqueue(job)
        self._review(job)
        self._dispatch()

    def _dispatch(self) -> None:
        """Start every job that can start."""
        while self._is_open and (job := (decision := self.queue.take_next()).start):
            job.begin_attempt(new_id())
            attempt = Attempt(job.attempt_key, job.plan, self._directory.new_staging_path())
            self._charge(job, job.n_workers)
            running = self._allocator.claim(job, decision.slots, attempt)
            _spawn(self._attempt(job, attempt, running), self._running)
        if self._is_open and not self.queue.is_stopping:
            self._allocator.start_lanes()

    async def _attempt(self, job: ActiveJob, attempt: Attempt, running: Awaitable[AttemptOutcome]) -> None:
        start_recorded = self._recorder.started(job)
        # A GPU's load decides whether shorter jobs fall back to the CPU.
        if is_on_gpu := job.kind == "gpu":
            self._on_cluster_change()
        try:
            outcome = await attempts.run_within(self._settings.job_seconds, job, running)
        finally:
            self._charge(job, -job.n_workers)
            await asyncio.gather(start_recorded, return_exceptions=True)
        if is_on_gpu:
            self._on_cluster_change()
        self._dispatch()
        backoff = await attempts.settle(job, attempt, outcome, self._recorder)
        if backoff is None or job.is_over.is_set():
            self.queue.drop(job)
            return
        if backoff:
            asyncio.get_running_loop().call_later(backoff, self._end_backoff, job)
        self._enqueue(job)

    def _end_backoff(self, job: ActiveJob) -> None:
        job.backoff = None
        self._dispatch()

    def _on_progress(self, key: str, stage: str, fraction: float) -> None:
        job = self.queue.jobs.get(key.partition("-")[0])
        if job and job.state == "running" and job.attempt_key == key:
            job.report("running", stage, fraction)

    def _on_cluster_change(self) -> None:
        conditions = self._current_budgets(), [self._allocator.are_gpus_taken(size) for size in TIME_LIMITS]
        if self._is_open and conditions != self._reviewed_for:
            self._reviewed_for = conditions
            for job in [job for job in self.queue.jobs.values() if job.state == "queued"]:
                self._review(job)
        self.memory.wake_waiters()
        self._dispatch()

    def _current_budgets(self) -> dict[DeviceKind, int | None]:
        return {"cpu": self._cluster.budget_for("cpu"), "gpu": self._cluster.budget_for("gpu")}

    def _review(self, job: ActiveJob) -> None:
        """Since the job was accepted, the GPUs may have become busy or been lost, or the memory reduced."""
        if job.preferred_kind == "gpu" and job.plan.spec.device == "auto":
            note = self._reason_to_fall_back(job)
            job.notes = [note] if note else []
            kind: DeviceKind = "cpu" if note else "gpu"
            if kind != job.kind:
                self.queue.withdraw(job)
                job.kind = kind
                self.queue.enqueue(job)
        budget = self._cluster.budget_for(job.kind)
        if budget is not None and job.memory > budget:  # With no worker at all, it waits for one.
            detail = f"This job needs {in_bytes(job.memory)}, which is more than the server now allows."
            self._fail(job, problem(422, "insufficient_memory", detail))

    def _reason_to_fall_back(self, job: ActiveJob) -> Note | None:
        if self._cluster.budget_for("gpu") is None:
            return Note(code="gpu_lost", message="No GPU was in service, so this ran on the CPU.")
        fits_cpu = any(job.memory <= worker.host_budget for worker in self._cluster.of_kind("cpu"))
        may_move = job.size != "large" and fits_cpu and self._settings.device != "gpu"
        if may_move and self._allocator.are_gpus_taken(job.size):
            return Note(code="gpu_busy", message="Every GPU was busy, so this short job ran on the CPU.")
        return None

    def _fail(self, job: ActiveJob, error: Problem) -> None:
        async def fail() -> None:
            await self._recorder.failed(job, error)
            self.queue.drop(job)

        self.queue.withdraw(job)
        job.state = "failed"
        _spawn(fail(), self._other_tasks)

    def _charge(self, job: ActiveJob, n_workers: int) -> None:
        self.queue.usage.change(job.owner_id, n_workers, time.time())
        self._has_unsaved_usage = True

    async def _tick(self) -> None:
        """Priorities decay and disk space is freed without any event to say so."""
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._on_cluster_change()

            await self._save_usage()

    async def _save_usage(self) -> None:
        if self._has_unsaved_usage:
            self._has_unsaved_usage, now = bool(self._running), time.time()
            try:
                await self._database.write(DeviceTime.replace_all, self.queue.usage.totals(now), now)
            except Exception:  # A job's own writes report what is wrong with the database.
                self._has_unsaved_usage = True


def _spawn(work: Coroutine[None, None, None], tasks: set[asyncio.Task[None]]) -> None:
    tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(tasks.discard)
