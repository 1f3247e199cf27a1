"""Gaussian mixtures by expectation-maximisation."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from gpu_kernels.algorithms import covariances as cov
from gpu_kernels.algorithms.column_scales import ColumnScales, column_scales_cost
from gpu_kernels.algorithms.covariances import CovarianceType
from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.kmeans import KMeansOptions, kmeans_centers, largest_shard
from gpu_kernels.algorithms.mixture_starts import KMeansStarts, kmeans_starts_cost
from gpu_kernels.algorithms.numbering import cluster_order
from gpu_kernels.algorithms.starts import (
    StartMethod,
    affordable_restarts,
    check_restarts,
    checked_centers,
    require_enough_rows,
)
from gpu_kernels.common import (
    Array,
    InputError,
    Progress,
    no_progress,
    padding_bytes,
    progress_of_part,
    require_at_least,
    require_count,
    require_one_of,
)
from gpu_kernels.interface.center_routes import count_em_blocks, default_threads, em_batch_rows
from gpu_kernels.interface.mixtures import Gaussians, Moments, Posteriors
from gpu_kernels.matrix import Matrix

_RIDGE_SHARE = 1e-6  # of a column's local variance
# A component that spans distant clusters can be so much wider that rounding would swallow the ridge.
# So its variances also grow by this share of themselves.
_ROUNDING_SHARE = 1e-11
_PATIENCE = 30  # A run is dropped once this many steps like its last would not catch up with the best.
_LEAST_IMPROVEMENT = 1e-6  # in mean log-likelihood. Rounding must not choose between equal runs.
# A component with less mass than this has no rows to learn from, and keeps its mean.
_MIN_MASS = 10 * np.finfo(np.float64).eps
# A variance is a difference of two sums about the old mean. Past this ratio of squared step to variance
# it has lost too many digits, and is summed again about the new mean.
_MAX_CANCELLATION = {2: 1e1, 4: 1e1, 8: 1e3}  # by the rows' item size
_MAX_PASSES_PER_STEP = 4
# A larger temporary comes fresh from the system, and touching its pages costs more than the arithmetic.
_BATCH_BYTES = 96 << 10
_TYPICAL_STEPS = 8
_UNREACHABLE_TOL = 1e-14  # Rounding error may keep a run from ever meeting one so small.
_MIN_ROW_WORK = 200  # Reading a row and taking its logarithm, in multiply-adds.


@dataclass(frozen=True)
class GmmStart:
    means: Array
    weights: Array | None = None  # default: equal
    covariances: Array | None = None  # default: the columns' variances, as MATLAB does


@dataclass(frozen=True)
class GmmOptions:
    """The options of `gmm`.

    Parameters
    ----------
    k : int
        The number of components.
    covariance : {"full", "tied", "diag", "spherical"}
    init : {"kmeans", "kmeans++", "sample", "uniform"} or GmmStart
    n_init : int, optional
        The number of restarts. By default up to 10, fewer as a step of EM takes more work.
    max_iter : int
    tol : float
        On the mean log-likelihood.
    regularization : float, optional
        Added to each variance. By default it follows each column's spread.
    probabilities : bool
        Whether to return each row's probability of each component.
    seed : int
    """

    k: int
    covariance: CovarianceType = "full"
    init: Literal["kmeans"] | StartMethod | GmmStart = "kmeans"
    n_init: int | None = None
    max_iter: int = 100
    tol: float = 1e-3
    regularization: float | None = None
    probabilities: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        require_one_of("covariance", self.covariance, get_args(CovarianceType))
        if not isinstance(self.init, GmmStart):
            require_one_of("init", self.init, ("kmeans", *get_args(StartMethod)))
        check_restarts(self.k, self.n_init, self.seed)
        require_count("max_iter", self.max_iter, 0)
        require_at_least("tol", self.tol, 0)
        require_at_least("regularization", self.regularization or 0, 0)
        if self.regularization == math.inf:
            raise InputError("invalid_option", "regularization must be finite.")

    def n_runs(self, n_rows: int, n_features: int) -> int:
        """`n_init`, or its default for a table of this shape."""
        if isinstance(self.init, GmmStart):
            return 1
        return self.n_init or affordable_restarts(n_rows * self._row_work(n_features))

    def cost(self, shape: Shape, n_shards: int = 1) -> Cost:
        """With shards, the memory is that of the one that leads."""
        (n_rows, d, _), k, own = shape, self.k, largest_shard(shape, n_shards)
        n_runs, is_diagonal = self.n_runs(n_rows, d), cov.is_diagonal(self.covariance)
        per_run = min(self.max_iter, _TYPICAL_STEPS) if self.tol > _UNREACHABLE_TOL else self.max_iter
        n_steps = (n_runs + (self.init == "kmeans")) * (per_run + 1)
        model_bytes = 8 * k * d * (1 if is_diagonal else d)
        # Each block of rows has sums as large as the model. So have the factors, the moments and each shard.
        n_copies = count_em_blocks(own.n_rows, model_bytes) + (12 if is_diagonal else 5) + 3 * (n_shards - 1)
        factoring = {"full": k, "tied": 1}.get(self.covariance, 0) * d**3 // 2
        step_work = 3 * n_rows * self._row_work(d) // 2 + factoring + 10 * model_bytes
        cost = Cost(n_copies * model_bytes + 16 * n_rows, work=n_steps * step_work, steps=3 * n_steps)
        if self.init == "kmeans":
            is_scaled = self.covariance != "spherical"
            cost = cost.then(kmeans_starts_cost(shape, k, n_runs, n_shards, is_scaled=is_scaled))
        elif isinstance(self.init, str):
            cost += _seeding(self, self.init, n_runs).cost(shape, n_shards)
        stored = 8 * (math.prod(cov.covariance_shape(self.covariance, k, d)) + k * d + k)
        best = Cost(stored + 4 * n_rows, stored)
        return replace(cost, disk=0) + best + column_scales_cost(shape) + self._e_step_cost(own)

    def predict_cost(self, shape: Shape) -> Cost:
        d = shape.n_features
        is_diagonal = cov.is_diagonal(self.covariance)
        factors = Cost(
            24 * self.k * d * (1 if is_diagonal else d + 4), work=self.k * d ** (1 if is_diagonal else 3)
        )
        return factors + self._e_step_cost(shape)

    def _e_step_cost(self, shape: Shape) -> Cost:
        """Each thread's batch of rows, and the result."""
        (n_rows, d, dtype), is_diagonal = shape, cov.is_diagonal(self.covariance)
        # A batch is rounded up to whole tiles, and a tile is also staged and transposed.
        n_batched = em_batch_rows(n_rows, d, is_diagonal=is_diagonal) + 32
        batch = 8 * n_batched * (self.k + (d + 16) * (1 if is_diagonal else 2)) + padding_bytes(d) // 2
        n_threads = min(default_threads(), count_em_blocks(n_rows, 1))
        per_row = 4 + self.probabilities * self.k * max(4, dtype.itemsize)
        return Cost(n_threads * batch + n_rows * per_row, work=n_rows * self._row_work(d), steps=3)

    def _row_work(self, n_features: int) -> int:
        """The multiply-adds of one row's E step."""
        n_products = n_features * (2 if cov.is_diagonal(self.covariance) else n_features + 1) // 2
        return max(_MIN_ROW_WORK, self.k * (n_products + 16))


