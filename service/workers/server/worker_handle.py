"""The server's handle on one Dask worker, which outlives the worker's processes."""

import asyncio
import logging
import os
import pickle
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeVar
from uuid import uuid4

from distributed import KilledWorker

from service.workers.common.devices import DeviceKind
from service.workers.common.host_protocol import DisableWorker, KillProcess, WorkerStarted
from service.workers.common.messages import Attempt, AttemptOutcome, Lost, Postponed, Stopped
from service.workers.common.nvml import GpuLost, GpuMemory, GpuStatus
from service.workers.server.host_context import HostContext
from service.workers.worker import runtime

log = logging.getLogger(__name__)
T = TypeVar("T")

# A "waiting" worker's GPU has been filled by other programs.
WorkerState = Literal["starting", "idle", "busy", "waiting", "broken"]

_SECONDS_TO_STOP = 1.0
_MAX_FAILED_STARTS = 3
_POLL_SECONDS = 1.0
# Each retry on a full GPU starts a process. So wait for this much more free memory, or else this long.
_RETRY_BYTES = 128 << 20
_RETRY_SECONDS = 60


class ProcessGoneError(Exception):
    pass


@dataclass
class WorkerProcess:
    """A worker gets a new process, with a new address, at each restart."""

    address: str
    pid: int = 0  # known once the server has reached it
    compiled_at: float = 0.0  # by `time.monotonic`, and infinite while its job compiles a kernel
    is_gone: asyncio.Event = field(default_factory=asyncio.Event)
    cached: dict[str, int] = field(default_factory=dict)  # bytes, by `Plan.data_key`

    async def ends_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.is_gone.wait(), seconds)
        return self.is_gone.is_set()


