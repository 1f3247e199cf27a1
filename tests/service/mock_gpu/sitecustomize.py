"""On a server's PYTHONPATH, this replaces the CUDA backend in all its processes with the CPU's.

A dataset whose first cell is one of the marks below makes the mock fail as a GPU might. The file that
MOCK_GPU_STATE names holds the bytes that other programs leave free on cuda:0, "lost", "no driver", or
"driver loading". With MOCK_GPU_INTEGRATED, its memory is the host's.
"""

import ctypes
import os
import signal
import sys
import threading
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pynvml

HANGS, CRASHES, LOSES_THE_DEVICE, NEEDS_4_GB = 1001, 1002, 1003, 1004
TOTAL, CONTEXT = 16 * 10**9, 3 * 10**8


class DeviceLostError(Exception):
    pass


class DeviceFullError(MemoryError):
    pass


def card():
    return Path(os.environ["MOCK_GPU_STATE"]).read_text() if "MOCK_GPU_STATE" in os.environ else TOTAL


def cupy_error(message):
    """Its module exists only in the process that raised it, as CuPy does on a GPU's host."""
    module = sys.modules["mock_cupy"] = ModuleType("mock_cupy")
    module.__file__ = __file__  # Or cloudpickle would send the class along.
    module.CUDARuntimeError = type("CUDARuntimeError", (RuntimeError,), {"__module__": module.__name__})
    return module.CUDARuntimeError(message)


def open_cuda(index):
    from gpu_kernels.backends.cpu import CpuBackend

    if index == 1:
        raise cupy_error("this card gives wrong answers")
    if int(card()) < CONTEXT:
        raise DeviceFullError

    class MockGpu(CpuBackend):
        name, room = f"cuda:{index}", TOTAL

        def fit_to_free_memory(self, cap):
            self.room = min(int(card()), cap or TOTAL)
            return int(card()), TOTAL

        def load(self, rows):
            if "MOCK_GPU_FAILS_LATE" in os.environ and threading.current_thread().name == "julei-warmup":
                raise RuntimeError("a later kernel is wrong")
            if rows[0, 0] == HANGS:
                Path(os.environ["MOCK_GPU_HANGING"]).touch()
                ctypes.PyDLL(None).sleep(3600)  # Native code that even holds the GIL.
            if rows[0, 0] == CRASHES:
                os.kill(os.getpid(), signal.SIGKILL)
            if rows[0, 0] == LOSES_THE_DEVICE:
                raise DeviceLostError("illegal address")
            if rows[0, 0] == NEEDS_4_GB and self.room < 4e9:
                raise DeviceFullError
            return super().load(rows)

        def release_cached_memory(self):
            if "MOCK_GPU_RELEASED" in os.environ:
                Path(os.environ["MOCK_GPU_RELEASED"]).touch()

    return MockGpu(1)


cuda = sys.modules["gpu_kernels.backends.cuda"] = ModuleType("cuda")
cuda.open_cuda = open_cuda
cuda.is_device_lost = lambda error: isinstance(error, DeviceLostError)
cuda.is_device_full = lambda error: isinstance(error, DeviceFullError)
cuda.find_devices = lambda allowed=None: SimpleNamespace(
    devices=[
        SimpleNamespace(
            index=index,
            name="Mock",
            total_memory=TOTAL,
            bus_id=f"bus {index}",
            is_integrated="MOCK_GPU_INTEGRATED" in os.environ,
            float32_rate=3e13,
            float64_rate=1.5e13,
        )
        for index in range(2)
        if card() not in ("no driver", "driver loading") and (allowed is None or index in allowed)
    ],
    problem=None,
    may_appear=card() == "driver loading",
)


def memory_info(bus_id):
    if card() == "lost":
        raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
    return SimpleNamespace(used=TOTAL - int(card()), free=int(card()))


pynvml.nvmlInit = lambda: None
pynvml.nvmlDeviceGetHandleByPciBusId = str
pynvml.nvmlDeviceGetMemoryInfo = memory_info
