"""The unfinished jobs: the order of those that wait, and what each is told about its wait."""

import time
from collections import Counter
from collections.abc import Callable, Set
from functools import cache, partial

from service.core.problems import counted, in_bytes
from service.jobs.active_job import ActiveJob
from service.jobs.allocator import Allocator
from service.jobs.memory import MemoryManager
from service.jobs.policy.fair_share import FairShareQueue, Priority
from service.jobs.policy.placement import Bottleneck, Decision, could_ever_start, decide, lacks_memory
from service.jobs.policy.sizes import Size
from service.jobs.policy.usage import Usage
from service.jobs.schemas import Waiting, Why
from service.workers.server.cluster import Cluster


class JobQueue:
    def __init__(
        self,
        cluster: Cluster,
        allocator: Allocator,
        memory: MemoryManager,
        disk_can_hold: Callable[[int], bool],
    ) -> None:
        self.jobs: dict[str, ActiveJob] = {}  # in order of submission
        self.usage = Usage({})
        self.is_stopping = False
        self._cluster, self._allocator, self._memory, self._disk_can_hold = (
            cluster,
            allocator,
            memory,
            disk_can_hold,
        )
        self._waiting: FairShareQueue[ActiveJob] = FairShareQueue()
        # What the last decision found, for the jobs at the heads of the queues.
        self._blocked: dict[ActiveJob, Why] = {}
        self._bottlenecks: dict[ActiveJob, Bottleneck] = {}

    def enqueue(self, job: ActiveJob) -> None:
        self.jobs[job.id] = job
        self._waiting.add(job)
        job.report("queued", "queued")

    def withdraw(self, job: ActiveJob) -> None:
        """It no longer waits, though its record is not final yet."""
        self._waiting.discard(job)

    def drop(self, job: ActiveJob) -> None:
        self.withdraw(job)
        self.jobs.pop(job.id, None)
        job.close()

    def take_next(self) -> Decision[ActiveJob]:
        self._blocked, self._bottlenecks = {}, {}
        if not self._waiting or self.is_stopping:
            return Decision()
        slots, hosts = self._allocator.slots(), self._memory.hosts_for_jobs()

        def is_blocked(job: ActiveJob) -> bool:
            """No other job's end would let it start, so it must not delay the jobs behind it."""
            if job.backoff:
                self._blocked[job] = job.backoff
            elif not could_ever_start(job, slots, hosts):
                self._blocked[job] = "no_worker", _missing_workers(job, self._cluster)
            elif not self._disk_can_hold(job.disk):
                message = f"The disk has no room for its result of up to {in_bytes(job.disk)}."
                self._blocked[job] = "disk", f"{message} Deleting datasets or jobs makes room."
            return job in self._blocked

        heads = self._waiting.heads(self._priority(), is_blocked, partial(lacks_memory, hosts=hosts))
        decision = decide(heads, slots, hosts)
        self._bottlenecks = decision.bottlenecks
        if decision.start:
            self._waiting.take(decision.start)
        return decision

    def waiting(self, job: ActiveJob) -> Waiting | None:
        if job.state != "queued":
            return None
        position = self._waiting.position(job, self._priority())
        reason, message = self._explain(job, position)
        if job.kind == "gpu" and job.size != "large" and reason in ("turn", "workers_busy"):
            message += ' It is short, so with "device": "cpu" it would not wait for a long job.'
        return Waiting(position=position, reason=reason, message=message)

    def readers(self, record_ids: Set[str], owner_id: str | None = None) -> list[str]:
        """The ids of the jobs that name any of these records: one user's, or everyone's."""
        return [
            job.id
            for job in self.jobs.values()
            if owner_id in (None, job.owner_id) and not record_ids.isdisjoint(job.references)
        ]

    def has_waiting(self, size: Size) -> bool:
        return self._waiting.has_waiting("cpu", size)

    def needs_gpu(self) -> bool:
        """Whether a job waits while none is in service."""
        return not self._cluster.of_kind("gpu") and any(t.kind == "gpu" for t in self.jobs.values())

    def counts(self, owner_id: str | None = None) -> dict[str, int]:
        states = Counter(t.state for t in self.jobs.values() if owner_id in (None, t.owner_id))
        return {"queued": states["queued"], "running": states["running"]}

    def _priority(self) -> Priority:
        return cache(partial(self.usage.priority, now=time.time()))

    def _explain(self, job: ActiveJob, position: int) -> Why:
        kind, workers = job.kind.upper(), self._cluster.of_kind(job.kind)
        if self.is_stopping:
            return "stopping", "The server is stopping. The job will run when it is back."
        if job in self._blocked:
            return self._blocked[job]
        if not workers:
            return "no_worker", _missing_workers(job, self._cluster)
        if not any(worker.state in ("idle", "busy") for worker in workers):
            problem = next((worker.problem for worker in workers if worker.problem), None)
            return ("device", problem) if problem else ("starting", f"The {kind} worker is starting.")
        if self._bottlenecks.get(job) == "memory":
            return "memory", f"It needs {in_bytes(job.memory)} of memory, and waits for that to be free."
        if position > 1:
            ahead = f"It is behind {counted(position - 1, 'job')}."
            return "turn", f"{ahead} Whoever has used the least device time lately goes first."
        lane = self._cluster.lane(job.size) if job.kind == "cpu" else None
        if lane and lane.state == "starting":
            return "starting", f"The side lane for {job.size} jobs is starting."
        if job.n_workers > 1:
            return "workers_busy", f"It waits for {job.n_workers} {kind} workers to be free at once."
        if any(worker.state == "idle" for worker in workers):
            return "turn", "An earlier job waits for memory or for more workers, and goes first."
        return "workers_busy", f"It is next, when a {kind} worker is free."


def _missing_workers(job: ActiveJob, cluster: Cluster) -> str:
    if job.kind == "gpu" and not cluster.of_kind("gpu"):
        return (
            "No GPU is in service, and it waits for one. GET /v1/system says more. To go without, cancel it "
            'and run it with "device": "cpu".'
        )
    needed = counted(job.n_workers, f"{job.kind.upper()} worker")
    return (
        f"It needs {needed} with room for {in_bytes(job.memory)}, and too few are in service. "
        "GET /v1/system lists them, and `julei worker` adds one."
    )
