"""All that the backend asks of a device. CuPy implements it in the product, and the emulator in the tests.

Work runs in the order it was asked for, on one stream. Only `download` and `synchronize` wait for it.
One thread uses a `Gpu` at a time.
"""

import math
import operator
import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.backends.cuda.arrays import DeviceArray
from gpu_kernels.backends.cuda.kernel import Kernel, Variant
from gpu_kernels.backends.cuda.signature import pack_arguments
from gpu_kernels.common import Array

Shape: TypeAlias = int | Sequence[int]
Dim3: TypeAlias = tuple[int, ...]

_MAX_GRID = (2**31 - 1, 65_535, 65_535)
_MAX_THREADS = 1024
# Data kept between jobs may fill this much of the budget. The rest is for the running job's scratch.
_KEPT_SHARE = 0.75
# A job's own state, such as labels, may use up the budget. Chunks must not then shrink to a few rows each.
_LEAST_SCRATCH_SHARE = 1 / 64
# Of the memory within reach. The rest is for compiled code and the pool's fragments.
USABLE_SHARE = 0.9


class DeviceFullError(MemoryError):
    """It is the device that has no room, or its cap that leaves none, and not the host."""


@dataclass(frozen=True)
class Hardware:
    architecture: int  # 90 for sm_90
    n_multiprocessors: int
    shared_memory_limit: int  # the most bytes, static and dynamic together, that one block may use

    @property
    def has_tensor_cores(self) -> bool:
        """Whether `ldmatrix` and `mma` in ptx.cuh may be called."""
        return self.architecture >= 75


class DeviceCache(dict[Any, tuple[DeviceArray, ...]]):
    """Device arrays that their owner can make again. The `Gpu` empties a cache when memory is short."""

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for arrays in self.values() for array in arrays)


class Allocation:
    """Counts a block of device memory against the budget for as long as a view of it lives."""

    def __init__(self, gpu: "Gpu", memory: Any, nbytes: int) -> None:
        self.gpu, self.memory, self.nbytes = gpu, memory, nbytes
        gpu.bytes_in_use += nbytes

    def __del__(self) -> None:
        self.gpu.bytes_in_use -= self.nbytes


