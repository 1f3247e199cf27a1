"""Runs the CUDA backend's own .cu files on the CPU, for tests. See docs/internals/cuda.md."""

from tests.emulator.gpu import AMPLE_MEMORY, HOPPER, PASCAL, TURING, EmulatedGpu, KernelFault, Order

__all__ = ["AMPLE_MEMORY", "HOPPER", "PASCAL", "TURING", "EmulatedGpu", "KernelFault", "Order"]
