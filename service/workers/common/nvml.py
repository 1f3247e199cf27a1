"""Watching a GPU from outside through NVML, which takes none of its memory and sees what others hold."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import pynvml

from service.core.problems import in_bytes

_POLL_SECONDS = 1.0
_start_nvml = cache(pynvml.nvmlInit)


@dataclass(frozen=True)
class GpuMemory:
    used: int  # by all programs
    free: int

    def __str__(self) -> str:
        return f"{in_bytes(self.used)} used and {in_bytes(self.free)} free"


@dataclass(frozen=True)
class GpuLost:
    reason: str


GpuStatus = GpuMemory | GpuLost


def monitor_gpu(bus_id: str, report: Callable[[GpuStatus], object], stop: threading.Event) -> None:
    """Report each change from a thread of its own, because a failing GPU can block any call to NVML."""

    def watch() -> None:
        last = None
        while not stop.is_set():
            if (status := _read(bus_id)) and status != last and not stop.is_set():
                report(last := status)
            stop.wait(_POLL_SECONDS)

    threading.Thread(target=watch, name="julei-nvml", daemon=True).start()


def _read(bus_id: str) -> GpuStatus | None:
    """None where NVML is missing or has no data, as for a MIG slice. The GPU may work all the same."""
    try:
        _start_nvml()
        memory = pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByPciBusId(bus_id))
    except pynvml.NVMLError as error:
        is_lost = error.value in (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED)
        return GpuLost(str(error)) if is_lost else None
    return GpuMemory(memory.used, memory.free)
