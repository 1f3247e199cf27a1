"""Finding devices and driving CuPy, against a stand-in for it. The last tests need a real GPU."""

import ctypes
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from gpu_kernels import KMeansOptions, Matrix, kmeans
from gpu_kernels.backends.cuda import (
    Device,
    DeviceSearch,
    cupy_gpu,
    devices,
    find_devices,
    is_device_full,
    is_device_lost,
    staging,
)
from gpu_kernels.backends.cuda.backend import CudaBackend
from gpu_kernels.backends.cuda.toolkit import Attribute
from tests.emulator import EmulatedGpu

# Of an H100.
PROPERTIES = {"major": 9, "minor": 0, "multiProcessorCount": 132, "totalGlobalMem": 1 << 30}
ATTRIBUTES = {13: 1_980_000, 18: 0, 20: 0, 87: 2}  # the clock, integrated, compute mode, float32 : float64


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


@pytest.fixture
def search(monkeypatch):
    """Returns a function that runs `find_devices` on a made-up machine. An exception stands for a failure."""

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def outcome(value):
        if isinstance(value, Exception):
            raise value
        return value

    def run(driver_version=13_000, count=1, cards=(None, None), allowed=None):
        runtime = SimpleNamespace(
            driverGetVersion=lambda: driver_version,
            deviceGetPCIBusId=lambda index: f"bus {index}",
            getDeviceCount=lambda: outcome(count),
            getDeviceProperties=lambda index: PROPERTIES | {"name": b"Card %d" % index},
            deviceGetAttribute=lambda attribute, index: ATTRIBUTES[attribute],
        )
        monkeypatch.setattr(devices, "find_spec", lambda name: object())
        monkeypatch.setattr(
            devices, "import_cupy", lambda: SimpleNamespace(cuda=SimpleNamespace(runtime=runtime))
        )
        monkeypatch.setattr(
            devices, "open_cuda", lambda index: outcome(cards[index] or CudaBackend(EmulatedGpu()))
        )
        return find_devices(allowed)

    return run


def test_no_driver_is_no_problem(search):
    assert search(driver_version=0, count=CUDARuntimeError(35)) == DeviceSearch()


def test_a_driver_that_sees_no_device_may_be_loading_unless_they_are_hidden(search, monkeypatch):
    assert search(count=CUDARuntimeError(100)) == DeviceSearch(may_appear=True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert search(count=CUDARuntimeError(100)) == DeviceSearch()


def test_an_old_driver_is_a_problem(search):
    found = search(driver_version=12_020, count=CUDARuntimeError(35))
    assert found.devices == []
    assert "status 35" in found.problem
    assert "cuda12" in found.problem


def test_working_devices_are_listed(search):
    rates = 33.45408e12, 16.72704e12  # NVIDIA states 67 and 34 TFLOPS, with two to a multiply-add.
    expected = [Device(i, f"Card {i}", 1 << 30, f"bus {i}", False, *rates) for i in range(2)]
    assert search(count=2) == DeviceSearch(expected)


def test_a_prohibited_device_is_a_problem_and_one_in_exclusive_use_is_only_busy(search, open_on_host_memory):
    with pytest.raises(cupy_gpu.DeviceProhibitedError) as refusal:
        open_on_host_memory({Attribute.COMPUTE_MODE: 2})
    assert not is_device_full(refusal.value)
    open_on_host_memory({Attribute.COMPUTE_MODE: 3})
    found = search(count=2, cards=(refusal.value, CUDARuntimeError(46)))
    assert [device.index for device in found.devices] == [1]
    assert found.problem.startswith("cuda:0 cannot be used: its compute mode is Prohibited.")
    assert "extra" not in found.problem


@pytest.mark.parametrize(("is_integrated", "free"), [(0, 2 << 29), (1, 3 << 29)])
def test_an_integrated_gpu_can_have_the_page_cache(open_on_host_memory, monkeypatch, is_integrated, free):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=3 << 29))
    gpu = open_on_host_memory({Attribute.INTEGRATED: is_integrated})
    assert (gpu.measure_memory(), gpu.memory_budget) == ((free, 1 << 31), int(0.9 * free))


