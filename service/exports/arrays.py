"""A stored array as `.npy`, JSON or CSV, some rows at a time."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic_core import to_json

from gpu_kernels.common import Array
from service import npy
from service.exports.csv_text import csv_lines, number_cells


@dataclass(frozen=True)
class ArrayExport:
    path: Path
    shape: tuple[int, ...]  # as exported
    extension: Literal["npy", "json", "csv"]
    is_square: bool  # the file holds the condensed form

    @property
    def row_cells(self) -> int:
        return max(1, math.prod(self.shape[1:]))

    def render(self, start: int, stop: int) -> bytes:
        """The bytes of these rows. Those of consecutive ranges add up to the whole file."""
        stored = npy.mapped(self.path)
        block = square_rows(stored, self.shape[0], start, stop) if self.is_square else stored[start:stop]
        if self.extension == "npy":
            return (b"" if start else npy.header(self.shape, block.dtype)) + block.tobytes()
        if self.extension == "csv":  # A stack of matrices becomes one below the other.
            return csv_lines(number_cells(block), self.shape[-1] if len(self.shape) > 1 else 1)
        items = to_json(block.tolist(), inf_nan_mode="null")[1:-1]
        return (b"," if start else b"[") + items + (b"]" if stop == self.shape[0] else b"")


def square_rows(condensed: Array, side: int, start: int, stop: int) -> Array:
    rows, columns = np.arange(start, stop)[:, None], np.arange(side)
    low, high = np.minimum(rows, columns), np.maximum(rows, columns)
    block, is_pair = np.zeros(low.shape, condensed.dtype), low != high
    block[is_pair] = condensed[(low * (2 * side - low - 1) // 2 + high - low - 1)[is_pair]]
    return block
