"""Filling an empty compile cache from other processes, while a CPU worker starts and takes its first jobs.

Compiling in the worker itself would hold the GIL and Numba's lock against every job. These processes run at
a low priority and are optional: the worker compiles whatever they have not.
"""

import fcntl
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from service.core.processes import follow_parent
from service.workers.worker import warmup

_NICENESS = 10  # Any nicer, and on a busy machine they would be slow even to exit.


def start_precompiling(n_cores: int) -> Callable[[], None]:
    """Returns a function that waits for the processes. With a full cache, none is started."""
    n_left = sum(not _is_done(marker) for marker in _batches())
    # -P and this path give them the same modules as the worker has.
    command = [sys.executable, "-P", "-m", __name__, str(os.getpid())]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    processes = []
    with suppress(OSError):
        for _ in range(min(n_left, max(1, n_cores - 1))):
            # The worker runs every stage afterwards, and reports any that fails.
            processes.append(subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL))

    def wait() -> None:
        for process in processes:
            process.wait()

    return wait


def watch_compiler(report: Callable[[bool], None]) -> None:
    """Report True when a job starts to compile or load a kernel, and False when it has finished."""
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        depth = 0

        def on_start(self, _: object) -> None:
            self.count(1)

        def on_end(self, _: object) -> None:
            self.count(-1)

        def count(self, change: int) -> None:
            if threading.current_thread().name != warmup.THREAD_NAME:
                before, self.depth = self.depth, self.depth + change
                if not (before and self.depth):  # The lock is re-entrant.
                    report(change > 0)

    event.register("numba:compiler_lock", Listener())


def _batches() -> dict[Path, list[str]]:
    """Stages that share kernels, by the file that is locked while they compile and filled once they have."""
    from llvmlite.binding import get_host_cpu_name

    from gpu_kernels.compile_cache import compile_cache_dir
    from gpu_kernels.selftest import STAGES, core, hierarchy, neighbors

    # The core is not first, as the worker is compiling part of it.
    batches = {"trees": [*hierarchy.CHECKS], "core": [*core.CHECKS], "neighbors": [*neighbors.CHECKS]}
    batches["others"] = [stage for stage in STAGES if not any(stage in batch for batch in batches.values())]
    folder = compile_cache_dir("numba")
    return {folder / f"{name}.{get_host_cpu_name()}.done": stages for name, stages in batches.items()}


def _is_done(marker: Path) -> bool:
    return marker.exists() and marker.stat().st_size > 0


def _compile() -> None:
    """First the batches that no other process has locked. Then the rest, as their process may die."""
    from gpu_kernels import open_cpu
    from gpu_kernels.selftest import self_test

    for waiting in (fcntl.LOCK_NB, 0):
        for marker, stages in _batches().items():
            with suppress(BlockingIOError), marker.open("a") as file:
                fcntl.flock(file, fcntl.LOCK_EX | waiting)
                if not _is_done(marker):
                    self_test(open_cpu(1), stages=stages)
                    file.write("\n".join(stages))


if __name__ == "__main__":
    follow_parent()
    if os.getppid() == int(sys.argv[1]):  # Or the worker has died already.
        os.nice(_NICENESS)
        _compile()