class Gpu(ABC):
    """Memory, copies and launches.

    `memory_budget` decides what stays resident and how large chunks are. It refuses nothing: an
    allocation fails, with `DeviceFullError`, only when the device itself is full or past `memory_cap`.
    """

    def __init__(self, hardware: Hardware, memory_budget: int) -> None:
        self.hardware = hardware
        self.memory_budget = memory_budget
        self.memory_cap: float = math.inf
        self.bytes_in_use = 0
        self.launched: set[Variant] = set()
        self.n_downloads = 0
        # By id, least recently used first.
        self._device_caches: weakref.WeakValueDictionary[int, DeviceCache] = weakref.WeakValueDictionary()

    def empty(self, shape: Shape, dtype: DTypeLike) -> DeviceArray:
        shape = _as_tuple(shape)
        nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        try:
            memory, address = self._allocate_within_cap(nbytes)
        except DeviceFullError:
            for device_cache in list(self._device_caches.values()):
                device_cache.clear()
            memory, address = self._allocate_within_cap(nbytes)
        return DeviceArray(Allocation(self, memory, nbytes), address, shape, dtype)

    def zeros(self, shape: Shape, dtype: DTypeLike) -> DeviceArray:
        array = self.empty(shape, dtype)
        self.fill_bytes(array, 0)
        return array

    def fill_bytes(self, array: DeviceArray, byte: int) -> None:
        """Set every byte: 0 makes zeros, and 0xFF makes integers -1."""
        if array.size:
            self._fill(array, byte)

    def upload(self, host: Array, out: DeviceArray | None = None) -> DeviceArray:
        """Copy to the device. `host` may be changed as soon as this returns."""
        host = np.asarray(host, order="C")
        out = self.empty(host.shape, host.dtype) if out is None else out
        _require_alike(host, out)
        if out.size:
            self._upload(host, out)
        return out

    def download(self, array: DeviceArray, out: Array | None = None, *, widen: bool = False) -> Array:
        """Wait for the device, and copy to the host. With `widen`, `out` may have a wider dtype."""
        out = np.empty(array.shape, array.dtype) if out is None else out
        if not (widen and array.size == out.size and np.can_cast(array.dtype, out.dtype)):
            _require_alike(array, out)
        if not (out.flags.c_contiguous and out.flags.writeable):
            raise ValueError("a download needs a writable C-contiguous array")
        if array.size:
            self._download(array, out)
            self.n_downloads += 1
        return out

    def copy(self, source: DeviceArray, out: DeviceArray) -> None:
        """Copy between device arrays that do not overlap."""
        _require_alike(source, out)
        if source.size:
            self._copy(source, out)

    def launch(
        self, kernel: Kernel | Variant, grid: Shape, block: Shape, *arguments: Any, shared_bytes: int = 0
    ) -> None:
        """Queue a kernel, with `shared_bytes` of dynamic shared memory. `pack_arguments` has the types."""
        variant = kernel[()] if isinstance(kernel, Kernel) else kernel
        grid, block = (*_as_tuple(grid), 1, 1)[:3], (*_as_tuple(block), 1, 1)[:3]
        grid_fits = min(grid) >= 1 and all(map(operator.le, grid, _MAX_GRID))
        if not grid_fits or not 1 <= math.prod(block) <= _MAX_THREADS:
            raise ValueError(f"{variant} cannot run as {grid} blocks of {block} threads")
        if shared_bytes > self.hardware.shared_memory_limit:
            raise ValueError(f"{variant} asks for {shared_bytes} bytes of shared memory")
        self._launch(variant, grid, block, pack_arguments(variant.parameters, arguments), int(shared_bytes))
        self.launched.add(variant)

    def scratch_budget(self) -> int:
        """Bytes that one more temporary may take. It sizes chunks, and must never change an answer."""
        free = self.memory_budget - self.bytes_in_use
        return max(free // 2, int(_LEAST_SCRATCH_SHARE * self.memory_budget))

    def touch(self, device_cache: DeviceCache) -> None:
        """Mark `device_cache` as the most recently used."""
        self._device_caches.pop(id(device_cache), None)
        self._device_caches[id(device_cache)] = device_cache

    def make_room(self, nbytes: int, spare: DeviceCache | None = None) -> bool:
        """Whether `nbytes` more may be held. Empties the oldest caches but `spare`, if that helps."""
        limit = _KEPT_SHARE * self.memory_budget - nbytes
        others = [device_cache for device_cache in self._device_caches.values() if device_cache is not spare]
        if self.bytes_in_use > limit >= self.bytes_in_use - sum(other.nbytes for other in others):
            while others and self.bytes_in_use > limit:
                others.pop(0).clear()
        return self.bytes_in_use <= limit

    def _allocate_within_cap(self, nbytes: int) -> tuple[Any, int]:
        if self.bytes_in_use + nbytes > self.memory_cap:
            raise DeviceFullError(f"{nbytes:,} more bytes would pass the cap")
        try:
            return self._allocate(nbytes)
        except MemoryError as error:
            raise DeviceFullError(f"the device has no room for {nbytes:,} more bytes") from error

    @abstractmethod
    def measure_memory(self) -> tuple[int, int]:
        """The bytes that are free or already this process's own, and all that the device has."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all queued work."""

    @abstractmethod
    def release_cached_memory(self) -> None:
        """Give the driver back the memory that no array uses."""

    @abstractmethod
    def _allocate(self, nbytes: int) -> tuple[Any, int]:
        """Return an object that holds the memory while it lives, and the memory's address."""

    @abstractmethod
    def _fill(self, array: DeviceArray, byte: int) -> None: ...

    @abstractmethod
    def _upload(self, host: Array, out: DeviceArray) -> None: ...

    @abstractmethod
    def _download(self, array: DeviceArray, out: Array) -> None: ...

    @abstractmethod
    def _copy(self, source: DeviceArray, out: DeviceArray) -> None: ...

    @abstractmethod
    def _launch(
        self, variant: Variant, grid: Dim3, block: Dim3, values: list[Any], shared_bytes: int
    ) -> None: ...


def _as_tuple(shape: Shape) -> tuple[int, ...]:
    return (int(shape),) if isinstance(shape, (int, np.integer)) else tuple(map(int, shape))


def _require_alike(source: Array | DeviceArray, out: Array | DeviceArray) -> None:
    if (source.size, source.dtype) != (out.size, out.dtype):
        raise TypeError(f"cannot copy {source.dtype} {source.shape} into {out.dtype} {out.shape}")
