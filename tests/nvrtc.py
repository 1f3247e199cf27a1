"""Compile CUDA source as CuPy would, with no GPU or driver, and report what each kernel needs.

`python -m tests.nvrtc [FILE.cu] [ARCHITECTURE]` prints each variant's registers and spills.
"""

import ctypes
import hashlib
import os
import re
import sys
from typing import NamedTuple

from gpu_kernels.backends.cuda.kernel import COMPILE_OPTIONS, declared_variants
from gpu_kernels.backends.cuda.toolkit import find_nvrtc
from gpu_kernels.compile_cache import cache_dir

_OPTIONS_THAT_CUPY_ADDS = ("-ftz=true", "--device-as-default-execution-space")
_USAGE = re.compile(
    r"Compiling entry function '(\w+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores"
    r".*?Used (\d+) registers",
    re.DOTALL,
)


class Usage(NamedTuple):
    mangled_name: str
    stack_bytes: int
    spill_bytes: int
    registers: int


class CompileError(Exception):
    pass


def compile_log(nvrtc, code, expressions, architecture):
    """The compiler's log, cached by everything that could change it."""
    options = [*COMPILE_OPTIONS, *_OPTIONS_THAT_CUPY_ADDS, f"-arch=sm_{architecture}", "--ptxas-options=-v"]
    compiler = nvrtc.builtins.name, nvrtc.library.stat().st_size
    key = hashlib.sha256(repr((code, expressions, options, compiler)).encode()).hexdigest()
    cached = cache_dir("nvrtc") / f"{key[:32]}.log"
    if not cached.exists():
        unfinished = cached.with_suffix(f".{os.getpid()}.tmp")
        unfinished.write_text(_compile(nvrtc.load(), code, expressions, [*options, f"-I{nvrtc.include_dir}"]))
        unfinished.replace(cached)
    return cached.read_text()


def _compile(library, code, expressions, options):
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    library.nvrtcCreateProgram(ctypes.byref(program), code.encode(), b"kernel.cu", 0, None, None)
    for expression in expressions:
        library.nvrtcAddNameExpression(program, expression.encode())
    encoded = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    status = library.nvrtcCompileProgram(program, len(options), encoded)
    library.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    library.nvrtcGetProgramLog(program, log)
    library.nvrtcDestroyProgram(ctypes.byref(program))
    if status:
        raise CompileError(log.value.decode())
    return log.value.decode()


def usages(log):
    return [Usage(name, *map(int, numbers)) for name, *numbers in _USAGE.findall(log)]


def expressions_by_source():
    grouped = {}
    for variant in declared_variants():
        grouped.setdefault(variant.source, []).append(variant.expression)
    return grouped


def _report(file_name="", architecture="90"):
    nvrtc = find_nvrtc(13 if int(architecture) >= 75 else 12)
    for source, expressions in expressions_by_source().items():
        if str(source.path).endswith(file_name):
            print(*usages(compile_log(nvrtc, source.code, expressions, architecture)), sep="\n")


if __name__ == "__main__":
    _report(*sys.argv[1:])
