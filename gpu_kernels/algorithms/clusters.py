"""Labelled rows, sorted so that each cluster is contiguous: what the validity indices measure."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpu_kernels.common import Array, InputError, Progress, no_progress
from gpu_kernels.interface import Points
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric
from gpu_kernels.row_transforms import RowTransform

# With fewer columns, rows often lie too close for float32, and trying it first would save little.
_MIN_ROUNDED_FEATURES = 32
BLOCK_PAIRS = 1 << 20


class UndefinedIndexError(InputError):
    """The data is sound, but this partition of it has no such score."""

    def __init__(self, message: str, code: str = "undefined_index") -> None:
        super().__init__(code, message)
        self.args = (message, code)  # Pickling calls the class with these.


def require_labels(what: str, labels: Array, n_rows: int) -> Array:
    labels = np.asarray(labels)
    if labels.shape != (n_rows,) or labels.dtype.kind not in "iub":
        raise InputError("invalid_labels", f"The {what} must be {n_rows} integers, one for each row.")
    return labels


class DistanceSums(NamedTuple):
    """For each sorted row, or for some of them."""

    own: Array  # its summed distance to its own cluster
    nearest_other: Array  # its least mean distance to another cluster


class SortedClusters:
    """`rows` of `data`, with a label ≥ 0 for each. What is derived is computed once, when first needed."""

    def __init__(self, data: Matrix, rows: Array, labels: Array, metric: Metric, progress: Progress) -> None:
        self.data, self.metric, self.progress = data, metric, progress
        # NumPy sorts narrow integers by radix.
        labels = labels.astype(np.min_scalar_type(labels.max(initial=0)))
        self.order = np.argsort(labels, kind="stable")  # places in `rows`
        self.rows, labels = rows[self.order], labels[self.order]
        is_start = np.ones(len(labels) + 1, bool)
        is_start[1:-1] = labels[1:] != labels[:-1]
        self.starts: Array = is_start.nonzero()[0]
        self.sizes: Array = self.starts[1:] - self.starts[:-1]
        if len(self.sizes) < 2:
            message = f"This score needs two clusters; there are {len(self.sizes)}."
            raise UndefinedIndexError(message, "too_few_clusters")
        self.kernel = metric.distance_kernel(data.n_features)
        self.weights: Array | None = (
            None  # of the sorted rows, for `distance_sums_at`; 1 on average in a cluster
        )

    @cached_property
    def labels(self) -> Array:
        """Each sorted row's cluster, counted from 0."""
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)

    @cached_property
    def points(self) -> Points:
        """The sorted rows. Column statistics come from all of `data`, as they did for the fit."""
        return self._load(lambda matrix: matrix.points_for_pairs(self.metric))

    @cached_property
    def distance_sums(self) -> DistanceSums:
        """One pass over all pairs."""
        is_narrow = self.data.rows.itemsize < 8 and self.metric.row_transform is not RowTransform.NONE
        if is_narrow and self.data.n_features >= _MIN_ROUNDED_FEATURES:
            rounded = self._load(lambda matrix: matrix.points(self.metric.row_transform))
            if self._outweighs_rounding(sums := self._sum(rounded), rounded.rows):
                return sums
        return self._sum(self.points)

    def distance_sums_at(self, places: Array) -> DistanceSums:
        """Only these sorted rows, against all."""
        from gpu_kernels.host.cluster_sums import add_by_cluster

        rows, load = self.points.rows, self.data.backend.load
        chosen, height = load(rows[places]), max(1, BLOCK_PAIRS // len(places))
        distances = np.empty((height, len(places)), np.promote_types(rows.dtype, np.float32))
        sums = np.zeros((3, len(places)))
        sums[1] = np.inf
        for first in range(0, len(rows), height):
            self.progress("silhouette", first / len(rows))
            block = rows[first : first + height]
            load(block).pairwise(self.kernel, chosen, distances[: len(block)], no_progress)
            if self.weights is not None:
                distances[: len(block)] *= self.weights[first : first + height, None]
            add_by_cluster(distances[: len(block)], first, self.starts, places, sums)
        return DistanceSums(sums[0], sums[1])

    @cached_property
    def _sorted(self) -> Matrix:
        return Matrix(self.data.rows.take(self.rows, axis=0), self.data.backend, basis=self.data.rows)

    def _load(self, points_of: Callable[[Matrix], Points]) -> Points:
        try:
            return points_of(self._sorted)
        except InputError:
            points_of(self.data)  # Raises too, but names rows as the caller numbers them.
            raise

    def _sum(self, points: Points) -> DistanceSums:
        return DistanceSums(*points.cluster_distances(self.kernel, self.starts, self.progress))

    def _outweighs_rounding(self, sums: DistanceSums, rounded: Array) -> bool:
        """Whether sums over transformed rows that were rounded to float32 have kept float32's accuracy.

        Rounding moves a row x by at most 2⁻²⁴ |x|, and so its straight-line distance e to another row by
        2⁻²⁴ (2 |x| + e). Where e is |x| / 16 on average, a sum moves by under 4e-6 of itself, squared or not.
        """
        n_others = np.repeat(self.sizes - 1, self.sizes)
        own = np.divide(sums.own, n_others, np.full(len(n_others), np.inf), where=n_others > 0)
        least = np.minimum(own, sums.nearest_other) * self.kernel.divisor
        # Transformed rows have a scale of 1, far from where squares underflow.
        squared_norms = np.maximum(np.einsum("ij,ij->i", rounded, rounded), 1)
        return bool(((least**2 if self.kernel.root else least) >= squared_norms / 16**2).all())
