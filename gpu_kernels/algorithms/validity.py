"""Every validity index of a partition, each computed only if asked for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias, get_args

import numpy as np

from gpu_kernels.algorithms.clusters import SortedClusters, UndefinedIndexError, require_labels
from gpu_kernels.algorithms.external_indices import Agreement
from gpu_kernels.algorithms.internal_indices import Separation
from gpu_kernels.algorithms.silhouette import silhouette_widths
from gpu_kernels.common import Array, InputError, Progress, no_progress, padding_bytes
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric

InternalIndex: TypeAlias = Literal[
    "silhouette", "davies_bouldin", "davies_bouldin_pairwise", "calinski_harabasz", "dunn"
]
ExternalIndex: TypeAlias = Literal["jaccard", "fowlkes_mallows", "rand", "adjusted_rand", "nmi"]
INTERNAL_INDICES: tuple[str, ...] = get_args(InternalIndex)
EXTERNAL_INDICES: tuple[str, ...] = get_args(ExternalIndex)

_BYTES_PER_ROW = 700  # Labels, orders, the silhouette's 64 partial sums, and the contingency table's keys.
_BLOCK_BYTES = 40 << 20  # Distances between means, and their ratios.


@dataclass(frozen=True)
class Validity:
    scores: dict[str, float | None]  # each index asked for; None where it is undefined
    reasons: dict[str, str]  # why, for each None
    silhouettes: Array | None  # each row's, NaN for a negative label; None without a `silhouette` score
    n_rows: int  # rows with a label
    n_classified: int  # those of them with a class too, which the external indices count


def evaluate(
    data: Matrix,
    metric: Metric,
    labels: Array,
    *,
    classes: Array | None = None,
    indices: Sequence[str] | None = None,
    progress: Progress = no_progress,
) -> Validity:
    """Score integer `labels`, alone and against integer `classes`. A negative one leaves its row out."""
    names = chosen_indices(indices, has_classes=classes is not None)
    labels = require_labels("labels", labels, data.n_rows)
    classes = None if classes is None else require_labels("classes", classes, data.n_rows)
    partition = _Partition(data, metric, labels, classes, progress)
    scores: dict[str, float | None] = dict.fromkeys(names)
    reasons = {}
    for name in names:
        try:
            scores[name] = partition.score(name)
        except UndefinedIndexError as error:
            reasons[name] = error.message
    silhouettes = None if scores.get("silhouette") is None else partition.silhouettes
    return Validity(scores, reasons, silhouettes, len(partition.rows), int(partition.is_classified.sum()))


def chosen_indices(indices: Sequence[str] | None, *, has_classes: bool) -> list[str]:
    """The indices to compute: all that apply by default. Raises an `InputError` for one that cannot be."""
    available = INTERNAL_INDICES + (EXTERNAL_INDICES if has_classes else ())
    if isinstance(indices, str):
        raise InputError("invalid_index", f"indices must be a list of names, such as [{indices!r}].")
    for name in indices or ():
        if name not in available:
            fault = "needs known classes" if name in EXTERNAL_INDICES else "is not an index"
            raise InputError("invalid_index", f"{name} {fault}. Choose from {', '.join(available)}.")
    return list(dict.fromkeys(available if indices is None else indices))


def evaluate_bytes(n_rows: int, n_features: int) -> int:
    """Peak host bytes beyond the rows, for any labels, indices and metric."""
    n_copies = 8  # sorted; transformed; as strips and as tiles; four of the means, which may be as many
    per_row = n_copies * n_features * 8 + _BYTES_PER_ROW
    return n_rows * per_row + min(_BLOCK_BYTES, 40 * n_rows**2) + padding_bytes(n_features)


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
            self._agreement if name in EXTERNAL_INDICES else self._separation, name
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
    def _separation(self) -> Separation:
        return Separation(self._clusters)

    @cached_property
    def _agreement(self) -> Agreement:
        self._progress("agreement", 0.0)
        return Agreement(self._labels[self.is_classified], self._classes[self.is_classified])
