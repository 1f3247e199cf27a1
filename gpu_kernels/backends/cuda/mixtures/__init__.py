"""The fused E and M pass of Gaussian mixtures."""

from gpu_kernels.backends.cuda.mixtures.em import CudaEm

__all__ = ["CudaEm"]
