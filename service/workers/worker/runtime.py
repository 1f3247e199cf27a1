"""The state of a process that runs jobs, and the functions that the server calls in it."""

import logging
import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from distributed import get_worker

from gpu_kernels import Backend, Progress, open_cpu
from gpu_kernels.selftest import STAGES, self_test
from service.core.problems import problem_from
from service.preparation.threads import use_threads
from service.workers.common.devices import GpuCap
from service.workers.common.messages import (
    COMPILE_TOPIC,
    PROGRESS_TOPIC,
    Attempt,
    AttemptOutcome,
    Failure,
    Lost,
    Postponed,
    Stopped,
    WorkerReply,
)
from service.workers.worker.cache import ResidentCache
from service.workers.worker.execute import Cancelled, execute
from service.workers.worker.gpu_sharing import SharedGpu
from service.workers.worker.precompile import start_precompiling, watch_compiler
from service.workers.worker.stages import stages_for
from service.workers.worker.warmup import Warmup

log = logging.getLogger(__name__)

_PROGRESS_INTERVAL = 0.1
_FIRST_STAGES = 2  # k-means and the silhouette


class WorkerError(Exception):
    """Another exception as text. The server may lack the library that defines it, as it may lack CuPy."""


@dataclass
class _Runtime:
    backend: Backend
    cache: ResidentCache
    gpu: SharedGpu | None = None
    warmup: Warmup = field(default_factory=Warmup)
    cancelled_key: str | None = None


_runtime: _Runtime | None = None


def start(gpu_index: int | None, threads: int, cache_capacity: int, gpu_cap: GpuCap | None) -> bool:
    """Open this worker's device and check its first kernels, which also compiles them.

    Returns False if other programs leave no room on the GPU for that.
    """
    global _runtime
    use_threads(threads)
    wait_for_kernels = start_precompiling(threads) if gpu_index is None else None
    try:
        if gpu_index is None:
            _runtime, worker = _Runtime(open_cpu(threads), ResidentCache(cache_capacity)), get_worker()
            watch_compiler(lambda is_on: worker.log_event(COMPILE_TOPIC, (worker.address, is_on)))
        else:
            gpu = SharedGpu(gpu_index, gpu_cap, cache_capacity)
            _runtime = _Runtime(gpu.backend, gpu.cache, gpu, Warmup(is_exclusive=True))
        self_test(_runtime.backend, stages=STAGES[:_FIRST_STAGES])
    except Exception as error:
        if gpu_index is not None and SharedGpu.is_full(error):
            return False
        raise
    _runtime.warmup.start(STAGES[_FIRST_STAGES:], _run_later_stage, wait_for_kernels)
    return True


def as_text(error: BaseException) -> str:
    return str(error) if isinstance(error, WorkerError) else f"{type(error).__name__}: {error}"


def call(function: Callable[..., object], *args: Any) -> object:
    """For another process to call, so that no library's exception is pickled."""
    try:
        return function(*args)
    except Exception as error:
        log.exception("A call from another process failed")
        text = as_text(error)
    raise WorkerError(text)  # Outside `except` it has no `__context__`, which Dask would send along.


def call_pickled(task: bytes) -> object:
    return call(pickle.loads(task))


def self_test_failure() -> str | None:
    """What the rest of the self-test found wrong: None while it runs, and empty if it passed."""
    if not (outcome := _started().warmup.outcome).done():
        return None
    return as_text(error) if (error := outcome.exception()) else ""


def run_attempt(attempt: Attempt) -> WorkerReply:
    runtime, worker, last_sent = _started(), get_worker(), time.monotonic()

    def progress(stage: str, fraction: float) -> None:
        nonlocal last_sent
        if runtime.cancelled_key == attempt.key:
            raise Cancelled
        if time.monotonic() - last_sent >= _PROGRESS_INTERVAL:
            last_sent = time.monotonic()
            worker.log_event(PROGRESS_TOPIC, (attempt.key, stage, float(fraction)))

    with runtime.warmup.paused(stages_for(attempt.plan) if runtime.gpu else ()):
        outcome = _run(runtime, attempt, progress)
        return WorkerReply(outcome, runtime.cache.sizes(), not isinstance(outcome, Postponed) or has_room())


def request_cancel(key: str) -> None:
    _started().cancelled_key = key


def evict_all_but(keep: str | None) -> None:
    _started().cache.evict_all_but(keep)


def has_room() -> bool:
    gpu = _started().gpu
    try:
        return gpu is None or gpu.has_room()
    except Exception as error:
        if SharedGpu.is_lost(error):
            return True  # Waiting would never end. The next job meets the error, and replaces the process.
        raise


def release_memory() -> None:
    if gpu := _started().gpu:
        gpu.release_memory()


def evict_deleted() -> dict[str, int]:
    _started().cache.evict_deleted()
    return _started().cache.sizes()


def _started() -> _Runtime:
    assert _runtime is not None
    return _runtime


def _run_later_stage(stage: str) -> None:
    backend, gpu = _started().backend, _started().gpu
    try:
        self_test(backend, stages=[stage])
    except Exception as error:
        # Resident rows or other programs may fill the device, which says nothing against its kernels.
        if not (isinstance(error, MemoryError) or (gpu and gpu.is_full(error))):
            log.exception("%s failed the self-test's stage %r", backend.name, stage)
            raise
        log.warning("%s had no memory for the self-test's stage %r.", backend.name, stage)


def _run(runtime: _Runtime, attempt: Attempt, progress: Progress) -> AttemptOutcome:
    gpu = runtime.gpu
    try:
        if gpu and (postponed := gpu.reason_to_wait(attempt.plan)):
            return postponed
        success = execute(attempt, runtime.backend, runtime.cache, progress)
        return replace(success, notes=success.notes + gpu.notes()) if gpu else success
    except Cancelled:
        return Stopped()
    except Exception as error:
        if gpu and gpu.is_lost(error):
            log.exception("The device failed")
            return Lost(f"the GPU failed ({error})")
        if not (gpu and gpu.is_full(error)):
            return Failure(problem_from(error))
    # Inside `except`, the traceback would still hold the job's arrays.
    return gpu.after_out_of_memory(attempt.plan)
