"""Events from a host's `Supervisor`, commands from the server, and the connection that carries both."""

import asyncio
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed.comm.core import Comm

from service.workers.common.devices import Gpu, GpuCap
from service.workers.common.nvml import GpuStatus

_HEARTBEATS_PER_TIMEOUT = 5


@dataclass(frozen=True)
class HostResources:
    hostname: str
    root: Path  # where it has the data directory
    scratch: str  # the name of its folder in `staging/`, which also sets its workers apart in Dask
    budget: int
    memory_id: str  # equal for hosts that draw on the same memory
    threads: int
    gpu_cap: int | None
    gpu_idle_seconds: float
    gpu_problem: str | None


@dataclass(frozen=True)
class WorkerStarted:
    device: str  # "cpu:0", "cuda:1" or "lane:small"
    gpu: Gpu | None
    cache_capacity: int
    gpu_cap: GpuCap | None = None
    is_lane: bool = False


@dataclass(frozen=True)
class WorkerFailed:
    device: str
    problem: str


@dataclass(frozen=True)
class GpuSampled:
    device: str
    status: GpuStatus


@dataclass(frozen=True)
class GpuSearchEnded:
    """The search for GPUs has ended, and this replaces `HostResources.gpu_problem`."""

    problem: str | None


@dataclass(frozen=True)
class Draining:
    drain_seconds: float


Event = WorkerStarted | WorkerFailed | GpuSampled | GpuSearchEnded | Draining


@dataclass(frozen=True)
class KillProcess:
    """End this process, and start another."""

    device: str
    pid: int


@dataclass(frozen=True)
class DisableWorker:
    device: str
    problem: str


@dataclass(frozen=True)
class Shutdown:
    """The answer to `Draining`: the host's processes may now end without counting as crashes."""


Command = KillProcess | DisableWorker | Shutdown


class Connection:
    """Between the server and a joined host. Neither end computes, so a missed heartbeat is a failure."""

    def __init__(self, comm: Comm, timeout: float) -> None:
        self._comm, self._timeout = comm, timeout
        self._outbox: asyncio.Queue[Event | Command] = asyncio.Queue()

    def send(self, message: Event | Command) -> None:
        self._outbox.put_nowait(message)

    async def listen(self, receive: Callable[[Any], None]) -> str:
        """Receive messages until the connection ends, and return why it did."""
        sender = asyncio.create_task(self._send_loop())
        try:
            while True:
                async with asyncio.timeout(self._timeout):
                    packet = await self._comm.read()
                if packet:
                    receive(pickle.loads(packet))
        except TimeoutError:
            return f"was silent for {self._timeout:g} s"
        except OSError:
            return "closed its connection"
        finally:
            sender.cancel()
            self._comm.abort()

    async def _send_loop(self) -> None:
        while not self._comm.closed():
            try:
                async with asyncio.timeout(self._timeout / _HEARTBEATS_PER_TIMEOUT):
                    packet = pickle.dumps(await self._outbox.get())
            except TimeoutError:
                packet = b""
            try:
                await self._comm.write(packet)
            except OSError:
                return
