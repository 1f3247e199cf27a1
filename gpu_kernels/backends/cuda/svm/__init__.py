"""The `Svm` of `interface/svm.py`."""

from gpu_kernels.backends.cuda.svm.kernel_values import CudaSvm

__all__ = ["CudaSvm"]
