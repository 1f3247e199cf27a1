"""The parts of a `Cost` that the algorithms on pairwise distances share. Rates were measured on the CPU."""

import os

from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.interface.neighbors import BATCH_CELLS
from gpu_kernels.interface.routes import KD_TREE_REDUCTIONS, MAX_FLOAT32_FEATURES, max_kd_tree_features
from gpu_kernels.matrix import has_wide_range
from gpu_kernels.metrics import Metric, Reduction
from gpu_kernels.row_transforms import RowTransform

MAX_TILE_BYTES = 256  # of one column of a tile, which is padded with copies of a row
_QUERIES_PER_THREAD = 128
_SUMMARY_BYTES_PER_COLUMN = 150
# The work for one column of one pair, relative to a squared difference.
_COLUMN_WORK = {Reduction.POWERS: 40, Reduction.GOWER: 4, Reduction.JACCARD: 2, Reduction.LOOKUP: 40}


def reduction_of(metric: Metric) -> Reduction:
    """Known before the metric is fitted."""
    if metric.has_coordinates:
        return metric.distance_kernel(1).reduction
    return Reduction.GOWER if metric.name == "gower" else Reduction.LOOKUP


def pair_itemsize(shape: Shape, metric: Metric) -> int:
    """Of the values that distances are computed from, unless the rows' range forces float64."""
    return 8 if _is_converted(shape, metric) else max(shape.dtype.itemsize, 4)


def points_cost(shape: Shape, metric: Metric) -> Cost:
    """Of `Matrix.points_for_pairs`."""
    n_features = shape.n_features
    cost = Cost(_SUMMARY_BYTES_PER_COLUMN * n_features, work=20 * shape.n_cells, steps=5)
    if _is_converted(shape, metric):
        cost += Cost(8 * shape.n_cells, work=200 * shape.n_cells)
    if metric.row_transform is RowTransform.WHITE:
        cost += Cost(5 * 8 * n_features**2, work=(2 * shape.n_rows + 10 * n_features) * n_features**2)
    return cost


def copy_bytes(shape: Shape, metric: Metric) -> int:
    return shape.n_cells * pair_itemsize(shape, metric)


def tile_bytes(shape: Shape, metric: Metric) -> int:
    """Of the transposed copy that a pass over all pairs reads, and of widening the rows for it."""
    itemsize = 8 if shape.n_features > MAX_FLOAT32_FEATURES else pair_itemsize(shape, metric)
    n_copies = 2 if shape.dtype.itemsize < itemsize and not _is_converted(shape, metric) else 1
    return n_copies * itemsize * shape.n_cells + MAX_TILE_BYTES * shape.n_features


def pairs_work(n_pairs: int, shape: Shape, metric: Metric) -> int:
    per_column = _COLUMN_WORK.get(reduction_of(metric), 1) * pair_itemsize(shape, metric) / 8
    return int(n_pairs * (15 + per_column * shape.n_features))


def matrix_cost(shape: Shape, metric: Metric) -> Cost:
    """Of all distances as a square. It allows for float64, which very small or large values force."""
    n_pairs = shape.n_rows**2
    return Cost(8 * n_pairs + tile_bytes(shape, metric), work=pairs_work(n_pairs, shape, metric))


def uses_kd_tree(shape: Shape, metric: Metric) -> bool:
    is_narrow = shape.n_features <= max_kd_tree_features(shape.n_rows)
    return is_narrow and reduction_of(metric) in KD_TREE_REDUCTIONS


def index_cost(shape: Shape, metric: Metric) -> Cost:
    """Of `Points.neighbors`, with the scratch of its threads."""
    n_rows, n_features, _ = shape
    if uses_kd_tree(shape, metric):
        return Cost(
            n_rows * (18 * n_features + 20), work=20 * (shape.n_cells + 2 * n_rows) * n_rows.bit_length()
        )
    n_in_flight = min(n_rows, _QUERIES_PER_THREAD * (os.cpu_count() or 1))
    itemsize = pair_itemsize(shape, metric)
    if reduction_of(metric) is not Reduction.SQUARES:
        return Cost(tile_bytes(shape, metric) + n_in_flight * n_features * itemsize)
    screen = 2 * shape.n_cells + MAX_TILE_BYTES * n_features + 20 * n_rows
    return Cost(screen + n_in_flight * n_features * (itemsize + 12), work=40 * shape.n_cells)


def search_cost(shape: Shape, metric: Metric, n_queries: int, k: int) -> Cost:
    """Of one search of an index for k neighbours of each query. The caller may copy a batch's distances."""
    n_rows, n_features, _ = shape
    # Two batches of lists are held while the second is filled.
    memory = 4 * n_rows + 24 * n_queries + 12 * min(n_queries * k, 2 * (BATCH_CELLS + k))
    heap_work = 200 * k * k.bit_length()
    if uses_kd_tree(shape, metric):
        n_visited = min(n_rows, int(60 * 1.6**n_features * k**0.5))
        per_query = 1000 + n_visited * (4 + n_features)
    elif reduction_of(metric) is Reduction.SQUARES:
        per_query = n_rows * (8 + n_features) // 4 + 10 * k * n_features
    else:
        per_query = pairs_work(n_rows, shape, metric)
    return Cost(memory, work=n_queries * (per_query + heap_work), steps=5)


def search_against_cost(shape: Shape, metric: Metric, n_others: int, k: int) -> Cost:
    """Of all that a search for the rows of a second table takes."""
    others = shape._replace(n_rows=n_others)
    cost = points_cost(shape, metric) + points_cost(others, metric) + search_cost(shape, metric, n_others, k)
    if uses_kd_tree(shape, metric):  # A tree of the queries puts them in order.
        cost += index_cost(others, metric)
    return cost + index_cost(shape, metric)


def _is_converted(shape: Shape, metric: Metric) -> bool:
    is_widened = has_wide_range(metric) and shape.dtype.itemsize < 8
    return is_widened or metric.row_transform is not RowTransform.NONE