@dataclass(frozen=True)
class GmmModel:
    """All that `predict_gmm` needs."""

    covariance: CovarianceType
    weights: Array
    means: Array
    covariances: Array

    def gaussians(self) -> Gaussians:
        return cov.to_gaussians(self.covariance, self.weights, self.means, self.covariances)


@dataclass(frozen=True)
class GmmFit:
    model: GmmModel
    labels: Array
    sizes: Array
    probabilities: Array | None
    log_likelihood: float  # summed over the rows
    bic: float
    aic: float
    n_iter: int
    converged: bool
    collapsed: list[int]  # components so flat in some direction that the regularization sets their width
    inflation: float  # the part of the log-likelihood that is owed to collapse, or to discrete columns


class _EmRun(NamedTuple):
    model: GmmModel
    posteriors: Posteriors
    n_iter: int
    converged: bool
    n_flat: Array  # each component's directions in which the regularization sets its width
    inflation: float

    @property
    def penalized_likelihood(self) -> float:
        return self.posteriors.log_likelihood - self.inflation


def gmm(data: Matrix, options: GmmOptions, progress: Progress = no_progress) -> GmmFit:
    """Fit a mixture of k Gaussians, and label each row with its likeliest component.

    Parameters
    ----------
    data : Matrix
    options : GmmOptions
    progress : callable, optional

    Returns
    -------
    GmmFit
        The best restart. Components follow a given start's order, otherwise falling size.

    References
    ----------
    Dempster, Laird and Rubin (1977), Maximum likelihood from incomplete data via the EM algorithm.

    Examples
    --------
    >>> gmm(Matrix([[0], [1], [2], [50], [51]], open_cpu()), GmmOptions(k=2)).sizes.tolist()
    [3, 2]
    """
    require_enough_rows(options.k, data.n_rows)
    solver = _EmSolver(data, options)
    for start, variances, report in solver.starts(progress):
        with suppress(np.linalg.LinAlgError):  # Another start may stay clear of the singularity.
            solver.run(start, variances, report)
    if solver.best is None:
        raise InputError(
            "singular_covariance",
            "A component's covariance became singular from every start: it holds too few distinct rows, "
            "or columns depend on each other. Raise regularization or leave it unset, or lower k.",
        )
    return solver.to_fit(solver.best)


