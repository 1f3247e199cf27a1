"""k-medoids under any metric, by FasterPAM's swaps (Schubert and Rousseeuw, 2021) weighed in batches."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, TypeAlias, get_args

import numpy as np

from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.medoid_search import (
    CANDIDATES_PER_MEDOID,
    MedoidSet,
    assign_rows,
    choose_medoids,
    faster_pam,
    fixed_progress,
    pam,
)
from gpu_kernels.algorithms.numbering import cluster_order
from gpu_kernels.algorithms.pair_costs import (
    MAX_TILE_BYTES,
    pair_itemsize,
    pairs_work,
    points_cost,
    reduction_of,
    tile_bytes,
)
from gpu_kernels.algorithms.starts import check_restarts, default_n_init, require_enough_rows
from gpu_kernels.common import (
    Array,
    InputError,
    Progress,
    no_progress,
    progress_of_part,
)
from gpu_kernels.interface.center_routes import default_threads
from gpu_kernels.interface.medoids import Medoids, stored_matrix_bytes
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric
from gpu_kernels.row_transforms import RowTransform

MedoidStart: TypeAlias = Literal["kmeans++", "sample"]

# PAM weighs all pairs about 2k times. It joins the restarts while k n² is at most this.
_MAX_PAM_WORK = 125_000_000
_BYTES_PER_ROW = 150  # A few `TwoNearest`, and the search's bookkeeping.
_BATCH_ROWS = 256  # of candidates
_TYPICAL_SWEEPS, _TYPICAL_BATCHES = 3, 8


@dataclass(frozen=True)
class KMedoidsOptions:
    """The options of `kmedoids`.

    Parameters
    ----------
    k : int
        The number of clusters.
    metric : Metric
    init : {"kmeans++", "sample"} or array of k row numbers
    n_init : int, optional
        The number of restarts. By default 10 up to 10,000 rows, and 1 beyond.
    seed : int
    """

    k: int
    metric: Metric = field(default_factory=Metric)
    init: MedoidStart | Array = "kmeans++"
    n_init: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_restarts(self.k, self.n_init, self.seed)
        if isinstance(self.init, str):
            if self.init not in get_args(MedoidStart):
                message = f"A medoid is a row, so init is kmeans++, sample or given rows, not {self.init}."
                raise InputError("invalid_init", message)
            return
        rows = np.asarray(self.init)
        if rows.shape != (self.k,) or rows.dtype.kind not in "iu" or len(np.unique(rows)) < self.k:
            raise InputError("invalid_init", f"The start needs {self.k} different row numbers.")

    def n_runs(self, n_rows: int, n_features: int) -> int:
        """`n_init`, or its default for a table of this shape."""
        return (self.n_init or default_n_init(n_rows)) if isinstance(self.init, str) else 1

    def adds_pam(self, n_rows: int) -> bool:
        return isinstance(self.init, str) and self.k * n_rows**2 <= _MAX_PAM_WORK

    def cost(self, shape: Shape) -> Cost:
        (n_rows, d, dtype), k, metric = shape, self.k, self.metric
        reduction = reduction_of(metric)
        # Narrow rows may be widened for their range, and then keep a float64 matrix if that fits.
        matrix = max(
            stored_matrix_bytes(n_rows, d, size, reduction, k) for size in (8, pair_itemsize(shape, metric))
        )
        n_candidates = min(
            n_rows, max(_BATCH_ROWS, CANDIDATES_PER_MEDOID * k, n_rows * self.adds_pam(n_rows))
        )
        candidates = 0 if matrix else 2 * n_candidates * d * pair_itemsize(shape, metric)
        stored = k * (d * dtype.itemsize + 16)
        memory = tile_bytes(shape, metric) + matrix + candidates + n_rows * _BYTES_PER_ROW + 2 * stored
        n_runs, measuring = self.n_runs(n_rows, d), pairs_work(1, shape, metric)
        n_sweeps, n_starts = (
            n_runs * _TYPICAL_SWEEPS + 2 * k * self.adds_pam(n_rows),
            n_runs + self.adds_pam(n_rows),
        )
        work = n_rows**2 * (measuring + 8 * n_sweeps if matrix else measuring * n_sweeps)
        work += n_starts * k * n_rows * (200 + _TYPICAL_BATCHES * measuring)
        steps = n_starts * (k + 2 * _TYPICAL_BATCHES) + 2 * n_sweeps * (1 + n_rows // n_candidates)
        scratch = 2 * MAX_TILE_BYTES * k * default_threads()  # A float64 sum for each medoid and lane.
        return points_cost(shape, metric) + Cost(memory + scratch, stored, work, steps)

    def predict_cost(self, shape: Shape) -> Cost:
        """The rows are copied, with the medoids after them."""
        joined = shape._replace(n_rows=shape.n_rows + self.k)
        copies = (joined.n_cells + 2 * self.k * shape.n_features) * shape.dtype.itemsize
        memory = copies + tile_bytes(joined, self.metric) + 40 * joined.n_rows
        work = pairs_work(shape.n_rows * (self.k + 40), shape, self.metric)
        return points_cost(joined, self.metric) + Cost(memory, work=work, steps=4)


@dataclass(frozen=True)
class KMedoidsModel:
    """All that `predict_kmedoids` needs."""

    metric: Metric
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


def kmedoids(data: Matrix, options: KMedoidsOptions, progress: Progress = no_progress) -> KMedoidsFit:
    """Split the rows into k clusters, each around one of its own rows.

    Parameters
    ----------
    data : Matrix
    options : KMedoidsOptions
    progress : callable, optional

    Returns
    -------
    KMedoidsFit
        The best restart, where no single swap helps. On small data with no given start, PAM makes one more
        run. Clusters follow a given start's order, otherwise falling size.

    References
    ----------
    Schubert and Rousseeuw (2021), Fast and eager k-medoids clustering.

    Examples
    --------
    >>> kmedoids(Matrix([[0], [1], [2], [9]], open_cpu()), KMedoidsOptions(k=2)).medoid_rows.tolist()
    [1, 3]
    """
    require_enough_rows(options.k, data.n_rows)
    given = np.asarray([] if isinstance(options.init, str) else options.init)
    if len(strays := given[(given < 0) | (given >= data.n_rows)]):
        message = f"The start names row {strays[0]}; rows run from 0 to {data.n_rows - 1}."
        raise InputError("invalid_init", message)
    metric = options.metric
    space = _open(data, metric)
    best = min(_runs(space, data, options, progress), key=lambda found: found.objective)

    given_start = not isinstance(options.init, str)
    if not given_start:  # Ties then go to the lowest row, whichever run found these medoids.
        best = assign_rows(space, np.sort(best.medoids), fixed_progress(progress, 1))
    labels = best.nearest.labels
    sizes = np.bincount(labels)
    order = cluster_order(sizes, given_start=given_start)
    numbering = order.argsort().astype(np.int32)
    basis = data.rows if metric.row_transform in (RowTransform.ZSCORE, RowTransform.WHITE) else None
    model = KMedoidsModel(metric, data.rows[best.medoids[order]], numbering, basis)
    return KMedoidsFit(model, best.medoids[order], numbering[labels], sizes[order], best.objective)


def predict_kmedoids(data: Matrix, model: KMedoidsModel, progress: Progress = no_progress) -> Array:
    """Label each row with its nearest medoid, under the metric of the fit.

    Under a given dissimilarity matrix, only that matrix's own rows can be placed.
    """
    k, n_features = model.medoids.shape
    data.require_model_width(n_features)
    joined = Matrix(np.concatenate([data.rows, model.medoids[model.tie_order]]), data.backend, model.basis)
    nearest = _open(joined, model.metric).nearest(data.n_rows + np.arange(k), progress)
    return np.asarray(model.tie_order[nearest.labels[: data.n_rows]], np.int32)


def _open(data: Matrix, metric: Metric) -> Medoids:
    return data.points_for_pairs(metric).medoids(metric.distance_kernel(data.n_features))


def _runs(space: Medoids, data: Matrix, options: KMedoidsOptions, progress: Progress) -> Iterator[MedoidSet]:
    n_rows, k, rng = data.n_rows, options.k, np.random.default_rng(options.seed)
    n_init = options.n_runs(n_rows, data.n_features)
    n_runs = n_init + options.adds_pam(n_rows)
    for run in range(n_runs):
        report = progress_of_part(progress, run, n_runs)
        if run == n_init:
            yield pam(space, n_rows, k, fixed_progress(report, 0))
        else:
            start = _start(space, n_rows, options, rng, fixed_progress(report, 0))
            yield faster_pam(space, start, rng, report)


def _start(
    space: Medoids, n_rows: int, options: KMedoidsOptions, rng: np.random.Generator, progress: Progress
) -> MedoidSet:
    if isinstance(options.init, str):
        return choose_medoids(space, n_rows, options.k, partial(_draw, options.init, rng), progress)
    given = assign_rows(space, np.array(options.init, np.int64), progress)
    has_copies = not given.nearest.second[given.medoids].all()
    return (
        choose_medoids(space, n_rows, options.k, partial(_follow, given.medoids), progress)
        if has_copies
        else given
    )


def _draw(method: str, rng: np.random.Generator, count: int, gaps: Array) -> int:
    """A row unlike the medoids so far; under k-means++, with odds in proportion to its cost."""
    running = np.cumsum(gaps if method == "kmeans++" else gaps > 0)
    return int(np.searchsorted(running, (1 - rng.random()) * running[-1]))


def _follow(rows: Array, count: int, gaps: Array) -> int:
    """The user's row. A copy of an earlier one would have no cluster, so the farthest row stands in."""
    return int(rows[count] if gaps[rows[count]] > 0 else gaps.argmax())
