"""What both screens share: the frame that they work in, and keeping their copy of the rows."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div
from gpu_kernels.backends.cuda.rows import Chunk, DeviceRows

_SAMPLE_ROWS = 63
# Any larger, and a screen could tell apart costs that underflow in the direct formula.
_MAX_SCALE_EXPONENT = 400


class Frame(NamedTuple):
    origin: DeviceArray
    scale: float


def choose_frame(points: DeviceRows) -> Frame:
    """Centre and scale on a typical row. The frame decides how many calls are close, never an answer.

    Medians of a sample stand in for the mean and the range, which one outlier would ruin.
    """
    sample = points.rows[:: ceil_div(points.n_rows, _SAMPLE_ROWS)].astype(np.float64)
    origin = np.sort(sample, axis=0)[len(sample) // 2]
    offsets = np.sort(np.abs(sample - origin).max(axis=1))
    offsets = offsets[offsets > 0]
    typical = offsets[len(offsets) // 2] if len(offsets) else (points.summary.high - points.summary.low).max()
    exponent = min(-math.frexp(typical)[1], _MAX_SCALE_EXPONENT)
    return Frame(points.gpu.upload(origin), math.ldexp(1, exponent))


class ScreenCopy(NamedTuple):
    """How to make float32 or half-precision rows, in arrays whose first axis counts tiles of rows."""

    key: Hashable
    tile_rows: int
    layouts: Sequence[tuple[tuple[int, ...], DTypeLike]]  # each array's shape per tile, and its dtype
    fill: Callable[[DeviceArray, tuple[DeviceArray, ...]], None]  # from rows, into the arrays

    def chunks(
        self, points: DeviceRows, scratch_per_row: int = 0
    ) -> Iterator[tuple[Chunk, tuple[DeviceArray, ...]]]:
        """Each chunk with its copy, which is kept with `points` if it fits and otherwise made afresh."""
        tile_bytes = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in self.layouts)
        points.resident()  # The rows themselves have the first claim on memory.
        nbytes = ceil_div(points.n_rows, self.tile_rows) * tile_bytes
        kept = points.derived(self.key, nbytes, lambda: self._build(points))
        if kept is None:
            scratch_per_row += ceil_div(tile_bytes, self.tile_rows)
        for chunk in points.chunks(self.tile_rows, scratch_per_row=scratch_per_row):
            if kept is None:
                arrays = self._allocate(points, len(chunk.rows))
                self.fill(chunk.rows, arrays)
            else:
                arrays = self._part(kept, chunk)
            yield chunk, arrays

    def _build(self, points: DeviceRows) -> tuple[DeviceArray, ...]:
        arrays = self._allocate(points, points.n_rows)
        for chunk in points.chunks(self.tile_rows):
            self.fill(chunk.rows, self._part(arrays, chunk))
        return arrays

    def _allocate(self, points: DeviceRows, n_rows: int) -> tuple[DeviceArray, ...]:
        n_tiles = ceil_div(n_rows, self.tile_rows)
        return tuple(points.gpu.empty((n_tiles, *shape), dtype) for shape, dtype in self.layouts)

    def _part(self, arrays: tuple[DeviceArray, ...], chunk: Chunk) -> tuple[DeviceArray, ...]:
        return tuple(array[chunk.start // self.tile_rows :] for array in arrays)
