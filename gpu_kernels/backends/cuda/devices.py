"""Find and open CUDA devices, telling a machine without one from a machine whose set-up is broken."""

import ctypes
import os
from collections.abc import Container
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import numpy as np

from gpu_kernels.backends.cuda.backend import CudaBackend
from gpu_kernels.backends.cuda.cupy_gpu import CupyGpu, DeviceProhibitedError
from gpu_kernels.backends.cuda.gpu import DeviceFullError
from gpu_kernels.backends.cuda.toolkit import Attribute, import_cupy

_NO_DEVICE = 100
# These pass when other programs let go of the device.
_FULL_ERRORS = {
    2,  # out of memory, as when a context or a kernel's code finds no room
    46,  # in another process's exclusive use
    807,  # the MPS server is not ready, as while it ends a client
    808,  # the MPS server has no room for another client
    809,  # or for another connection
}
# After one of these, every CUDA call fails until the process restarts. Driver and runtime share the numbers.
_STICKY_ERRORS = {
    214,  # uncorrectable ECC error
    220,  # uncorrectable NVLink error
    226,  # error contained by the GPU
    700,  # illegal address
    702,  # launch timed out
    709,  # context destroyed
    710,  # device-side assert
    714,  # stack error
    715,  # illegal instruction
    716,  # misaligned address
    717,  # invalid address space
    718,  # invalid program counter
    719,  # launch failed
    721,  # tensor memory leaked
    810,  # the MPS server ended this client
    999,  # unknown, as when the card falls off the bus
}
# The compute capabilities with 64 float32 lanes in a multiprocessor. The others have 128.
_WITH_64_LANES = {(6, 0), (7, 0), (7, 2), (7, 5), (8, 0)}
_CUDA_13 = 13_000
_WHICH_EXTRA = "The cuda13 extra needs driver 580 and sm_75 or newer; cuda12 serves older ones."


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    total_memory: int
    bus_id: str  # how NVML, which numbers the cards differently, finds this one
    is_integrated: bool  # whether its memory is the host's
    float32_rate: float  # multiply-adds a second, at peak and without tensor cores
    float64_rate: float


@dataclass(frozen=True)
class DeviceSearch:
    devices: list[Device] = field(default_factory=list)  # those that ran a kernel, or were too full to try
    problem: str | None = None  # for the user: why a GPU that seems present cannot be used
    may_appear: bool = False  # A driver is installed and sees no device, as before its module has loaded.


def find_devices(allowed: Container[int] | None = None) -> DeviceSearch:
    """Try a kernel on every allowed device, and leave the others untouched. Never raises.

    This initialises CUDA, which holds some memory on each device and rules out a later fork. So a process
    that will not compute should call it in a short-lived child.
    """
    if find_spec("cupy") is None:
        return _search_without_cupy()
    try:
        runtime = import_cupy().cuda.runtime
        count = runtime.getDeviceCount() if runtime.driverGetVersion() else 0
    except Exception as error:
        if getattr(error, "status", None) == _NO_DEVICE:
            return _driver_without_devices()
        return DeviceSearch(problem=f"CUDA failed to start: {_describe(error)} {_WHICH_EXTRA}")
    devices, problems, advice = [], [], []
    for index in range(count):
        if allowed is not None and index not in allowed:
            continue
        try:
            devices.append(_working_device(runtime, index))
        except DeviceProhibitedError as error:
            problems.append(f"cuda:{index} cannot be used: {error}.")
        except Exception as error:
            problems.append(f"cuda:{index} cannot run a kernel: {_describe(error)}")
            advice = [_WHICH_EXTRA]
    return DeviceSearch(devices, " ".join(problems + advice) or None)


def open_cuda(index: int = 0, memory_limit: int | None = None) -> CudaBackend:
    """The backend on one device. Work that needs more than `memory_limit` bytes goes in chunks."""
    return CudaBackend(CupyGpu(index, memory_limit), index)


def is_device_lost(error: BaseException) -> bool:
    """Whether `error`, or one that led to it, leaves CUDA unusable until the process restarts."""
    return _has_status(error, _STICKY_ERRORS)


def is_device_full(error: BaseException) -> bool:
    """Whether the same work may succeed once there is more room on the device."""
    return isinstance(error, DeviceFullError) or _has_status(error, _FULL_ERRORS)


def _has_status(error: BaseException, statuses: Container[int | None]) -> bool:
    link: BaseException | None = error
    while link is not None:
        from_cuda = type(link).__name__ in ("CUDARuntimeError", "CUDADriverError")
        if from_cuda and getattr(link, "status", None) in statuses:
            return True
        link = link.__cause__ or link.__context__
    return False


def _working_device(runtime: Any, index: int) -> Device:
    try:
        _try_a_kernel(index)
    except Exception as error:
        if not is_device_full(error):
            raise
    properties = runtime.getDeviceProperties(index)
    attributes = {attribute: runtime.deviceGetAttribute(attribute, index) for attribute in Attribute}
    lanes = 64 if (properties["major"], properties["minor"]) in _WITH_64_LANES else 128
    rate = 1e3 * attributes[Attribute.CLOCK_KHZ] * lanes * properties["multiProcessorCount"]
    return Device(
        index,
        properties["name"].decode(),
        properties["totalGlobalMem"],
        runtime.deviceGetPCIBusId(index),
        is_integrated=bool(attributes[Attribute.INTEGRATED]),
        float32_rate=rate,
        float64_rate=rate / max(1, attributes[Attribute.FLOAT32_TO_FLOAT64_RATIO]),
    )


def _try_a_kernel(index: int) -> None:
    """Compilation is lazy, so only a launch shows that NVRTC is there and knows this card."""
    backend = open_cuda(index)
    mean = backend.load(np.array([[1], [3]], np.float32)).summary.mean[0]
    backend.release_cached_memory()
    if mean != 2:
        raise ArithmeticError(f"the mean of 1 and 3 came out as {mean}")


def _driver_without_devices() -> DeviceSearch:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles")  # The last is SLURM's.
    return DeviceSearch(may_appear=not is_hidden)


def _search_without_cupy() -> DeviceSearch:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return DeviceSearch()
    if driver.cuInit(0) == _NO_DEVICE:
        return _driver_without_devices()
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    extra = "cuda13" if version.value >= _CUDA_13 else "cuda12"
    problem = f"An NVIDIA driver is installed but CuPy is not. Install julei[{extra}]. {_WHICH_EXTRA}"
    return DeviceSearch(problem=problem)


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().rstrip('.')}."
