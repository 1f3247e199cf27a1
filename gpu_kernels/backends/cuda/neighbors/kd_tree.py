"""Build a k-d tree on the device."""

from typing import Any, NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div
from gpu_kernels.backends.cuda.gpu import Gpu
from gpu_kernels.backends.cuda.kernel import ROW_DTYPES, Kernel, Source, Variant
from gpu_kernels.backends.cuda.neighbors.sort import sort_runs

_SOURCE = Source(__file__, "kd_tree.cu")
_WIDEN = _SOURCE.kernel("widen_rows", ROW_DTYPES)
_START_KEYS, _MAKE_KEYS = _SOURCE.kernel("start_keys"), _SOURCE.kernel("make_keys")
_CHOOSE_SPLITS = _SOURCE.kernel("choose_splits")
_PLACE_ROWS, _FIT_BOXES = _SOURCE.kernel("place_rows"), _SOURCE.kernel("fit_boxes")
_THREADS, _LEAF = _SOURCE.constant("THREADS"), _SOURCE.constant("LEAF")

MAX_TREE_ROWS = 1 << 30  # Positions, and the sizes of nodes, fit an int.


class KdTree(NamedTuple):
    """The struct of kd_tree.cuh."""

    n_rows: int
    n_features: int
    first_leaf: int
    points: DeviceArray
    order: DeviceArray
    boxes: DeviceArray
    lowest_rows: DeviceArray


def tree_bytes_per_row(n_features: int) -> int:
    """While it is built: two float64 copies and the boxes, then the keys, the order and the nodes."""
    return 20 * n_features + 16


def launch_each(gpu: Gpu, kernel: Kernel | Variant, count: int, *arguments: Any) -> None:
    """Launch a kernel that includes kd_tree.cuh, with a thread for each of `count` items."""
    gpu.launch(kernel, ceil_div(count, _THREADS), _THREADS, *arguments)


def build_tree(gpu: Gpu, narrow_rows: DeviceArray, first_row: int = 0) -> KdTree:
    n_rows, n_features = narrow_rows.shape
    rows, keys = gpu.empty(narrow_rows.shape, np.float64), gpu.empty(n_rows, np.uint64)
    launch_each(gpu, _WIDEN[narrow_rows.dtype], rows.size, narrow_rows, rows.size, rows)
    launch_each(gpu, _START_KEYS, n_rows, n_rows, keys)

    depth = ((n_rows - 1) // _LEAF).bit_length()
    n_leaves, row_mask = 1 << depth, (_LEAF << depth) - 1
    splits = gpu.empty(n_leaves, np.int32), gpu.empty(n_leaves, np.float64)
    for level in range(depth):
        size = _LEAF << depth - level
        arguments = rows, n_rows, n_features, keys, row_mask, size, *splits
        launch_each(gpu, _CHOOSE_SPLITS, 1 << level, *arguments)
        launch_each(gpu, _MAKE_KEYS, n_rows, *arguments)
        sort_runs(gpu, keys, size)

    tree = KdTree(
        n_rows,
        n_features,
        first_leaf=n_leaves,
        points=gpu.empty(rows.shape, np.float64),
        order=gpu.empty(n_rows, np.int32),
        boxes=gpu.empty((2 * n_leaves, 2, n_features), np.float64),
        lowest_rows=gpu.empty(2 * n_leaves, np.int32),
    )
    launch_each(gpu, _PLACE_ROWS, n_rows, rows, keys, row_mask, first_row, tree)
    for level in range(depth, -1, -1):
        launch_each(gpu, _FIT_BOXES, 1 << level, tree, 1 << level)
    return tree
