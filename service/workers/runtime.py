"""The state of a process that runs jobs, and the functions that the server calls in it."""

import logging
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from gpu_kernels import Backend, Progress, open_cpu
from gpu_kernels.common import no_progress
from gpu_kernels.selftest import STAGES, self_test
from service.problems import problem, problem_from
from service.workers.cache import ResidentCache
from service.workers.execute import Cancelled, execute
from service.workers.messages import PROGRESS_TOPIC, Attempt, Ending, Failure, Lost, Report, Stopped

log = logging.getLogger(__name__)

_PROGRESS_INTERVAL = 0.1
_FIRST_STAGES = 2  # k-means and the silhouette


@dataclass
class _Runtime:
    backend: Backend
    cache: ResidentCache
    is_device_lost: Callable[[BaseException], bool] = lambda error: False
    cancelled_key: str | None = None


_runtime: _Runtime | None = None


def start(gpu_index: int | None, threads: int, cache_capacity: int) -> int:
    """Open this worker's device and check its kernels, which also compiles them. Returns the pid."""
    global _runtime
    if gpu_index is None:
        _runtime = _on_cpu(threads, cache_capacity)
        self_test(_runtime.backend, stages=STAGES[:_FIRST_STAGES])
        threading.Thread(target=_warm_later_stages, args=[_runtime.backend], daemon=True).start()
    else:
        from gpu_kernels.backends import cuda

        gpu = cuda.open_cuda(gpu_index)
        self_test(gpu)
        _runtime = _Runtime(
            gpu, ResidentCache(cache_capacity, gpu.release_cached_memory), cuda.is_device_lost
        )
    return os.getpid()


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


def _warm_later_stages(backend: Backend) -> None:
    try:
        self_test(backend, stages=STAGES[_FIRST_STAGES:])
    except Exception:
        log.exception("The CPU kernels failed their self-test")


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