def _seeding(options: GmmOptions, init: StartMethod, n_runs: int) -> KMeansOptions:
    """A k-means run of no updates draws a start, and moves any centre that would get no rows."""
    return KMeansOptions(options.k, init=init, n_init=n_runs, max_iter=0, seed=options.seed)


def predict_gmm(data: Matrix, model: GmmModel, *, probabilities: bool = False) -> Posteriors:
    """Label each row with its likeliest component."""
    require_one_of("covariance", model.covariance, get_args(CovarianceType))
    data.require_model_width(model.means.shape[1])
    return data.points().em().posteriors(model.gaussians(), probabilities=probabilities)


def checked_start(start: GmmStart, kind: CovarianceType, k: int, n_features: int) -> GmmStart:
    """Return a user's start as float64 with weights that sum to 1, or say what is wrong with it."""
    means = checked_centers(start.means, k, n_features)
    weights = np.ones(k) if start.weights is None else np.asarray(start.weights, np.float64)
    if weights.shape != (k,) or not (weights > 0).all() or not np.isfinite(weights.sum()):
        raise InputError("invalid_init", f"The start's weights must be {k} positive numbers.")
    covariances = None if start.covariances is None else np.asarray(start.covariances, np.float64)
    if covariances is not None:
        if covariances.shape != (shape := cov.covariance_shape(kind, k, n_features)):
            message = f"The start's covariances have shape {covariances.shape}; {kind} ones need {shape}."
            raise InputError("invalid_init", message)
        if not _is_positive_definite(kind, covariances):
            raise InputError(
                "invalid_init", "The start's covariances must be symmetric and positive definite."
            )
    return GmmStart(means, weights / weights.sum(), covariances)


def _is_positive_definite(kind: CovarianceType, covariances: Array) -> bool:
    if not np.isfinite(covariances).all():
        return False
    if cov.is_diagonal(kind):
        return bool((covariances > 0).all())
    try:
        deviations = np.linalg.norm(np.linalg.cholesky(covariances), axis=-1)
    except np.linalg.LinAlgError:
        return False
    asymmetry = np.abs(covariances - covariances.swapaxes(-1, -2))
    return bool((asymmetry <= 1e-6 * deviations[..., None] * deviations[..., None, :]).all())