def test_a_full_device_is_listed_and_a_forbidden_one_is_left_alone(search):
    found = search(count=2, cards=(RuntimeError("it was touched"), CUDARuntimeError(2)), allowed={1})
    assert ([device.index for device in found.devices], found.problem) == ([1], None)


def test_little_free_memory_or_a_cap_changes_the_chunks_but_not_the_answer(monkeypatch):
    rows, backend = np.random.default_rng(0).normal(size=(1500, 16)), CudaBackend(EmulatedGpu())

    def centers():
        return kmeans(Matrix(rows, backend), KMeansOptions(k=3, n_init=1, max_iter=3)).model.centers

    expected = centers()
    backend.fit_to_free_memory(cap=rows.nbytes * 3 // 4)
    np.testing.assert_array_equal(centers(), expected)

    monkeypatch.setattr(backend.gpu, "measure_memory", lambda: (rows.nbytes // 2, 1 << 30))
    backend.fit_to_free_memory()
    assert backend.gpu.memory_budget < rows.nbytes // 2
    np.testing.assert_array_equal(centers(), expected)

    backend.fit_to_free_memory(cap=100)
    with pytest.raises(MemoryError) as refusal:
        centers()
    assert is_device_full(refusal.value)
    assert not is_device_full(MemoryError())


def test_a_device_that_cannot_run_a_kernel_is_named_and_the_others_kept(search):
    found = search(count=2, cards=(RuntimeError("libnvrtc was not found"), None))
    assert [device.index for device in found.devices] == [1]
    assert "cuda:0 cannot run a kernel: RuntimeError: libnvrtc was not found." in found.problem


@pytest.mark.parametrize(
    ("version", "init_status", "advice"),
    [(None, 0, None), (13_000, 100, None), (13_000, 0, "julei[cuda13]"), (12_040, 0, "julei[cuda12]")],
)
def test_a_driver_without_cupy_names_the_extra(monkeypatch, version, init_status, advice):
    def load_driver(name):
        if version is None:
            raise OSError(f"{name}: no such file")
        return SimpleNamespace(
            cuInit=lambda flags: init_status,
            cuDriverGetVersion=lambda reference: setattr(reference._obj, "value", version),
        )

    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    monkeypatch.setattr(ctypes, "CDLL", load_driver)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    found = find_devices()
    assert (found.devices, found.may_appear) == ([], init_status == 100)
    assert found.problem is None if advice is None else advice in found.problem


def test_only_sticky_errors_lose_the_device():
    wrapped = ValueError("the job failed")
    wrapped.__cause__ = CUDARuntimeError(700)
    assert is_device_lost(wrapped)
    assert is_device_lost(CUDARuntimeError(810))
    for status in (2, 46, 807):
        assert (is_device_lost(error := CUDARuntimeError(status)), is_device_full(error)) == (False, True)
    assert not is_device_lost(MemoryError())


def test_importing_loads_neither_cupy_nor_numba():
    code = "import sys, gpu_kernels.backends.cuda; print({'cupy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


class LazyStream:
    """Does queued copies as late as CUDA may, so that a missing wait gives wrong bytes."""

    ptr = 0

    def __init__(self):
        self.queue, self.n_done = [], 0

    def run_until(self, n_copies):
        for target, source, nbytes in self.queue[self.n_done : n_copies]:
            ctypes.memmove(target, source, nbytes)
            self.n_done += 1

    def synchronize(self):
        self.run_until(len(self.queue))


class LazyEvent:
    def __init__(self, disable_timing):
        self.synchronize = lambda: None

    def record(self, stream):
        n_copies = len(stream.queue)
        self.synchronize = lambda: stream.run_until(n_copies)


class HostPointer(bytearray):
    def __init__(self, nbytes, offset=0):
        super().__init__(nbytes)
        self.ptr = ctypes.addressof(ctypes.c_char.from_buffer(self))


@pytest.fixture
def open_on_host_memory(monkeypatch):
    """Opens a `CupyGpu` whose device memory is host memory, with staging buffers of 1,000 bytes."""
    stream = LazyStream()
    runtime = SimpleNamespace(
        setDevice=lambda index: None,
        getDeviceProperties=lambda index: PROPERTIES | {"sharedMemPerBlock": 1, "sharedMemPerBlockOptin": 2},
        memGetInfo=lambda: (1 << 30, 1 << 31),
        memcpyAsync=lambda target, source, nbytes, kind, _: stream.queue.append((target, source, nbytes)),
        memcpyHostToDevice=1,
        memcpyDeviceToHost=2,
        memcpyDeviceToDevice=3,
    )
    cuda = SimpleNamespace(
        runtime=runtime,
        get_current_stream=lambda: stream,
        MemoryPool=lambda: SimpleNamespace(malloc=HostPointer, total_bytes=lambda: 0),
        PinnedMemory=int,
        PinnedMemoryPointer=HostPointer,
        Event=LazyEvent,
    )
    monkeypatch.setattr(cupy_gpu, "import_cupy", lambda: SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(cupy_gpu, "_MAX_DIRECT_UPLOAD_BYTES", 0)
    monkeypatch.setattr(staging, "_PIECE_BYTES", 1000)
    monkeypatch.setattr(staging, "_MIN_BYTES_PER_THREAD", 250)

    def open_gpu(attributes, memory_limit=None):
        runtime.deviceGetAttribute = lambda attribute, index: (ATTRIBUTES | attributes)[attribute]
        return cupy_gpu.CupyGpu(0, memory_limit)

    return open_gpu


@pytest.fixture
def gpu_on_host_memory(open_on_host_memory):
    return open_on_host_memory({}, memory_limit=1 << 20)


@pytest.mark.parametrize("n_values", [1, 250, 251, 1777])
def test_staged_copies_wait_for_their_buffers(gpu_on_host_memory, n_values):
    gpu, values = gpu_on_host_memory, np.arange(1, n_values + 1, dtype=np.int32)
    first, second, copied = gpu.upload(values), gpu.upload(-values), gpu.empty(n_values, np.int32)
    gpu.copy(first, copied)
    np.testing.assert_array_equal(gpu.download(copied), values)
    np.testing.assert_array_equal(gpu.download(second), -values)
    assert (gpu.hardware.architecture, gpu.memory_budget) == (90, 1 << 20)


@pytest.mark.parametrize("n_values", [3, 500, 1777])
def test_a_download_widens_only_when_asked(gpu_on_host_memory, n_values):
    gpu, values = gpu_on_host_memory, np.arange(60_000, 60_000 + n_values, dtype=np.uint16)
    narrow, wide = gpu.upload(values), np.zeros(n_values, np.int32)
    np.testing.assert_array_equal(gpu.download(narrow, wide, widen=True), values)
    for out, widen in [(wide, False), (np.zeros(n_values, np.int16), True)]:
        with pytest.raises(TypeError, match="cannot copy"):
            gpu.download(narrow, out, widen=widen)


@pytest.fixture
def real_cuda(has_gpu, make_cuda):
    if not has_gpu:
        pytest.skip("needs a GPU")
    return make_cuda()


def test_a_large_array_survives_the_round_trip(real_cuda):
    values = np.arange(25_000_001, dtype=np.int32)
    np.testing.assert_array_equal(real_cuda.gpu.download(real_cuda.gpu.upload(values)), values)


def test_no_cuda_library_but_nvrtc_is_loaded(real_cuda):
    """Users install only CuPy and NVRTC. The test machine may have more, which would hide a stray call."""
    code = (
        "from gpu_kernels.backends.cuda import open_cuda\n"
        "from gpu_kernels.selftest import self_test\n"
        "self_test(open_cuda())\n"
        "print(open('/proc/self/maps').read())"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "libcuda.so" in loaded
    # Importing CuPy maps libcublasLt where it finds one, and does without it elsewhere.
    libraries = ("cublas", "cusolver", "cusparse", "curand", "cufft")
    assert [name for name in libraries if f"lib{name}.so" in loaded] == []
