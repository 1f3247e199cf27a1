"""The layout of stored distances: a condensed triangle or a rectangle."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray
from gpu_kernels.backends.cuda.rows import Chunk

# Of one launch that stores distances, since a grid has at most 65,535 rows of tiles.
MAX_LEFT_ROWS = 1 << 21


class Output(NamedTuple):
    """The struct of output.cuh."""

    narrow: DeviceArray | None
    wide: DeviceArray | None
    origin: int
    width: int
    first_row: int
    first_column: int
    n_rows: int
    n_columns: int
    condensed: bool


class OutputLayout(NamedTuple):
    width: int  # rows in the right table
    condensed: bool

    def row_start(self, row: int) -> int:
        """How many distances come before those of `row`."""
        return row * (2 * self.width - row - 1) // 2 if self.condensed else row * self.width

    def output(self, band: DeviceArray, left: Chunk, right: Chunk) -> Output:
        """Where the pairs of two chunks go, given that `band` starts with the distances of `left`."""
        narrow, wide = (band, None) if band.dtype == np.float32 else (None, band)
        place = (self.row_start(left.start), self.width, left.start, right.start)
        return Output(narrow, wide, *place, len(left.rows), len(right.rows), self.condensed)
