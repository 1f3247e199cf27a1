"""The input of every algorithm: checked rows, and the backend that computes on them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpu_kernels.common import Array, InputError, require_finite, row_blocks
from gpu_kernels.interface import Backend, Points, Summary
from gpu_kernels.metrics import Metric
from gpu_kernels.row_transforms import RowTransform

# Squares, and sums of many squares, must stay in range.
MAX_MAGNITUDE = 1e100
MIN_SPREAD = 1e-100
FLOAT32_MAX_MAGNITUDE = 1e15
_FLOAT32_MIN_MAGNITUDE = 1e-11
_TELLING_COLUMNS = 8


class Matrix:
    """Rows on a backend. Keeping one between jobs keeps its rows resident on the device.

    Floating-point rows keep their dtype and are not copied; anything else becomes float64.
    `basis`, if given, supplies the column statistics of seuclidean and mahalanobis.
    """

    def __init__(self, rows: ArrayLike, backend: Backend, basis: Array | None = None) -> None:
        rows = np.asarray(rows)
        if rows.ndim != 2 or rows.size == 0:
            raise InputError("empty_data", f"Need a table with rows and columns, not shape {rows.shape}.")
        is_supported = rows.dtype.kind == "f" and rows.itemsize <= 8
        rows = np.ascontiguousarray(rows, rows.dtype.type if is_supported else np.float64)
        self.rows: Array = rows if rows.flags.aligned else rows.copy()
        self.backend = backend
        self._basis = basis
        self._loaded: dict[tuple[RowTransform, np.dtype[np.generic]], Points] = {}

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def n_features(self) -> int:
        return int(self.rows.shape[1])

    @property
    def nbytes(self) -> int:
        """Bytes held beyond `rows`: the backend's copies, and transformed rows on the host."""
        return sum(
            points.nbytes + (0 if points.rows is self.rows else points.rows.nbytes)
            for points in self._loaded.values()
        )

    def require_model_width(self, n_features: int) -> None:
        if self.n_features != n_features:
            message = f"The model has {n_features} columns and the data {self.n_features}."
            raise InputError("width_mismatch", message)

    def points(self, row_transform: RowTransform = RowTransform.NONE) -> Points:
        """The rows for fitting centres, as narrow as their range allows."""
        if row_transform is not RowTransform.NONE:
            return self.points_as(row_transform, np.promote_types(self.rows.dtype, np.float32))
        points = self.points_as(row_transform, self.rows.dtype)
        if self.rows.itemsize == 8:
            return points
        largest = _largest_magnitude(points.summary)
        if largest > FLOAT32_MAX_MAGNITUDE or 0 < largest < _FLOAT32_MIN_MAGNITUDE:
            return self.points_as(row_transform, np.float64)
        return points

    def points_for_pairs(self, metric: Metric) -> Points:
        """The rows for measuring pairs, wide enough that the closest pair keeps its digits."""
        if metric.row_transform is not RowTransform.NONE:
            return self.points_as(metric.row_transform, np.float64)
        points = self.points()
        if metric.table is not None:
            _require_row_numbers(points.summary, metric.table.n_rows)
        if has_wide_range(metric) or (_has_faint_values(points) and not _differ_firmly(points)):
            return self.points_as(RowTransform.NONE, np.float64)
        return points

    def points_against(self, others: ArrayLike, metric: Metric) -> tuple[Points, Points]:
        """These rows and `others`, in one dtype and under these rows' column statistics."""
        second = Matrix(others, self.backend, self.rows if self._basis is None else self._basis)
        if second.n_features != self.n_features:
            message = f"The two tables have {self.n_features} and {second.n_features} columns."
            raise InputError("width_mismatch", message)
        sides = [side.points_for_pairs(metric) for side in (self, second)]
        common = np.promote_types(
            *(np.float64 if _has_faint_values(side) else side.rows.dtype for side in sides)
        )
        return self.points_as(metric.row_transform, common), second.points_as(metric.row_transform, common)

    def points_as(self, row_transform: RowTransform, dtype: DTypeLike) -> Points:
        key = (row_transform, np.dtype(dtype))
        if (points := self._loaded.get(key)) is None:
            points = self._load(row_transform, dtype)
            _require_workable_range(points)
            self._loaded[key] = points
        return points

    @contextmanager
    def scaled(self, origin: Array, scales: Array, dtype: DTypeLike) -> Iterator["Matrix"]:
        """A temporary copy that holds (rows − origin) / scales."""
        copy = Matrix(scaled_rows(self.rows, origin, scales, dtype), self.backend)
        yield copy
        del copy.rows, copy._loaded  # The caller's name for it outlives the block.

    def _load(self, row_transform: RowTransform, dtype: DTypeLike) -> Points:
        return self.backend.load_transformed(self.rows, row_transform, dtype, self._basis)


def scaled_rows(rows: Array, origin: Array, scales: Array, dtype: DTypeLike) -> Array:
    """(rows − origin) / scales, computed in float64."""
    scaled = np.empty(rows.shape, dtype)
    for block in row_blocks(rows):
        np.divide(rows[block] - origin, scales, out=scaled[block])
    return scaled


def has_wide_range(metric: Metric) -> bool:
    """Whether distances can be too large for float32 whatever the rows: minkowski with p < 1."""
    return metric.name == "minkowski" and metric.p < 1


def _has_faint_values(points: Points) -> bool:
    """Whether float32 could lose the square of a gap."""
    return points.rows.itemsize < 8 and bool(points.summary.smallest.min() < _FLOAT32_MIN_MAGNITUDE)


def _differ_firmly(points: Points) -> bool:
    """Whether a few columns with no faint values tell different rows apart. Then no lost square matters.

    Embeddings from neural networks often have a few dead columns, with values like 1e-35.
    """
    firm = np.flatnonzero(points.summary.smallest >= _FLOAT32_MIN_MAGNITUDE)[:_TELLING_COLUMNS]
    keys = (points.rows[:, firm] * np.pi ** np.arange(len(firm))).sum(axis=1)
    order = np.argsort(keys)
    ties = np.flatnonzero(np.diff(keys[order]) == 0)
    return np.array_equal(points.rows[order[ties]], points.rows[order[ties + 1]])


def _require_row_numbers(summary: Summary, n_rows: int) -> None:
    """The backends index the table with them unchecked."""
    if summary.low.min() < 0 or summary.high.max() >= n_rows:
        raise InputError("unknown_row", f"The dissimilarity matrix has only the rows 0 to {n_rows - 1}.")


def _largest_magnitude(summary: Summary) -> float:
    return float(max(-summary.low.min(), summary.high.max()))


def _require_workable_range(points: Points) -> None:
    summary = points.summary
    if not np.isfinite(summary.mean).all():
        require_finite(points.rows)
    if (largest := _largest_magnitude(summary)) > MAX_MAGNITUDE:
        message = f"The data holds a magnitude of {largest:.3g}; the limit is {MAX_MAGNITUDE:g}. Rescale it."
        raise InputError("out_of_range", message)
    if 0 < (spread := (summary.high - summary.low).max()) < MIN_SPREAD:
        message = f"No column spans more than {spread:.3g}; the limit is {MIN_SPREAD:g}. Rescale the data."
        raise InputError("out_of_range", message)
