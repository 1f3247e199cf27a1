"""The k-nearest-neighbour classifier."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from gpu_kernels.algorithms.classes import checked_classes
from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.duplicates import first_copies
from gpu_kernels.algorithms.neighbors import check_neighbor_count, index_and_queries
from gpu_kernels.algorithms.pair_costs import (
    copy_bytes,
    index_cost,
    points_cost,
    search_against_cost,
    search_cost,
)
from gpu_kernels.common import Array, Progress, no_progress, row_blocks
from gpu_kernels.interface.neighbors import NeighborLists
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric

_LIST_GROWTH = 4
_BLOCK_CELLS = 1 << 19  # Bounds the copies of queries that are searched for again, and their lists.
# With many queries, a sample shows whether so few votes are close that it pays to search again for those.
_SAMPLE_STEP, _MIN_SAMPLE_ROWS, _MAX_OPEN_SHARE = 200, 32, 0.05


@dataclass(frozen=True)
class KnnOptions:
    """The options of `knn` and `predict_knn`.

    Parameters
    ----------
    classes : ndarray of int
        A code from 0 for each row. A tied vote goes to the lowest.
    k : int, default 5
        The number of neighbours that vote.
    metric : Metric, default Euclidean
    share_ties : bool, default True
        Whether rows tied for the kth place share the votes that are left. If not, the lowest rows take them.
    """

    classes: Array
    k: int = 5
    metric: Metric = field(default_factory=Metric)
    share_ties: bool = True

    def __post_init__(self) -> None:
        check_neighbor_count("k", self.k)

    def check_rows(self, n_rows: int) -> None:
        check_neighbor_count("k", self.k, n_rows)

    def cost(self, shape: Shape) -> Cost:
        search = index_cost(shape, self.metric) + search_cost(shape, self.metric, shape.n_rows, self.k + 1)
        return points_cost(shape, self.metric) + search + self._voting_cost(shape, shape.n_rows)

    def predict_cost(self, shape: Shape, n_others: int) -> Cost:
        return search_against_cost(shape, self.metric, n_others, self.k + 1) + self._voting_cost(
            shape, n_others
        )

    def _voting_cost(self, shape: Shape, n_queries: int) -> Cost:
        ties = min(2 * copy_bytes(shape._replace(n_rows=n_queries), self.metric), 24 * _BLOCK_CELLS)
        votes = 16 * min(n_queries * self.k, _BLOCK_CELLS)
        return Cost(8 * shape.n_rows + 36 * n_queries + votes + ties, work=100 * n_queries * self.k)


def knn(data: Matrix, options: KnnOptions, progress: Progress = no_progress) -> Array:
    """Give each row the commonest class among its k nearest rows, itself included.

    Parameters
    ----------
    data : Matrix
    options : KnnOptions
    progress : callable, optional

    Returns
    -------
    ndarray of shape (n_rows,)
        Class codes.

    References
    ----------
    Cover and Hart (1967). Nearest neighbor pattern classification. IEEE Trans. Information Theory 13.

    Examples
    --------
    >>> knn(Matrix([[0], [1], [2], [9]], open_cpu()), KnnOptions(np.array([0, 1, 0, 1]), k=3)).tolist()
    [0, 0, 0, 1]
    """
    return predict_knn(data, options, None, progress)


def predict_knn(
    data: Matrix, options: KnnOptions, others: Array | None, progress: Progress = no_progress
) -> Array:
    """`knn` for each row of `others`, by the votes of the rows of `data`."""
    from gpu_kernels.host.votes import count_votes

    options.check_rows(data.n_rows)
    k, (codes, class_of_row) = int(options.k), checked_classes(options.classes, data.n_rows)
    neighbors, queries = index_and_queries(data, others, options.metric)
    rows = queries.rows

    def vote(batches: Iterable[NeighborLists], n_queries: int) -> tuple[Array, Array]:
        winners, is_open = np.empty(n_queries, np.int64), np.empty(n_queries, bool)
        for found in batches:
            for block in row_blocks(found.rows):
                lists, listed, distances = (part[block] for part in found)
                if listed.shape[1] > k + 1:
                    order = np.argsort(distances)[:, ::-1]
                    listed, distances = (np.take_along_axis(part, order, 1) for part in (listed, distances))
                winners[lists], is_open[lists] = count_votes(
                    class_of_row.take(listed), distances, k, len(codes)
                )
        return winners, is_open

    def vote_for(part: Array, length: int, done: float) -> tuple[Array, Array]:
        batches = neighbors.nearest(length, data.backend.load(part), lambda stage, _: progress(stage, done))
        return vote(batches, len(part))

    length, shares_ties = k, options.share_ties and k < data.n_rows
    if shares_ties:  # One more neighbour shows whether the kth is tied, but slows the whole search.
        sample = np.ascontiguousarray(rows[::_SAMPLE_STEP])
        length += len(sample) < _MIN_SAMPLE_ROWS or bool(vote_for(sample, k, 0)[1].mean() > _MAX_OPEN_SHARE)
    winners, is_open = vote(
        neighbors.nearest(length, None if others is None else queries, progress), len(rows)
    )

    # Lengthen each distinct open query's list until it holds every row that is tied for the kth place.
    all_open, height = np.flatnonzero(is_open & shares_ties), max(1, _BLOCK_CELLS // data.n_features)
    for start in range(0, len(all_open), height):
        block, longer = all_open[start : start + height], length
        originals = block[first_copies(rows[block])]
        pending = block[originals == block]
        while len(pending) and longer < data.n_rows:
            longer = min(k + 1 if longer == k else _LIST_GROWTH * longer, data.n_rows)
            winners[pending], is_open = vote_for(rows[pending], longer, 1)
            pending = pending[is_open]
        winners[block] = winners[originals]
    return np.asarray(codes[winners])
