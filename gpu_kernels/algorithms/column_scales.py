"""The columns' variances, in each sense that a mixture needs. Each follows its column's unit."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.common import Array, row_blocks
from gpu_kernels.interface import Points
from gpu_kernels.matrix import MAX_MAGNITUDE

_SAMPLE_CELLS, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 1 << 18, 128, 4096
_MIN_ROWS_PER_MODE = 4
_MAX_LEVELS = 16  # of a discrete column


class ColumnScales:
    """All are float64 (d,). With `is_shared`, the columns have one unit and get one value."""

    def __init__(self, points: Points, *, is_shared: bool) -> None:
        self._rows, self.summary, self.is_shared = points.rows, points.summary, is_shared
        variances = self.summary.variance
        if is_shared:
            variances = np.full_like(variances, variances.mean())
        self.varies = variances > 0
        # A constant column has no scale of its own; any positive width gives the same posteriors.
        self.variances = np.where(self.varies, variances, 1.0)

    @cached_property
    def medians(self) -> Array:
        return np.concatenate([block[:, block.shape[1] // 2] for _, block in self._sorted_columns()])

    @cached_property
    def local_variances(self) -> Array:
        """The variance, or less if the densest values show that some cluster is far tighter than that."""
        from gpu_kernels.host.modes import densest_ranges

        ranges = np.full_like(self.variances, np.inf)
        for columns, block in self._sorted_columns():
            densest_ranges(block, ranges[columns])
        variances = self.bounded(ranges**2)
        return np.full_like(variances, variances.min()) if self.is_shared else variances

    @cached_property
    def rounding_variances(self) -> Array:
        """For a discrete column, the variance of rounding to its levels. For any other, 0."""
        from gpu_kernels.host.modes import rounding_variances

        variances = np.zeros_like(self.variances)
        for columns, block in [] if self.is_shared else self._sorted_columns():
            rounding_variances(
                block, min(_MAX_LEVELS, block.shape[1] // _MIN_ROWS_PER_MODE), variances[columns]
            )
        return variances

    def within_mode_variances(self, k: int) -> Array:
        """The variance within the groups that each column shows by itself, if the table has k clusters."""
        from gpu_kernels.host.modes import within_mode_variances

        variances = self.variances.copy()
        for columns, block in self._sorted_columns():
            # Bisection may cut through a cluster, and then needs more intervals than there are clusters.
            max_modes = max(1, min(2 * k, block.shape[1] // _MIN_ROWS_PER_MODE))
            within_mode_variances(block, max_modes, variances[columns])
        return self.bounded(variances)

    def bounded(self, variances: Array) -> Array:
        """At most the columns' own, and large enough that the scaled rows stay in range."""
        least = (10 * (self.summary.high - self.summary.low) / MAX_MAGNITUDE) ** 2
        return np.where(self.varies, np.minimum(np.maximum(variances, least), self.variances), 1.0)

    def _sorted_columns(self) -> Iterator[tuple[slice, Array]]:
        for columns in row_blocks(self._sample):
            yield columns, self._sample[columns].astype(np.float64, copy=False)

    @cached_property
    def _sample(self) -> Array:
        """Sorted columns, (d, m). The rows do not follow the seed, so that every seed has the same ridge."""
        n, m = len(self._rows), _count_sampled(*self._rows.shape)
        # Evenly spaced rows could all fall in one of several interleaved groups.
        chosen = np.arange(n) if n <= m else np.sort(np.random.default_rng(0).choice(n, m, replace=False))
        columns = np.array(self._rows[chosen].T, np.promote_types(self._rows.dtype, np.float32), order="C")
        columns.sort()
        return columns


def column_scales_cost(shape: Shape) -> Cost:
    """The sample, before and after it is transposed, and the search for its modes."""
    n_cells = _count_sampled(shape.n_rows, shape.n_features) * shape.n_features
    return Cost(n_cells * (4 + max(4, shape.dtype.itemsize)), work=1000 * n_cells, steps=10)


def _count_sampled(n_rows: int, n_features: int) -> int:
    return min(max(_SAMPLE_CELLS // n_features, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS, n_rows)
