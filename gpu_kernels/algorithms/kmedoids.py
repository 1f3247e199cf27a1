"""k-medoids under any metric, by FasterPAM's swaps (Schubert and Rousseeuw, 2021) weighed in batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.algorithms.medoid_search import Solution, assign_rows, faster_pam, grow, pam, stalled
from gpu_kernels.algorithms.numbering import cluster_order
from gpu_kernels.algorithms.starts import default_n_init, require_enough_rows
from gpu_kernels.common import (
    Array,
    InputError,
    Progress,
    no_progress,
    padding_bytes,
    progress_of_part,
    require_count,
)
from gpu_kernels.interface.medoids import Medoids, stored_matrix_bytes
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric, Reduction
from gpu_kernels.row_transforms import RowTransform

MedoidStart: TypeAlias = Literal["kmeans++", "sample"]

# PAM weighs all pairs about 2k times. It joins the restarts while k n² is at most this.
_MAX_PAM_WORK = 125_000_000
_BYTES_PER_ROW = 200  # A few `TwoNearest`, and the search's bookkeeping.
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
        best = assign_rows(space, np.sort(best.medoids), stalled(progress, 1))
    labels = best.nearest.labels
    sizes = np.bincount(labels)
    order = cluster_order(sizes, given_start=given_start)
    numbering = order.argsort().astype(np.int32)
    basis = data.rows if metric.row_transform in (RowTransform.ZSCORE, RowTransform.WHITE) else None
    model = KMedoidsModel(data.rows[best.medoids[order]], numbering, basis)
    return KMedoidsFit(model, best.medoids[order], numbering[labels], sizes[order], best.objective)


def predict_kmedoids(
    data: Matrix, metric: Metric, model: KMedoidsModel, progress: Progress = no_progress
) -> Array:
    """Label each row with its nearest medoid, under the metric of the fit.

    Under a given dissimilarity matrix, only that matrix's own rows can be placed.
    """
    k, n_features = model.medoids.shape
    data.require_model_width(n_features)
    joined = Matrix(np.concatenate([data.rows, model.medoids[model.tie_order]]), data.backend, model.basis)
    nearest = _open(joined, metric).nearest(data.n_rows + np.arange(k), progress)
    return np.asarray(model.tie_order[nearest.labels[: data.n_rows]], np.int32)


def check_kmedoids(n_rows: int, options: KMedoidsOptions) -> None:
    """Raise an `InputError` for options that no table of `n_rows` could satisfy."""
    require_enough_rows(options.k, n_rows)
    require_count("k", options.k, 1)
    require_count("seed", options.seed, 0)
    if options.n_init is not None:
        require_count("n_init", options.n_init, 1)
    if isinstance(options.init, str):
        if options.init not in get_args(MedoidStart):
            message = f"A medoid is a row, so init is kmeans++, sample or given rows, not {options.init}."
            raise InputError("invalid_init", message)
        return
    rows = np.asarray(options.init)
    if rows.shape != (options.k,) or rows.dtype.kind not in "iu" or len(set(rows.tolist())) < options.k:
        raise InputError("invalid_init", f"The start needs {options.k} different row numbers.")
    if len(strays := rows[(rows < 0) | (rows >= n_rows)]):
        raise InputError("invalid_init", f"The start names row {strays[0]}; rows run from 0 to {n_rows - 1}.")


def kmedoids_bytes(n_rows: int, n_features: int, k: int, dtype: DTypeLike, metric: Metric) -> int:
    """Peak host bytes beyond the rows. The metric need not be fitted yet."""
    reduction = (
        metric.distance_kernel(n_features).reduction if metric.has_coordinates else Reduction.LOOKUP
    )  # Gower is kept alike.
    # Narrow rows may be widened for their metric, and then keep a float64 matrix if that fits.
    itemsizes = {8, max(4, np.dtype(dtype).itemsize)}
    matrix = max(stored_matrix_bytes(n_rows, n_features, itemsize, reduction, k) for itemsize in itemsizes)
    n_copies = 6  # transformed; as strips and as tiles; candidates, likewise; medoids
    per_row = n_copies * n_features * 8 + _BYTES_PER_ROW
    return matrix + n_rows * per_row + k * _BYTES_PER_MEDOID + padding_bytes(n_features)


def _open(data: Matrix, metric: Metric) -> Medoids:
    return data.points_for_pairs(metric).medoids(metric.distance_kernel(data.n_features))


def _runs(space: Medoids, n_rows: int, options: KMedoidsOptions, progress: Progress) -> Iterator[Solution]:
    k, init, rng = options.k, options.init, np.random.default_rng(options.seed)
    is_drawn = isinstance(init, str)
    n_init = (options.n_init or default_n_init(n_rows, given_start=False)) if is_drawn else 1
    n_runs = n_init + (is_drawn and k * n_rows**2 <= _MAX_PAM_WORK)
    for run in range(n_runs):
        report = progress_of_part(progress, run, n_runs)
        if run == n_init:
            yield pam(space, n_rows, k, stalled(report, 0))
        else:
            start = _start(space, n_rows, options, rng, stalled(report, 0))
            yield faster_pam(space, start, rng, report)


def _start(
    space: Medoids, n_rows: int, options: KMedoidsOptions, rng: np.random.Generator, progress: Progress
) -> Solution:
    if isinstance(options.init, str):
        return grow(space, n_rows, options.k, partial(_draw, options.init, rng), progress)
    given = assign_rows(space, np.array(options.init, np.int64), progress)
    has_copies = not given.nearest.second[given.medoids].all()
    return grow(space, n_rows, options.k, partial(_follow, given.medoids), progress) if has_copies else given


def _draw(method: str, rng: np.random.Generator, count: int, gaps: Array) -> int:
    """A row unlike the medoids so far; under k-means++, with odds in proportion to its cost."""
    running = np.cumsum(gaps if method == "kmeans++" else gaps > 0)
    return int(np.searchsorted(running, (1 - rng.random()) * running[-1]))


def _follow(rows: Array, count: int, gaps: Array) -> int:
    """The user's row. A copy of an earlier one would have no cluster, so the farthest row stands in."""
    return int(rows[count] if gaps[rows[count]] > 0 else gaps.argmax())