class WorkerHandle:
    def __init__(self, started: WorkerStarted, context: HostContext) -> None:
        self.name = f"{context.name}/{started.device}" if context.name else started.device
        self.gpu, self.gpu_cap, self.is_lane = started.gpu, started.gpu_cap, started.is_lane
        self.threads = 1 if self.is_lane else context.resources.threads
        # Workers with one `host` share its budget of memory.
        self.host, self.host_budget = context.memory_name, context.resources.budget
        self.kind: DeviceKind = "gpu" if self.gpu else "cpu"
        self.device = started.device if self.gpu else "cpu"
        self.state: WorkerState = "starting"
        self.problem: str | None = None
        self.gpu_memory: GpuMemory | None = None  # as last seen
        self.exit_outcome: Lost | Postponed | None = None  # how attempts end, once its host is leaving
        self.process: WorkerProcess | None = None  # once it is warm
        self.new_processes: asyncio.Queue[WorkerProcess] = asyncio.Queue()
        self._started, self._context, self._client = started, context, context.client
        self._busy_at: float | None = None  # None once a GPU's memory has been given back
        self._task = asyncio.create_task(self._supervise())

    @property
    def cached(self) -> dict[str, int]:
        return self.process.cached if self.process else {}

    def close(self) -> None:
        """Stop supervising, and ignore whatever its processes still send."""
        self._task.cancel()
        if self.process:
            self.process.is_gone.set()
        self.process = None

    def disable(self, problem: str) -> None:
        if self.state == "broken":
            return
        self.problem = f"{problem} The GPU last had {self.gpu_memory}." if self.gpu_memory else problem
        log.error("Worker %s is out of service. %s", self.name, self.problem)
        self.close()
        self._context.send_command(DisableWorker(self._started.device, self.problem))
        self._set_state("broken")

    def on_gpu_status(self, status: GpuStatus) -> None:
        if isinstance(status, GpuLost):
            self.exit_outcome = Lost(f"its GPU was lost ({status.reason})")
            self.disable(f"The driver has lost its GPU ({status.reason}). Check it with nvidia-smi.")
        else:
            self.gpu_memory = status

    def claim(self) -> WorkerProcess:
        """Reserve this idle worker for one `run`."""
        assert self.process is not None
        self.state, self._busy_at = "busy", time.monotonic()
        return self.process

    async def run(self, process: WorkerProcess, attempt: Attempt, stop: asyncio.Event) -> AttemptOutcome:
        stopper = asyncio.create_task(self._cancel_when_set(process, attempt.key, stop))
        try:
            reply = await self._submit(process, partial(runtime.run_attempt, attempt))
            process.cached, outcome, has_room = reply.cached, reply.outcome, reply.has_room
        except ProcessGoneError:
            process.is_gone.set()
            died = Lost("its worker died, most likely for lack of memory")
            return Stopped() if stop.is_set() else self.exit_outcome or died
        except Exception as error:
            log.exception("Dask failed to run %s", attempt.key)
            kind = runtime.as_text(error).partition(":")[0]  # The rest may name the server's paths.
            outcome, has_room = Lost(f"its worker failed with {kind}"), True
        finally:
            stopper.cancel()
        if isinstance(outcome, Lost):  # After a sticky CUDA error, only a new process can use the device.
            self._kill(process)
        elif not process.is_gone.is_set():
            if has_room:
                self.state = "idle"
            else:  # Otherwise each queued job would be started and postponed in turn.
                self._begin_waiting()
        return outcome

    async def evict_all_but(self, keep: str | None) -> None:
        if process := self.process:
            process.cached = {key: size for key, size in process.cached.items() if key == keep}
            await self._call(process, runtime.evict_all_but, keep)

    async def evict_deleted(self) -> None:
        if process := self.process:
            cached = await self._call(process, runtime.evict_deleted)
            process.cached = process.cached if cached is None else cached

    async def _supervise(self) -> None:
        """Warm each process that its nanny starts, until the worker proves broken."""
        failed_starts = 0
        while failed_starts < _MAX_FAILED_STARTS:
            process = await self.new_processes.get()
            free_before = self._free_gpu_bytes()
            try:
                is_open = await self._start(process)
            except ProcessGoneError:
                failed_starts += 1
                continue
            except Exception as error:
                return self.disable(f"It failed to start: {runtime.as_text(error)}")
            failed_starts = 0
            if not is_open:
                await self._wait_for_room(process, free_before)
            elif problem := await self._serve(process):
                return self.disable(problem)
            self._kill(process)
        return self.disable(f"Its process died {failed_starts} times while starting.")

    async def _start(self, process: WorkerProcess) -> bool:
        """False if its GPU is full."""
        try:
            process.pid = (await self._client.run(os.getpid, workers=[process.address]))[process.address]
        except Exception as error:
            if await process.ends_within(_SECONDS_TO_STOP):
                raise ProcessGoneError from error
            raise OSError(f"the server cannot reach it at {process.address}. Check the firewall.") from error
        number = self.gpu.number if self.gpu else None
        start = partial(runtime.start, number, self.threads, self._started.cache_capacity, self.gpu_cap)
        return await self._submit(process, start)

    async def _serve(self, process: WorkerProcess) -> str | None:
        """Return when the process has gone, or with what is wrong with its GPU."""
        self.process, self.problem, self._busy_at = process, None, time.monotonic()
        log.info("Worker %s is ready.", self.name)
        self._set_state("idle")
        has_passed = False
        while self.gpu and not await process.ends_within(_POLL_SECONDS):
            await self._poll_gpu(process)
            if not has_passed:
                if failure := await self._call(process, runtime.self_test_failure):
                    return f"It failed its self-test: {failure}"
                if has_passed := failure is not None:
                    self._busy_at = time.monotonic()  # The self-test has left memory to give back.
        await process.is_gone.wait()
        self.process = None
        self._set_state("starting")
        return None

    async def _poll_gpu(self, process: WorkerProcess) -> None:
        if self.state == "waiting" and await self._call(process, runtime.has_room):
            log.info("Worker %s has room again.", self.name)
            self.problem = None
            self._set_state("idle")
        if self.state == "busy":
            self._busy_at = time.monotonic()
        elif self._busy_at and time.monotonic() - self._busy_at >= self._context.resources.gpu_idle_seconds:
            self._busy_at, process.cached = None, {}
            await self._call(process, runtime.release_memory)

    async def _wait_for_room(self, process: WorkerProcess, least_free: int) -> None:
        """For a process that could not even open its GPU."""
        self._begin_waiting()
        deadline = time.monotonic() + _RETRY_SECONDS
        while not await process.ends_within(_POLL_SECONDS) and time.monotonic() < deadline:
            if self._free_gpu_bytes() >= least_free + _RETRY_BYTES:
                return
            least_free = min(least_free, self._free_gpu_bytes())

    def _free_gpu_bytes(self) -> int:
        return self.gpu_memory.free if self.gpu_memory else 0

    def _begin_waiting(self) -> None:
        memory = f" ({self.gpu_memory})" if self.gpu_memory else ""
        self.problem = f"Other programs hold the GPU's memory{memory}. It starts when they leave room."
        if self.state != "waiting":
            log.warning("Worker %s is waiting. %s", self.name, self.problem)
        self._set_state("waiting")

    def _set_state(self, state: WorkerState) -> None:
        self.state = state
        self._context.on_change()

    async def _submit(self, process: WorkerProcess, task: Callable[[], T]) -> T:
        if process.is_gone.is_set():
            raise ProcessGoneError
        # As bytes, or Dask would unpack and pack a wide table's columns again, on this event loop.
        packed = partial(runtime.call_pickled, pickle.dumps(self._context.relocated(task)))
        # A new key each time, or Dask would take a retry for work already done. It keeps statistics for
        # every distinct prefix, so there is just one.
        future = self._client.submit(packed, key=("julei", uuid4().hex), workers=[process.address])
        result, gone = asyncio.ensure_future(future), asyncio.create_task(process.is_gone.wait())
        try:
            await asyncio.wait([result, gone], return_when=asyncio.FIRST_COMPLETED)
            if not result.done() or isinstance(result.exception(), KilledWorker):
                raise ProcessGoneError
            value: T = result.result()
            return value
        finally:
            result.cancel()
            gone.cancel()
            future.release()

    async def _cancel_when_set(self, process: WorkerProcess, key: str, stop: asyncio.Event) -> None:
        """Cancel cooperatively, which keeps the worker's cache. If it is stuck in native code, kill it."""
        await stop.wait()
        await asyncio.gather(
            self._call(process, runtime.request_cancel, key), asyncio.sleep(_SECONDS_TO_STOP)
        )
        self._kill(process)

    def _kill(self, process: WorkerProcess) -> None:
        process.is_gone.set()
        self._context.send_command(KillProcess(self._started.device, process.pid))

    async def _call(self, process: WorkerProcess, function: Callable[..., T], *args: Any) -> T | None:
        """Call a function beside the running job. None if the process is dead or does not answer."""
        with suppress(Exception):
            async with asyncio.timeout(_SECONDS_TO_STOP):
                args = self._context.relocated(args)
                replies = await self._client.run(runtime.call, function, *args, workers=[process.address])
                reply: T = replies[process.address]
                return reply
        return None
