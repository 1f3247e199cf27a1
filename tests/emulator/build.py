"""Compile the runtime and each kernel variant with the host's C++ compiler, and cache the libraries."""

import ctypes
import hashlib
import os
import platform
import subprocess
from functools import cache
from pathlib import Path

from gpu_kernels.compile_cache import cache_dir
from tests.programs import require

HERE = Path(__file__).parent
_COMPILER = os.environ.get("CXX", "g++")
_FLAGS = ["-std=c++17", "-shared", "-fPIC", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno"]
# glibc's checked longjmp refuses to change stacks.
_RUNTIME_FLAGS = ["-O3", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-fno-semantic-interposition"]
_KERNEL_FLAGS = [
    "-O1",
    "-nostartfiles",  # They would put variables of their own in .bss.
    "-fvisibility=hidden",
    "-fsanitize=bounds,alignment,signed-integer-overflow,shift-exponent",
    "-fsanitize-undefined-trap-on-error",
]


@cache
def load_runtime():
    """The scheduler. EMULATOR_PORTABLE_FIBERS=1 picks the context switch that other CPUs use."""
    require(_COMPILER)
    portable = ["-DPORTABLE_FIBERS"] if os.environ.get("EMULATOR_PORTABLE_FIBERS") else []
    library = _build((HERE / "runtime.cpp").read_text(), _RUNTIME_FLAGS + portable)
    runtime = ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    runtime.run_launch.restype = ctypes.c_char_p
    return runtime


def load_kernel(variant):
    load_runtime()
    code = (
        f'#include "ptx_twins.h"\n{variant.source.code}\n'
        f'#define KERNEL {variant.expression}\n#include "entry.h"\n'
    )
    library = ctypes.CDLL(_build(code, _KERNEL_FLAGS))
    library.static_shared_start.restype = library.static_shared_end.restype = ctypes.c_void_p
    return library


@cache
def _host_flags():
    """Without the instruction, each fused multiply-add would be a library call."""
    has_fma = platform.machine() == "x86_64" and " fma " in Path("/proc/cpuinfo").read_text()
    return ["-mfma"] if has_fma else []


@cache
def _headers():
    return [path.read_text() for path in sorted(HERE.glob("*.h"))]


def _build(code, flags):
    command = [_COMPILER, *_FLAGS, *_host_flags(), *flags]
    key = hashlib.sha256(repr((code, command, _headers(), platform.machine())).encode()).hexdigest()
    library = cache_dir("emulator") / f"{key[:32]}.so"
    if not library.exists():
        unfinished = library.with_suffix(f".{os.getpid()}.tmp")
        command += ["-I", str(HERE), "-x", "c++", "-", "-o", str(unfinished)]
        result = subprocess.run(command, input=code, text=True, capture_output=True, check=False)
        if result.returncode:
            raise RuntimeError(f"{_COMPILER} failed:\n{result.stderr}")
        unfinished.replace(library)
    return str(library)
