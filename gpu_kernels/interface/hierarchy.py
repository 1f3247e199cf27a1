"""What the trees ask of a backend."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol, TypeAlias

from gpu_kernels.common import Array, Progress

Linkage: TypeAlias = Literal["single", "complete", "average", "weighted", "centroid", "median", "ward"]

# These measure between centres, so they need Euclidean distances but no matrix.
CENTER_LINKAGES = ("centroid", "median", "ward")
# Under these a merged cluster can be nearer to a third than either part was, so heights can fall.
INVERTING_LINKAGES = ("centroid", "median")

# The columns of an int64 table of merges. A cluster is named by its lowest row, so KEPT < ABSORBED. The
# weights are the two clusters' sizes, or both 1 under `weighted` and `median`.
KEPT, ABSORBED, KEPT_WEIGHT, ABSORBED_WEIGHT = range(4)

N_COPHENETIC_SUMS = 5


class LeafLinks(NamedTuple):
    """A tree over rows that are in its leaf order. Heights and distances count as (value − origin) × scale.

    Rows i < j first join at the link with the greatest of `numbers[i + 1 : j + 1]`.
    """

    numbers: Array  # int64 (n,): the link that joins each row to the one before it
    heights: Array  # float64 (n,): its height, already shifted and scaled
    origin: float
    scale: float


class MergePlan(NamedTuple):
    """The state of `host/merge_order.py`, which a backend may advance in compiled code."""

    merges: Array  # (n − 1, 4)
    heights: Array
    queries: Array
    counts: Array
    weighs_by_size: bool
    can_invert: bool
    scan_cost: int  # as in `Clusters`
    # By cluster. Times count merges.
    sizes: Array
    neighbors: Array
    distances: Array
    answered: Array
    changed: Array
    states: Array
    # For `_scan_all`: the clusters that had a current answer at the last one, or have been asked since.
    listed: Array
    # For `_closest_pair`: a tournament whose node i holds the winner of nodes 2i and 2i + 1.
    winners: Array


class Clusters(Protocol):
    """The clusters of a tree that is being built. At first each row is one."""

    # How many queries take as long as the planner's pass over all clusters. 0 where every round is costly.
    scan_cost: int

    def advance(self, merges: Array, queries: Array, report: Callable[[float], None]) -> tuple[Array, Array]:
        """Make `merges`, then find each query's nearest cluster (int64) and the distance to it (float64).

        No cluster is in two of the merges, and `queries` begins with `merges[:, KEPT]`. Ties go to the
        lowest name. `report` gets the fraction done at least once, and may raise.

        Under an inverting linkage only older clusters count: rows are born in order, and then merged
        clusters are. The oldest has the neighbour −1 at infinity.
        """

    def run_short_rounds(self, plan: MergePlan) -> None:
        """Run, for some milliseconds at most, the rounds that cost less than a call of `advance`."""


class Hierarchy(Protocol):
    def small_matrix(self, progress: Progress) -> Array | None:
        """All distances as float64 (n, n), if a spanning tree comes sooner from that than from searches."""

    def clusters(self, linkage: Linkage, sizes: Array, progress: Progress) -> Clusters:
        """Start any linkage but `single` on two or more distinct rows, each with `sizes[i]` copies."""

    def cophenetic_sums(self, links: LeafLinks, progress: Progress) -> Array:
        """Sum d, h, d², h² and dh over each row's pairs with later rows, as float64 (5, n).

        d is the pair's distance and h the height at which it first joins. Memory stays linear in n.
        """
