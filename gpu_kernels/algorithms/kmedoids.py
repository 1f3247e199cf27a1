"""k-medoids under any metric, by FasterPAM's swaps (Schubert and Rousseeuw, 2021) weighed in batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.algorithms.numbering import cluster_order
from gpu_kernels.algorithms.starts import default_n_init, require_enough_rows
from gpu_kernels.backends.interface.medoids import Medoids, Nearest, Swaps, stored_matrix_bytes
from gpu_kernels.common import Array, InputError, Progress, no_progress
from gpu_kernels.embeddings import Embedding
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Fold, Metric

MedoidStart: TypeAlias = Literal["kmeans++", "sample"]

# PAM weighs all pairs about 2k times. It joins the restarts while k n² is at most this.
_MAX_PAM_WORK = 125_000_000
# A change below this share of the objective is rounding.
_NEGLIGIBLE = 1e-13
# Relabelling the rows costs as much as weighing k candidates, so a batch holds several times k.
_CANDIDATES_PER_MEDOID = 4
_SHORTLIST_SHARE = 1 / 16
_BYTES_PER_ROW = 200  # A few `Nearest`, and the search's bookkeeping.
_BYTES_PER_MEDOID = 32_768  # A sum for each of 64 candidates on each of 64 threads.


@dataclass(frozen=True)
class KMedoidsOptions:
    k: int
    init: MedoidStart | Array = "kmeans++"  # or k row numbers
    n_init: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class KMedoidsModel:
    """All that `predict_kmedoids` needs besides the metric."""

    medoids: Array  # (k, d): the medoids' rows
    tie_order: Array  # a row equally near several medoids joins the one that comes first here
    basis: Array | None  # the fitted rows, if the metric scales columns by their statistics


@dataclass(frozen=True)
class KMedoidsFit:
    model: KMedoidsModel
    medoid_rows: Array
    labels: Array
    sizes: Array
    objective: float  # each row's distance to its medoid, summed


class _Solution(NamedTuple):
    medoids: Array
    nearest: Nearest
    objective: float


def kmedoids(
    data: Matrix, metric: Metric, options: KMedoidsOptions, progress: Progress = no_progress
) -> KMedoidsFit:
    """Return the best of `n_init` runs, each ending where no single swap helps.

    On small data with no given start, PAM makes one more run. Clusters follow a given start's order,
    otherwise falling size.
    """
    check_kmedoids(data.n_rows, options)
    space = _open(data, metric)
    best = min(_runs(space, data.n_rows, options, progress), key=lambda solution: solution.objective)

    given_start = not isinstance(options.init, str)
    if not given_start:  # Ties then go to the lowest row, whichever run found these medoids.
        best = _solution(space, np.sort(best.medoids), _stalled(progress, 1))
    labels = best.nearest.labels
    sizes = np.bincount(labels)
    order = cluster_order(sizes, given_start=given_start)
    numbering = np.argsort(order).astype(np.int32)
    basis = data.rows if metric.embedding in (Embedding.ZSCORE, Embedding.WHITE) else None
    model = KMedoidsModel(data.rows[best.medoids[order]], numbering, basis)
    return KMedoidsFit(model, best.medoids[order], numbering[labels], sizes[order], best.objective)


def predict_kmedoids(
    data: Matrix, metric: Metric, model: KMedoidsModel, progress: Progress = no_progress
) -> Array:
    """Label each row with its nearest medoid, under the metric of the fit.

    Under a given dissimilarity matrix, only that matrix's own rows can be placed.
    """
    k, n_features = model.medoids.shape
    if data.n_features != n_features:
        raise InputError(
            "width_mismatch", f"The model has {n_features} columns and the data {data.n_features}."
        )
    joined = Matrix(np.concatenate([data.rows, model.medoids[model.tie_order]]), data.backend, model.basis)
    nearest = _open(joined, metric).nearest(data.n_rows + np.arange(k), progress)
    return np.asarray(model.tie_order[nearest.labels[: data.n_rows]], np.int32)


def check_kmedoids(n_rows: int, options: KMedoidsOptions) -> None:
    """Raise an `InputError` for options that no table of `n_rows` could satisfy."""
    require_enough_rows(options.k, n_rows)
    if options.n_init is not None and options.n_init < 1:
        raise InputError("invalid_n_init", f"n_init is {options.n_init}; it must be at least 1.")
    if isinstance(options.init, str):
        if options.init not in get_args(MedoidStart):
            message = f"A medoid is a row, so init is kmeans++, sample or given rows, not {options.init}."
            raise InputError("invalid_init", message)
        return
    rows = np.asarray(options.init)
    if rows.shape != (options.k,) or rows.dtype.kind not in "iu" or len(np.unique(rows)) < options.k:
        raise InputError("invalid_init", f"The start needs {options.k} different row numbers.")
    if len(strays := rows[(rows < 0) | (rows >= n_rows)]):
        raise InputError("invalid_init", f"The start names row {strays[0]}; rows run from 0 to {n_rows - 1}.")


def kmedoids_bytes(n_rows: int, n_features: int, k: int, dtype: DTypeLike, metric: Metric) -> int:
    """Peak host bytes beyond the rows. The metric need not be fitted yet."""
    fold = metric.core(n_features).fold if metric.has_coordinates else Fold.LOOKUP  # Gower is kept alike.
    # Narrow rows may be widened for their metric, and then keep a float64 matrix if that fits.
    itemsizes = {8, max(4, np.dtype(dtype).itemsize)}
    matrix = max(stored_matrix_bytes(n_rows, n_features, itemsize, fold) for itemsize in itemsizes)
    n_copies = 6  # transformed, with two temporaries; as strips and as tiles; candidates
    return matrix + n_rows * (n_copies * n_features * 8 + _BYTES_PER_ROW) + k * _BYTES_PER_MEDOID


def _open(data: Matrix, metric: Metric) -> Medoids:
    return data.points_for_pairs(metric).medoids(metric.core(data.n_features))


def _runs(space: Medoids, n_rows: int, options: KMedoidsOptions, progress: Progress) -> Iterator[_Solution]:
    k, init, rng = options.k, options.init, np.random.default_rng(options.seed)
    is_drawn = isinstance(init, str)
    n_init = (options.n_init or default_n_init(n_rows, given_start=False)) if is_drawn else 1
    n_runs = n_init + (is_drawn and k * n_rows**2 <= _MAX_PAM_WORK)
    pick = partial(_draw, init, rng) if isinstance(init, str) else partial(_follow, init)
    for run in range(n_runs):

        def report(stage: str, fraction: float, run: int = run) -> None:
            progress(stage, (run + fraction) / n_runs)

        if run == n_init:
            yield _pam(space, n_rows, k, _stalled(report, 0))
        else:
            start = _grow(space, n_rows, k, pick, _stalled(report, 0))
            yield _search(space, start, rng, report)


def _stalled(progress: Progress, fraction: float) -> Progress:
    """For a backend's call, whose own fractions say little about the whole: it can still be cancelled."""
    return lambda *_: progress("iterate", fraction)


