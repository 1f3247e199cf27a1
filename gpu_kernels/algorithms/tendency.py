"""Cluster tendency: whether rows hold clusters at all, judged against reference data of the same shape.

A sample and each reference are clustered alike, and their silhouettes compared. The references are Gaussian,
as in SigClust (Liu et al., 2008), and uniform along the columns or the principal axes, as for the gap
statistic (Tibshirani et al., 2001).
"""

from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np

from gpu_kernels.algorithms.distances import DistancesOptions, distances
from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.kmeans import KMeansOptions, kmeans
from gpu_kernels.algorithms.kmedoids import KMedoidsOptions, kmedoids
from gpu_kernels.algorithms.null_model import Distribution, NullModel, principal_coordinates
from gpu_kernels.algorithms.silhouette import (
    SilhouetteOptions,
    silhouette,
    silhouette_score_cost,
    with_enough_of_each_cluster,
)
from gpu_kernels.blas import repeatable_blas
from gpu_kernels.common import Array, InputError, Progress, no_progress, require_count
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric, Reduction
from gpu_kernels.row_transforms import RowTransform, transform_rows, undefined_rows

_USUAL_ROWS, _MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 1000, 200, 2000, 1 << 19
_ROWS_PER_CLUSTER, _MIN_ROWS_PER_CLUSTER = 20, 10
_MAX_OTHERS = 6
_N_INIT = 3
# Of each distribution. Small references vary more, and cost less.
_MIN_DRAWS, _MAX_DRAWS, _DRAWN_ROWS = 4, 16, 4000
# Clusters must pass the references' mean separation by this share of it, and by so many of their deviations.
_MARGIN, _DEVIATIONS = 0.16, 3.5
# Rows spread evenly on a line score 0.63, or 0.79 by squared distances, and other references less.
_CLEAR, _CLEAR_IF_SQUARED = 0.75, 0.92
_RARE_SHARE = 0.02
_TYPICAL_K = 4
_LEVEL_METRICS = "gower", "hamming", "jaccard"
# So many rows are outliers and no cluster, if the next lies farther off than this quantile of all distances.
_MAX_OUTLIERS, _FAR_QUANTILE = 2, 0.95
_MIN_THINNED_ROWS = 30  # Fewer distinct rows may each be a cluster.
_NEIGHBORS = 15  # With fewer, chance leaves wide enough gaps among rows on a line.
_MAX_ADDED_ROWS = 200
_LEAST_VARIANCE = 1e-12  # along an axis of a correlation matrix
_COPIES = 8  # of the sample, in float64


class Tendency(NamedTuple):
    has_clusters: bool
    k: int  # the number of clusters that showed them, or else the number asked about
    reference: float  # the silhouette of so many clusters in data that has none


def is_clear(score: float, sizes: Sequence[int], metric: Metric, n_features: int) -> bool:
    """Whether a silhouette needs no reference. A sample could miss the few far rows that earn it."""
    if splits_off_outliers(sizes):
        return False
    kernel = metric.distance_kernel(n_features)
    if kernel.reduction is not Reduction.SQUARES or kernel.root:
        return score > _CLEAR
    # One long cloud through the origin has two opposite directions, with about as many rows in each.
    may_be_one_cloud = metric.row_transform is not RowTransform.NONE and min(sizes) >= _RARE_SHARE * sum(
        sizes
    )
    return score > _CLEAR_IF_SQUARED and not may_be_one_cloud


def splits_off_outliers(sizes: Sequence[int]) -> bool:
    """Whether a partition is one large cluster and a row or two."""
    return 0 < sum(sizes) - max(sizes) <= _MAX_OUTLIERS and max(sizes) >= _ROWS_PER_CLUSTER


