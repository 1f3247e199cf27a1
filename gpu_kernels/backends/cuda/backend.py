"""The `Backend` of `interface/`, over any `Gpu`."""

from gpu_kernels.backends.cuda.gpu import Gpu
from gpu_kernels.backends.cuda.points import CudaPoints
from gpu_kernels.common import Array


class CudaBackend:
    runs_per_pass = 16

    def __init__(self, gpu: Gpu, index: int = 0) -> None:
        self.gpu = gpu
        self.name = f"cuda:{index}"

    def load(self, rows: Array) -> CudaPoints:
        return CudaPoints(self.gpu, rows)

    def synchronize(self) -> None:
        """Wait for all queued work, as a benchmark must before it reads the clock."""
        self.gpu.synchronize()

    def release_cached_memory(self) -> None:
        """Give the driver back the memory that no live `Points` or job holds."""
        self.gpu.release_cached_memory()
