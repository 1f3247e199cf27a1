"""Which job has which worker or side lane, and what happens to one that runs longer than its size allows."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack
from typing import Literal

from service.jobs.active_job import ActiveJob
from service.jobs.memory import MemoryManager, Reservation
from service.jobs.policy.placement import Slot
from service.jobs.policy.sizes import SIZES, TIME_LIMITS, Size, next_size
from service.workers.common.messages import Attempt, AttemptOutcome
from service.workers.server.cluster import Cluster
from service.workers.server.sharded_job import run_sharded
from service.workers.server.worker_handle import WorkerHandle

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25


class Allocator:
    def __init__(
        self,
        cluster: Cluster,
        memory: MemoryManager,
        has_waiting: Callable[[Size], bool],  # whether a CPU job of this size is queued
        on_resize: Callable[[], None],
    ) -> None:
        self._cluster, self._memory = cluster, memory
        self._has_waiting, self._on_resize = has_waiting, on_resize
        self._jobs: dict[WorkerHandle, ActiveJob] = {}
        self._workers: dict[Slot, WorkerHandle] = {}  # for the latest `slots`

    def slots(self) -> list[Slot]:
        lanes = {lane: size for size in self._open_lanes() if (lane := self._cluster.lane(size))}
        self._workers = {
            Slot(w.name, w.kind, w.host, self._state(w), lanes.get(w), w.cached): w
            for w in (*self._cluster.workers, *lanes)
            if w.state != "broken"
        }
        return list(self._workers)

    def claim(
        self, job: ActiveJob, slots: Sequence[Slot], attempt: Attempt
    ) -> Coroutine[None, None, AttemptOutcome]:
        """Take all of a job's slots and memory at once. The result runs the attempt, and releases them."""
        claims, workers = ExitStack(), [self._workers[slot] for slot in slots]
        for worker in workers:
            self._jobs[worker] = job
            claims.callback(self._jobs.pop, worker)
            held = self._memory.held(worker.host, job.memory, is_short_term=job.size != "large")
            reservation = claims.enter_context(held)
            worker.cached.pop(job.data_key, None)  # The job's own estimate covers these rows.
        processes = [(worker, worker.claim()) for worker in workers]
        job.worker_names, job.device = [worker.name for worker in workers], workers[0].device

        async def run() -> AttemptOutcome:
            with claims:
                for host in {worker.host for worker in workers}:
                    await self._memory.evict_for(host, workers, job.data_key)
                # Only a large job has several workers, and it has no limit.
                claims.callback(asyncio.create_task(self._enforce_size(job, workers[0], reservation)).cancel)
                return await run_sharded(processes, attempt, job.stop)

        return run()

    def start_lanes(self) -> None:
        """A process takes seconds to start, so the small jobs' lane does not wait for its first job."""
        for size in self._open_lanes():
            is_due = size == "small" and all(self._runs_longer(w, size) for w in self._cluster.of_kind("cpu"))
            self._cluster.lane(size, start=is_due or self._has_waiting(size))

    def are_gpus_taken(self, size: Size) -> bool:
        """Whether a job of this size would wait for a longer one, or for another program, on every GPU."""
        gpus = self._cluster.of_kind("gpu")
        return bool(gpus) and all(gpu.state == "waiting" or self._runs_longer(gpu, size) for gpu in gpus)

    async def _enforce_size(self, job: ActiveJob, worker: WorkerHandle, reservation: Reservation) -> None:
        """Past its limit, a job on a worker goes on in the next size. One in a side lane is preempted."""
        started = time.monotonic()
        while limits := TIME_LIMITS.get(job.size):
            await asyncio.sleep(_POLL_SECONDS)
            # Compiling restarts the clock, or with a cold cache each job would be stopped before it began.
            compiled_at = worker.process.compiled_at if worker.process else 0.0
            if (elapsed := time.monotonic() - max(started, compiled_at)) < limits.run:
                continue
            if not worker.is_lane:
                job.size = next_size(job.size)
                log.info("Job %s now counts as %s.", job.id, job.size, extra=job.log_fields)
                reservation.is_short_term = job.size != "large"
                self._on_resize()
            elif elapsed >= limits.run_alone or self._has_waiting(job.size):
                job.preempt()
                return

    def _open_lanes(self) -> list[Size]:
        """A worker has more threads and a cache, so a medium job does better to wait for another."""
        running = {job.size for w, job in self._jobs.items() if w.kind == "cpu" and not w.is_lane}
        return ["small", "medium"] if "large" in running else ["small"] if running else []

    def _runs_longer(self, worker: WorkerHandle, size: Size) -> bool:
        return worker in self._jobs and SIZES.index(self._jobs[worker].size) > SIZES.index(size)

    def _state(self, worker: WorkerHandle) -> Literal["idle", "short_term", "long_term"]:
        if job := self._jobs.get(worker):
            return "long_term" if job.size == "large" else "short_term"
        return "idle" if worker.state == "idle" else "long_term"
