"""Every validity index of a partition, each computed only if asked for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias, get_args

import numpy as np

from gpu_kernels.algorithms.clusters import BLOCK_PAIRS, SortedClusters, UndefinedIndexError, require_labels
from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.external_indices import ContingencyTable
from gpu_kernels.algorithms.internal_indices import InternalIndices
from gpu_kernels.algorithms.pair_costs import MAX_TILE_BYTES, pairs_work, points_cost, tile_bytes
from gpu_kernels.algorithms.silhouette import silhouette_widths
from gpu_kernels.common import Array, InputError, Progress, no_progress
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric

InternalIndex: TypeAlias = Literal[
    "silhouette", "davies_bouldin", "davies_bouldin_pairwise", "calinski_harabasz", "dunn"
]
ExternalIndex: TypeAlias = Literal["jaccard", "fowlkes_mallows", "rand", "adjusted_rand", "nmi"]
INTERNAL_INDICES: tuple[str, ...] = get_args(InternalIndex)
EXTERNAL_INDICES: tuple[str, ...] = get_args(ExternalIndex)

_OVER_MEANS = {"davies_bouldin", "davies_bouldin_pairwise", "calinski_harabasz"}
_OVER_DISTANCE_SUMS = {"silhouette", "davies_bouldin_pairwise"}


@dataclass(frozen=True)
class EvaluateOptions:
    """The options of `evaluate`.

    Parameters
    ----------
    labels : ndarray of int
        Each row's cluster. A negative label leaves its row out.
    classes : ndarray of int, optional
        Each row's known class, for the external indices. A negative one leaves its row out of those.
    indices : sequence of str, optional
        By default all of `INTERNAL_INDICES`, and with `classes` all of `EXTERNAL_INDICES` too.
    metric : Metric, default Euclidean
    """

    labels: Array
    classes: Array | None = None
    indices: Sequence[str] | None = None
    metric: Metric = field(default_factory=Metric)

    def __post_init__(self) -> None:
        if isinstance(self.indices, str):
            raise InputError("invalid_index", f"indices must be a list of names, such as [{self.indices!r}].")
        for name in self.names:
            if name not in self._available:
                fault = "needs known classes" if name in EXTERNAL_INDICES else "is not an index"
                raise InputError(
                    "invalid_index", f"{name} {fault}. Choose from {', '.join(self._available)}."
                )

    @property
    def names(self) -> list[str]:
        """The indices to compute."""
        return list(dict.fromkeys(self._available if self.indices is None else self.indices))

    @property
    def _available(self) -> tuple[str, ...]:
        return INTERNAL_INDICES + (() if self.classes is None else EXTERNAL_INDICES)

    def cost(self, shape: Shape) -> Cost:
        names, metric, labels = set(self.names), self.metric, np.asarray(self.labels)
        cost = Cost(60 * shape.n_rows, work=2000 * shape.n_rows, steps=20)
        if names.isdisjoint(INTERNAL_INDICES):
            return cost
        labels = labels[labels >= 0]
        shape, k = shape._replace(n_rows=len(labels)), len(np.unique(labels))
        cost += points_cost(shape, metric) + Cost(shape.n_cells * shape.dtype.itemsize)
        one_pass = Cost(tile_bytes(shape, metric), work=pairs_work(shape.n_rows**2 // 2, shape, metric))
        passes = one_pass if "dunn" in names else Cost()
        if names & _OVER_DISTANCE_SUMS:
            passes = passes.then(one_pass + Cost(550 * shape.n_rows))
        if names & _OVER_MEANS and metric.has_coordinates:
            means = Shape(k, shape.n_features, np.dtype(np.float64))
            cost += Cost(24 * means.n_cells, work=100 * shape.n_cells)
            between = Cost(
                24 * means.n_cells + 32 * min(k**2, BLOCK_PAIRS), work=k**2 * (100 + shape.n_features)
            )
            passes = passes.then(between + Cost(MAX_TILE_BYTES * shape.n_features))
        return cost + passes


@dataclass(frozen=True)
class Validity:
    scores: dict[str, float | None]  # each index asked for; None where it is undefined
    reasons: dict[str, str]  # why, for each None
    silhouettes: Array | None  # each row's, NaN for a negative label; None without a `silhouette` score
    n_rows: int  # rows with a label
    n_classified: int  # those of them with a class too, which the external indices count


def evaluate(data: Matrix, options: EvaluateOptions, progress: Progress = no_progress) -> Validity:
    """Score a partition exactly: alone, and against known classes.

    Parameters
    ----------
    data : Matrix
    options : EvaluateOptions
    progress : callable, optional

    Returns
    -------
    Validity

    References
    ----------
    Halkidi, Batistakis and Vazirgiannis (2001). On clustering validation techniques. JIIS 17.

    Examples
    --------
    >>> options = EvaluateOptions(np.array([0, 0, 1, 1]), indices=["dunn"])
    >>> evaluate(Matrix([[0], [1], [8], [9]], open_cpu()), options).scores
    {'dunn': 7.0}
    """
    names, labels = options.names, require_labels("labels", options.labels, data.n_rows)
    classes = None if options.classes is None else require_labels("classes", options.classes, data.n_rows)
    partition = _Partition(data, options.metric, labels, classes, progress)
    scores: dict[str, float | None] = dict.fromkeys(names)
    reasons = {}
    for name in names:
        try:
            scores[name] = partition.score(name)
        except UndefinedIndexError as error:
            reasons[name] = error.message
    silhouettes = None if scores.get("silhouette") is None else partition.silhouettes
    return Validity(scores, reasons, silhouettes, len(partition.rows), int(partition.is_classified.sum()))


class _Partition:
    """What the indices share, made when the first of them needs it."""

    def __init__(
        self, data: Matrix, metric: Metric, labels: Array, classes: Array | None, progress: Progress
    ) -> None:
        self._data, self._metric, self._progress = data, metric, progress
        self._labels, self._classes = labels, np.broadcast_to(-1, len(labels)) if classes is None else classes
        self.rows = np.flatnonzero(labels >= 0)
        self.is_classified = (labels >= 0) & (self._classes >= 0)

    def score(self, name: str) -> float:
        if name == "silhouette":
            return float(self.silhouettes[self.rows].mean())
        # Each of the other indices is the method of its name.
        index: Callable[[], float] = getattr(
            self._contingency if name in EXTERNAL_INDICES else self._internal, name
        )
        if not math.isfinite(score := index()):
            raise UndefinedIndexError("This score is too large to represent.")
        return score

    @cached_property
    def silhouettes(self) -> Array:
        widths = np.full(len(self._labels), np.nan)
        widths[self.rows] = silhouette_widths(self._clusters)
        return widths

    @cached_property
    def _clusters(self) -> SortedClusters:
        return SortedClusters(self._data, self.rows, self._labels[self.rows], self._metric, self._progress)

    @cached_property
    def _internal(self) -> InternalIndices:
        return InternalIndices(self._clusters)

    @cached_property
    def _contingency(self) -> ContingencyTable:
        self._progress("agreement", 0.0)
        return ContingencyTable(self._labels[self.is_classified], self._classes[self.is_classified])
