"""The backends that the numeric tests run on. CUDA means the real GPU if there is one, else the emulator."""

import os
import zlib
from dataclasses import replace

import pytest

from gpu_kernels import open_cpu
from gpu_kernels.backends.cuda import CudaBackend, find_devices, open_cuda
from gpu_kernels.backends.cuda.cupy_gpu import CupyGpu
from tests.emulator import AMPLE_MEMORY, TURING, EmulatedGpu, Order
from tests.kernel_coverage import beyond

# Small enough that all but toy tables are streamed, a block at a time.
TINY_MEMORY = 2048
TINY_MEMORY_FOR_LARGE_CASES = 4 << 20


@pytest.fixture(scope="session")
def has_gpu():
    """JULEI_TEST_CUDA=gpu insists on a real device, and JULEI_TEST_CUDA=emulator ignores one."""
    wanted = os.environ.get("JULEI_TEST_CUDA")
    if wanted == "emulator":
        return False
    search = find_devices()
    if wanted == "gpu" and not search.devices:
        pytest.fail(search.problem or "found no GPU")
    return bool(search.devices)


@pytest.fixture
def make_cuda(request, has_gpu):
    """Returns `make(order=..., memory_budget=..., hardware=...)`, which opens a CUDA backend.

    By default the emulator's order varies from test to test. A real GPU ignores `order`, and takes the
    routes of `hardware` as far as it is able to.
    """
    default_order = Order(zlib.crc32(request.node.nodeid.encode()) % len(Order))
    launches = []

    def make(order=default_order, memory_budget=None, hardware=None):
        if has_gpu:
            backend = open_cuda(memory_limit=memory_budget)
            launches.append(beyond(backend.gpu.hardware))
            backend.gpu.hardware = _lesser(backend.gpu.hardware, hardware or backend.gpu.hardware)
        elif request.node.get_closest_marker("large"):
            pytest.skip("too large for the emulator")
        else:
            budget = AMPLE_MEMORY if memory_budget is None else memory_budget
            backend = CudaBackend(EmulatedGpu(order, budget, hardware or TURING))
        assert isinstance(backend.gpu, CupyGpu if has_gpu else EmulatedGpu)
        launches.append(backend.gpu.launched)
        return backend

    yield make
    coverage = request.config.pluginmanager.get_plugin("kernel-coverage")
    coverage.launched.update(repr(variant) for launched in launches for variant in launched)


@pytest.fixture(params=["cpu", "cuda", "cuda-chunked"])
def backend(request, make_cuda):
    if is_cpu := request.param == "cpu":
        backend = open_cpu()
    elif request.param == "cuda":
        backend = make_cuda()
    else:
        is_large = request.node.get_closest_marker("large")
        backend = make_cuda(memory_budget=TINY_MEMORY_FOR_LARGE_CASES if is_large else TINY_MEMORY)
    assert backend.name == ("cpu" if is_cpu else "cuda:0")
    return backend


def _lesser(real, wanted):
    return replace(
        wanted,
        architecture=min(real.architecture, wanted.architecture),
        shared_memory_limit=min(real.shared_memory_limit, wanted.shared_memory_limit),
    )
