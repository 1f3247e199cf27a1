"""k-means under MATLAB's five metrics: Lloyd's algorithm, from a start that is refined by default."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, TypeVar, get_args

import numpy as np

from gpu_kernels.algorithms import breathing
from gpu_kernels.algorithms.breathing import Breathing, Clustering
from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.lloyd import LloydRun, lloyd_cost, medians_cost, run_lloyd
from gpu_kernels.algorithms.numbering import cluster_order
from gpu_kernels.algorithms.starts import (
    MAX_RESTARTS,
    StartMethod,
    affordable_restarts,
    check_restarts,
    checked_centers,
    count_trials,
    default_n_init,
    draw_starts,
    require_enough_rows,
)
from gpu_kernels.common import (
    Array,
    InputError,
    Progress,
    no_progress,
    progress_of_part,
    require_at_least,
    require_count,
    require_one_of,
    row_blocks,
)
from gpu_kernels.interface import Points
from gpu_kernels.interface.center_routes import tiles_pay
from gpu_kernels.interface.kmeans import CenterRule
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric
from gpu_kernels.row_transforms import RowTransform, transform_rows
from gpu_kernels.sharded import split_rows

KMeansMetric: TypeAlias = Literal["sqeuclidean", "cityblock", "cosine", "correlation", "hamming"]
T = TypeVar("T")

# On a table this small, a pass costs less than the calls or messages around it, so restarts share those.
_SMALL_CELLS, _SMALL_CENTER_CELLS, _SMALL_COLUMNS = 1 << 17, 1 << 14, 128
_TYPICAL_PASSES, _PASSES_TO_NO_CHANGE = 20, 60
_LEAST_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER = 10_000, 200
# A group with fewer rows in the sample, and under this share of an average cluster's, may be misjudged.
_RARE_ROWS, _RARE_SHARE = 100, 0.05
_SAMPLING_TOLERANCE = 0.004  # of the objective

_RULES = {
    "sqeuclidean": CenterRule.MEAN,
    "cosine": CenterRule.DIRECTION,
    "correlation": CenterRule.DIRECTION,
    "cityblock": CenterRule.MEDIAN,
    # Between binary rows, the count of differing columns is the cityblock distance.
    "hamming": CenterRule.MEDIAN,
}


@dataclass(frozen=True)
class KMeansOptions:
    """The options of `kmeans`.

    Parameters
    ----------
    k : int
        The number of clusters.
    metric : {"sqeuclidean", "cityblock", "cosine", "correlation", "hamming"}
    init : {"kmeans++", "sample", "uniform"} or array of shape (k, n_features)
        Given centres are transformed as the rows are.
    n_init : int, optional
        The number of restarts. By default up to 10, fewer on large tables.
    max_iter : int
    tol : float
        On the centres' squared shift, as a share of the mean variance within clusters.
    seed : int
    refine : bool
        Whether to repair the misplaced centres of a drawn start, by breathing k-means.
    """

    k: int
    metric: KMeansMetric = "sqeuclidean"
    init: StartMethod | Array = "kmeans++"
    n_init: int | None = None
    max_iter: int = 300
    tol: float = 1e-4
    seed: int = 0
    refine: bool = True

    def __post_init__(self) -> None:
        require_one_of("metric", self.metric, _RULES)
        if isinstance(self.init, str):
            require_one_of("init", self.init, get_args(StartMethod))
        check_restarts(self.k, self.n_init, self.seed)
        require_count("max_iter", self.max_iter, 0)
        require_at_least("tol", self.tol, 0)

    @property
    def is_refined(self) -> bool:
        """Ward's criterion needs means, and a run of no updates returns its start."""
        has_means = _RULES[self.metric] is not CenterRule.MEDIAN
        return self.refine and has_means and isinstance(self.init, str) and self.max_iter > 0 and self.k > 1

    def n_runs(self, n_rows: int, n_features: int) -> int:
        """`n_init`, or its default for a table of this shape."""
        if not isinstance(self.init, str):
            return 1  # Every run would end alike.
        if self.n_init or not self.is_refined:
            return self.n_init or default_n_init(n_rows)
        # With few centres, a better clustering may differ in all of them, which only a restart finds.
        return affordable_restarts(refining_rows(n_rows, self.k) * self.k * (n_features + 4))

    def cost(self, shape: Shape, n_shards: int = 1) -> Cost:
        """With shards, the memory is that of the one that leads."""
        k, n_runs = self.k, self.n_runs(shape.n_rows, shape.n_features)
        n_passes = 1 + min(self.max_iter, _TYPICAL_PASSES if self.tol else _PASSES_TO_NO_CHANGE)
        own, stored = largest_shard(shape, n_shards), 8 * k * shape.n_features
        cost = self._restarts_cost(own, 1 if self.is_refined else n_runs, n_passes)
        if self.is_refined:
            sample = shape._replace(n_rows=refining_rows(shape.n_rows, k))
            is_sampled = sample.n_rows < shape.n_rows
            searched, patience = sample if is_sampled else own, breathing.patience_for(*sample[:2], k)
            refining = self._restarts_cost(searched, n_runs, _TYPICAL_PASSES)
            refining = refining.then(breathing.repair_cost(searched, k, patience))
            if is_sampled:  # Rare rows may call for a repair on all rows, though seldom.
                refining += Cost(sample.n_cells * shape.dtype.itemsize + self.transformed_bytes(sample))
                cost = Cost(breathing.repair_cost(own, k, 1).memory).then(lloyd_cost(own, k, n_passes))
            cost = cost.then(refining)
        gathered = (32 * shape.n_rows + 8 * n_shards * stored) * (n_shards > 1)
        return cost + Cost(self.transformed_bytes(own) + gathered, stored, (n_shards - 1) * cost.work)

    def predict_cost(self, shape: Shape) -> Cost:
        cost = lloyd_cost(shape, self.k, 2, has_tiles=tiles_pay(shape.n_features, self.k, 0))
        return cost + Cost(self.transformed_bytes(shape))

    def transformed_bytes(self, shape: Shape) -> int:
        is_transformed = Metric(self.metric).row_transform is not RowTransform.NONE
        return is_transformed * shape.n_cells * shape.dtype.itemsize

    def _restarts_cost(self, shape: Shape, n_runs: int, n_passes: int) -> Cost:
        n_batched = min(n_runs, _batched_runs(shape, self.k))
        is_seeded = isinstance(self.init, str) and self.init == "kmeans++"
        has_tiles = is_seeded or tiles_pay(shape.n_features, self.k, n_passes - 1)
        cost = lloyd_cost(shape, self.k, n_runs * n_passes, n_batched, has_tiles=has_tiles)
        if n_runs > n_batched:  # The best so far.
            cost += Cost(12 * shape.n_rows + 8 * self.k * shape.n_features)
        if self.metric == "cityblock":
            cost += medians_cost(shape, n_runs * n_passes)
        if is_seeded:
            n_trials = count_trials(self.k)
            seeding = Cost(16 * n_batched * n_trials * shape.n_features, steps=n_runs * self.k // n_batched)
            cost += seeding + Cost(work=n_runs * self.k * n_trials * (shape.n_cells + 4 * shape.n_rows) // 2)
        return cost


@dataclass(frozen=True)
class KMeansModel:
    """All that `predict_kmeans` needs."""

    metric: KMeansMetric
    centers: Array  # float64 (k, d); under cosine and correlation, means of the normalised rows
    tie_order: Array  # a row equally near several centres joins the one that comes first here


@dataclass(frozen=True)
class KMeansFit:
    model: KMeansModel
    labels: Array
    sizes: Array
    objective: float  # each row's distance to its centre, summed
    n_iter: int  # centre updates
    converged: bool


def kmeans(data: Matrix, options: KMeansOptions, progress: Progress = no_progress) -> KMeansFit:
    """Split the rows into k clusters, each around a centre.

    Parameters
    ----------
    data : Matrix
    options : KMeansOptions
    progress : callable, optional
        Called with a stage and the fraction done. It may raise to cancel.

    Returns
    -------
    KMeansFit
        Clusters follow a given start's order, otherwise falling size.

    References
    ----------
    Lloyd (1982), Least squares quantization in PCM. Fritzke (2020), The breathing k-means algorithm.

    Examples
    --------
    >>> kmeans(Matrix([[0], [1], [9]], open_cpu()), KMeansOptions(k=2)).labels.tolist()
    [0, 0, 1]
    """
    require_enough_rows(options.k, data.n_rows)
    rng = np.random.default_rng(options.seed)
    if options.is_refined:
        return _read_fit(_refined_run(data, options, rng, progress), data, options)
    return _best_run(data, options, rng, progress, lambda run: _read_fit(run, data, options))


def predict_kmeans(data: Matrix, model: KMeansModel) -> Array:
    """Label each row with its nearest centre."""
    data.require_model_width(model.centers.shape[1])
    lloyd = _points(data, model.metric).lloyd(_RULES[model.metric], [model.centers[model.tie_order]])
    lloyd.assign([0])
    return lloyd.labels(0, model.tie_order.astype(np.int32))


def kmeans_centers(data: Matrix, options: KMeansOptions, progress: Progress) -> Iterator[Array]:
    """Each restart's final centres. If the fit is refined, its centres take the place of the first.

    They only start a mixture, which gains nothing from refining past the first round that fails.
    """
    require_enough_rows(options.k, data.n_rows)
    n_runs, rng = options.n_runs(data.n_rows, data.n_features), np.random.default_rng(options.seed)
    if options.is_refined:
        yield _centers_of(_refined_run(data, replace(options, n_init=1), rng, progress, patience=1))
        n_runs -= 1
    if n_runs:
        for runs in _batches_of_runs(data, replace(options, n_init=n_runs), rng, progress):
            centers = [_centers_of(run) for run in runs]
            runs.clear()
            yield from centers


def largest_shard(shape: Shape, n_shards: int) -> Shape:
    return shape._replace(n_rows=int(np.diff(split_rows(shape.n_rows, n_shards)).max()))


def refining_rows(n_rows: int, k: int) -> int:
    """The number of rows that the centres are refined on: a sample, if that saves half of the work."""
    n_sampled = max(_LEAST_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER * k)
    return n_sampled if 2 * n_sampled < n_rows else n_rows


def _refined_run(
    data: Matrix,
    options: KMeansOptions,
    rng: np.random.Generator,
    progress: Progress,
    patience: int | None = None,
) -> LloydRun:
    """Refine the best of the restarts, on a sample if the table is large, and then converge on all rows."""
    points, rule = _points(data, options.metric), _RULES[options.metric]

    def converge(centers: Array) -> LloydRun:
        return run_lloyd(points, rule, [centers], options.max_iter, options.tol, progress)[0]

    n_sampled = refining_rows(data.n_rows, options.k)
    if n_sampled == data.n_rows:
        return converge(_refined_centers(data, options, rng, progress, patience))

    sample = np.sort(rng.choice(data.n_rows, n_sampled, replace=False))
    try:
        centers = _refined_centers(Matrix(data.rows[sample], data.backend), options, rng, progress, patience)
    except InputError:  # Such as too few distinct rows, which need not hold for the whole table.
        return converge(_refined_centers(data, options, rng, progress, patience))
    run = converge(centers)
    if not _sample_misleads(run, sample):
        return run
    fit = Clustering.of(run)
    del run
    return converge(Breathing(points, data.backend, rule, rng, progress).repair(fit, patience=1))


def _refined_centers(
    data: Matrix, options: KMeansOptions, rng: np.random.Generator, progress: Progress, patience: int | None
) -> Array:
    rough = replace(
        options, max_iter=breathing.MERGE_STEPS, tol=breathing.search_tol(options.k, data.n_features)
    )
    best = _best_run(data, rough, rng, lambda _, fraction: progress("start", fraction), Clustering.of)
    points, rule = _points(data, options.metric), _RULES[options.metric]
    return Breathing(points, data.backend, rule, rng, progress).repair(
        best, patience or breathing.patience_for(data.n_rows, data.n_features, options.k)
    )


def _sample_misleads(run: LloydRun, sample: Array) -> bool:
    """Whether a rare group has a centre, or the sample misjudged what the farthest rows cost."""
    sizes, costs = run.lloyd.sizes(run.number), run.lloyd.costs(run.number)
    rows_per_sampled = len(costs) / len(sample)
    if sizes.min() < min(_RARE_ROWS * rows_per_sampled, _RARE_SHARE * sizes.mean()):
        return True
    threshold = np.partition(costs[sample], -_RARE_ROWS)[-_RARE_ROWS]
    excess, sampled = ((part[part > threshold] - threshold).sum() for part in (costs, costs[sample]))
    return bool(abs(excess - rows_per_sampled * sampled) > _SAMPLING_TOLERANCE * run.objective)


def _best_run(
    data: Matrix,
    options: KMeansOptions,
    rng: np.random.Generator,
    progress: Progress,
    read: Callable[[LloydRun], T],
) -> T:
    """What `read` takes from the restart with the lowest objective, the first of equals."""
    least = np.inf
    for runs in _batches_of_runs(data, options, rng, progress):
        run = min(runs, key=lambda run: run.objective)
        if run.objective < least:
            least, best = run.objective, read(run)
        del run
        runs.clear()  # Or the stepper's copy of the rows would live beside the next one's.
    return best


def _batches_of_runs(
    data: Matrix, options: KMeansOptions, rng: np.random.Generator, progress: Progress
) -> Iterator[list[LloydRun]]:
    """As many restarts at once as the backend serves with one read of the rows."""
    points = _points(data, options.metric)
    rule, row_transform = _RULES[options.metric], Metric(options.metric).row_transform
    n_init = options.n_runs(data.n_rows, data.n_features)
    per_pass = max(data.backend.runs_per_pass, _batched_runs(Shape.of(data), options.k))

    for done in range(0, n_init, per_pass):
        n_runs = min(per_pass, n_init - done)
        report = progress_of_part(progress, done, n_init, n_runs)
        if isinstance(options.init, str):
            starts = draw_starts(points, options.init, options.k, n_runs, rule.reduction, rng, report)
        else:
            starts = [checked_centers(options.init, options.k, data.n_features)]
        try:
            starts = [transform_rows(start, row_transform, np.float64) for start in starts]
        except InputError as error:
            raise InputError("invalid_init", f"In the start centres: {error}") from error
        yield run_lloyd(points, rule, starts, options.max_iter, options.tol, report)


def _batched_runs(shape: Shape, k: int) -> int:
    is_small = shape.n_cells <= _SMALL_CELLS and shape.n_features <= _SMALL_COLUMNS
    return MAX_RESTARTS if is_small and k * shape.n_features <= _SMALL_CENTER_CELLS else 1


def _centers_of(run: LloydRun) -> Array:
    return run.lloyd.centers(run.number)


def _read_fit(run: LloydRun, data: Matrix, options: KMeansOptions) -> KMeansFit:
    given_start = not isinstance(options.init, str)
    sizes, centers = run.lloyd.sizes(run.number), _centers_of(run)
    order = cluster_order(sizes, given_start=given_start)
    numbering = order.argsort().astype(np.int32)
    model = KMeansModel(options.metric, centers if given_start else centers[order], tie_order=numbering)
    objective = run.objective / Metric(options.metric).distance_kernel(data.n_features).divisor
    labels = run.lloyd.labels(run.number, numbering)
    return KMeansFit(model, labels, sizes[order], objective, run.n_iter, run.converged)


def _points(data: Matrix, metric: KMeansMetric) -> Points:
    points = data.points(Metric(metric).row_transform)
    if metric == "hamming":
        for block in row_blocks(data.rows):
            rows = data.rows[block]
            if len(strays := rows[(rows != 0) & (rows != 1)]):
                message = f"hamming k-means needs values of 0 and 1, not {strays[0]}. Use cityblock."
                raise InputError("not_binary", message)
    return points
