"""The backends that the numeric tests run on. CUDA means the real GPU if there is one, else the emulator."""

import zlib

import pytest

from gpu_kernels import open_cpu
from gpu_kernels.backends.cuda.backend import CudaBackend
from tests.emulator import AMPLE_MEMORY, TURING, EmulatedGpu, Order

# Small enough that all but toy tables are streamed, a block at a time.
TINY_MEMORY = 2048


@pytest.fixture
def make_cuda(request):
    """Returns `make(order=..., memory_budget=..., hardware=...)`, which opens a CUDA backend."""
    default_order = Order(zlib.crc32(request.node.nodeid.encode()) % len(Order))

    def make(order=default_order, memory_budget=AMPLE_MEMORY, hardware=TURING):
        if request.node.get_closest_marker("large"):
            pytest.skip("too large for the emulator")
        return CudaBackend(EmulatedGpu(order, memory_budget, hardware))

    return make


@pytest.fixture(params=["cpu", "cuda", "cuda-chunked"])
def backend(request, make_cuda):
    if request.param == "cpu":
        backend = open_cpu()
        assert backend.name == "cpu"
        return backend
    backend = make_cuda(memory_budget=TINY_MEMORY) if request.param == "cuda-chunked" else make_cuda()
    assert backend.name == "cuda:0"
    return backend
