"""The steppers of k-means."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from gpu_kernels.common import Array
from gpu_kernels.metrics import Reduction

_MAX_SEEDING_BLOCKS, _LEAST_SEEDING_BLOCK = 8192, 256


class CenterRule(Enum):
    """Where k-means puts a cluster's centre, and so which distance it minimises."""

    MEAN = auto()
    DIRECTION = auto()  # the mean, but rows are compared with it scaled to unit length
    MEDIAN = auto()  # per column; the midpoint of the two middle values for an even count

    @property
    def reduction(self) -> Reduction:
        return Reduction.ABSOLUTE if self is CenterRule.MEDIAN else Reduction.SQUARES


class Assignment(NamedTuple):
    """The few numbers that one run reports from one pass."""

    n_moved: int  # rows whose label changed; all of them in the first pass
    n_empty: int  # centres with no row
    shift: float  # Σ |new − old|² over the centres compared with, in the last `update`; 0 before any


class Lloyd(Protocol):
    """A batch of k-means runs over the same rows, numbered as their starts were.

    A row's cost is the rule's reduction between it and its centre.
    """

    def assign(self, runs: Sequence[int]) -> list[Assignment]:
        """Label every row with its nearest centre, in each of `runs`."""

    def update(self, runs: Sequence[int], means: Sequence[Array] | None = None) -> None:
        """Move each centre to its rows' mean or median, as exact as if summed afresh in float64.

        No cluster is empty here, unless each run's `means` are given, as they are for a shard's rows.
        Under DIRECTION, a centre whose mean would be zero stays where it is.
        """

    def means(self, run: int) -> Array:
        """The mean of each cluster's rows, float64 (k, d); anything for an empty one. Not under MEDIAN."""

    def replace_centers(self, run: int, centers: Array) -> None:
        """Overwrite the centres. An `assign` follows."""

    def centers(self, run: int) -> Array:
        """The current centres, float64 (k, d)."""

    def sizes(self, run: int) -> Array:
        """The number of rows in each cluster, int64 (k,)."""

    def labels(self, run: int, numbering: Array) -> Array:
        """`numbering[label]` for each row, int32 (n,)."""

    def objective(self, run: int) -> float:
        """The sum of the rows' costs."""

    def costs(self, run: int) -> Array:
        """Each row's cost, float64 (n,). It is 0 only where the row equals the centre compared with."""


class Seeder(Protocol):
    """A batch of greedy k-means++ runs. A row's cost is its distance to the nearest centre so far.

    Costs only steer the sampling, so an error of a percent in one of them is allowed.
    """

    def add_center(self, draws: Array) -> None:
        """Give each run one more centre. `draws` is float64 (runs, trials), in [0, 1).

        A draw picks the first row at which the running sum of costs passes draw × total (any row,
        if the total is 0). The candidate that leaves the least total is kept, the first of equals.
        """

    def chosen_rows(self) -> Array:
        """The centres so far as row numbers, int64 (runs, centres)."""


class SeedCosts(Protocol):
    """The three steps of `Seeder.add_center`, apart. A centre need not be one of these rows."""

    def sample_candidates(self, draws: Array) -> Array:
        """The row for each draw, int64 (runs, trials)."""

    def weigh(self, candidates: Array) -> Array:
        """The total cost that each of the (runs, trials, d) candidates would leave, float64 (runs, trials).

        A run's first centre is the only candidate of a round of its own.
        """

    def keep(self, trials: Array) -> None:
        """Make one of each run's last candidates a centre."""


def seeding_block_rows(n_rows: int) -> int:
    """Costs may be summed in float32 within aligned blocks of this many rows, and are in float64 beyond.

    Rounding can move a draw to the next row. So rows that are split between blocks draw as the whole does.
    """
    return _LEAST_SEEDING_BLOCK * -(-n_rows // (_MAX_SEEDING_BLOCKS * _LEAST_SEEDING_BLOCK))
