"""On a server's PYTHONPATH, this replaces the CUDA backend in all its processes with the CPU's.

A dataset whose first cell is one of the marks below makes the stand-in fail as a GPU might.
"""

import ctypes
import os
import signal
import sys
import threading
from pathlib import Path
from types import ModuleType, SimpleNamespace

HANGS, CRASHES, LOSES_THE_DEVICE = 1001, 1002, 1003


class DeviceLostError(Exception):
    pass


def open_cuda(index):
    from gpu_kernels.backends.cpu import CpuBackend

    if index == 1:
        raise RuntimeError("this card gives wrong answers")

    class StandIn(CpuBackend):
        name = f"cuda:{index}"

        def load(self, rows):
            if "STAND_IN_FAILS_LATE" in os.environ and threading.current_thread().name == "julei-warming":
                raise RuntimeError("a later kernel is wrong")
            if rows[0, 0] == HANGS:
                Path(os.environ["STAND_IN_HANGING"]).touch()
                ctypes.PyDLL(None).sleep(3600)  # Native code that even holds the GIL.
            if rows[0, 0] == CRASHES:
                os.kill(os.getpid(), signal.SIGKILL)
            if rows[0, 0] == LOSES_THE_DEVICE:
                raise DeviceLostError("illegal address")
            return super().load(rows)

        def release_cached_memory(self):
            pass

    return StandIn(1)


cuda = sys.modules["gpu_kernels.backends.cuda"] = ModuleType("cuda")
cuda.open_cuda = open_cuda
cuda.is_device_lost = lambda error: isinstance(error, DeviceLostError)
cuda.find_devices = lambda: SimpleNamespace(
    devices=[SimpleNamespace(index=index, name="Stand-in", total_memory=10**9) for index in range(2)],
    problem=None,
)
