"""A stored array as `.npy`, `.mat`, JSON or CSV, some rows at a time."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic_core import to_json

from gpu_kernels.common import Array
from service.exports import matlab
from service.exports.text import lines, number_text
from service.storage import npy

ArrayFormat = Literal["npy", "json", "csv", "mat"]


@dataclass(frozen=True)
class ArrayExport:
    path: Path
    shape: tuple[int, ...]  # as exported
    extension: ArrayFormat
    is_square: bool  # the file holds the condensed form

    @property
    def n_rows(self) -> int:
        return math.prod(self.shape) if self._goes_by_cell else self.shape[0]

    @property
    def row_cells(self) -> int:
        return 1 if self._goes_by_cell else max(1, math.prod(self.shape[1:]))

    def render(self, start: int, stop: int) -> bytes:
        """The bytes of these rows. Those of consecutive ranges add up to the whole file."""
        block, is_last = self._block(start, stop), stop == self.n_rows
        if self.extension == "npy":
            return (b"" if start else npy.header(self.shape, block.dtype)) + block.tobytes()
        if self.extension == "mat":
            block = block.astype(matlab.written_dtype(block.dtype), copy=False)
            before, after = matlab.framing(self.path.stem, self._matlab_shape, block.dtype)
            return (b"" if start else before) + block.tobytes() + (after if is_last else b"")
        if self.extension == "csv":
            # A stack of matrices becomes one below the other. NaN is spelled, as readers skip an empty line.
            return lines(number_text(block).fill_null("NaN"), self.shape[-1] if len(self.shape) > 1 else 1)
        items = to_json(block.tolist(), inf_nan_mode="null")[1:-1]
        return (b"," if start else b"[") + items + (b"]" if is_last else b"")

    @property
    def _goes_by_cell(self) -> bool:
        """MATLAB wants columns, and one may be too long for a block. A square's columns are its rows."""
        return self.extension == "mat" and not self.is_square

    @property
    def _matlab_shape(self) -> tuple[int, ...]:
        if len(self.shape) > 1:
            return self.shape
        return (1, *self.shape) if self.path.stem == "distances" else (*self.shape, 1)  # A row, as pdist's.

    def _block(self, start: int, stop: int) -> Array:
        stored = npy.mapped(self.path)
        if self.is_square:
            return pair_distances(stored, self.shape[0], np.arange(start, stop), np.arange(self.shape[0]))
        return stored.T.flat[start:stop] if self._goes_by_cell and stored.ndim > 1 else stored[start:stop]


def pair_distances(condensed: Array, side: int, rows: Array, columns: Array) -> Array:
    """Those rows and columns of the square form."""
    low, high = np.minimum(rows[:, None], columns), np.maximum(rows[:, None], columns)
    block, is_pair = np.zeros(low.shape, condensed.dtype), low != high
    block[is_pair] = condensed[(low * (2 * side - low - 1) // 2 + high - low - 1)[is_pair]]
    return block
