"""The two implementations of `interface/`. Each is imported on demand: Numba and CuPy load slowly."""

from gpu_kernels.interface import Backend


def open_cpu(threads: int | None = None) -> Backend:
    """The CPU backend, by default on every core that this process may use."""
    from gpu_kernels.backends.cpu import CpuBackend

    return CpuBackend(threads)
