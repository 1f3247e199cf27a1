"""Ward, centroid and median linkage from distances alone, by Lance and Williams' updates (1967).

The updates are exact for squared Euclidean distances. With no centres to measure between, they run on the
host for both backends.
"""

import math
from collections.abc import Callable

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.interface.hierarchy import ABSORBED, KEPT, Linkage, MergePlan
from gpu_kernels.jit import compiled

_CELLS_PER_CALL = 1 << 24  # between two chances to cancel


class SquaredDistanceClusters:
    """The `Clusters` of `interface/hierarchy.py`. It overwrites `distances`, which is float64 (n, n)."""

    scan_cost = 0

    def __init__(self, distances: Array, linkage: Linkage, sizes: Array) -> None:
        self._unit = 2.0 ** math.frexp(distances.max())[1]  # Keeps the squares in range, exactly.
        self._squares, self._is_ward = distances, linkage == "ward"
        self._sizes = sizes.astype(np.float64)
        self._births = np.arange(len(sizes))  # −1 once absorbed
        _square(distances, self._unit, self._sizes if self._is_ward else np.ones(len(sizes)))

    def advance(self, merges: Array, queries: Array, report: Callable[[float], None]) -> tuple[Array, Array]:
        step = _CELLS_PER_CALL // len(self._sizes) + 1
        for start in range(0, len(merges), step):
            report(0.0)
            _merge(self._squares, self._sizes, self._births, self._is_ward, merges[start : start + step])
        neighbors, squares = np.empty(len(queries), np.int64), np.empty(len(queries))
        for start in range(0, len(queries), step):
            report(start / len(queries))
            part = slice(start, start + step)
            _nearest(
                self._squares, self._births, self._is_ward, queries[part], neighbors[part], squares[part]
            )
        return neighbors, np.sqrt(squares) * self._unit

    def run_short_rounds(self, plan: MergePlan) -> None:
        """Every round is a call of `advance`."""


@compiled
def _square(distances: Array, unit: float, sizes: Array) -> None:
    """With Ward's weight for rows that have copies."""
    for row in range(len(sizes)):
        for other in range(len(sizes)):
            weight = 2 * sizes[row] * sizes[other] / (sizes[row] + sizes[other])
            distances[row, other] = weight * (distances[row, other] / unit) ** 2


@compiled
def _merge(squares: Array, sizes: Array, births: Array, is_ward: bool, merges: Array) -> None:
    for merge in merges:
        kept, absorbed, weight, other_weight = merge[KEPT], merge[ABSORBED], merge[2], merge[3]
        gap, total = squares[kept, absorbed], weight + other_weight
        births[kept], births[absorbed] = births.max() + 1, -1
        for other in range(len(sizes)):
            if births[other] < 0 or other == kept:
                continue
            to_kept, to_absorbed, size = squares[kept, other], squares[absorbed, other], sizes[other]
            if is_ward:
                square = (weight + size) * to_kept + (other_weight + size) * to_absorbed - size * gap
                # The planner relies on this bound, which only rounding could break.
                square = max(square / (total + size), min(to_kept, to_absorbed))
            else:
                square = (
                    weight * (to_kept - gap * other_weight / total) + other_weight * to_absorbed
                ) / total
            squares[kept, other] = squares[other, kept] = square
        sizes[kept] += sizes[absorbed]


@compiled
def _nearest(
    squares: Array, births: Array, is_ward: bool, queries: Array, neighbors: Array, least: Array
) -> None:
    for slot, name in enumerate(queries):
        nearest, lowest = -1, np.inf
        for other in range(len(births)):
            counts = (births[other] >= 0) & (other != name) & (is_ward | (births[other] < births[name]))
            if counts & (squares[name, other] < lowest):
                nearest, lowest = other, squares[name, other]
        neighbors[slot], least[slot] = nearest, lowest
