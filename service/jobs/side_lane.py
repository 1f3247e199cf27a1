"""A process beside the workers, with one thread, so that a short job need not wait for a long one to end."""

import asyncio
import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.sharedctypes import RawValue

from gpu_kernels import open_cpu
from gpu_kernels.selftest import STAGES, self_test
from service.core.pool import HelperDiedError, Pool
from service.core.problems import problem_from
from service.workers.common.messages import Attempt, AttemptOutcome, Failure, Lost, Stopped
from service.workers.worker.execute import Cancelled
from service.workers.worker.runtime import run_in_helper

_SECONDS_BETWEEN_LOOKS = 0.1
# A job that has not heeded a stop by then is in native code, and its process is killed.
_SECONDS_TO_STOP = 0.5


class _Slate(ctypes.Structure):
    """MemoryManager that the server shares with a lane's process."""

    _fields_ = (("stage", ctypes.c_char * 64), ("fraction", ctypes.c_double), ("must_stop", ctypes.c_bool))


class SideLane:
    def __init__(self) -> None:
        self._slate = RawValue(_Slate)
        self._pool = Pool(1, set_up=partial(_attach, self._slate))
        self.is_warm = False

    async def warm_up(self) -> None:
        """A process takes seconds to start, which is far longer than the jobs that it is for."""
        self.is_warm = True
        with suppress(Exception):  # The first job will report whatever is wrong.
            await self._pool.run(_load_kernels)

    async def run(
        self, attempt: Attempt, stop: asyncio.Event, report: Callable[[str, float], None]
    ) -> AttemptOutcome:
        self.is_warm, slate = True, self._slate
        slate.stage, slate.fraction, slate.must_stop = b"load", 0.0, False
        call = asyncio.create_task(self._pool.run(_run, attempt))
        stopped = asyncio.create_task(stop.wait())
        try:
            either = partial(asyncio.wait, [call, stopped], return_when=asyncio.FIRST_COMPLETED)
            while not (await either(timeout=_SECONDS_BETWEEN_LOOKS))[0]:
                report(slate.stage.decode(), slate.fraction)
            slate.must_stop = True
            return await asyncio.wait_for(call, _SECONDS_TO_STOP)
        except TimeoutError:
            self.is_warm = False
            return Stopped()
        except HelperDiedError:
            self.is_warm = False
            return Lost("its process died, most likely for lack of memory")
        except Exception as error:
            return Failure(problem_from(error))
        finally:
            call.cancel()
            stopped.cancel()

    def close(self) -> None:
        self._pool.close()


# The rest runs in the lane's process.
_slate: _Slate


def _attach(slate: _Slate) -> None:
    global _slate
    _slate = slate


def _load_kernels() -> None:
    self_test(open_cpu(1), stages=STAGES[:2])


def _run(attempt: Attempt) -> AttemptOutcome:
    return run_in_helper(attempt, _note_progress)


def _note_progress(stage: str, fraction: float) -> None:
    if _slate.must_stop:
        raise Cancelled
    _slate.stage, _slate.fraction = stage.encode()[: _Slate.stage.size], fraction
