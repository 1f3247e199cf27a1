"""The CPU backend: Numba kernels over explicit vectors, on plain threads."""

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.backends.cpu.points import CpuPoints
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.cpu.unit_rows import UnitRows
from gpu_kernels.common import Array
from gpu_kernels.interface.center_routes import default_threads
from gpu_kernels.row_transforms import DIRECTIONS, RowTransform, transform_rows


class CpuBackend:
    name = "cpu"
    runs_per_pass = 1  # Each run sorts a copy of the rows its own way.

    def __init__(self, threads: int | None = None) -> None:
        self._threads = Threads(threads or default_threads())

    def load(self, rows: Array) -> CpuPoints:
        return CpuPoints(rows, self._threads)

    def load_transformed(
        self, rows: Array, row_transform: RowTransform, dtype: DTypeLike, basis: Array | None
    ) -> CpuPoints:
        if row_transform in DIRECTIONS and rows.itemsize == 2 and dtype == np.float32:
            return CpuPoints(UnitRows(rows, row_transform, self._threads), self._threads)
        return self.load(transform_rows(rows, row_transform, dtype, basis, self._threads.run))
