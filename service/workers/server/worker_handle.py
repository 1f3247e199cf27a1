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
from service.workers.common.host_protocol import Kill, Retire, WorkerStarted
from service.workers.common.messages import Attempt, Ending, Lost, Postponed, Stopped
from service.workers.common.nvml import CardLost, CardMemory, Reading
from service.workers.server.host_context import HostContext
from service.workers.worker import runtime

log = logging.getLogger(__name__)
T = TypeVar("T")

# A "waiting" worker's GPU has been filled by other programs.
WorkerState = Literal["starting", "idle", "busy", "waiting", "broken"]

_SECONDS_TO_STOP = 1.0
_MAX_FAILED_STARTS = 3
_SECONDS_BETWEEN_POLLS = 1.0
# Each try at a full card costs a new process. So it waits for this much more room, or else this long.
_BYTES_WORTH_A_TRY = 128 << 20
_SECONDS_BETWEEN_TRIES = 60


class ProcessGoneError(Exception):
    pass


@dataclass
class Process:
    """One life of a worker. Each has a new address."""

    address: str
    pid: int
    is_gone: asyncio.Event = field(default_factory=asyncio.Event)
    cached: dict[str, int] = field(default_factory=dict)  # bytes, by `Plan.data_key`

    async def ends_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.is_gone.wait(), seconds)
        return self.is_gone.is_set()