class _EmSolver:
    """The steps of EM, for one dataset and one set of options."""

    def __init__(self, data: Matrix, options: GmmOptions) -> None:
        self.data, self.options, self.kind = data, options, options.covariance
        points = data.points()
        self.em, self.summary = points.em(), points.summary
        self.max_cancellation = _MAX_CANCELLATION[points.rows.itemsize]
        self.given_start = isinstance(options.init, GmmStart)
        self.n_init = options.n_runs(data.n_rows, data.n_features)
        self.best: _EmRun | None = None

        self.scales = ColumnScales(points, is_shared=self.kind == "spherical")
        if options.regularization is None:
            self.ridge, self.rounding_share = _RIDGE_SHARE * self.scales.local_variances, _ROUNDING_SHARE
        else:
            self.ridge, self.rounding_share = np.full(data.n_features, options.regularization), 0.0

    def starts(self, progress: Progress) -> Iterator[tuple[GmmStart, Array, Progress]]:
        """Each start, the column variances that go with it, and the progress of its run."""
        init, k, seed = self.options.init, self.options.k, self.options.seed
        if isinstance(init, GmmStart):
            yield checked_start(init, self.kind, k, self.data.n_features), self.scales.variances, progress
            return
        if init == "kmeans":
            starts = KMeansStarts(self.data, self.scales, k, self.n_init, seed, progress)
            for centers, variances, report in starts.draw(self._pooled_variances):
                yield GmmStart(centers), variances, report
            return
        seeding = _seeding(self.options, init, self.n_init)
        drawn = kmeans_centers(self.data, seeding, lambda _, fraction: progress("start", fraction))
        for index, centers in enumerate(drawn):
            yield GmmStart(centers), self.scales.variances, progress_of_part(progress, index, self.n_init)

    def run(self, start: GmmStart, variances: Array, progress: Progress) -> None:
        """Run EM from this start, and keep the result if it is the best so far."""
        model, previous = self._first_model(start, variances), -math.inf
        n_iter, converged = 0, False
        while n_iter < self.options.max_iter and not converged:
            progress("iterate", n_iter / self.options.max_iter)
            model, log_likelihood = self._step(model.gaussians())
            converged = abs(log_likelihood - previous) < self.options.tol * self.data.n_rows
            if (
                self.best
                and log_likelihood + _PATIENCE * abs(log_likelihood - previous)
                < self.best.penalized_likelihood
            ):
                return
            n_iter, previous = n_iter + 1, log_likelihood
        posteriors = self.em.posteriors(model.gaussians())
        if not math.isfinite(posteriors.log_likelihood):
            raise np.linalg.LinAlgError("the likelihood is not finite")
        n_flat = self._count_flat_directions(model)
        run = _EmRun(model, posteriors, n_iter, converged, n_flat, self._inflation(model, n_flat))
        if (
            self.best is None
            or run.penalized_likelihood
            > self.best.penalized_likelihood + _LEAST_IMPROVEMENT * self.data.n_rows
        ):
            self.best = run

    def to_fit(self, run: _EmRun) -> GmmFit:
        """Number the components for the user, and add the scores."""
        k, (n_rows, n_features) = self.options.k, self.data.rows.shape
        sizes = np.bincount(run.posteriors.labels, minlength=k)
        order = cluster_order(sizes, given_start=self.given_start)
        covariances = run.model.covariances if self.kind == "tied" else run.model.covariances[order]
        model = GmmModel(self.kind, run.model.weights[order], run.model.means[order], covariances)
        posteriors = run.posteriors
        # Labelling again with the final numbering settles ties as a later prediction will.
        if self.options.probabilities or (order != np.arange(k)).any():
            posteriors = predict_gmm(self.data, model, probabilities=self.options.probabilities)
            sizes = np.bincount(posteriors.labels, minlength=k)
        deviance = -2 * posteriors.log_likelihood
        n_parameters = cov.count_parameters(self.kind, k, n_features)
        return GmmFit(
            model=model,
            labels=posteriors.labels,
            sizes=sizes,
            probabilities=posteriors.probabilities,
            log_likelihood=posteriors.log_likelihood,
            bic=deviance + n_parameters * math.log(n_rows),
            aic=deviance + 2 * n_parameters,
            n_iter=run.n_iter,
            converged=run.converged,
            collapsed=np.flatnonzero(run.n_flat[order]).tolist(),
            inflation=run.inflation,
        )

    def _first_model(self, start: GmmStart, variances: Array) -> GmmModel:
        k = len(start.means)
        weights = np.full(k, 1 / k) if start.weights is None else start.weights
        if start.covariances is not None:
            return GmmModel(self.kind, weights, start.means, start.covariances)
        spreads = np.array([cov.from_variances(self.kind, variances)] * k)
        model = GmmModel(self.kind, weights, start.means, cov.constrain(self.kind, spreads, weights))
        if self.options.init != "kmeans":
            return model
        # Under equal Gaussians with k-means' scales, a row's likeliest component is its nearest centre.
        # A constant term would only round away the small distances.
        nearest = replace(model.gaussians(), log_scales=np.zeros(k))
        return self._step(nearest, hard=True)[0]

    def _step(self, gaussians: Gaussians, *, hard: bool = False) -> tuple[GmmModel, float]:
        """One E and M step. Returns the new model and the old one's log-likelihood."""
        origins = gaussians.means
        for _ in range(_MAX_PASSES_PER_STEP):
            moments = self.em.moments(gaussians, origins, hard=hard)
            if not math.isfinite(moments.log_likelihood):
                raise np.linalg.LinAlgError("the likelihood is not finite")
            steps, spreads = _centered(moments)
            origins = np.clip(origins + steps, self.summary.low, self.summary.high)
            if (steps**2 <= self.max_cancellation * (cov.variances_of(spreads) + self.ridge)).all():
                break
        mass = np.maximum(moments.mass, _MIN_MASS)
        weights = mass / mass.sum()
        variances = cov.variances_of(spreads)
        variances += self.ridge + self.rounding_share * variances
        covariances = cov.constrain(self.kind, spreads, weights)
        return GmmModel(self.kind, weights, origins, covariances), moments.log_likelihood

    def _pooled_variances(self) -> Array | None:
        """Each column's variance within the components of the best run so far."""
        if self.best is None:
            return None
        model = self.best.model
        variances = cov.variances_of(cov.per_component(self.kind, model.covariances, *model.means.shape))
        return np.asarray((model.weights[:, None] * variances).sum(axis=0))

    def _count_flat_directions(self, model: GmmModel) -> Array:
        """For each component, the directions in which its variance is at most twice the ridge."""
        k, d = model.means.shape
        if not self.ridge.all():
            return np.zeros(k, np.int64)
        spreads = cov.per_component(self.kind, model.covariances, k, d)[: 1 if self.kind == "tied" else k]
        # A constant column is uncorrelated with the others, and is as flat in every fit.
        ridges = (self.ridge + self.rounding_share * cov.variances_of(spreads)) * self.scales.varies
        return np.broadcast_to(cov.count_directions_below(spreads, 2 * ridges), k)

    def _inflation(self, model: GmmModel, n_flat: Array) -> float:
        """The log-likelihood that components owe to being narrower than the rows can show.

        A discrete column's levels count as rounded values. Any direction that is still flat counts as if it
        were as wide as a column is locally.
        """
        scales, rows = self.scales, model.weights * self.data.n_rows
        per_row, still_flat = np.zeros(len(rows)), n_flat
        if scales.rounding_variances.any():
            rounding = cov.from_variances(self.kind, scales.rounding_variances)
            widened = replace(model, covariances=model.covariances + rounding)
            still_flat = self._count_flat_directions(widened)
            # Rows lie at the very mean in a flat direction, which spares them 1/2 each.
            per_row = (
                model.gaussians().log_scales - widened.gaussians().log_scales + (n_flat - still_flat) / 2
            )
        if still_flat.any():
            per_direction = np.logaddexp(0, np.log(scales.local_variances) - np.log(self.ridge)) / 2
            # A component with too few rows to span its covariance is too thin in every direction.
            d = scales.varies.sum()
            is_unsupported = (self.kind == "full") & (rows.round() <= d) & (still_flat > 0)
            per_row += per_direction[scales.varies].mean() * np.where(is_unsupported, d, still_flat)
        return float((rows * per_row).sum())


def _centered(moments: Moments) -> tuple[Array, Array]:
    """Each component's step from its origin to its mean, and its covariance about that mean.

    Full covariances take the place of `moments.second`.
    """
    per_row = np.where(moments.mass < _MIN_MASS, 0.0, 1 / np.maximum(moments.mass, _MIN_MASS))[:, None]
    steps, spreads = moments.first * per_row, moments.second
    if spreads.ndim == 2:
        return steps, np.maximum(spreads * per_row - steps**2, 0)
    batch = max(1, _BATCH_BYTES // spreads[0].nbytes)
    for start in range(0, len(spreads), batch):
        part = slice(start, start + batch)
        spreads[part] *= per_row[part, :, None]
        spreads[part] -= np.einsum("ki,kj->kij", steps[part], steps[part])
    return steps, spreads
