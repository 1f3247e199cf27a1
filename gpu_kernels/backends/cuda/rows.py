"""A table's rows as kernels see them: resident on the device if they fit, otherwise streamed in chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div, round_up
from gpu_kernels.backends.cuda.gpu import DeviceCache, Gpu
from gpu_kernels.common import Array
from gpu_kernels.interface import Summary

# Row numbers within a chunk fit an int, with room to round up. Offsets of values still need 64 bits.
_MAX_CHUNK_ROWS = 1 << 30
# Enough for a chunk of even the largest table to hold many summation blocks.
_MAX_STREAMED_BYTES = 1 << 32


class Chunk(NamedTuple):
    """Rows `start:stop` on the device, row-major (stop − start, d), in the table's own dtype."""

    start: int
    stop: int
    rows: DeviceArray


class RowView(NamedTuple):
    """The struct of rows.cuh."""

    data: DeviceArray
    itemsize: int
    n: int
    d: int


def as_rows(rows: DeviceArray) -> RowView:
    n, d = rows.shape
    return RowView(rows.view(np.uint8), rows.dtype.itemsize, n, d)


class DeviceRows(ABC):
    """The host array `rows`, and whatever is kept on `gpu` for it: all that a launcher needs of `Points`."""

    def __init__(self, gpu: Gpu, rows: Array) -> None:
        self.gpu = gpu
        self.rows = rows
        self.n_rows: int = rows.shape[0]
        self.n_features: int = rows.shape[1]
        self._device_cache = DeviceCache()

    @property
    @abstractmethod
    def summary(self) -> Summary: ...

    @property
    def nbytes(self) -> int:
        return self._device_cache.nbytes

    def summation_block(self, max_blocks: int, multiple: int) -> int:
        """The rows per block, a multiple of `multiple`, that make at most `max_blocks` blocks.

        It follows from the shape alone. So sum each block by itself, add the blocks in order, and the
        total is the same however the rows are chunked.
        """
        return round_up(ceil_div(self.n_rows, max_blocks), multiple)

    def chunks(
        self, block_rows: int, *, scratch_per_row: int = 0, start: int = 0, max_rows: int = _MAX_CHUNK_ROWS
    ) -> Iterator[Chunk]:
        """Yield the rows from `start` on. Every chunk but the last holds whole blocks of `block_rows`.

        Resident rows come as one chunk, unless the caller's `scratch_per_row` bytes would pass the budget.
        A chunk is valid until the next is asked for. If `start` and `block_rows` are multiples of 8, it
        begins on a 16-byte boundary.
        """
        limit = min(max_rows, _MAX_CHUNK_ROWS)
        bytes_per_row = scratch_per_row
        if self.resident() is None:
            bytes_per_row += self.rows[0].nbytes
            limit = min(limit, _MAX_STREAMED_BYTES // self.rows[0].nbytes)
        if bytes_per_row:
            limit = min(limit, self.gpu.scratch_budget() // bytes_per_row)
        height = self.n_rows if limit >= self.n_rows else max(limit // block_rows, 1) * block_rows
        for first in range(start, self.n_rows, height):
            yield self.chunk(first, min(first + height, self.n_rows))

    def chunk(self, start: int, stop: int) -> Chunk:
        resident = self.resident()
        rows = self.gpu.upload(self.rows[start:stop]) if resident is None else resident[start:stop]
        return Chunk(start, stop, rows)

    def resident(self) -> DeviceArray | None:
        """All the rows on the device, uploaded now if need be, or None if they do not fit."""
        kept = self.derived("rows", self.rows.nbytes, lambda: (self.gpu.upload(self.rows),))
        return None if kept is None else kept[0]

    def derived(
        self, key: Hashable, nbytes: int, build: Callable[[], tuple[DeviceArray, ...]]
    ) -> tuple[DeviceArray, ...] | None:
        """The arrays that `build` makes from the rows, about `nbytes` in all, kept for later jobs.

        Returns None, without building, if there is no room: then derive them chunk by chunk. They may be
        dropped from the cache at any time, but stay valid while the caller holds them.
        """
        self.gpu.touch(self._device_cache)
        arrays = self._device_cache.get(key)
        if arrays is None and self.gpu.make_room(nbytes, spare=self._device_cache):
            arrays = self._device_cache[key] = build()
        return arrays
