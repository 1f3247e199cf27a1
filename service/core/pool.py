"""A bounded pool of helper processes, which keeps parsing and exporting off the event loop."""

import asyncio
import multiprocessing
import os
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import asynccontextmanager
from typing import NamedTuple, ParamSpec, TypeVar

import psutil

from service.core.fair_semaphore import FairSemaphore
from service.core.problems import ServiceError
from service.core.processes import configure_logging, follow_parent

P = ParamSpec("P")
T = TypeVar("T")


_WATCH_SECONDS = 0.05


class TaskBudget(NamedTuple):
    memory: int
    seconds: float


class OverrunError(Exception):
    """A helper exceeded its budget and was killed. The argument names the field."""


class HelperDiedError(ServiceError):
    def __init__(self) -> None:
        detail = "The process doing this work died, most likely for lack of memory. Retry, or use less data."
        super().__init__(503, "helper_died", detail)


class Pool:
    """Processes start on demand. Each has an executor of its own, so that a crash fails only one call."""

    def __init__(self, size: int) -> None:
        self._semaphore = FairSemaphore(size)
        self._idle: list[ProcessPoolExecutor] = []
        self._all: set[ProcessPoolExecutor] = set()

    async def run(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a module-level function in a helper. Cancelling the call kills the helper."""
        async with self._helper() as helper:
            return await asyncio.wrap_future(helper.submit(function, *args, **kwargs))

    async def run_within(
        self, budget: TaskBudget, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `run`, but the helper is watched from outside, which also stops native code."""
        async with self._helper() as helper:
            process = psutil.Process(await asyncio.wrap_future(helper.submit(os.getpid)))
            ceiling = _own_memory(process) + budget.memory
            deadline = time.monotonic() + budget.seconds
            call = asyncio.wrap_future(helper.submit(function, *args, **kwargs))
            try:
                while not (await asyncio.wait([call], timeout=_WATCH_SECONDS))[0]:
                    if _own_memory(process) > ceiling:
                        raise OverrunError("memory")
                    if time.monotonic() > deadline:
                        raise OverrunError("seconds")
            finally:
                call.cancel()
            return call.result()

    @asynccontextmanager
    async def _helper(self) -> AsyncIterator[ProcessPoolExecutor]:
        async with self._semaphore.acquired():
            helper = self._take()
            try:
                yield helper
            except BrokenProcessPool as error:
                self._discard(helper)
                raise HelperDiedError from error
            except (asyncio.CancelledError, OverrunError):
                self._discard(helper)
                raise
            finally:
                if helper in self._all:
                    self._idle.append(helper)

    def close(self) -> None:
        for helper in list(self._all):
            self._discard(helper)
        self._idle.clear()

    def _take(self) -> ProcessPoolExecutor:
        while self._idle:
            helper = self._idle.pop()  # The last one used has the most imported.
            if not helper._broken:
                return helper
            self._discard(helper)
        helper = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _set_up_helper)
        self._all.add(helper)
        return helper

    def _discard(self, helper: ProcessPoolExecutor) -> None:
        self._all.discard(helper)
        # Python 3.14 offers this as `kill_workers`.
        for process in list((helper._processes or {}).values()):
            process.kill()
        # With this end open, the executor would wait for ever for the rest of a half-sent result.
        if results := helper._result_queue:
            results._writer.close()  # type: ignore[attr-defined]
        helper.shutdown(wait=False, cancel_futures=True)


def _set_up_helper() -> None:
    follow_parent()
    configure_logging()


def _own_memory(process: psutil.Process) -> int:
    """Mapped files do not count: the kernel takes those pages back when it needs them."""
    try:
        memory = process.memory_info()
    except psutil.NoSuchProcess:
        return 0
    return memory.rss - memory.shared
