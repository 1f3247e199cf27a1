"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996), in memory that does not depend on eps."""

from dataclasses import dataclass

import numpy as np

from gpu_kernels.algorithms.neighbors import (
    check_neighbor_count,
    kth_distances,
    nearest_batches,
    neighbors_of,
    search_bytes,
)
from gpu_kernels.algorithms.numbering import NOISE, number_by_size
from gpu_kernels.common import Array, InputError, Progress, no_progress
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric

_BYTES_PER_ROW = 48
# The sparsest rows are left off the curve's chord, or one far outlier would move the knee up to itself.
_KNEE_SHARE = 0.99


@dataclass(frozen=True)
class DbscanFit:
    labels: Array  # int32: clusters by falling size, and -1 for noise
    core: Array  # bool
    sizes: Array
    n_noise: int
    eps: float
    k_distances: Array | None  # ascending; there only if eps was suggested from it


def dbscan(
    data: Matrix,
    metric: Metric,
    eps: float | None = None,
    min_samples: int = 5,
    *,
    progress: Progress = no_progress,
) -> DbscanFit:
    """A core row has `min_samples` rows within `eps`, itself included. Any other joins its nearest core row.

    Without `eps`, it is taken from the knee of the sorted distances to each row's `min_samples`th nearest.
    """
    check_dbscan(data.n_rows, eps, min_samples)
    core, sets, eps, curve = _search(data, metric, eps, min_samples, progress)
    labels, sizes = number_by_size(sets)
    return DbscanFit(labels, core, sizes, int(np.count_nonzero(labels < 0)), float(eps), curve)


def _search(
    data: Matrix, metric: Metric, eps: float | None, min_samples: int, progress: Progress
) -> tuple[Array, Array, float, Array | None]:
    """Returns the core rows, each row's set, eps, and the curve that eps was taken from."""
    from gpu_kernels.host.sets import join_neighbors

    neighbors, curve = neighbors_of(data, metric), None
    if eps is None:
        # A row's first neighbour is itself, which says nothing about density.
        distances = kth_distances(neighbors, data.n_rows, min(max(min_samples, 2), data.n_rows), progress)
        curve = np.sort(distances)
        eps = suggest_eps(curve)
        core = (distances <= eps) | (min_samples == 1)
        may_border = ~core
    elif min_samples > data.n_rows:
        core = may_border = np.zeros(data.n_rows, bool)
    else:
        counts = neighbors.count_within(eps, min_samples, progress)
        core = counts >= min_samples
        may_border = ~core & (counts > 1)

    sets = neighbors.unite_within(eps, core, progress)
    for found in neighbors.nearest_member(eps, core, may_border, progress) if core.any() else ():
        join_neighbors(sets, found.queries, found.rows)
    return core, sets, eps, curve


def predict_dbscan(
    data: Matrix,
    labels: Array,
    core: Array,
    eps: float,
    others: Array,
    metric: Metric,
    *,
    progress: Progress = no_progress,
) -> Array:
    """Give each row of `others` the label of its nearest core row of `data` within `eps`, or else -1."""
    predicted = np.full(len(others), NOISE, np.int32)
    if not core.any():
        return predicted
    core_rows, core_labels = Matrix(data.rows[core], data.backend, basis=data.rows), labels[core]
    for found in nearest_batches(core_rows, others, metric, 1, progress):
        is_near = found.distances[:, 0] <= eps
        predicted[found.queries[is_near]] = core_labels[found.rows[is_near, 0]]
    return predicted


def suggest_eps(curve: Array) -> float:
    """The point of the ascending k-distance curve that lies farthest below its chord.

    It is 0 only if the whole curve is: every row then has enough copies to be a core row.
    """
    rising = curve[np.searchsorted(curve, 0, side="right") :]
    if not len(rising):
        return 0.0
    kept = rising[: int(np.ceil(len(rising) * _KNEE_SHARE))]
    chord = np.linspace(kept[0], kept[-1], len(kept))
    return float(kept[np.argmax(chord - kept)])


def check_dbscan(n_rows: int, eps: float | None, min_samples: int) -> None:
    if eps is not None and not 0 <= eps < np.inf:
        raise InputError("invalid_eps", f"eps is {eps}; it must be finite and not negative.")
    if min_samples < 1 or eps is None:  # With eps given, too few rows are simply all noise.
        check_neighbor_count("min_samples", min_samples, n_rows)


def dbscan_bytes(n_rows: int, n_features: int, eps: float | None, min_samples: int) -> int:
    """Peak host bytes, beyond the rows themselves."""
    k = max(min_samples, 2) if eps is None else 1
    return search_bytes(n_rows, n_features, n_rows, k) + n_rows * _BYTES_PER_ROW