def _solution(space: Medoids, medoids: Array, progress: Progress) -> _Solution:
    nearest = space.nearest(medoids, progress)
    nearest.labels[medoids] = np.arange(len(medoids))  # Two may be 0 apart, and each needs a cluster.
    return _Solution(medoids, nearest, float(nearest.first.sum()))


# Starts


def _grow(
    space: Medoids, n_rows: int, k: int, pick: Callable[[int, Array], int], progress: Progress
) -> _Solution:
    """Choose medoids one by one. `pick` gets the count so far and each row's distance to them."""
    medoids, gaps = np.empty(k, np.int64), np.ones(n_rows)
    for count in range(k):
        if not gaps.any():
            message = f"k is {k}, but the data has only {count} distinct rows under this metric."
            raise InputError("too_few_distinct_rows", f"{message} Ask for fewer clusters.")
        medoids[count] = pick(count, gaps)
        to_newest = space.nearest(medoids[count : count + 1], progress).first
        gaps = np.minimum(gaps, to_newest) if count else to_newest
    return _solution(space, medoids, progress)


def _draw(method: str, rng: np.random.Generator, count: int, gaps: Array) -> int:
    """A row unlike the medoids so far; under k-means++, with odds in proportion to its cost."""
    running = np.cumsum(gaps if method == "kmeans++" else gaps > 0)
    return int(np.searchsorted(running, (1 - rng.random()) * running[-1]))


def _follow(rows: Array, count: int, gaps: Array) -> int:
    """The user's row. A copy of an earlier one would have no cluster, so the farthest row stands in."""
    return int(rows[count] if gaps[rows[count]] > 0 else gaps.argmax())


# Swaps


