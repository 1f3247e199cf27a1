"""A bounded pool of helper processes, which keeps parsing and exporting off the event loop."""

import asyncio
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import ParamSpec, TypeVar

from service.problems import ServiceError
from service.processes import follow_parent

P = ParamSpec("P")
T = TypeVar("T")


class HelperDiedError(ServiceError):
    def __init__(self) -> None:
        detail = "The process doing this work died, most likely for lack of memory. Retry, or use less data."
        super().__init__(503, "helper_died", detail)


class Pool:
    """Processes start on demand. Each has an executor of its own, so that a crash fails only one call."""

    def __init__(self, size: int) -> None:
        self._slots = asyncio.Semaphore(size)
        self._idle: list[ProcessPoolExecutor] = []
        self._all: set[ProcessPoolExecutor] = set()

    async def run(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a module-level function in a helper. Cancelling the call kills the helper."""
        async with self._slots:
            helper = self._take()
            try:
                return await asyncio.wrap_future(helper.submit(function, *args, **kwargs))
            except BrokenProcessPool as error:
                self._discard(helper)
                raise HelperDiedError from error
            except asyncio.CancelledError:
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
        helper = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=follow_parent)
        self._all.add(helper)
        return helper

    def _discard(self, helper: ProcessPoolExecutor) -> None:
        self._all.discard(helper)
        # Python 3.14 offers this as `kill_workers`.
        for process in list((helper._processes or {}).values()):
            process.kill()
        helper.shutdown(wait=False, cancel_futures=True)
