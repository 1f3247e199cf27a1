"""A real device. CuPy serves only for memory, copies and NVRTC, so the emulator runs all that computes."""

from functools import cache
from typing import Any

import psutil

from gpu_kernels.backends.cuda.arrays import DeviceArray
from gpu_kernels.backends.cuda.gpu import USABLE_SHARE, Dim3, Gpu, Hardware
from gpu_kernels.backends.cuda.kernel import Variant
from gpu_kernels.backends.cuda.staging import Staging
from gpu_kernels.backends.cuda.toolkit import Attribute, compile_options, import_cupy
from gpu_kernels.common import Array

# The driver queues an upload this small without waiting for the device, which staging might.
_MAX_DIRECT_UPLOAD_BYTES = 64 << 10
# Freeing waits for the device, so less than this is not worth giving back.
_MIN_TRIMMED_BYTES = 64 << 20
_PROHIBITED = 2  # cudaComputeModeProhibited


class DeviceProhibitedError(RuntimeError):
    """CUDA itself would answer with error 46, as it does for a device that is only busy."""


class CupyGpu(Gpu):
    def __init__(self, index: int, memory_limit: int | None = None) -> None:
        self._cupy = import_cupy()
        self._runtime = self._cupy.cuda.runtime
        self._index = index
        if self._runtime.deviceGetAttribute(Attribute.COMPUTE_MODE, index) == _PROHIBITED:
            raise DeviceProhibitedError(
                "its compute mode is Prohibited. Run nvidia-smi -c DEFAULT, or leave it out by JULEI_GPUS"
            )
        self._is_integrated = self._runtime.deviceGetAttribute(Attribute.INTEGRATED, index)
        self._select()
        properties = self._runtime.getDeviceProperties(index)
        hardware = Hardware(
            architecture=10 * properties["major"] + properties["minor"],
            n_multiprocessors=properties["multiProcessorCount"],
            shared_memory_limit=max(properties["sharedMemPerBlock"], properties["sharedMemPerBlockOptin"]),
        )
        usable = int(USABLE_SHARE * self._free_and_total()[0])
        super().__init__(hardware, usable if memory_limit is None else min(memory_limit, usable))
        self._pool = self._cupy.cuda.MemoryPool()
        # The default stream, which is where RawKernel launches and the pool orders its reuse.
        self._stream = self._cupy.cuda.get_current_stream()
        self._staging = Staging(self._cupy, self._stream)

    def measure_memory(self) -> tuple[int, int]:
        self._select()
        free, total = self._free_and_total()
        return free + self._pool.total_bytes(), total

    def synchronize(self) -> None:
        self._select()
        self._stream.synchronize()

    def release_cached_memory(self) -> None:
        self._select()
        self._pool.free_all_blocks()

    def _free_and_total(self) -> tuple[int, int]:
        free, total = self._runtime.memGetInfo()
        if self._is_integrated:  # CUDA reports MemFree, which leaves out the page cache that Linux gives up.
            free = min(total, max(free, psutil.virtual_memory().available))
        return free, total

    def _select(self) -> None:
        """The current device belongs to the thread, and successive jobs may run on different threads."""
        self._runtime.setDevice(self._index)

    def _allocate(self, nbytes: int) -> tuple[Any, int]:
        self._select()
        pointer = self._pool.malloc(nbytes)  # CuPy's OutOfMemoryError is a MemoryError.
        if self._pool.total_bytes() > max(
            self.memory_budget, self.bytes_in_use + nbytes + _MIN_TRIMMED_BYTES
        ):
            self._pool.free_all_blocks()
        return pointer, pointer.ptr

    def _fill(self, array: DeviceArray, byte: int) -> None:
        self._select()
        self._runtime.memsetAsync(array.address, byte, array.nbytes, self._stream.ptr)

    def _upload(self, host: Array, out: DeviceArray) -> None:
        self._select()
        if host.nbytes > _MAX_DIRECT_UPLOAD_BYTES:
            self._staging.upload(host, out.address)
        else:
            self._memcpy(out, host.ctypes.data, self._runtime.memcpyHostToDevice)

    def _download(self, array: DeviceArray, out: Array) -> None:
        self._select()
        self._staging.download(array.address, array.dtype, out)

    def _copy(self, source: DeviceArray, out: DeviceArray) -> None:
        self._select()
        self._memcpy(out, source.address, self._runtime.memcpyDeviceToDevice)

    def _memcpy(self, out: DeviceArray, source: int, direction: int) -> None:
        self._runtime.memcpyAsync(out.address, source, out.nbytes, direction, self._stream.ptr)

    def _launch(
        self, variant: Variant, grid: Dim3, block: Dim3, values: list[Any], shared_bytes: int
    ) -> None:
        self._select()
        _load_function(self._index, variant).launch(grid, block, tuple(values), shared_bytes)


class _Function:
    """A variant, compiled for the current device."""

    def __init__(self, variant: Variant) -> None:
        module = import_cupy().RawModule(
            code=variant.source.code, options=compile_options(), name_expressions=[variant.expression]
        )
        self._kernel = module.get_function(variant.expression)
        self._shared_bytes_allowed: int = self._kernel.max_dynamic_shared_size_bytes

    def launch(self, grid: Dim3, block: Dim3, values: tuple[Any, ...], shared_bytes: int) -> None:
        if shared_bytes > self._shared_bytes_allowed:
            self._kernel.max_dynamic_shared_size_bytes = shared_bytes
            self._shared_bytes_allowed = shared_bytes
        self._kernel(grid, block, values, shared_mem=shared_bytes)


@cache
def _load_function(device_index: int, variant: Variant) -> _Function:
    return _Function(variant)