def _search(space: Medoids, solution: _Solution, rng: np.random.Generator, progress: Progress) -> _Solution:
    """Swap until every row has been weighed against the final medoids, and none helps.

    A sweep takes the rows that came closest to helping first. Between sweeps of all rows, sweeps of a
    shortlist settle the small moves, so that the next full one is likely to be the last.
    """
    n_rows, k = len(solution.nearest.labels), len(solution.medoids)
    batch_size = max(space.batch_size, _CANDIDATES_PER_MEDOID * k)
    shortlist_size = max(batch_size, int(_SHORTLIST_SHARE * n_rows))
    last_changes = np.zeros(n_rows)
    is_stale = np.ones(n_rows, bool)  # not weighed since the medoids last changed
    queue, n_weighed = rng.permutation(n_rows), 0
    while len(queue) and solution.objective > 0:
        for begin in range(0, len(queue), batch_size):
            report = _stalled(progress, n_weighed / (n_weighed + n_rows))
            candidates = queue[begin : begin + batch_size]
            swaps = space.best_swaps(solution.nearest, candidates, report)
            last_changes[candidates], is_stale[candidates] = swaps.changes, False
            n_weighed += len(candidates)
            if better := _swap(space, solution, candidates, swaps, k, report):
                solution, is_stale[:] = better, True
        by_promise = np.argsort(last_changes, kind="stable")
        if is_stale[by_promise[:shortlist_size]].any():
            by_promise = by_promise[:shortlist_size]
        queue = by_promise[is_stale[by_promise]]
    return solution


def _swap(
    space: Medoids, solution: _Solution, candidates: Array, swaps: Swaps, limit: int, progress: Progress
) -> _Solution | None:
    """Make up to `limit` of the helpful swaps at once. None means that not one helps."""
    helpful = np.flatnonzero(swaps.changes < -_NEGLIGIBLE * solution.objective)
    if not len(helpful):
        return None
    helpful = helpful[np.argsort(swaps.changes[helpful], kind="stable")]
    homes = solution.nearest.labels[candidates[helpful]]
    # Swaps in different clusters seldom interfere, so keep the best from each.
    helpful = helpful[_is_first(homes)][:limit]
    leavers = _distinct_leavers(solution.nearest, homes, swaps.changes[helpful], swaps.leavers[helpful])
    joiners, leavers = candidates[helpful][leavers >= 0], leavers[leavers >= 0]
    count = len(leavers)
    while count:
        medoids = solution.medoids.copy()
        medoids[leavers[:count]] = joiners[:count]
        trial = _solution(space, medoids, progress)
        # Several must beat the best one alone. The objective always falls, so the search cannot cycle.
        if trial.objective < solution.objective + (swaps.changes[helpful[0]] if count > 1 else 0):
            return trial
        count //= 2
    return None


def _distinct_leavers(nearest: Nearest, homes: Array, changes: Array, leavers: Array) -> Array:
    """Many candidates name the medoid that is least missed. Offer them the next ones; -1 if none pays."""
    if not len(late := np.flatnonzero(~_is_first(leavers))):
        return leavers
    removal_costs = np.bincount(nearest.labels, nearest.second - nearest.first)
    spare_costs = removal_costs.copy()
    spare_costs[leavers] = spare_costs[homes] = np.inf
    spares = np.argsort(spare_costs, kind="stable")[: len(late)]
    pays = changes[late] + np.maximum(spare_costs[spares] - removal_costs[leavers[late]], 0) < 0
    leavers[late] = np.where(pays, spares, -1)
    return leavers


def _is_first(values: Array) -> Array:
    is_first = np.zeros(len(values), bool)
    is_first[np.unique(values, return_index=True)[1]] = True
    return is_first


def _pam(space: Medoids, n_rows: int, k: int, progress: Progress) -> _Solution:
    """PAM (Kaufman and Rousseeuw, 1990): add medoids greedily, then make the best swap while one helps."""
    rows, one_cluster = np.arange(n_rows), np.zeros(n_rows, np.int32)

    def build(count: int, gaps: Array) -> int:
        # With a second medoid as near as the first, a swap loses nothing, and so weighs an addition.
        # From distance 0 with no second medoid, it weighs the sum of all distances.
        first, second = (gaps, gaps) if count else (np.zeros(n_rows), np.full(n_rows, np.inf))
        return int(space.best_swaps(Nearest(1, one_cluster, first, second), rows, progress).changes.argmin())

    solution = _grow(space, n_rows, k, build, progress)
    while better := _swap(
        space, solution, rows, space.best_swaps(solution.nearest, rows, progress), 1, progress
    ):
        solution = better
    return solution
