"""A k-d tree with no pointers.

Node 1 is the root, and node i has the children 2i and 2i + 1. Each node covers a power of two of
positions, so all but the last on a level are full, and a leaf is one vector of rows.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, inlined, kernel, round_up
from gpu_kernels.backends.cpu.simd import item, least, load, maximum, minimum
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array
from gpu_kernels.interface.neighbors import NO_ROW

LEAF = 32
_NS_PER_VALUE = 1.0
_CACHED_VALUES = 1 << 16  # A subtree this small is finished before the next is begun.


class KdTree(NamedTuple):
    columns: Array  # float64 (d, positions), padded to whole leaves with copies of a row
    order: Array  # the row at each position
    boxes: Array  # (nodes, 2, d): the least and greatest coordinates
    lowest_rows: Array  # (nodes,)
    first_positions: Array  # (nodes,)


def build_tree(rows: Array, threads: Threads) -> KdTree:
    n_rows, n_features = rows.shape
    depth = ((n_rows - 1) // LEAF).bit_length()
    columns, spare_columns = aligned_empty((2, n_features, round_up(n_rows, LEAF)), np.float64)
    columns[:, :n_rows], columns[:, n_rows:] = rows.T, rows[-1:].T
    tree = KdTree(
        columns,
        np.arange(n_rows, dtype=np.int32),
        np.zeros((2 << depth, 2, n_features)),
        np.full(2 << depth, NO_ROW, np.int32),
        np.empty(2 << depth, np.int64),
    )
    spare, keys = KdTree(spare_columns, np.empty_like(tree.order), *tree[2:]), np.empty(n_rows)
    trees, row_ns = (tree, spare), (n_features + 2) * _NS_PER_VALUE

    def split(levels: range, start: int, stop: int) -> None:
        """Take the nodes `start:stop` of the first of the levels through them all, one after another."""
        for index in range(start, stop):
            for down, level in enumerate(levels):
                size = LEAF << depth - level
                nodes = index << down, min(index + 1 << down, -(-n_rows // size))
                _split_nodes(*nodes, trees[level % 2], trees[1 - level % 2], 1 << level, size, keys)

    n_top = min(depth, (rows.size // _CACHED_VALUES).bit_length())
    for levels in [*(range(level, level + 1) for level in range(n_top)), range(n_top, depth + 1)]:
        size = LEAF << depth - levels[0]
        threads.run(partial(split, levels), -(-n_rows // size), size * len(levels) * row_ns)
    _describe_nodes(trees[depth % 2])
    return trees[depth % 2]


def _split_nodes(
    start: int, stop: int, tree: KdTree, out: KdTree, first_node: int, size: int, keys: Array
) -> None:
    """Part each node's rows along its widest side, so that the first `size / 2` form the left child."""
    n_full, half, key_bits = len(keys) // size, size // 2, keys.view(np.int64)
    _measure(start, stop, tree, first_node, size, keys, key_bits)
    if size == LEAF:
        return
    keys[start * size : min(stop, n_full) * size].reshape(-1, size).partition(half, axis=1)
    if stop > n_full and len(keys) % size > half:
        keys[n_full * size :].partition(half)
    _move_rows(start * size, stop * size, size, key_bits, tree, out)


@kernel
def _measure(
    start: int, stop: int, tree: KdTree, first_node: int, size: int, keys: Array, key_bits: Array
) -> None:
    """Find the boxes of a level's nodes, and the keys that order their rows.

    A key is a coordinate whose last bits are replaced by the row's place in the node. NumPy partitions
    such plain numbers with vector instructions. The lost bits cost only a little overlap between boxes.
    """
    for index in range(start, stop):
        first, end = index * size, min((index + 1) * size, len(keys))
        widest = _fit_box(tree.columns, first, end, tree.boxes[first_node + index])
        node_keys, node_bits, values = keys[first:end], key_bits[first:end], tree.columns[widest, first:end]
        origin = values[len(values) // 2]  # so that an offset in the data takes up no bits
        for place in range(end - first):
            node_keys[place] = values[place] - origin
        for place in range(end - first):
            node_bits[place] = node_bits[place] & -size | place


@inlined
def _fit_box(columns: Array, first: int, end: int, box: Array) -> int:
    """Returns the widest side."""
    widest = 0
    for column in range(len(columns)):
        low = high = load(columns, (column, first), LEAF)
        for position in range(first + LEAF, end, LEAF):
            values = load(columns, (column, position), LEAF)
            low, high = minimum(low, values), maximum(high, values)
        box[0, column], box[1, column] = least(low), -least(0 - high)
        if box[1, column] - box[0, column] > box[1, widest] - box[0, widest]:
            widest = column
    return widest


@kernel
def _move_rows(first: int, end: int, size: int, key_bits: Array, tree: KdTree, out: KdTree) -> None:
    """The keys are overwritten with each position's source."""
    sources, order = key_bits[first:end], out.order[first:end]
    for place in range(len(sources)):
        sources[place] = (first + place & -size) + (sources[place] & size - 1)
        order[place] = item(tree.order, sources[place])
    for column in range(len(tree.columns)):
        values = out.columns[column, first:end]
        for place in range(len(sources)):
            values[place] = item(tree.columns, (column, sources[place]))
        for place in range(len(sources), len(values)):  # The padding copies the last row.
            values[place] = values[len(sources) - 1]


@kernel
def _describe_nodes(tree: KdTree) -> None:
    lowest, first_leaf = tree.lowest_rows, len(tree.boxes) // 2
    for position in range(len(tree.order)):
        leaf = first_leaf + position // LEAF
        lowest[leaf] = min(lowest[leaf], tree.order[position])
    for leaf in range(first_leaf):
        tree.first_positions[first_leaf + leaf] = leaf * LEAF
    for node in range(first_leaf - 1, 0, -1):
        tree.first_positions[node] = tree.first_positions[2 * node]
        lowest[node] = min(lowest[2 * node], lowest[2 * node + 1])
