"""One budget of memory for each host. Jobs, the workers' caches and the server's own work all count."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace

from service.core.problems import ServiceError, in_bytes
from service.jobs.policy.placement import SMALL_JOB_BYTES, HostMemory
from service.workers.server.cluster import Cluster
from service.workers.server.worker_handle import WorkerHandle

_TIMEOUT_SECONDS = 300


@dataclass(eq=False)
class Reservation:
    host: str
    n_bytes: int
    is_short_term: bool


class MemoryManager:
    def __init__(self, budget: int, cluster: Cluster, on_release: Callable[[], None]) -> None:
        self._whole_budget = budget
        self._cluster, self._on_release = cluster, on_release
        self._reservations: set[Reservation] = set()
        self._awaited = 0  # by callers of `reserved`
        self._released = asyncio.Event()

    @property
    def budget(self) -> int:
        """Of the server's own host."""
        return self._budgets()[self._cluster.host]

    @asynccontextmanager
    async def reserved(self, n_bytes: int) -> AsyncIterator[None]:
        """For parsing, drawing and exports. Someone is waiting for these, so they go ahead of queued jobs.

        More than the budget counts as all of it. Do not nest reservations: the inner may wait for the outer.
        """
        n_bytes, host = min(n_bytes, self.budget), self._cluster.host
        is_small = n_bytes <= SMALL_JOB_BYTES
        try:
            await self._until_free(n_bytes, is_small=is_small)
            with self.held(host, n_bytes, is_short_term=is_small):
                await self.evict_for(host)
                yield
        finally:
            self._on_release()

    @contextmanager
    def held(self, host: str, n_bytes: int, *, is_short_term: bool) -> Iterator[Reservation]:
        self._reservations.add(reservation := Reservation(host, n_bytes, is_short_term))
        try:
            yield reservation
        finally:
            self._reservations.remove(reservation)
            self.wake_waiters()

    def wake_waiters(self) -> None:
        self._released.set()
        self._released = asyncio.Event()

    def hosts(self) -> dict[str, HostMemory]:
        """An idle worker's cache does not count, as `evict_for` can take it back."""
        return {
            name: HostMemory(
                budget,
                long_term=self._held(name, short_term=False) + self._cached(name, idle=False),
                short_term=self._held(name, short_term=True),
            )
            for name, budget in self._budgets().items()
        }

    def hosts_for_jobs(self) -> dict[str, HostMemory]:
        """Less what `reserved` is waiting for, which still leaves the headroom for small jobs."""
        hosts = self.hosts()
        own = hosts[self._cluster.host]
        claimed = max(0, min(self._awaited, own.available(is_small=True) - own.headroom))
        return hosts | {self._cluster.host: replace(own, long_term=own.long_term + claimed)}

    async def evict_for(
        self, name: str, starting: Collection[WorkerHandle] = (), keep: str | None = None
    ) -> None:
        """Empty the caches that no running job uses, if they no longer fit beside what is held."""
        host = self.hosts().get(name)
        if host is None or self._cached(name, idle=True) <= host.available(is_small=True) - host.headroom:
            return
        holders = [
            worker
            for worker in self._cluster.workers
            if worker.host == name and worker.cached and (worker.state == "idle" or worker in starting)
        ]
        await asyncio.gather(*(w.evict_all_but(keep if w in starting else None) for w in holders))
        self.wake_waiters()
        self._on_release()

    def _budgets(self) -> dict[str, int]:
        """A worker's is less than its host's whole budget if an integrated GPU has a part of that."""
        budgets = {self._cluster.host: self._whole_budget}
        for worker in self._cluster.workers:
            budgets[worker.host] = min(worker.host_budget, budgets.get(worker.host, worker.host_budget))
        return budgets

    async def _until_free(self, n_bytes: int, *, is_small: bool) -> None:
        self._awaited += n_bytes
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                while n_bytes > self.hosts()[self._cluster.host].available(is_small=is_small):
                    await self._released.wait()
        except TimeoutError:
            detail = f"This needs {in_bytes(n_bytes)} of memory, which running jobs hold. Retry later."
            raise ServiceError(503, "memory_busy", detail) from None
        finally:
            self._awaited -= n_bytes

    def _held(self, host: str, *, short_term: bool) -> int:
        return sum(r.n_bytes for r in self._reservations if (r.host, r.is_short_term) == (host, short_term))

    def _cached(self, host: str, *, idle: bool) -> int:
        return sum(
            sum(worker.cached.values())
            for worker in self._cluster.workers
            if worker.host == host and (worker.state == "idle") == idle
        )
