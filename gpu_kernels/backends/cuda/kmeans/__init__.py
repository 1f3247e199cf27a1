"""k-means on CUDA: the `Lloyd` and `Seeder` of `interface/`. See docs/internals/kmeans-cuda.md."""

from gpu_kernels.backends.cuda.kmeans.lloyd import start_lloyd
from gpu_kernels.backends.cuda.kmeans.seeder import start_seeder

__all__ = ["start_lloyd", "start_seeder"]
