"""One machine's worker processes, each under a Dask nanny. The server and `julei worker` each run one."""

import asyncio
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from uuid import uuid4

from distributed import Nanny
from distributed.security import Security

from service.core import host
from service.core.settings import Settings
from service.storage.directory import DataDirectory
from service.workers.common.dask_config import DASHBOARD_ADDRESS
from service.workers.common.dask_internals import has_process
from service.workers.common.devices import Gpu, GpuCap
from service.workers.common.host_protocol import (
    DisableWorker,
    Event,
    GpuSampled,
    HostResources,
    KillProcess,
    WorkerFailed,
    WorkerStarted,
)
from service.workers.common.nvml import monitor_gpu

log = logging.getLogger(__name__)

# How much the workers may keep between jobs: of the memory budget on the CPU, and of a GPU's own memory.
_CPU_CACHE_SHARE = 0.25
_GPU_CACHE_SHARE = 0.5
# Of the memory budget, for a GPU whose memory is the host's.
_INTEGRATED_GPU_SHARE = 0.5
_MAX_FAILED_STARTS = 3
_SECONDS_TO_CLOSE = 3.0
_RETRY_SECONDS = 2.0
# Before restarting a disabled CPU worker. The backoff doubles each time.
_FIRST_BACKOFF, _MAX_BACKOFF = 4.0, 300.0


def host_resources(
    settings: Settings, directory: DataDirectory, gpu_problem: str | None = None
) -> HostResources:
    return HostResources(
        hostname=socket.gethostname().partition(".")[0],
        root=directory.root,
        scratch=directory.new_staging_path().name,
        budget=host.memory_budget(settings),
        memory_id=host.memory_id(settings),
        threads=host.threads_per_worker(settings),
        gpu_cap=settings.gpu_memory,
        gpu_idle_seconds=settings.gpu_idle_seconds,
        gpu_problem=gpu_problem,
    )


def _gpu_cap(gpu: Gpu, resources: HostResources) -> GpuCap | None:
    caps = [GpuCap(resources.gpu_cap, "JULEI_GPU_MEMORY")] if resources.gpu_cap else []
    if gpu.is_integrated:
        caps.append(GpuCap(int(_INTEGRATED_GPU_SHARE * resources.budget), "JULEI_MEMORY_BUDGET"))
    return min(caps, default=None)


class Supervisor:
    """Its workers listen on `ip` and connect to `scheduler`. `send_event` reaches the server."""

    def __init__(
        self,
        resources: HostResources,
        scheduler: str,
        ip: str,
        security: Security,
        send_event: Callable[[Event], None],
    ) -> None:
        self._resources, self._scheduler, self._ip = resources, scheduler, ip
        self._security, self._send_event = security, send_event
        self._nannies: dict[str, Nanny] = {}  # by device
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._cpu_workers: dict[str, tuple[WorkerStarted, float]] = {}  # with the next backoff
        self._is_closed = threading.Event()

    def start_cpu_workers(self, count: int) -> None:
        for number in range(count):
            cache_capacity = int(_CPU_CACHE_SHARE * self._resources.budget / count)
            self._start_cpu_worker(WorkerStarted(f"cpu:{number}", None, cache_capacity))

    def start_lane(self, name: str) -> None:
        self._start_cpu_worker(WorkerStarted(name, None, cache_capacity=0, is_lane=True))

    def start_gpu_worker(self, gpu: Gpu) -> None:
        device, loop = f"cuda:{gpu.number}", asyncio.get_running_loop()
        cap = _gpu_cap(gpu, self._resources)
        memory = min(gpu.total_memory, cap.n_bytes) if cap else gpu.total_memory
        self._start_worker(WorkerStarted(device, gpu, int(_GPU_CACHE_SHARE * memory), cap))
        monitor_gpu(
            gpu.bus_id,
            lambda status: loop.call_soon_threadsafe(self._send_event, GpuSampled(device, status)),
            self._is_closed,
        )

    def handle_command(self, command: KillProcess | DisableWorker) -> None:
        if isinstance(command, DisableWorker):
            self._tasks[command.device].cancel()
            self._schedule_restart(command.device)
        elif (nanny := self._nannies[command.device]).pid == command.pid:
            _kill(nanny)

    async def close(self) -> None:
        self._is_closed.set()
        for task in self._tasks.values():
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _start_cpu_worker(self, started: WorkerStarted) -> None:
        self._cpu_workers[started.device] = started, _FIRST_BACKOFF
        self._start_worker(started)

    def _start_worker(self, started: WorkerStarted) -> None:
        if not self._is_closed.is_set():
            self._send_event(started)
            self._tasks[started.device] = asyncio.create_task(self._run_nanny(started.device))

    def _schedule_restart(self, device: str) -> None:
        """A bad GPU needs an admin. A CPU worker's fault may be transient, such as a lack of memory."""
        if device in self._cpu_workers:
            started, backoff = self._cpu_workers[device]
            self._cpu_workers[device] = started, min(2 * backoff, _MAX_BACKOFF)
            asyncio.get_running_loop().call_later(backoff, self._start_worker, started)

    async def _run_nanny(self, device: str) -> None:
        """A nanny replaces a process that dies, but closes if the scheduler rejects its worker."""
        failed_starts = 0
        while failed_starts < _MAX_FAILED_STARTS:
            nanny = self._nannies[device] = await self._nanny_when_possible(device)
            start = asyncio.create_task(nanny.start())
            try:
                await asyncio.shield(start)
                failed_starts = 0
                await nanny.finished()
            except Exception as error:
                failed_starts, problem = failed_starts + 1, repr(error.__cause__ or error)
            finally:
                await _close_nanny(nanny, start)
        self._send_event(WorkerFailed(device, f"Its process failed to start: {problem}"))

    async def _nanny_when_possible(self, device: str) -> Nanny:
        """A nanny makes folders. A full disk is no fault of the device, so the worker stays "starting"."""
        is_logged = False
        while True:
            try:
                return self._new_nanny(device)
            except OSError as error:
                if not is_logged:
                    log.error("Worker %s cannot make its folder, and waits until it can: %s", device, error)
                is_logged = True
                await asyncio.sleep(_RETRY_SECONDS)

    def _new_nanny(self, device: str) -> Nanny:
        return Nanny(
            self._scheduler,
            name=f"{self._resources.scratch}/{device}/{uuid4().hex}",
            host=self._ip,
            protocol="tls",
            security=self._security,
            nthreads=1,
            memory_limit=0,
            extensions={},
            local_directory=str(DataDirectory(self._resources.root).staging / self._resources.scratch),
            dashboard_address=DASHBOARD_ADDRESS,
            preload=["service.workers.common.preload"],
        )


def _kill(nanny: Nanny) -> None:
    if pid := nanny.pid:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


async def _close_nanny(nanny: Nanny, start: asyncio.Task[Nanny]) -> None:
    """A worker holds nothing that needs saving, and may be deep in native code."""
    if not start.done() and not has_process(nanny):  # It may be waiting for a server that has gone.
        start.cancel()
    _kill(nanny)
    closing = asyncio.gather(start, nanny.close(), return_exceptions=True)
    with suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS_TO_CLOSE):
            while not (await asyncio.wait([closing], timeout=0.02))[0]:
                _kill(nanny)  # One that was just being started had no pid.
