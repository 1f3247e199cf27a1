"""From a square, triangular or condensed matrix to the checked, condensed one, a band of rows at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.common import Array, row_blocks
from gpu_kernels.matrix import MAX_MAGNITUDE
from service.core.problems import counted, quoted
from service.datasets.distance_detection import LAST_DIGIT, ROUNDING, is_blank_below
from service.datasets.distances.cells import NamedGrid
from service.storage import npy

_BAND_CELLS = 1 << 22


@dataclass
class DistanceMatrix:
    """Row i's distances to the rows after it are `upper[i, i + has_diagonal:]`, or lie in a run if 1-D."""

    upper: Array
    n_rows: int
    form: str
    has_diagonal: bool = False
    names: list[str] | None = None

    def cell(self, row: int, column: int) -> str:
        if self.form.startswith("lower"):
            row, column = column, row
        if self.names:
            return f"row {quoted(self.names[row])}, column {quoted(self.names[column])}"
        return f"row {row}, column {column}"


def identify(grid: NamedGrid) -> DistanceMatrix:
    values = grid.values
    if not values.size:
        raise _invalid("The file holds no distances.")
    if min(values.shape) == 1 and not grid.row_names:
        matrix = _condensed(values.reshape(-1))
        if grid.column_names and len(grid.column_names) == matrix.n_rows != values.shape[1]:
            matrix.names = grid.column_names
        return matrix
    n_given = min(values.shape)
    values = _right_aligned(_trimmed(values))
    if len(values) != values.shape[1]:
        raise _invalid(
            f"The matrix has {counted(len(values), 'row')} and {counted(values.shape[1], 'column')} of "
            "numbers. It must be square, a triangle, or one list of n(n − 1)/2 values."
        )
    if is_blank_below(values):
        matrix = _triangle(values, "upper")
    elif is_blank_below(values.T):
        matrix = _triangle(values.T, "lower")
    else:
        matrix = DistanceMatrix(values, len(values), "square", has_diagonal=True)
    if matrix.n_rows < n_given:
        raise _invalid("The first or last row of the matrix has no distances. Every pair needs one.")
    matrix.names = _names(grid, matrix)
    return matrix


