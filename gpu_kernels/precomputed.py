"""A dissimilarity matrix in the place of rows.

    rows, metric = precomputed(np.load("distances.npy", mmap_mode="r"))
    widths = silhouette(Matrix(rows, backend), SilhouetteOptions(labels, metric))

A row is just its number, so rows can be taken, repeated and sorted like any others.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from gpu_kernels.common import Array, InputError, Progress, no_progress
from gpu_kernels.compile_cache import read_only
from gpu_kernels.matrix import FLOAT32_MAX_MAGNITUDE, MAX_MAGNITUDE
from gpu_kernels.metrics import Dissimilarities, Metric

# Of the largest value: how far rounding may have moved the diagonal from 0, or the two triangles apart.
_ROUNDING = 1e-5
_BLOCK_ROWS = 992
_RUN_VALUES = 1 << 18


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
        table = replace(table, is_mirrored=_require_symmetry(matrix, _ROUNDING * largest, progress))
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
    rows = np.arange(table.n_rows - 1)
    starts = table.position(rows, rows + 1)
    spans = np.stack([starts, starts + rows[::-1] + 1], axis=1)
    largest, height = 0.0, max(1, _RUN_VALUES // table.n_rows)
    for top in range(0, len(rows), height):
        progress("check", top / table.n_rows)
        # The odd results cover what lies between the rows' spans, and the last span runs to the end.
        cuts = spans[top : top + height].ravel()
        run, cuts = table.values[cuts[0] : cuts[-1]], cuts[:-1] - cuts[0]
        lows, highs = np.minimum.reduceat(run, cuts)[::2], np.maximum.reduceat(run, cuts)[::2]
        if not (is_sound := _is_distance(lows) & _is_distance(highs)).all():
            row = top + is_sound.argmin()
            values = table.values[slice(*spans[row])]
            at = _is_distance(values).argmin()
            raise InputError(
                "invalid_distances",
                f"The dissimilarity of rows {row} and {row + 1 + at} is {values[at]:g}; "
                f"it must be a number from 0 to {MAX_MAGNITUDE:g}.",
            )
        largest = max(largest, float(highs.max()))
    return largest


def _is_distance(values: Array) -> Array:
    return (values >= 0) & (values <= np.float64(MAX_MAGNITUDE))


def _require_symmetry(square: Array, tolerance: float, progress: Progress) -> bool:
    """Returns whether it holds exactly, with no rounding on the diagonal either."""
    from gpu_kernels.host.symmetry import largest_asymmetry

    if len(faults := np.flatnonzero(~(np.abs(square.diagonal()) <= np.float64(tolerance)))):
        row = faults[0]
        message = f"Row {row} is at {square[row, row]:g} from itself, not 0. Are these similarities?"
        raise InputError("invalid_distances", message)
    square, is_exact = read_only(square), not square.diagonal().any()
    for top in range(0, len(square), _BLOCK_ROWS):
        progress("check", (top / len(square)) ** 2)
        gap, row, column = largest_asymmetry(square, top, min(top + _BLOCK_ROWS, len(square)))
        if gap > tolerance:
            raise InputError(
                "invalid_distances",
                f"The matrix is not symmetric: rows {row} and {column} are at "
                f"{square[row, column]:g} one way and {square[column, row]:g} the other.",
            )
        is_exact &= gap == 0
    return is_exact
