"""The first and last steps of a union-find on the device. The searches do the uniting."""

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div
from gpu_kernels.backends.cuda.gpu import Gpu
from gpu_kernels.backends.cuda.kernel import Kernel, Source
from gpu_kernels.common import Array

_SOURCE = Source(__file__, "union_find.cu")
_START_SETS, _NAME_SETS = _SOURCE.kernel("start_sets"), _SOURCE.kernel("name_sets")
_THREADS = _SOURCE.constant("THREADS")


def start_sets(gpu: Gpu, is_member: Array) -> DeviceArray:
    """The parents, with each member a set of its own and the other rows absent."""
    return _for_each_row(gpu, _START_SETS, gpu.upload(is_member))


def name_sets(gpu: Gpu, parents: DeviceArray) -> Array:
    """Each row's root."""
    return gpu.download(_for_each_row(gpu, _NAME_SETS, parents))


def _for_each_row(gpu: Gpu, kernel: Kernel, source: DeviceArray) -> DeviceArray:
    result = gpu.empty(len(source), np.int32)
    gpu.launch(kernel, ceil_div(len(source), _THREADS), _THREADS, source, len(source), result)
    return result
