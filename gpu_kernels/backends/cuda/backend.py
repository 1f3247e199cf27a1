"""The `Backend` of `interface/`, over any `Gpu`."""

import math
from typing import NamedTuple

from numpy.typing import DTypeLike

from gpu_kernels.backends.cuda.gpu import USABLE_SHARE, Gpu
from gpu_kernels.backends.cuda.points import CudaPoints
from gpu_kernels.common import Array
from gpu_kernels.row_transforms import RowTransform, transform_rows


class MemoryInfo(NamedTuple):
    reachable: int  # the bytes that are free, or already the backend's
    total: int


class CudaBackend:
    runs_per_pass = 16

    def __init__(self, gpu: Gpu, index: int = 0) -> None:
        self.gpu = gpu
        self.name = f"cuda:{index}"

    def load(self, rows: Array) -> CudaPoints:
        return CudaPoints(self.gpu, rows)

    def load_transformed(
        self, rows: Array, row_transform: RowTransform, dtype: DTypeLike, basis: Array | None
    ) -> CudaPoints:
        return self.load(transform_rows(rows, row_transform, dtype, basis))

    def fit_to_free_memory(self, cap: int | None = None) -> MemoryInfo:
        """Plan the coming work's chunks for what other programs leave now, and never hold more than `cap`."""
        memory = MemoryInfo(*self.gpu.measure_memory())
        self.gpu.memory_cap = cap or math.inf
        self.gpu.memory_budget = int(USABLE_SHARE * min(memory.reachable, self.gpu.memory_cap))
        return memory

    def synchronize(self) -> None:
        """Wait for all queued work, as a benchmark must before it reads the clock."""
        self.gpu.synchronize()

    def release_cached_memory(self) -> None:
        """Give the driver back the memory that no live `Points` or job holds."""
        self.gpu.release_cached_memory()
