"""The silhouette (Rousseeuw, 1987), in memory linear in n."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpu_kernels.algorithms.clusters import BLOCK_PAIRS, SortedClusters, require_labels
from gpu_kernels.algorithms.distances import DistancesOptions, distances
from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.outliers import outlier_levels
from gpu_kernels.algorithms.pair_costs import (
    pair_itemsize,
    pairs_work,
    points_cost,
    tile_bytes,
)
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
_TYPICAL_CLUSTERS = 50
_TRANSFORM_BLOCK_BYTES = 4 << 20
_UNBOUNDED_METRICS = "euclidean", "sqeuclidean", "cityblock", "chebychev", "minkowski"
_BYTES_PER_ROW = 24  # Labels without the noise, their rows, and the draws.
_MIN_SHARING_SCORES, _MIN_CACHED_FEATURES = 4, 160


class SilhouetteScore(NamedTuple):
    value: float
    n_rows: int  # how many rows were scored


@dataclass(frozen=True)
class SilhouetteOptions:
    """The options of `silhouette`.

    Parameters
    ----------
    labels : array of shape (n_rows,)
        Integers. Rows with a negative label are left out.
    metric : Metric
    """

    labels: Array
    metric: Metric = field(default_factory=Metric)

    def __post_init__(self) -> None:
        require_labels("labels", self.labels, np.size(self.labels))

    def cost(self, shape: Shape) -> Cost:
        return _all_pairs_cost(shape, self.metric)


@dataclass(frozen=True)
class SilhouetteScoreOptions(SilhouetteOptions):
    """The options of `silhouette_score`: those of `SilhouetteOptions`, and two more.

    Parameters
    ----------
    seed : int
        It alone decides the sample, so two partitions of the same rows are compared on the same rows.
    cache : DistanceCache, optional
    """

    seed: int = 0
    cache: "DistanceCache | None" = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("seed", self.seed, 0)

    def cost(self, shape: Shape) -> Cost:
        return silhouette_score_cost(shape, self.metric, len(np.unique(self.labels)))


def silhouette(data: Matrix, options: SilhouetteOptions, progress: Progress = no_progress) -> Array:
    """Measure how much nearer each row is to its own cluster than to the next.

    Parameters
    ----------
    data : Matrix
    options : SilhouetteOptions
    progress : callable, optional

    Returns
    -------
    array of shape (n_rows,)
        (b − a) / max(a, b), where a is the row's mean distance to the rest of its cluster, and b its least
        mean distance to another cluster. It is 0 for a singleton, and NaN for a negative label.

    References
    ----------
    Rousseeuw (1987), Silhouettes: a graphical aid to the interpretation and validation of cluster analysis.

    Examples
    --------
    >>> silhouette(Matrix([[0], [1], [5]], open_cpu()), SilhouetteOptions([0, 0, 1])).tolist()
    [0.8, 0.75, 0.0]
    """
    labels, metric = require_labels("labels", options.labels, data.n_rows), options.metric
    labelled = np.flatnonzero(labels >= 0)
    widths = np.full(data.n_rows, np.nan)
    widths[labelled] = silhouette_widths(SortedClusters(data, labelled, labels[labelled], metric, progress))
    return widths


class DistanceCache:
    """The distances within a sample, measured once for several scores of the same data, metric and seed."""

    def __init__(self) -> None:
        self._cached: tuple[Matrix, Metric] | None = None

    @staticmethod
    def pays(n_features: int, n_scores: int) -> bool:
        """Otherwise measuring again is as fast as reading back."""
        return n_scores >= _MIN_SHARING_SCORES and n_features >= _MIN_CACHED_FEATURES

    @staticmethod
    def host_bytes(shape: Shape) -> int:
        return min(shape.n_rows, SAMPLE_ROWS) ** 2 * max(4, shape.dtype.itemsize) // 2

    def clusters(
        self, data: Matrix, metric: Metric, rows: Array, labels: Array, progress: Progress
    ) -> SortedClusters:
        if self._cached is None:
            sample = Matrix(data.rows.take(rows, axis=0), data.backend, basis=data.rows)
            try:
                table = Dissimilarities(
                    distances(sample, DistancesOptions(metric), progress), len(rows), condensed=True
                )
            except InputError:  # The direct route copes, or names the row as the caller numbers it.
                return SortedClusters(data, rows, labels, metric, progress)
            self._cached = (
                Matrix(np.arange(len(rows))[:, None], data.backend),
                Metric("precomputed", table=table),
            )
        return SortedClusters(self._cached[0], np.arange(len(rows)), labels, self._cached[1], progress)


def silhouette_score(
    data: Matrix, options: SilhouetteScoreOptions, progress: Progress = no_progress
) -> SilhouetteScore:
    """The mean of `silhouette`. Past 5,000 labelled rows it is estimated from a sample.

    Parameters
    ----------
    data : Matrix
    options : SilhouetteScoreOptions
    progress : callable, optional

    Returns
    -------
    SilhouetteScore

    Examples
    --------
    >>> silhouette_score(Matrix([[0], [0], [5], [5]], open_cpu()), SilhouetteScoreOptions([0, 0, 1, 1]))
    SilhouetteScore(value=1.0, n_rows=4)
    """
    labels, metric = require_labels("labels", options.labels, data.n_rows), options.metric
    rows = None if labels.min() >= 0 else np.flatnonzero(labels >= 0)
    labels, sizes = _counted(labels if rows is None else labels[rows])
    rng = np.random.default_rng(options.seed)
    is_sampled = len(labels) > SAMPLE_ROWS
    sample = rng.choice(len(labels), SAMPLE_ROWS, replace=False) if is_sampled else np.arange(len(labels))
    # A few far rows can make most of a mean distance, so each cluster's are sampled apart and weighted.
    strata, counts = labels, sizes
    if is_sampled and metric.name in _UNBOUNDED_METRICS:
        levels = outlier_levels(
            data.points(), sample[:_MIN_SCORED_ROWS] if rows is None else rows[sample[:_MIN_SCORED_ROWS]]
        )
        if levels is not None:
            strata, counts = _counted(
                labels + np.intp(len(sizes)) * (levels if rows is None else levels[rows]).astype(np.intp)
            )
    is_weighted = np.count_nonzero(counts) > np.count_nonzero(sizes)
    measured = with_enough_of_each_cluster(sample, strata, counts, rng)
    # Only noise, or a cluster that needed more rows, makes the measured rows depend on the labels.
    if options.cache and rows is None and len(measured) == len(sample) and not is_weighted:
        clusters = options.cache.clusters(data, metric, measured, labels[measured], progress)
    else:
        measured_rows = measured if rows is None else rows[measured]
        clusters = SortedClusters(data, measured_rows, labels[measured], metric, progress)
    if is_weighted:
        drawn = strata[measured[clusters.order]]
        weights = counts[drawn] / np.bincount(drawn)[drawn]
        clusters.weights = weights / (np.bincount(clusters.labels, weights) / clusters.sizes)[clusters.labels]

    n_scored = _count_scored(len(measured))
    widths = silhouette_widths(clusters, np.arange(n_scored))
    if (n_needed := min(len(sample), int(widths.var() / _MAX_STANDARD_ERROR**2))) > n_scored:
        widths = np.append(widths, silhouette_widths(clusters, np.arange(n_scored, n_needed)))
    return SilhouetteScore(_stratified_mean(widths, strata[sample[: len(widths)]], counts), len(widths))


def silhouette_score_cost(shape: Shape, metric: Metric, n_clusters: int | None) -> Cost:
    """Before the labels are known. Without their number, memory is for the most and time for a few."""
    n_measured = _most_measured_rows(shape.n_rows, n_clusters or shape.n_rows)
    n_packed = min(n_measured, _ALL_PAIRS_RATIO * SAMPLE_ROWS)
    memory = _all_pairs_cost(shape._replace(n_rows=n_packed), metric).memory
    if n_measured > n_packed:  # Then only the scored rows are packed into tiles.
        measured = shape._replace(n_rows=n_measured)
        copies = measured.n_cells * shape.dtype.itemsize + points_cost(measured, metric).memory
        scored = 2 * tile_bytes(shape._replace(n_rows=SAMPLE_ROWS), metric) + 8 * BLOCK_PAIRS
        memory = max(memory, copies + 48 * n_measured + scored)
    n_typical = _most_measured_rows(shape.n_rows, n_clusters or _TYPICAL_CLUSTERS)
    n_pairs = _count_scored(n_typical) * n_typical // 2
    work = pairs_work(n_pairs, shape, metric) + 100 * shape.n_rows
    return Cost(memory + _BYTES_PER_ROW * shape.n_rows, work=work, steps=6)


def _all_pairs_cost(shape: Shape, metric: Metric) -> Cost:
    """The sorted rows and their tiles, and for each row its 64 partial sums, its place and its results."""
    per_row = shape.n_features * shape.dtype.itemsize + 64 * pair_itemsize(shape, metric) + 100
    work = pairs_work(shape.n_rows**2 // 2, shape, metric)
    tiles = tile_bytes(shape, metric) + min(16 * shape.n_cells, _TRANSFORM_BLOCK_BYTES)
    return points_cost(shape, metric) + Cost(shape.n_rows * per_row + tiles, work=work)


def silhouette_widths(clusters: SortedClusters, places: Array | None = None) -> Array:
    """The silhouette of each row that `clusters` was given, in the order given, or of those at `places`."""
    n_rows = len(clusters.rows)
    sorted_places = np.empty(n_rows, np.intp)
    sorted_places[clusters.order] = np.arange(n_rows)
    wanted = sorted_places if places is None else sorted_places[places]
    if clusters.weights is None and _ALL_PAIRS_RATIO * len(wanted) >= n_rows:
        own_sum, nearest = (sums[wanted] for sums in clusters.distance_sums)
    else:
        own_sum, nearest = clusters.distance_sums_at(wanted)
    n_others = clusters.sizes[clusters.labels[wanted]] - 1
    own = own_sum / np.maximum(n_others, 1)
    larger = np.maximum(own, nearest)
    is_defined = (n_others > 0) & (larger > 0)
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


def _count_scored(n_measured: int) -> int:
    return min(n_measured, SAMPLE_ROWS, max(_MIN_SCORED_ROWS, _USUAL_PAIRS // n_measured))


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
