"""Reference data: rows with a sample's shape and no clusters."""

from typing import Literal, TypeAlias

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.metrics import MISSING, Metric

Distribution: TypeAlias = Literal["uniform_axes", "uniform_columns", "normal"]

_MAX_AXES = 64
_LEAST_VARIANCE_SHARE = 1e-14  # Below this an axis is rounding error.
_GRID_TOLERANCE = 0.01  # of a step


class NullModel:
    """Measured columns keep their means, covariances and grids. Each column of levels is shuffled."""

    def __init__(self, rows: Array, metric: Metric) -> None:
        self._rows = rows
        known = np.where(rows < MISSING, rows, np.nan) if metric.columns else rows
        has_three_values = ((known > np.fmin.reduce(known)) & (known < np.fmax.reduce(known))).any(axis=0)
        if metric.columns:
            scales, caps = metric.columns.settings.T[:2]
            self._is_measured = has_three_values & np.isinf(caps) & (scales > 0)
            self._scales = scales[self._is_measured]
        else:
            has_levels = metric.name in ("hamming", "jaccard") or not has_three_values.any()
            self._is_measured, self._scales = np.full(rows.shape[1], not has_levels), 1.0
        values = known[:, self._is_measured] * self._scales
        self._is_gap, self._mean = np.isnan(values), np.nanmean(values, axis=0)
        centered = np.where(self._is_gap, 0, values - self._mean)
        self._scores = _principal_scores(centered)
        self._axes = self._scores.T @ centered
        # Leaving out axes takes the sample off its grids. Two values are two groups, and no grid.
        may_have_grid = has_three_values[self._is_measured] & (len(self._axes) < _MAX_AXES)
        self._gridded = np.flatnonzero(may_have_grid)
        steps = np.array([_grid_step(values[:, column]) for column in self._gridded])
        self._gridded, self._steps = self._gridded[steps > 0], steps[steps > 0]
        self._origins = np.fmin.reduce(values)[self._gridded]

    def sample(self) -> Array:
        """The rows, along only the principal axes that a reference has."""
        return self._with_scores(self._rows.copy(), self._scores)

    def draw(self, distribution: Distribution, rng: np.random.Generator) -> Array:
        if distribution == "uniform_columns":
            directions = self._axes / np.linalg.norm(self._axes, axis=1, keepdims=True)
            values = rng.uniform(size=self._is_gap.shape) @ directions.T
        else:
            values = (rng.normal if distribution == "normal" else rng.uniform)(size=self._scores.shape)
        # Orthonormal scores give exactly the sample's covariances. Chance would stretch the reference.
        scores, factor = np.linalg.qr(values - values.mean(axis=0))
        scores *= np.sign(factor.diagonal())
        rows = self._rows.copy() if self._is_measured.all() else rng.permuted(self._rows, axis=0)
        return self._with_scores(rows, scores)

    def _with_scores(self, rows: Array, scores: Array) -> Array:
        values = self._mean + scores @ self._axes
        places = np.rint((values[:, self._gridded] - self._origins) / self._steps)
        values[:, self._gridded] = self._origins + places * self._steps
        values /= self._scales
        values[self._is_gap] = MISSING
        if self._is_measured.all():
            return np.asarray(values)
        rows[:, self._is_measured] = values
        return rows


def principal_coordinates(square: Array) -> Array:
    """Classical scaling: points whose Euclidean distances are as near as can be to the given ones."""
    products = -np.square(square, dtype=np.float64) / 2
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    variances, vectors = _leading_eigenpairs(products)
    return vectors * np.sqrt(variances) if len(variances) else np.zeros((len(square), 1))


def _grid_step(column: Array) -> float:
    """The least gap between values, if every gap is a multiple of it. Otherwise 0."""
    gaps = np.diff(np.unique(column[~np.isnan(column)]))
    if len(gaps) < 2:  # Scaling can merge values.
        return 0.0
    multiples = gaps / gaps.min()
    return float(gaps.min()) if np.abs(multiples - np.rint(multiples)).max() < _GRID_TOLERANCE else 0.0


def _principal_scores(centered: Array) -> Array:
    """Orthonormal columns, by falling variance."""
    if len(centered) < centered.shape[1]:
        return _leading_eigenpairs(centered @ centered.T)[1]
    variances, axes = _leading_eigenpairs(centered.T @ centered)
    return np.asarray(centered @ axes / np.sqrt(variances))


def _leading_eigenpairs(products: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(products)
    kept = np.flatnonzero(values > _LEAST_VARIANCE_SHARE * values.max(initial=0))[::-1][:_MAX_AXES]
    return values[kept], vectors[:, kept]
