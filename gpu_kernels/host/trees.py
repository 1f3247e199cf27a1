"""Single passes over a tree's links. `algorithms/tree.py` describes the layout."""

import numpy as np

from gpu_kernels.common import Array, Progress
from gpu_kernels.jit import compiled, inner


@compiled
def link_edges(first: Array, second: Array, tree: Array) -> None:
    """Fill in the children and sizes, by union-find over the rows."""
    n_rows = len(first) + 1
    parents = np.full(n_rows, -1, np.int32)  # A root holds minus its size.
    links = np.empty(n_rows, np.int32)  # the link that each root stands for, unless it is alone
    for link in range(n_rows - 1):
        if min(first[link], second[link]) < 0 or max(first[link], second[link]) >= n_rows:
            raise ValueError("the edges must name rows from 0 to their number")
        larger, smaller = _root(parents, first[link]), _root(parents, second[link])
        if larger == smaller:
            raise ValueError("the edges close a cycle")
        if parents[larger] > parents[smaller]:
            larger, smaller = smaller, larger
        one = larger if parents[larger] == -1 else n_rows + links[larger]
        other = smaller if parents[smaller] == -1 else n_rows + links[smaller]
        parents[larger] += parents[smaller]
        parents[smaller], links[larger] = larger, link
        tree[link, 0], tree[link, 1], tree[link, 3] = min(one, other), max(one, other), -parents[larger]


@inner
def _root(parents: Array, row: int) -> int:
    while parents[row] >= 0:
        if parents[parents[row]] >= 0:
            parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@compiled
def children_first(kept: Array, absorbed: Array, heights: Array, order: Array) -> Array:
    """Amend an order of merges, so that each waits for those under it, and raise its height to theirs.

    The merges come in an order in which they can be made, and name each cluster by its lowest row.
    """
    ranks, starts = np.empty_like(order), np.zeros(len(order) + 1, np.int64)
    for rank, link in enumerate(order):
        ranks[link] = rank
    latest = np.full(len(order) + 1, -1)  # by cluster: the merge that made it
    for link in range(len(order)):
        for child in (latest[kept[link]], latest[absorbed[link]]):
            if child >= 0:
                ranks[link], heights[link] = (
                    max(ranks[link], ranks[child]),
                    max(heights[link], heights[child]),
                )
        latest[kept[link]] = link
        starts[ranks[link] + 1] += 1
    for rank in range(len(order)):
        starts[rank + 1] += starts[rank]
    amended = np.empty_like(order)
    for link, rank in enumerate(ranks):
        amended[starts[rank]] = link
        starts[rank] += 1
    return amended


@compiled
def greatest_beneath(tree: Array, scores: Array) -> Array:
    """For each link, the greatest score of it and all the links under it."""
    n_rows, greatest = len(tree) + 1, scores.copy()
    for link in range(len(tree)):
        for side in range(2):
            child = int(tree[link, side]) - n_rows
            if child >= 0:
                greatest[link] = max(greatest[link], greatest[child])
    return greatest


@compiled
def leaf_starts(tree: Array) -> Array:
    """Where each node's run of rows begins when the tree is drawn with first children on the left."""
    n_rows = len(tree) + 1
    starts = np.zeros(2 * n_rows - 1, np.int64)
    for link in range(n_rows - 2, -1, -1):
        left, right = int(tree[link, 0]), int(tree[link, 1])
        starts[left] = starts[n_rows + link]
        starts[right] = starts[left] + (1 if left < n_rows else int(tree[left - n_rows, 3]))
    return starts


@compiled
def top_nodes(tree: Array, is_joined: Array) -> Array:
    """Each row's highest ancestor through joined links. Whatever lies under a joined link is joined."""
    n_rows = len(tree) + 1
    tops = np.arange(2 * n_rows - 1)
    for link in range(n_rows - 2, -1, -1):
        if is_joined[link]:
            tops[int(tree[link, 0])] = tops[int(tree[link, 1])] = tops[n_rows + link]
    return tops[:n_rows]


@compiled
def center_links(children: Array, positions: Array) -> None:
    """The last `len(children)` positions are those of links: put each midway between its children."""
    first_link = len(positions) - len(children)
    for link in range(len(children)):
        positions[first_link + link] = (positions[children[link, 0]] + positions[children[link, 1]]) / 2


def height_moments(tree: Array, heights: Array, depth: int, progress: Progress) -> Array:
    """Over each link and those up to depth − 1 levels under it: the count of heights, their mean less the
    link's own, and their summed squared deviation.
    """
    moments = np.zeros((len(tree), 3))
    moments[:, 0] = 1
    links = np.arange(len(tree))
    if depth > len(tree):  # No link has that many levels, and one pass from the bottom takes them all.
        _deepen(tree, heights, links, moments)
        return moments
    links = links[::-1].copy()
    for level in range(1, depth):
        if not len(links):
            break
        progress("inconsistency", level / depth)
        links = links[: _deepen(tree, heights, links, moments)]
    return moments


@compiled
def _deepen(tree: Array, heights: Array, links: Array, moments: Array) -> int:
    """Rebuild each link's moments from its children's. Where `links` descend, that adds exactly one level.

    Those that gained something move to the front, and their number is returned.
    """
    n_rows, n_growing = len(tree) + 1, 0
    for link in links:
        count, mean, squares = 1.0, 0.0, 0.0
        for side in range(2):
            child = int(tree[link, side]) - n_rows
            if child >= 0:
                more, gap = moments[child, 0], heights[child] - heights[link] + moments[child, 1] - mean
                squares += moments[child, 2] + gap * gap * count * more / (count + more)
                mean += gap * more / (count + more)
                count += more
        if count > moments[link, 0]:
            moments[link, 0], moments[link, 1], moments[link, 2] = count, mean, squares
            links[n_growing] = link
            n_growing += 1
    return n_growing
