"""Labelled rows, sorted so that each cluster is one run: what the validity indices measure."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.interface import Points
from gpu_kernels.common import Array, InputError, Progress
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric


class UndefinedIndexError(InputError):
    """The data is sound, but this partition of it has no such score."""

    def __init__(self, message: str, code: str = "undefined_index") -> None:
        super().__init__(code, message)
        self.args = (message, code)  # Pickling calls the class with these.


class DistanceSums(NamedTuple):
    """For each sorted row."""

    own: Array  # its summed distance to its own cluster
    nearest_other: Array  # its least mean distance to another cluster


class Clusters:
    """`rows` of `data`, with a label ≥ 0 for each. What is derived is computed once, when first needed."""

    def __init__(self, data: Matrix, rows: Array, labels: Array, metric: Metric, progress: Progress) -> None:
        self.data, self.metric, self.progress = data, metric, progress
        # NumPy sorts narrow integers by radix.
        labels = labels.astype(np.min_scalar_type(labels.max(initial=0)))
        self.order = np.argsort(labels, kind="stable")  # places in `rows`
        self.rows, labels = rows[self.order], labels[self.order]
        ends = np.append(np.flatnonzero(labels[1:] != labels[:-1]) + 1, len(labels))
        self.starts: Array = np.unique(np.append(0, ends))
        self.sizes: Array = np.diff(self.starts)
        if len(self.sizes) < 2:
            message = f"This score needs two clusters; there are {len(self.sizes)}."
            raise UndefinedIndexError(message, "too_few_clusters")
        self.core = metric.core(data.n_features)

    @cached_property
    def labels(self) -> Array:
        """Each sorted row's cluster, counted from 0."""
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)

    @cached_property
    def points(self) -> Points:
        """The sorted rows. Column statistics come from all of `data`, as they did for the fit."""
        by_cluster = Matrix(self.data.rows.take(self.rows, axis=0), self.data.backend, basis=self.data.rows)
        try:
            return by_cluster.points_for_pairs(self.metric)
        except InputError:
            self.data.points_for_pairs(self.metric)  # Raises too, but names rows as the caller numbers them.
            raise

    @cached_property
    def distance_sums(self) -> DistanceSums:
        """One pass over all pairs."""
        return DistanceSums(*self.points.cluster_distances(self.core, self.starts, self.progress))
