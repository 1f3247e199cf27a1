"""How serial host code is compiled. Unlike the CPU backend's kernels, it may allocate."""

from gpu_kernels.compile_cache import Function, cached_njit


def compiled(function: Function) -> Function:
    return cached_njit(function, error_model="numpy")
