"""The server's handle on one host. It receives the events of that host's `Supervisor`."""

import asyncio
import logging
from contextlib import suppress

from service.workers.common.discovery import Budgets
from service.workers.common.host_protocol import (
    Draining,
    Event,
    GpuSampled,
    GpuSearchEnded,
    Shutdown,
    WorkerFailed,
    WorkerStarted,
)
from service.workers.common.messages import Lost, Postponed
from service.workers.server.host_context import HostContext
from service.workers.server.worker_handle import WorkerHandle

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05


class HostHandle:
    def __init__(self, context: HostContext) -> None:
        self.context, self.name = context, context.name
        self.workers: dict[str, WorkerHandle] = {}  # by device
        self.is_draining = False
        self.gpu_problem = context.resources.gpu_problem
        self._tasks: list[asyncio.Task[None]] = []

    def handle_event(self, event: Event) -> None:
        match event:
            case WorkerStarted():
                self.workers[event.device] = WorkerHandle(event, self.context)
                self._reserve_unified_memory()
                self.context.on_change()
            case WorkerFailed():
                self.workers[event.device].disable(event.problem)
            case GpuSampled():
                self.workers[event.device].on_gpu_status(event.status)
            case GpuSearchEnded():
                self.gpu_problem = event.problem
            case Draining():
                self._tasks.append(asyncio.create_task(self._drain(event.drain_seconds)))

    def budgets(self) -> Budgets:
        working = (worker for worker in self.workers.values() if worker.state != "broken")
        return {worker.kind: worker.host_budget for worker in working if not worker.is_lane}

    def close(self, cause: str) -> None:
        """End its running attempts. `cause` completes the sentence "Its host ..."."""
        for task in self._tasks:
            task.cancel()
        for worker in self.workers.values():
            worker.exit_outcome = worker.exit_outcome or Lost(f"its host {self.name} {cause}")
            worker.close()

    def _reserve_unified_memory(self) -> None:
        """What an integrated GPU may hold is the host's memory, so jobs cannot reserve it too."""
        workers = self.workers.values()
        taken = sum(w.gpu_cap.n_bytes for w in workers if w.gpu_cap and w.gpu and w.gpu.is_integrated)
        for worker in workers:
            worker.host_budget = self.context.resources.budget - taken

    async def _drain(self, seconds: float) -> None:
        log.info("Host %s is leaving.", self.name)
        self.is_draining = True
        for worker in self.workers.values():
            worker.exit_outcome = Postponed(f"It starts again, because its host {self.name} was stopped.")
        self.context.on_change()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while any(worker.state == "busy" for worker in self.workers.values()):  # noqa: ASYNC110
                    await asyncio.sleep(_POLL_SECONDS)
        self.context.send_command(Shutdown())
