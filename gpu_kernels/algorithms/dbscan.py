"""DBSCAN, in memory that does not depend on eps."""

from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.neighbors import check_neighbor_count, index_and_queries, neighbors_of
from gpu_kernels.algorithms.numbering import NOISE, number_by_size
from gpu_kernels.algorithms.pair_costs import (
    copy_bytes,
    index_cost,
    points_cost,
    search_against_cost,
    search_cost,
)
from gpu_kernels.algorithms.spanning_tree import boruvka_cost
from gpu_kernels.algorithms.suggested_eps import Caveat, suggest_eps
from gpu_kernels.common import Array, InputError, Progress, no_progress, row_blocks
from gpu_kernels.interface.neighbors import NO_ROW, NeighborLists
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric

_BYTES_PER_ROW = 30
_SUGGESTION_BYTES_PER_ROW = 60


@dataclass(frozen=True)
class DbscanOptions:
    """The options of `dbscan`.

    Parameters
    ----------
    eps : float, optional
        The radius of a neighbourhood. By default one is suggested from the data.
    min_samples : int, default 5
        The rows within `eps` that make a core row, itself included.
    metric : Metric, default Euclidean
    """

    eps: float | None = None
    min_samples: int = 5
    metric: Metric = field(default_factory=Metric)

    def __post_init__(self) -> None:
        if self.eps is not None:
            _require_eps(self.eps)
        check_neighbor_count("min_samples", self.min_samples)

    def check_rows(self, n_rows: int) -> None:
        if self.eps is None:  # With eps given, too few rows are simply all noise.
            check_neighbor_count("min_samples", self.min_samples, n_rows)

    def cost(self, shape: Shape) -> Cost:
        n_rows, metric, k = shape.n_rows, self.metric, min(self.min_samples, shape.n_rows)
        index, search = index_cost(shape, metric), search_cost(shape, metric, n_rows, k)
        # Counting and uniting keep no lists, but any row may be a border row, which has one.
        fit = Cost(
            search.memory + _BYTES_PER_ROW * n_rows, work=2 * search_cost(shape, metric, n_rows, 1).work
        )
        if self.eps is None:
            tree = boruvka_cost(shape, metric) + Cost(
                _SUGGESTION_BYTES_PER_ROW * n_rows, work=10_000 * n_rows
            )
            fit = fit.then(search).then(tree) + Cost(copy_bytes(shape, metric) + index.memory // 2)
        return points_cost(shape, metric) + index + fit + Cost(steps=20)


@dataclass(frozen=True)
class DbscanFit:
    labels: Array  # int32: clusters by falling size, and -1 for noise
    core: Array  # bool
    sizes: Array
    n_noise: int
    eps: float
    k_distances: Array | None  # ascending; there only if eps was suggested
    caveat: Caveat | None = None  # about a suggested eps


def dbscan(data: Matrix, options: DbscanOptions, progress: Progress = no_progress) -> DbscanFit:
    """Find dense regions of any shape, and label the other rows as noise.

    A border row joins its nearest core row. Of core rows equally near, that is the first by value, so the
    order of the rows does not matter.

    Parameters
    ----------
    data : Matrix
    options : DbscanOptions
    progress : callable, optional

    Returns
    -------
    DbscanFit

    References
    ----------
    Ester, Kriegel, Sander and Xu (1996). A density-based algorithm for discovering clusters. KDD.

    Examples
    --------
    >>> dbscan(Matrix([[0], [1], [9]], open_cpu()), DbscanOptions(eps=1, min_samples=2)).labels.tolist()
    [0, 0, -1]
    """
    options.check_rows(data.n_rows)
    eps, min_samples, metric = options.eps, options.min_samples, options.metric
    neighbors, curve, caveat = neighbors_of(data, metric), None, None
    if eps is None:
        eps, caveat, k_distances = suggest_eps(data, metric, neighbors, min_samples, progress)
        curve, core = np.sort(k_distances), (k_distances <= eps) | (min_samples == 1)
        may_border = ~core
    elif min_samples > data.n_rows:
        core = may_border = np.zeros(data.n_rows, bool)
    else:
        counts = neighbors.count_within(eps, min_samples, progress)
        core = counts >= min_samples
        may_border = ~core & (counts > 1)

    sets = neighbors.unite_within(eps, core, progress)
    if core.any() and may_border.any():
        # A border row has at most this many other rows within eps, so its list holds every tie.
        for found in neighbors.nearest_members(eps, core, may_border, max(min_samples - 2, 1), progress):
            for block in row_blocks(found.rows):
                _join_nearest(sets, NeighborLists(*(part[block] for part in found)), data.rows)
    labels, sizes = number_by_size(sets)
    return DbscanFit(labels, core, sizes, int(np.count_nonzero(labels < 0)), float(eps), curve, caveat)


def _join_nearest(sets: Array, found: NeighborLists, rows: Array) -> None:
    """Put each query in the set of its nearest listed row, if it has one."""
    slots, entries = np.nonzero(found.rows != NO_ROW)
    listed, distances = found.rows[slots, entries], found.distances[slots, entries]
    least = np.full(len(found.queries), np.inf)
    np.minimum.at(least, slots, distances)
    is_nearest = distances == least[slots]
    queries, listed = found.queries[slots[is_nearest]], listed[is_nearest]
    sets[queries] = sets[listed]

    is_contested = np.isin(queries, queries[sets[queries] != sets[listed]])
    order = np.flatnonzero(is_contested)[_order_by_value(rows[listed[is_contested]])]
    firsts = order[np.unique(queries[order], return_index=True)[1]]
    sets[queries[firsts]] = sets[listed[firsts]]


def _order_by_value(rows: Array) -> Array:
    """By the first column, then the second, and so on. The later ones are read only where the first ties."""
    order = rows[:, 0].argsort()
    repeats = np.flatnonzero(np.diff(rows[order, 0]) == 0)
    tied = np.union1d(repeats, repeats + 1)
    order[tied] = order[tied][np.lexsort(rows[order[tied]].T[::-1])]
    return order


def predict_dbscan(
    data: Matrix,
    labels: Array,
    core: Array,
    eps: float,
    others: Array,
    metric: Metric,
    *,
    ties_by_value: bool = True,
    progress: Progress = no_progress,
) -> Array:
    """Give each row of `others` the label of its nearest core row of `data` within `eps`, or else -1.

    Ties are settled as in `dbscan`. Without `ties_by_value` they go to the lowest row, as in fits of 0.2.0.
    """
    _require_eps(eps)
    predicted, members = np.full(len(others), NOISE, np.int32), np.flatnonzero(core)
    if not len(members):
        return predicted
    if ties_by_value:
        members = members[_order_by_value(data.rows[members])]
    core_rows, core_labels = Matrix(data.rows[members], data.backend, basis=data.rows), labels[members]
    neighbors, queries = index_and_queries(core_rows, others, metric)
    for found in neighbors.nearest(1, queries, progress):
        is_near = found.distances[:, 0] <= eps
        predicted[found.queries[is_near]] = core_labels[found.rows[is_near, 0]]
    return predicted


def predict_dbscan_cost(core: Shape, metric: Metric, n_others: int) -> Cost:
    """`core` is the shape of the core rows alone."""
    ordering = Cost(core.n_cells * core.dtype.itemsize + 40 * core.n_rows, work=2000 * core.n_rows)
    return ordering + search_against_cost(core, metric, n_others, 1)


def _require_eps(eps: object) -> None:
    if not (isinstance(eps, Real) and 0 <= float(eps) < np.inf):
        raise InputError("invalid_eps", f"eps is {eps}; it must be a finite number, and not negative.")
