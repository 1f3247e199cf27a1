"""The state of a process that runs jobs, and the functions that the server calls in it."""

import logging
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from gpu_kernels import Backend, Progress, open_cpu
from gpu_kernels.common import no_progress
from gpu_kernels.selftest import STAGES, self_test
from service.problems import problem, problem_from
from service.workers.cache import ResidentCache
from service.workers.execute import Cancelled, execute
from service.workers.messages import PROGRESS_TOPIC, Attempt, Ending, Failure, Lost, Report, Stopped
from service.workers.stages import stages_for
from service.workers.warming import Warming

log = logging.getLogger(__name__)

_PROGRESS_INTERVAL = 0.1
_FIRST_STAGES = 2  # k-means and the silhouette


@dataclass
class _Runtime:
    backend: Backend
    cache: ResidentCache
    is_device_lost: Callable[[BaseException], bool] = lambda error: False
    warming: Warming = field(default_factory=Warming)
    is_gpu: bool = False
    cancelled_key: str | None = None


_runtime: _Runtime | None = None


def start(gpu_index: int | None, threads: int, cache_capacity: int) -> int:
    """Open this worker's device and check its first kernels, which also compiles them. Returns the pid."""
    global _runtime
    if gpu_index is None:
        _runtime = _on_cpu(threads, cache_capacity)
    else:
        from gpu_kernels.backends import cuda

        gpu = cuda.open_cuda(gpu_index)
        cache = ResidentCache(cache_capacity, gpu.release_cached_memory)
        _runtime = _Runtime(gpu, cache, cuda.is_device_lost, Warming(is_exclusive=True), is_gpu=True)
    self_test(_runtime.backend, stages=STAGES[:_FIRST_STAGES])
    _runtime.warming.start(STAGES[_FIRST_STAGES:], _run_later_stage)
    return os.getpid()


def later_failure() -> str | None:
    """What the rest of the self-test found wrong: None while it runs, and empty if it passed."""
    if not (outcome := _started().warming.outcome).done():
        return None
    return f"{type(error).__name__}: {error}" if (error := outcome.exception()) else ""


def run_on_worker(attempt: Attempt) -> Report:
    from distributed import get_worker

    runtime, worker, last_sent = _started(), get_worker(), time.monotonic()

    def progress(stage: str, fraction: float) -> None:
        nonlocal last_sent
        if runtime.cancelled_key == attempt.key:
            raise Cancelled
        if time.monotonic() - last_sent >= _PROGRESS_INTERVAL:
            last_sent = time.monotonic()
            worker.log_event(PROGRESS_TOPIC, (attempt.key, stage, float(fraction)))

    with runtime.warming.paused(stages_for(attempt.plan) if runtime.is_gpu else ()):
        return Report(_run(runtime, attempt, progress), runtime.cache.sizes())


def run_in_helper(attempt: Attempt) -> Ending:
    """Run a small job on one thread, keeping nothing but the compiled kernels."""
    global _runtime
    _runtime = _runtime or _on_cpu(threads=1, cache_capacity=0)
    try:
        return _run(_runtime, attempt, no_progress)
    finally:
        _runtime.cache.evict_all_but(None)


def ask_to_stop(key: str) -> None:
    _started().cancelled_key = key


def evict_all_but(keep: str | None) -> None:
    _started().cache.evict_all_but(keep)


def evict_deleted() -> dict[str, int]:
    _started().cache.evict_deleted()
    return _started().cache.sizes()


def _started() -> _Runtime:
    assert _runtime is not None
    return _runtime


def _on_cpu(threads: int, cache_capacity: int) -> _Runtime:
    return _Runtime(open_cpu(threads), ResidentCache(cache_capacity, on_eviction=lambda: None))


def _run_later_stage(stage: str) -> None:
    backend = _started().backend
    try:
        self_test(backend, stages=[stage])
    except MemoryError:  # Resident rows may fill the device, which says nothing against its kernels.
        log.warning("%s had no memory for the self-test's stage %r.", backend.name, stage)
    except Exception:
        log.exception("%s failed the self-test's stage %r", backend.name, stage)
        raise


def _run(runtime: _Runtime, attempt: Attempt, progress: Progress) -> Ending:
    try:
        return execute(attempt, runtime.backend, runtime.cache, progress)
    except Cancelled:
        return Stopped()
    except FileNotFoundError:
        return Failure(problem(410, "input_deleted", "A dataset or job that this job reads was deleted."))
    except Exception as error:
        if runtime.is_device_lost(error):
            log.exception("The device failed")
            return Lost(f"the GPU failed ({error})")
        return Failure(problem_from(error))
