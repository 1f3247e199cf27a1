"""The silhouette (Rousseeuw, 1987), in memory linear in n."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.algorithms.clusters import BLOCK_PAIRS, SortedClusters, require_labels
from gpu_kernels.algorithms.distances import DistancesOptions, distances
from gpu_kernels.common import Array, InputError, Progress, no_progress, require_count
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Dissimilarities, Metric

SAMPLE_ROWS = 5_000
# A row is measured against about so many rows of each cluster, or all. The least of several means of fewer
# distances would come out too low.
ROWS_PER_CLUSTER = 50
# With many clusters, fewer rows are scored: as many as these pairs allow, or as the standard error needs.
_USUAL_PAIRS = 2 * SAMPLE_ROWS**2
_MIN_SCORED_ROWS, _MAX_STANDARD_ERROR = 1_000, 0.005
_MIN_STRATUM_ROWS = 10
# Measuring all pairs serves both rows of each and stores none, so it is faster for a third of the rows.
_ALL_PAIRS_RATIO = 3
_BYTES_PER_ROW = 24  # Labels without the noise, their rows, and the draws.
_MIN_SHARING_SCORES, _MIN_KEPT_FEATURES = 4, 160


class SilhouetteScore(NamedTuple):
    value: float
    n_rows: int  # how many rows were scored


def silhouette(data: Matrix, labels: Array, metric: Metric, progress: Progress = no_progress) -> Array:
    """Return (b − a) / max(a, b) for each row: 0 for a singleton, NaN for a negative label.

    a is the row's mean distance to its cluster mates, and b its least mean distance to another cluster.
    """
    labels = require_labels("labels", labels, data.n_rows)
    labelled = np.flatnonzero(labels >= 0)
    widths = np.full(data.n_rows, np.nan)
    widths[labelled] = silhouette_widths(SortedClusters(data, labelled, labels[labelled], metric, progress))
    return widths


class KeptDistances:
    """The distances within a sample, measured once for several scores of the same data, metric and seed."""

    def __init__(self) -> None:
        self._kept: tuple[Matrix, Metric] | None = None

    @staticmethod
    def host_bytes(n_rows: int, n_features: int, n_scores: int) -> int:
        """0 where measuring again is as fast as reading back."""
        pays = n_scores >= _MIN_SHARING_SCORES and n_features >= _MIN_KEPT_FEATURES
        return 4 * min(n_rows, SAMPLE_ROWS) ** 2 if pays else 0

    def clusters(
        self, data: Matrix, metric: Metric, rows: Array, labels: Array, progress: Progress
    ) -> SortedClusters:
        if self._kept is None:
            sample = Matrix(data.rows.take(rows, axis=0), data.backend, basis=data.rows)
            try:
                table = Dissimilarities(
                    distances(sample, DistancesOptions(metric), progress), len(rows), condensed=True
                )
            except InputError:  # The direct route copes, or names the row as the caller numbers it.
                return SortedClusters(data, rows, labels, metric, progress)
            self._kept = (
                Matrix(np.arange(len(rows))[:, None], data.backend),
                Metric("precomputed", table=table),
            )
        return SortedClusters(self._kept[0], np.arange(len(rows)), labels, self._kept[1], progress)


def silhouette_score(
    data: Matrix,
    labels: Array,
    metric: Metric,
    *,
    seed: int = 0,
    kept: KeptDistances | None = None,
    progress: Progress = no_progress,
) -> SilhouetteScore:
    """Return the mean silhouette. Past `SAMPLE_ROWS` labelled rows it is estimated from a sample.

    The rows that are scored follow from the seed and not from the clusters, so two partitions of the same
    rows are compared on the same sample.
    """
    require_count("seed", seed, 0)
    labels = require_labels("labels", labels, data.n_rows)
    rows = None if labels.min() >= 0 else np.flatnonzero(labels >= 0)
    labels, sizes = _counted(labels if rows is None else labels[rows])
    rng = np.random.default_rng(seed)
    is_sampled = len(labels) > SAMPLE_ROWS
    sample = rng.choice(len(labels), SAMPLE_ROWS, replace=False) if is_sampled else np.arange(len(labels))
    measured = with_enough_of_each_cluster(sample, labels, sizes, rng)
    # Only noise, or a cluster that needed more rows, makes the measured rows depend on the labels.
    if kept and rows is None and len(measured) == len(sample):
        clusters = kept.clusters(data, metric, measured, labels[measured], progress)
    else:
        measured_rows = measured if rows is None else rows[measured]
        clusters = SortedClusters(data, measured_rows, labels[measured], metric, progress)

    n_scored = min(len(sample), max(_MIN_SCORED_ROWS, _USUAL_PAIRS // len(measured)))
    widths = silhouette_widths(clusters, np.arange(n_scored))
    if (n_needed := min(len(sample), int(widths.var() / _MAX_STANDARD_ERROR**2))) > n_scored:
        widths = np.append(widths, silhouette_widths(clusters, np.arange(n_scored, n_needed)))
    return SilhouetteScore(_stratified_mean(widths, labels[sample[: len(widths)]], sizes), len(widths))


def silhouette_score_bytes(n_rows: int, n_features: int, n_clusters: int) -> int:
    """Peak host bytes. The backend copies the rows that are scored, or all if it measures all their pairs."""
    n_measured = _most_measured_rows(n_rows, n_clusters)
    n_packed = min(n_measured, _ALL_PAIRS_RATIO * SAMPLE_ROWS)
    blocks = 8 * BLOCK_PAIRS if n_measured > n_packed else 0
    per_row = 16 * n_features
    return _BYTES_PER_ROW * n_rows + (per_row + 64) * n_measured + (per_row + 512) * n_packed + blocks


def silhouette_score_pairs(n_rows: int, n_clusters: int) -> int:
    """The most distances that `silhouette_score` measures."""
    return min(n_rows, SAMPLE_ROWS) * _most_measured_rows(n_rows, n_clusters)


def silhouette_widths(clusters: SortedClusters, places: Array | None = None) -> Array:
    """The silhouette of each row that `clusters` was given, in the order given, or of those at `places`."""
    n_rows = len(clusters.rows)
    sorted_places = np.empty(n_rows, np.intp)
    sorted_places[clusters.order] = np.arange(n_rows)
    wanted = sorted_places if places is None else sorted_places[places]
    if _ALL_PAIRS_RATIO * len(wanted) >= n_rows:
        own_sum, nearest = (sums[wanted] for sums in clusters.distance_sums)
    else:
        own_sum, nearest = clusters.distance_sums_at(wanted)
    n_mates = clusters.sizes[clusters.labels[wanted]] - 1
    own = own_sum / np.maximum(n_mates, 1)
    larger = np.maximum(own, nearest)
    is_defined = (n_mates > 0) & (larger > 0)
    return np.asarray(np.divide(nearest - own, larger, np.zeros(len(own)), where=is_defined))


def with_enough_of_each_cluster(
    sample: Array, labels: Array, sizes: Array, rng: np.random.Generator
) -> Array:
    """`sample`, then random rows that bring each cluster up to about `ROWS_PER_CLUSTER`, or complete it."""
    counts = np.bincount(labels[sample], minlength=len(sizes))
    shortfalls = np.minimum(sizes, ROWS_PER_CLUSTER) - counts
    if not (shortfalls > 0).any():
        return sample
    chances = (shortfalls / np.maximum(sizes - counts, 1)).astype(np.float32)
    # One draw for each row, so that similar partitions add mostly the same rows.
    is_added = rng.random(len(labels), np.float32) < chances[labels]
    is_added[sample] = False
    return np.append(sample, np.flatnonzero(is_added))


def _most_measured_rows(n_rows: int, n_clusters: int) -> int:
    return min(n_rows, SAMPLE_ROWS + ROWS_PER_CLUSTER * n_clusters)


def _counted(labels: Array) -> tuple[Array, Array]:
    """Labels that can index their sizes, and those sizes."""
    if labels.max(initial=0) > len(labels):
        labels = np.unique(labels, return_inverse=True)[1]
    elif labels.dtype.kind != "i":
        labels = labels.astype(np.intp)
    return labels, np.bincount(labels)


def _stratified_mean(widths: Array, labels: Array, sizes: Array) -> float:
    """Each cluster weighs as its size. Those that a sample may miss form one stratum together."""
    is_large = sizes * len(widths) >= _MIN_STRATUM_ROWS * sizes.sum()
    stratum_of = np.where(is_large, np.arange(len(sizes)), len(sizes))
    strata = stratum_of[labels]
    rows_represented = np.bincount(stratum_of, sizes)[strata] / np.bincount(strata)[strata]
    return float(np.average(widths, weights=rows_represented))
