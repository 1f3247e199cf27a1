"""The workers and the side lanes: how the policy sees them, and running one attempt on them."""

from collections.abc import Coroutine, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Literal

from service.jobs.active_job import ActiveJob
from service.jobs.memory import MemoryManager
from service.jobs.policy.fair_share import Size
from service.jobs.policy.placement import Slot
from service.jobs.side_lane import SideLane
from service.workers.common.messages import Attempt, AttemptOutcome
from service.workers.server.cluster import Cluster
from service.workers.server.sharded_job import run_sharded
from service.workers.server.worker_handle import WorkerHandle


class Allocator:
    def __init__(self, cluster: Cluster, memory: MemoryManager) -> None:
        self._cluster, self._memory = cluster, memory
        self._lanes: dict[Size, SideLane] = {"small": SideLane(), "medium": SideLane()}
        self._occupants: dict[WorkerHandle | SideLane, ActiveJob] = {}
        self._behind: dict[Slot, WorkerHandle | SideLane] = {}  # the slots that were last handed out

    def slots(self) -> list[Slot]:
        self._behind = {
            Slot(worker.name, worker.kind, worker.host, self._state(worker), cached=worker.cached): worker
            for worker in self._cluster.workers
            if worker.state != "broken"
        }
        for size in self._open_lanes():
            lane = self._lanes[size]
            self._behind[Slot(f"lane:{size}", "cpu", self._cluster.host, self._state(lane), size)] = lane
        return list(self._behind)

    def claim(
        self, job: ActiveJob, slots: Sequence[Slot], attempt: Attempt
    ) -> Coroutine[None, None, AttemptOutcome]:
        """Take all of a job's slots and memory at once. The result runs the attempt, and gives them back."""
        claims, places, lane = ExitStack(), [], None
        for slot in slots:
            runner = self._behind[slot]
            self._occupants[runner] = job
            claims.callback(self._occupants.pop, runner)
            claims.enter_context(self._memory.held(slot.host, job.memory, is_short_term=job.size != "large"))
            if isinstance(runner, SideLane):
                lane = runner
            else:
                runner.cached.pop(job.data_key, None)  # The job's own estimate covers these rows.
                places.append((runner, runner.claim()))
        job.worker_names = [slot.name for slot in slots]
        job.device = places[0][0].device if places else "cpu"

        async def run() -> AttemptOutcome:
            with claims:
                for host in {slot.host for slot in slots}:
                    await self._memory.evict_for(host, [worker for worker, _ in places], job.data_key)
                if lane:
                    return await lane.run(attempt, job.stop, partial(job.report, "running"))
                return await run_sharded(places, attempt, job.stop)

        return run()

    def lane_to_warm(self) -> SideLane | None:
        """The small jobs' lane, if it is cold and every CPU worker has a long job."""
        jobs = [self._occupants.get(worker) for worker in self._cluster.of_kind("cpu")]
        is_needed = bool(jobs) and all(job and job.size == "large" for job in jobs)
        return lane if is_needed and not (lane := self._lanes["small"]).is_warm else None

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.close()

    def _open_lanes(self) -> list[Size]:
        """A worker has more threads and a cache, so a medium job does better to wait out another."""
        running = {
            job.size
            for runner, job in self._occupants.items()
            if isinstance(runner, WorkerHandle) and runner.kind == "cpu"
        }
        return ["small", "medium"] if "large" in running else ["small"] if running else []

    def _state(self, runner: WorkerHandle | SideLane) -> Literal["idle", "short_term", "long_term"]:
        if job := self._occupants.get(runner):
            return "long_term" if job.size == "large" else "short_term"
        return "idle" if isinstance(runner, SideLane) or runner.state == "idle" else "long_term"