def cluster_tendency(
    data: Matrix,
    metric: Metric,
    k: int,
    *,
    others: Sequence[int] = (),
    score: float | None = None,
    labels: Array | None = None,
    covariance: Array | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Tendency:
    """Test for k clusters and, failing that, for the most promising number among `others`.

    A sample cannot hold very many clusters. Then `score`, the silhouette of k clusters of all the rows, is
    compared with references that have as few rows in a cluster.

    `labels`, of all the rows, pass if they have an isolated cluster. Rows are whitened by `covariance`, a
    mixture's pooled one: (d, d), or its diagonal (d,).
    """
    require_count("k", k, 2)
    require_count("seed", seed, 0)
    n_rows = _sample_rows(data.n_rows, data.n_features, k)
    with repeatable_blas(max(n_rows, data.n_features)):
        test = _ReferenceTest(data, metric, covariance, n_rows, seed, progress)
        most = n_rows // _MIN_ROWS_PER_CLUSTER if n_rows < data.n_rows else n_rows
        if k > most and score is not None:
            first = test.compare(score, most, min(n_rows, most * data.n_rows // k))
        else:
            first = test.compare(test.score(min(k, most)), min(k, most), n_rows)
        if not first.has_clusters and labels is not None and test.has_isolated_cluster(labels):
            return first._replace(has_clusters=True, k=k)
        others = [other for other in others if other != k and 2 <= other <= most]
        if not first.has_clusters and others:
            spread = others[:: -(-len(others) // _MAX_OTHERS)]
            best_score, best = max((test.score(other), other) for other in spread)
            if (second := test.compare(best_score, best, n_rows)).has_clusters:
                return second
        return first._replace(k=k)


def tendency_cost(shape: Shape, metric: Metric, k: int) -> Cost:
    """For up to `k` clusters: copies of the sample, and matrices of its distances or products."""
    n_rows = _sample_rows(shape.n_rows, shape.n_features, k)
    sample = Shape(n_rows, shape.n_features, np.dtype(np.float64))
    side = min(shape.n_rows, max(n_rows, min(n_rows, _USUAL_ROWS) + _MAX_ADDED_ROWS))
    one = KMeansOptions(min(k, _TYPICAL_K), n_init=_N_INIT).cost(sample) + silhouette_score_cost(
        sample, Metric(), k
    )
    n_fits = 1 + _n_draws(n_rows)  # The test is often skipped, or ends at its first distribution.
    memory = 8 * (_COPIES * sample.n_cells + 4 * side**2)
    return Cost(memory, work=n_fits * (one.work + 400 * sample.n_cells), steps=n_fits * one.steps)


def _sample_rows(n_rows: int, n_features: int, k: int) -> int:
    wanted = min(max(_USUAL_ROWS, _ROWS_PER_CLUSTER * k), _MAX_ROWS)
    return min(n_rows, wanted, max(_MIN_ROWS, _MAX_CELLS // n_features))


def _n_draws(n_rows: int) -> int:
    return min(max(_MIN_DRAWS, _DRAWN_ROWS // n_rows), _MAX_DRAWS)


def _separation(scores: Array) -> Array:
    """About b / a − 1. Unlike a silhouette it has no ceiling, so one margin serves every width of data."""
    return np.asarray(scores / np.maximum(1 - scores, np.finfo(np.float64).eps))


def _inliers(square: Array) -> Array:
    """Mark all but the outliers, which k-means would split off for a high silhouette."""
    if len(square) < _ROWS_PER_CLUSTER:
        return np.ones(len(square), bool)
    far = np.quantile(square, _FAR_QUANTILE)
    return np.asarray((square <= far).sum(axis=1) > _MAX_OUTLIERS)


def _first_copies(square: Array) -> Array:
    return np.asarray((square == 0).argmax(axis=1))


class _ReferenceTest:
    """A sample of the rows, its references, and one way to cluster and score them all."""

    def __init__(
        self,
        data: Matrix,
        metric: Metric,
        covariance: Array | None,
        n_rows: int,
        seed: int,
        progress: Progress,
    ) -> None:
        self._data, self._given_metric, self._seed, self._progress = data, metric, seed, progress
        self._backend, self._rng = data.backend, np.random.default_rng(seed)
        self._deviations, self._whitener = np.ones(data.n_features), None
        if covariance is not None:
            self._deviations = np.sqrt(covariance if covariance.ndim == 1 else covariance.diagonal())
            if covariance.ndim == 2:
                variances, axes = np.linalg.eigh(covariance / self._deviations / self._deviations[:, None])
                self._whitener = axes / np.sqrt(np.maximum(variances, _LEAST_VARIANCE))
        self._numbers = self._rng.choice(data.n_rows, n_rows, replace=False)
        rows, self._metric, square = self._fetch(np.sort(self._numbers))
        is_kept = _inliers(square)
        rows, square = rows[is_kept], square[is_kept][:, is_kept]
        if metric.table:
            rows = principal_coordinates(square)
        self._null = NullModel(rows, self._metric)
        if len(thinned := self._thinned(rows, _first_copies(square))) < len(rows):
            self._null = NullModel(thinned, self._metric)
        self._sample = self._null.sample()

    def has_isolated_cluster(self, labels: Array) -> bool:
        """Whether the neighbour graph joins some cluster to no other, be it rare or a ring."""
        if self._given_metric.name in _LEVEL_METRICS:  # Any level would be one.
            return False
        usual = self._numbers[:_USUAL_ROWS]
        numbers = with_enough_of_each_cluster(usual, labels, np.bincount(labels), self._rng)
        numbers = np.sort(numbers[: len(usual) + _MAX_ADDED_ROWS])
        square = self._fetch(numbers)[2]
        distinct = np.unique(_first_copies(square))
        square, labels = square[np.ix_(distinct, distinct)], labels[numbers[distinct]]
        is_large = np.bincount(labels) > _NEIGHBORS
        if is_large.sum() < 2:
            return False
        reach = np.partition(square, _NEIGHBORS)[:, [_NEIGHBORS]]
        links = labels[np.argwhere((square <= reach) & (labels[:, None] != labels))]
        return bool(len(np.unique(links[is_large[links].all(axis=1)])) < is_large.sum())

    def score(self, k: int) -> float:
        return self._score(self._sample, k)

    def compare(self, score: float, k: int, n_rows: int) -> Tendency:
        """With k clusters in `n_rows` rows of each reference."""
        reference = -1.0
        for distribution in get_args(Distribution):
            draws = (self._null.draw(distribution, self._rng)[:n_rows] for _ in range(_n_draws(n_rows)))
            scores = np.array([self._score(rows, k) for rows in draws])
            reference, found = max(reference, float(scores.mean())), _separation(scores)
            limit = found.mean() + max(_MARGIN * abs(found.mean()), _DEVIATIONS * found.std(ddof=1))
            if _separation(np.array(score)) <= limit:
                return Tendency(False, k, reference)
        return Tendency(True, k, reference)

    def _fetch(self, numbers: Array) -> tuple[Array, Metric, Array]:
        """These rows as a null model takes them, the metric to judge them by, and their distances."""
        rows, metric = self._data.rows.take(numbers, axis=0).astype(np.float64), self._given_metric
        if metric.table:
            return rows, Metric(), metric.table.between(rows.astype(np.int64), rows.astype(np.int64).T)
        if metric.row_transform in (RowTransform.ZSCORE, RowTransform.WHITE):
            rows, metric = transform_rows(rows, metric.row_transform, np.float64, self._data.rows), Metric()
        elif metric.name in ("cityblock", "chebychev", "minkowski"):
            metric = Metric()  # They change when rows are rotated, as a reference may be.
        rows /= self._deviations
        pairs = distances(Matrix(self._whitened(rows), self._backend), DistancesOptions(metric))
        square = np.zeros((len(rows), len(rows)))
        square[~np.tri(len(rows), dtype=bool)] = pairs
        return rows, metric, square + square.T

    def _whitened(self, rows: Array) -> Array:
        """A reference is drawn first and whitened after, to keep a uniform one's shape and its grids."""
        return rows if self._whitener is None else np.asarray(rows @ self._whitener)

    def _thinned(self, rows: Array, originals: Array) -> Array:
        """In proportion, until a typical row repeats as often as in a reference. Copies are no evidence."""
        distinct, counts = np.unique(originals, return_counts=True)
        if len(distinct) < _MIN_THINNED_ROWS or len(distinct) == len(rows):
            return rows
        by_chance = np.unique(self._null.draw("normal", self._rng), axis=0, return_counts=True)[1]
        share = np.median(by_chance) / np.median(counts)
        return rows.take(distinct.repeat(np.maximum(np.rint(share * counts), 1).astype(np.intp)), axis=0)

    def _score(self, rows: Array, k: int) -> float:
        self._progress("structure", 0.0)
        metric, rows = self._metric, self._whitened(rows)
        rows = rows[~undefined_rows(rows, metric.row_transform)]
        if len(rows) <= k:
            return 0.0  # Every row is alone.
        data = Matrix(rows, self._backend)
        try:
            if metric.name in _LEVEL_METRICS:
                labels = kmedoids(data, KMedoidsOptions(k, metric, n_init=1, seed=self._seed)).labels
            else:
                points = Matrix(transform_rows(rows, metric.row_transform, np.float64), self._backend)
                labels = kmeans(points, KMeansOptions(k, n_init=_N_INIT, seed=self._seed)).labels
        except InputError as error:
            if error.code != "too_few_distinct_rows":
                raise
            return 1.0  # Every row lies on a centre.
        return float(silhouette(data, SilhouetteOptions(labels, metric)).mean())
