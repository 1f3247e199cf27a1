"""The k-nearest-neighbour classifier."""

from collections.abc import Iterator

import numpy as np

from gpu_kernels.algorithms.classes import checked_classes
from gpu_kernels.algorithms.duplicates import first_copies
from gpu_kernels.algorithms.neighbors import check_neighbor_count, nearest_batches, search_bytes
from gpu_kernels.common import Array, Progress, no_progress, require_count
from gpu_kernels.interface.neighbors import NeighborLists
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric

# Distances within this share of each other are tied. Equal gaps between decimals differ in their last bits.
_TIE_TOLERANCE = 1e-10
_LIST_GROWTH = 4
_TIE_ENTRIES_PER_ROW = 8  # Bounds the memory of the longer lists that ties need.


def knn(
    data: Matrix,
    classes: Array,
    metric: Metric,
    k: int = 5,
    *,
    others: Array | None = None,
    share_ties: bool = True,
    progress: Progress = no_progress,
) -> Array:
    """Return the commonest class among the k rows of `data` nearest to each row of `others`.

    `classes` holds a code from 0 for each row of `data`, and a tied vote goes to the lowest. Without `others`
    the rows of `data` are classified, each with a vote of its own. Rows tied for the kth place share the
    votes that are left, so the rows' order does not matter. Without `share_ties` the lowest rows take them.
    """
    from gpu_kernels.host.sets import commonest
    from gpu_kernels.host.votes import hinges_on_ties

    check_knn(data.n_rows, k)
    codes, class_of_row = checked_classes(classes, data.n_rows)
    n_spare = int(share_ties and k < data.n_rows)  # One more neighbour shows whether the kth is tied.
    batches = nearest_batches(data, others, metric, k + n_spare, progress)
    queries = data.rows if others is None else np.asarray(others)
    winners, is_tied = np.empty(len(queries), np.int64), np.zeros(len(queries), bool)
    for found in batches:  # A list's first row is its farthest.
        votes = class_of_row[found.rows]
        winners[found.queries] = leaders = commonest(np.ascontiguousarray(votes[:, n_spare:]), len(codes))
        if n_spare:
            is_tied[found.queries] = hinges_on_ties(votes, found.distances, leaders, _TIE_TOLERANCE)
    if is_tied.any():
        winners[is_tied] = _vote_with_ties(data, class_of_row, metric, k, queries[is_tied], progress)
    return np.asarray(codes[winners])


def _vote_with_ties(
    data: Matrix, classes: Array, metric: Metric, k: int, queries: Array, progress: Progress
) -> Array:
    """Lengthen each distinct query's list until it holds every row that is tied for the kth place."""
    from gpu_kernels.host.votes import shared_votes

    originals, n_classes = first_copies(queries), int(classes.max()) + 1
    winners, pending, length = np.empty(len(queries), np.int64), np.unique(originals), k + 1
    while len(pending):
        length = min(_LIST_GROWTH * length, data.n_rows)
        is_cut_short = np.zeros(len(pending), bool)
        height = max(1, _TIE_ENTRIES_PER_ROW * data.n_rows // length)
        for found in _lists(data, queries[pending], metric, length, height, progress):
            kth = np.partition(found.distances, k - 1)[:, k - 1, None]
            is_near = found.distances < kth * (1 - _TIE_TOLERANCE)
            is_tied = ~is_near & (found.distances <= kth * (1 + _TIE_TOLERANCE))
            winners[pending[found.queries]] = shared_votes(
                classes[found.rows], is_near, is_tied, k, n_classes
            )
            is_cut_short[found.queries] = is_tied[:, 0] & (length < data.n_rows)
        pending = pending[is_cut_short]
    return np.asarray(winners[originals])


def _lists(
    data: Matrix, queries: Array, metric: Metric, length: int, height: int, progress: Progress
) -> Iterator[NeighborLists]:
    """`nearest_batches` of at most `height` queries. Their number is unknown, so progress stands still."""
    for start in range(0, len(queries), height):
        part = queries[start : start + height]
        for found in nearest_batches(data, part, metric, length, lambda stage, _: progress(stage, 1)):
            yield found._replace(queries=start + found.queries)


def check_knn(n_rows: int, k: int) -> None:
    check_neighbor_count("k", k, n_rows)
    require_count("k", k, 1)


def knn_bytes(n_rows: int, n_features: int, k: int, n_others: int = 0) -> int:
    """Peak host bytes, beyond the two tables themselves."""
    n_queries = n_others or n_rows
    length = max(k + 1, _TIE_ENTRIES_PER_ROW * n_rows // n_queries + 1)
    tied_queries = (16 * n_features + 40) * n_queries
    return search_bytes(n_rows + n_others, n_features, n_queries, length) + 8 * n_rows + tied_queries
