"""A dissimilarity matrix in the place of rows.

    rows, metric = precomputed(np.load("distances.npy", mmap_mode="r"))
    widths = silhouette(Matrix(rows, backend), labels, metric)

A row is just its number, so rows can be taken, repeated and sorted like any others.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from gpu_kernels.common import Array, InputError, Progress, no_progress
from gpu_kernels.matrix import FLOAT32_MAX_MAGNITUDE, MAX_MAGNITUDE
from gpu_kernels.metrics import Dissimilarities, Metric

# Of the largest value: how far rounding may have moved the diagonal from 0, or the two triangles apart.
_ROUNDING = 1e-5
_BLOCK = 512


def precomputed(matrix: ArrayLike, progress: Progress = no_progress) -> tuple[Array, Metric]:
    """Check a square or condensed matrix, and return the rows for `Matrix` and their metric.

    A contiguous float32 or float64 array is never copied. Anything else is converted to one.
    """
    matrix = np.asarray(matrix)
    n_rows = _count_rows(matrix.shape)
    is_narrow = matrix.dtype.kind == "f" and matrix.itemsize <= 4
    if matrix.ndim == 2 and matrix.flags.f_contiguous:
        matrix = matrix.T
    matrix = np.require(matrix, np.float32 if is_narrow else np.float64, ["C", "A"])
    table = Dissimilarities(matrix.reshape(-1), n_rows, condensed=matrix.ndim == 1)
    largest = _require_distances(table, progress)
    if matrix.ndim == 2:
        _require_symmetry(matrix, _ROUNDING * largest, progress)
    # The rows' dtype is the one that backends sum in. No matrix has too many rows for float32 to number.
    dtype = matrix.dtype if largest <= FLOAT32_MAX_MAGNITUDE else np.dtype(np.float64)
    return np.arange(n_rows, dtype=dtype)[:, None], Metric("precomputed", table=table)


def _count_rows(shape: tuple[int, ...]) -> int:
    if len(shape) == 2 and shape[0] == shape[1] > 0:
        return shape[0]
    if len(shape) == 1:
        n_rows = (1 + math.isqrt(1 + 8 * shape[0])) // 2
        if n_rows * (n_rows - 1) // 2 == shape[0]:
            return n_rows
    message = f"A dissimilarity matrix is n × n, or a list of n(n − 1)/2 values; this has shape {shape}."
    raise InputError("invalid_distances", message)


def _require_distances(table: Dissimilarities, progress: Progress) -> float:
    """Check the pairs that will be read, and return the largest."""
    largest, rows = 0.0, np.arange(table.n_rows - 1)
    for row, start in enumerate(table.position(rows, rows + 1)):
        if row % _BLOCK == 0:
            progress("check", row / table.n_rows)
        values = table.values[start : start + table.n_rows - 1 - row]
        high = float(values.max())
        if not (values.min() >= 0 and high <= MAX_MAGNITUDE):
            at = np.argmin((values >= 0) & (values.astype(np.float64) <= MAX_MAGNITUDE))
            raise InputError(
                "invalid_distances",
                f"The dissimilarity of rows {row} and {row + 1 + at} is {values[at]:g}; "
                f"it must be a number from 0 to {MAX_MAGNITUDE:g}.",
            )
        largest = max(largest, high)
    return largest


def _require_symmetry(square: Array, tolerance: float, progress: Progress) -> None:
    if len(faults := np.flatnonzero(~(np.abs(square.diagonal()) <= np.float64(tolerance)))):
        row = faults[0]
        message = f"Row {row} is at {square[row, row]:g} from itself, not 0. Are these similarities?"
        raise InputError("invalid_distances", message)
    for top in range(0, len(square), _BLOCK):
        progress("check", top / len(square))
        for left in range(top, len(square), _BLOCK):
            rows, columns = slice(top, top + _BLOCK), slice(left, left + _BLOCK)
            agrees = np.abs(square[rows, columns] - square[columns, rows].T) <= np.float64(tolerance)
            if not agrees.all():
                row, column = np.argwhere(~agrees)[0] + (top, left)
                raise InputError(
                    "invalid_distances",
                    f"The matrix is not symmetric: rows {row} and {column} are at "
                    f"{square[row, column]:g} one way and {square[column, row]:g} the other.",
                )
