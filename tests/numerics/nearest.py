"""A search's lists, gathered and sorted for comparison."""

import numpy as np

from gpu_kernels.algorithms.neighbors import check_neighbor_count, index_and_queries
from gpu_kernels.common import no_progress
from gpu_kernels.interface.neighbors import NeighborLists


def nearest_rows(data, others, metric, k=1):
    """Nearest first. Of rows equally far away, the lower comes first."""
    check_neighbor_count("k", k, data.n_rows)
    neighbors, queries = index_and_queries(data, others, metric)
    batches = neighbors.nearest(k, None if others is None else queries, no_progress)
    numbers, rows, distances = map(np.concatenate, zip(*batches, strict=True))
    assert sorted(numbers) == list(range(len(queries.rows)))
    places = np.argsort(numbers)
    order = places[:, None], np.lexsort((rows[places], distances[places]))
    return NeighborLists(numbers[places], rows[order], distances[order])
