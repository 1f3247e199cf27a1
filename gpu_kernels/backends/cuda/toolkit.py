"""Import CuPy with its kernel cache in place, and with the NVRTC that matches it."""

import ctypes
import os
from enum import IntEnum
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from gpu_kernels.backends.cuda.kernel import COMPILE_OPTIONS
from gpu_kernels.compile_cache import cache_dir

_WHEEL_SUFFIXES = {12: "-cu12", 13: ""}


class Attribute(IntEnum):
    """Values of `cudaDeviceAttr`. CUDA 13 dropped most of these from a device's properties."""

    CLOCK_KHZ = 13
    INTEGRATED = 18
    COMPUTE_MODE = 20
    FLOAT32_TO_FLOAT64_RATIO = 87


class NvrtcWheels(NamedTuple):
    library: Path
    builtins: Path
    include_dir: Path

    def load(self) -> ctypes.CDLL:
        ctypes.CDLL(str(self.builtins))  # NVRTC opens this by its bare name, which finds only what is loaded.
        return ctypes.CDLL(str(self.library))


@cache
def find_nvrtc(major: int) -> NvrtcWheels | None:
    """NVRTC 12 or 13 and its headers, if their wheels are installed."""
    compiler, runtime = (f"nvidia-cuda-{part}{_WHEEL_SUFFIXES[major]}" for part in ("nvrtc", "runtime"))
    library = _installed_file(compiler, f"libnvrtc.so.{major}")
    builtins = _installed_file(compiler, "libnvrtc-builtins.so.*")
    header = _installed_file(runtime, "cuda_fp16.h")
    return NvrtcWheels(library, builtins, header.parent) if library and builtins and header else None


@cache
def import_cupy() -> Any:
    # CuPy reads this once, on import, and fails if it cannot create the folder.
    os.environ.setdefault("CUPY_CACHE_DIR", str(cache_dir("cupy")))
    if nvrtc := _nvrtc_for_cuda12():
        nvrtc.load()
    import cupy

    return cupy


def compile_options() -> tuple[str, ...]:
    nvrtc = _nvrtc_for_cuda12()
    return (*COMPILE_OPTIONS, f"-I{nvrtc.include_dir}") if nvrtc else COMPILE_OPTIONS


@cache
def _nvrtc_for_cuda12() -> NvrtcWheels | None:
    """NVRTC 12, if CuPy is the CUDA 12 build.

    Left to itself that build takes NVRTC 13 wherever both are installed, as they are for the tests, and
    then fails on the older cards and drivers that CUDA 12 was chosen for.
    """
    return find_nvrtc(12) if _installed_file("cupy-cuda12x", "METADATA") else None


def _installed_file(distribution: str, pattern: str) -> Path | None:
    try:
        files = metadata.files(distribution) or []
    except metadata.PackageNotFoundError:
        return None
    return next((Path(file.locate()) for file in files if file.match(pattern)), None)