class Worker:
    def __init__(self, hired: WorkerStarted, context: HostContext) -> None:
        self.name = f"{context.name}/{hired.device}" if context.name else hired.device
        self.gpu, self.gpu_cap, self.threads = hired.gpu, hired.gpu_cap, context.resources.threads
        # Workers with one `host` share its budget of memory.
        self.host, self.host_budget = context.memory_name, context.resources.budget
        self.kind: DeviceKind = "gpu" if self.gpu else "cpu"
        self.device = hired.device if self.gpu else "cpu"
        self.state: WorkerState = "starting"
        self.problem: str | None = None
        self.card_memory: CardMemory | None = None  # as last seen
        self.exit_outcome: Lost | Postponed | None = None  # how attempts end, once its host is going
        self.process: Process | None = None  # once it is warm
        self.arrivals: asyncio.Queue[Process] = asyncio.Queue()
        self._hired, self._context, self._client = hired, context, context.client
        self._busy_at: float | None = None  # None once a GPU's memory has been given back
        self._supervisor = asyncio.create_task(self._supervise())

    @property
    def cached(self) -> dict[str, int]:
        return self.process.cached if self.process else {}

    def close(self) -> None:
        """Have nothing more to do with its processes, whatever they may yet send."""
        self._supervisor.cancel()
        if self.process:
            self.process.is_gone.set()
        self.process = None

    def give_up(self, problem: str) -> None:
        if self.state == "broken":
            return
        self.problem = f"{problem} The card last had {self.card_memory}." if self.card_memory else problem
        log.error("Worker %s is out of service. %s", self.name, self.problem)
        self.close()
        self._context.order(Retire(self._hired.device, self.problem))
        self._become("broken")

    def on_reading(self, reading: Reading) -> None:
        if isinstance(reading, CardLost):
            self.exit_outcome = Lost(f"its GPU was lost ({reading.reason})")
            self.give_up(f"The driver has lost its GPU ({reading.reason}). Check it with nvidia-smi.")
        else:
            self.card_memory = reading

    def claim(self) -> Process:
        """Reserve this idle worker for one `run`."""
        assert self.process is not None
        self.state, self._busy_at = "busy", time.monotonic()
        return self.process

    async def run(self, process: Process, attempt: Attempt, stop: asyncio.Event) -> Ending:
        stopper = asyncio.create_task(self._stop_when_asked(process, attempt.key, stop))
        try:
            report = await self._submit(process, partial(runtime.run_on_worker, attempt))
            process.cached, ending, has_room = report.cached, report.ending, report.has_room
        except ProcessGoneError:
            process.is_gone.set()
            died = Lost("its worker died, most likely for lack of memory")
            return Stopped() if stop.is_set() else self.exit_outcome or died
        except Exception as error:
            log.exception("Dask failed to run %s", attempt.key)
            kind = runtime.as_text(error).partition(":")[0]  # The rest may name the server's paths.
            ending, has_room = Lost(f"its worker failed with {kind}"), True
        finally:
            stopper.cancel()
        if isinstance(ending, Lost):  # After a sticky CUDA error, only a new process can use the device.
            self._kill(process)
        elif not process.is_gone.is_set():
            if has_room:
                self.state = "idle"
            else:  # Or every queued job would find that out for itself, again and again.
                self._begin_waiting()
        return ending

    async def evict_all_but(self, keep: str | None) -> None:
        if process := self.process:
            process.cached = {key: size for key, size in process.cached.items() if key == keep}
            await self._call(process, runtime.evict_all_but, keep)

    async def evict_deleted(self) -> None:
        if (process := self.process) and (
            cached := await self._call(process, runtime.evict_deleted)
        ) is not None:
            process.cached = cached

    async def _supervise(self) -> None:
        """Warm each process that its nanny starts, until the worker proves broken."""
        failed_starts = 0
        while failed_starts < _MAX_FAILED_STARTS:
            process = await self.arrivals.get()
            free_before = self._free_on_card()
            try:
                is_open = await self._start(process)
            except ProcessGoneError:
                failed_starts += 1
                continue
            except Exception as error:
                return self.give_up(f"It failed to start: {runtime.as_text(error)}")
            failed_starts = 0
            if not is_open:
                await self._wait_for_room(process, free_before)
            elif problem := await self._serve(process):
                return self.give_up(problem)
            self._kill(process)
        return self.give_up(f"Its process died {failed_starts} times while starting.")

    async def _start(self, process: Process) -> bool:
        """False if its GPU is full."""
        try:
            await self._client.run(os.getpid, workers=[process.address])
        except Exception as error:
            if await process.ends_within(_SECONDS_TO_STOP):
                raise ProcessGoneError from error
            raise OSError(f"the server cannot reach it at {process.address}. Check the firewall.") from error
        number = self.gpu.number if self.gpu else None
        start = partial(runtime.start, number, self.threads, self._hired.cache_capacity, self.gpu_cap)
        return await self._submit(process, start)

    async def _serve(self, process: Process) -> str | None:
        """Return when the process has gone, or with what is wrong with its card."""
        self.process, self.problem, self._busy_at = process, None, time.monotonic()
        log.info("Worker %s is ready.", self.name)
        self._become("idle")
        is_proven = False
        while self.gpu and not await process.ends_within(_SECONDS_BETWEEN_POLLS):
            await self._mind_the_card(process)
            if not is_proven:
                if failure := await self._call(process, runtime.later_failure):
                    return f"It failed its self-test: {failure}"
                if is_proven := failure is not None:
                    self._busy_at = time.monotonic()  # The self-test has left memory to give back.
        await process.is_gone.wait()
        self.process = None
        self._become("starting")
        return None

    async def _mind_the_card(self, process: Process) -> None:
        if self.state == "waiting" and await self._call(process, runtime.has_room):
            log.info("Worker %s has room again.", self.name)
            self.problem = None
            self._become("idle")
        if self.state == "busy":
            self._busy_at = time.monotonic()
        elif self._busy_at and time.monotonic() - self._busy_at >= self._context.resources.gpu_idle_seconds:
            self._busy_at, process.cached = None, {}
            await self._call(process, runtime.give_memory_back)

    async def _wait_for_room(self, process: Process, least_free: int) -> None:
        """For a process that could not even open its card."""
        self._begin_waiting()
        deadline = time.monotonic() + _SECONDS_BETWEEN_TRIES
        while not await process.ends_within(_SECONDS_BETWEEN_POLLS) and time.monotonic() < deadline:
            if self._free_on_card() >= least_free + _BYTES_WORTH_A_TRY:
                return
            least_free = min(least_free, self._free_on_card())

    def _free_on_card(self) -> int:
        return self.card_memory.free if self.card_memory else 0

    def _begin_waiting(self) -> None:
        memory = f" ({self.card_memory})" if self.card_memory else ""
        self.problem = f"Other programs hold the GPU's memory{memory}. It starts when they leave room."
        if self.state != "waiting":
            log.warning("Worker %s is waiting. %s", self.name, self.problem)
        self._become("waiting")

    def _become(self, state: WorkerState) -> None:
        self.state = state
        self._context.on_change()

    async def _submit(self, process: Process, task: Callable[[], T]) -> T:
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

    async def _stop_when_asked(self, process: Process, key: str, stop: asyncio.Event) -> None:
        """Ask first, which keeps the worker's cache. Native code cannot hear, and is killed."""
        await stop.wait()
        await asyncio.gather(self._call(process, runtime.ask_to_stop, key), asyncio.sleep(_SECONDS_TO_STOP))
        self._kill(process)

    def _kill(self, process: Process) -> None:
        process.is_gone.set()
        self._context.order(Kill(self._hired.device, process.pid))

    async def _call(self, process: Process, function: Callable[..., T], *args: Any) -> T | None:
        """Call a function beside the running job. None if the process is dead, or deaf in native code."""
        with suppress(Exception):
            async with asyncio.timeout(_SECONDS_TO_STOP):
                args = self._context.relocated(args)
                replies = await self._client.run(runtime.call, function, *args, workers=[process.address])
                reply: T = replies[process.address]
                return reply
        return None