def write_condensed(matrix: DistanceMatrix, path: Path) -> None:
    upper, n_rows = matrix.upper, matrix.n_rows
    dtype = np.dtype(np.float32 if upper.dtype.kind == "f" and upper.itemsize <= 4 else np.float64)
    largest, worst_gap, worst_pair = 0.0, 0.0, (0, 0)
    with path.open("wb") as file:
        file.write(npy.header((n_rows * (n_rows - 1) // 2,), dtype))
        for row, (values, mirrored) in enumerate(_runs(matrix, dtype)):
            largest = max(largest, float(values.max()))
            if 0 > values.min() >= -ROUNDING * largest:  # As 1 − r leaves it for r = 1.
                np.maximum(values, 0, out=values)
            _require_distances(matrix, values, row)
            if mirrored is not None:
                gaps = np.abs(values - mirrored) - LAST_DIGIT * values
                gaps = np.nan_to_num(gaps, nan=np.inf, posinf=np.inf)
                if gaps.max() > worst_gap:
                    worst_gap, worst_pair = float(gaps.max()), (row, row + 1 + int(gaps.argmax()))
            file.write(np.ascontiguousarray(values).data)
    if matrix.has_diagonal and len(
        rows := np.flatnonzero(np.abs(upper.diagonal() * 1.0) > ROUNDING * largest)
    ):
        row = rows[0]
        raise _invalid(
            f"The diagonal must be 0, but {matrix.cell(row, row)} is {upper[row, row]:g}. "
            "If these are similarities, turn them into distances first."
        )
    if worst_gap > ROUNDING * largest:
        row, column = worst_pair
        raise _invalid(
            f"The matrix is not symmetric: {matrix.cell(row, column)} is {_shown(upper[row, column])}, "
            f"and {matrix.cell(column, row)} is {_shown(upper[column, row])}."
        )


def _invalid(message: str) -> InputError:
    return InputError("invalid_distances", message)


def _shown(value: float) -> str:
    return "missing" if np.isnan(value) else f"{value:g}"


def _condensed(values: Array) -> DistanceMatrix:
    n_rows = (1 + math.isqrt(1 + 8 * len(values))) // 2
    if (below := n_rows * (n_rows - 1) // 2) != len(values):
        raise _invalid(
            f"A condensed matrix has n(n − 1)/2 values, such as {below:,} for {n_rows:,} rows or "
            f"{below + n_rows:,} for {n_rows + 1:,}. This one has {len(values):,}."
        )
    return DistanceMatrix(values, n_rows, "condensed")


def _trimmed(values: Array) -> Array:
    """Drop the margins that a spreadsheet, or a triangle without its diagonal, leaves empty."""
    for _ in range(2):
        while len(values) > 1 and np.isnan(values[0]).all():
            values = values[1:]
        while len(values) > 1 and np.isnan(values[-1]).all():
            values = values[:-1]
        values = values.T
    return values


def _right_aligned(values: Array) -> Array:
    """An upper triangle is often written with each row starting at the left margin."""
    size = len(values)
    if size != values.shape[1] or size < 2 or np.isnan(values[-1, 0]) or not np.isnan(values[-1, 1:]).all():
        return values
    if not all(np.isnan(values[row, size - row :]).all() for row in range(size)):
        return values
    return np.array([np.roll(cells, row) for row, cells in enumerate(values)])


def _triangle(upper: Array, side: str) -> DistanceMatrix:
    diagonal = np.nan_to_num(upper.diagonal())
    is_padded = len(upper) > 1 and upper[1, 0] == 0
    # Ones that nothing exceeds are the diagonal of similarities, which the check will then refuse.
    are_similarities = len(upper) > 2 and (diagonal == 1).all() and np.nanmax(upper) == 1
    if is_padded or are_similarities or 2 * np.count_nonzero(diagonal) < len(diagonal):
        return DistanceMatrix(upper, len(upper), f"{side} triangle", has_diagonal=True)
    return DistanceMatrix(upper, len(upper) + 1, f"{side} triangle without diagonal")


def _names(grid: NamedGrid, matrix: DistanceMatrix) -> list[str] | None:
    rows, columns = grid.row_names or [], grid.column_names or []
    if not matrix.has_diagonal and len(rows) == len(columns) == matrix.n_rows - 1:
        # As R prints it: each margin leaves out the name whose cells are all empty.
        first, last = (columns, rows) if matrix.form.startswith("lower") else (rows, columns)
        if first[1:] == last[:-1]:
            return [*first, last[-1]]
    names = max(rows, columns, key=len)
    if names and len(names) != matrix.n_rows:
        raise _invalid(
            f"The numbers ({matrix.form}) are for {counted(matrix.n_rows, 'row')}, but there are "
            f"{counted(len(names), 'name')}. A triangle's diagonal must be 0, or be left out."
        )
    # Headings that are other words, such as V1 and V2, say nothing about the order.
    if rows != columns and sorted(rows) == sorted(columns):
        at = next(place for place, name in enumerate(rows) if name != columns[place])
        raise _invalid(
            f"Row {at} is {quoted(rows[at])}, but column {at} is {quoted(columns[at])}. "
            "Put the rows and the columns in the same order."
        )
    return names or None


def _runs(matrix: DistanceMatrix, dtype: np.dtype) -> Iterator[tuple[Array, Array | None]]:
    """Each row's distances to the rows after it, and from a square the same as its column has them."""
    upper, last = matrix.upper, matrix.n_rows - 1
    if upper.ndim == 1:
        start = 0
        for length in range(last, 0, -1):
            yield upper[start : start + length].astype(dtype), None
            start += length
        return
    for band in row_blocks(upper[:last], _BAND_CELLS):
        rows = upper[:last][band, band.start :].astype(dtype)
        columns = upper.T[:last][band, band.start :].astype(dtype) if matrix.form == "square" else None
        for row, values in enumerate(rows):
            start = row + matrix.has_diagonal
            yield values[start:], None if columns is None else columns[row, start:]


def _require_distances(matrix: DistanceMatrix, values: Array, row: int) -> None:
    if values.min() >= 0 and float(values.max()) <= MAX_MAGNITUDE:
        return
    at = int(np.argmin((values >= 0) & (values.astype(np.float64) <= MAX_MAGNITUDE)))
    raise _invalid(
        f"The distance in {matrix.cell(row, row + 1 + at)} is {_shown(values[at])}. "
        f"Every pair needs a number from 0 to {MAX_MAGNITUDE:g}."
    )
