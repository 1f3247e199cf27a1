"""Searches among the rows of one table: for the nearest few, or for all within a radius."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Protocol

from gpu_kernels.common import Array, Progress

if TYPE_CHECKING:
    from gpu_kernels.interface import Points

NO_ROW = 2**31 - 1  # Row numbers are int32, and a table has fewer rows than this.
BATCH_CELLS = 1 << 22  # A batch of lists holds about this many entries, however large k is.
LONGEST_OUTSIDE_LIST = 16


class NeighborLists(NamedTuple):
    """A batch of neighbour lists. Of two rows equally far away, the one with the lower number is nearer.

    Each list starts with its farthest entry, and the rest follow in no order. Places left empty hold
    `NO_ROW` and count as farthest. Either way, no row missing from a list is nearer than its first distance.
    """

    queries: Array  # int32 (m,): whose lists these are, in any order
    rows: Array  # int32 (m, k)
    distances: Array  # float64 (m, k)


class Neighbors(Protocol):
    """Any index is built once and serves every call. A row is its own neighbour, at distance 0."""

    @property
    def order(self) -> Array:
        """int32: the row at each *place*. Near rows may have near places, which keeps a pass in cache."""

    def nearest(self, k: int, others: "Points | None", progress: Progress) -> Iterator[NeighborLists]:
        """List the k nearest rows to each row, or to each of `others`, which have the same dtype."""

    def nearest_outside(
        self, labels: Array, is_query: Array, floors: Array, ceilings: Array, progress: Progress
    ) -> Iterator[NeighborLists]:
        """For each marked row, list a few of the nearest rows with another label; k is the backend's choice.

        Here alone, the arguments and the lists go by place in `order`, though ties still go by row.
        Here alone, too, a list is sorted: farthest first.
        Rows i and j count as max(distance, floors[i], floors[j]) apart. Labels are int32, from 0 up.
        Only each label's nearest outsider is sure to be found, and only if it lies within
        `ceilings[label]`: a list may stop at that distance, or at one found for another row of the label.
        """

    def count_within(self, eps: float, enough: int, progress: Progress) -> Array:
        """Count the rows at most `eps` from each row, stopping at `enough`."""

    def unite_within(self, eps: float, is_member: Array, progress: Progress) -> Array:
        """Label the members, alike if steps of at most `eps` between members join them. Others get -1.

        Labels lie below the number of rows, and are otherwise arbitrary.
        """

    def nearest_members(
        self, eps: float, is_member: Array, is_query: Array, k: int, progress: Progress
    ) -> Iterator[NeighborLists]:
        """For each marked row, which is no member, list up to k of the nearest members within `eps`."""
