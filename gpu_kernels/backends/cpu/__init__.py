"""The CPU backend: Numba kernels over explicit vectors, on plain threads."""

import os

from gpu_kernels.backends.cpu.points import CpuPoints
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array

_MAX_DEFAULT_THREADS = 64


class CpuBackend:
    name = "cpu"
    runs_per_pass = 1  # Each run sorts a copy of the rows its own way.

    def __init__(self, threads: int | None = None) -> None:
        self._threads = Threads(threads or min(len(os.sched_getaffinity(0)), _MAX_DEFAULT_THREADS))

    def load(self, rows: Array) -> CpuPoints:
        return CpuPoints(rows, self._threads)
