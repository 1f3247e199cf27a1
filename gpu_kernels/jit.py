"""How serial code is compiled. Unlike the CPU backend's kernels, it may allocate."""

from gpu_kernels.compile_cache import Function, cached_njit


def compiled(function: Function) -> Function:
    return cached_njit(function, error_model="numpy")


def inner(function: Function) -> Function:
    """For a step of a compiled loop. It may not allocate, and so need not count references to its arrays.

    Those counts are atomic, and would cost many times what the step does.
    """
    return cached_njit(function, error_model="numpy", _nrt=False, forceinline=True, no_cpython_wrapper=True)
