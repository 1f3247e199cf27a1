"""What an algorithm may ask of a backend. Every array that crosses this boundary is a host NumPy array.

Tiles, bounds, screens and chunks stay private to the backend, within two rules.

Exact: a row's nearest centre is the one that the direct float64 formula picks, ties to the lowest
index. A backend may choose another only where the two distances agree to 1e-12 (float64 rows) or 1e-5
(narrower rows), relatively. Stored and summed distances meet the same tolerances.

Repeatable: no answer depends on the thread count, the free memory or the other runs in a batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol, Self

from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import Core, Fold


class Summary(NamedTuple):
    """Each column's statistics, as float64 (d,). A NaN or an infinity makes its column's mean non-finite."""

    low: Array
    high: Array
    mean: Array
    variance: Array  # divided by n; exactly 0 for a constant column
    smallest: Array  # the least magnitude other than 0; infinity for a column of zeros


class CenterRule(Enum):
    """Where k-means puts a cluster's centre, and so which distance it minimises."""

    MEAN = auto()
    DIRECTION = auto()  # the mean, but rows are compared with it scaled to unit length
    MEDIAN = auto()  # per column; the midpoint of the two middle values for an even count

    @property
    def fold(self) -> Fold:
        return Fold.ABSOLUTE if self is CenterRule.MEDIAN else Fold.SQUARES


class Assignment(NamedTuple):
    """The few numbers that one run reports from one pass."""

    n_moved: int  # rows whose label changed; all of them in the first pass
    n_empty: int  # centres with no row
    shift: float  # Σ |new − old|² over the centres compared with, in the last `update`; 0 before any


class Lloyd(Protocol):
    """A batch of k-means runs over the same rows, numbered as their starts were. Their k may differ.

    A row's cost is the rule's fold between it and its centre.
    """

    def assign(self, runs: Sequence[int]) -> list[Assignment]:
        """Label every row with its nearest centre, in each of `runs`."""

    def update(self, runs: Sequence[int]) -> None:
        """Move each centre to its rows' mean or median, as exact as if summed afresh in float64.

        No cluster is empty here. Under DIRECTION, a centre whose mean would be zero stays where it is.
        """

    def centers(self, run: int) -> Array:
        """The current centres, float64 (k, d)."""

    def replace_centers(self, run: int, centers: Array) -> None:
        """Overwrite the centres. An `assign` follows."""

    def sizes(self, run: int) -> Array:
        """The number of rows in each cluster, int64 (k,)."""

    def labels(self, run: int, numbering: Array) -> Array:
        """`numbering[label]` for each row, int32 (n,)."""

    def costs(self, run: int) -> Array:
        """Each row's cost, float64 (n,). It is 0 only where the row equals the centre compared with."""

    def objective(self, run: int) -> float:
        """The sum of the costs."""


class Seeder(Protocol):
    """A batch of greedy k-means++ runs. A row's cost is its fold to the nearest centre chosen so far.

    Costs only steer the sampling, so an error of a percent in one of them is allowed.
    """

    def add_center(self, draws: Array) -> None:
        """Give each run one more centre. `draws` is float64 (runs, trials), in [0, 1).

        A draw nominates the first row at which the running sum of costs passes draw × total (any row,
        if the total is 0). The nominee that leaves the least total is kept, the first of equals.
        """

    def chosen_rows(self) -> Array:
        """The centres so far as row numbers, int64 (runs, centres)."""


@dataclass(frozen=True)
class Gaussians:
    """A mixture, in float64 and in the form that an E step uses.

    log(weight × density) of component j at x is `log_scales[j]` − |z|² / 2, where z is
    `whiteners[j]` @ (x − `means[j]`), or their elementwise product for diagonal whiteners.
    """

    log_scales: Array  # (k,)
    means: Array  # (k, d)
    whiteners: Array  # (k, d, d), lower triangular; or (k, d), diagonal


class Moments(NamedTuple):
    """Sums over all rows, in float64, with r a row's responsibility and y = x − the component's origin."""

    log_likelihood: float
    mass: Array  # Σ r, (k,)
    first: Array  # Σ r y, (k, d)
    second: Array  # Σ r y yᵀ, symmetric (k, d, d); for diagonal whiteners Σ r y², (k, d)


class Posteriors(NamedTuple):
    log_likelihood: float
    labels: Array  # the likeliest component, ties to the lowest, int32 (n,)
    probabilities: Array | None  # (n, k); float64 for float64 rows, otherwise float32


class Em(Protocol):
    """Fused E and M passes over the rows. The responsibilities are never stored."""

    def moments(self, gaussians: Gaussians, origins: Array, *, hard: bool = False) -> Moments:
        """Sum about `origins` (k, d). With `hard`, each row counts wholly for its likeliest component."""

    def posteriors(self, gaussians: Gaussians, *, probabilities: bool = False) -> Posteriors: ...


class Points(Protocol):
    """Rows that a backend holds, with whatever it derives from them and keeps for later jobs.

    Only `summary` may meet non-finite values. `Matrix` also sees to it that float32 rows stay below
    1e15, float64 rows below 1e100, and that centres stay below 1e100 whatever the rows' dtype.
    """

    @property
    def rows(self) -> Array:
        """The host array: C-contiguous float16, float32 or float64 (n, d), n and d ≥ 1. Never written."""

    @property
    def nbytes(self) -> int:
        """Bytes of the backend's memory now held for these rows, the host array aside."""

    @property
    def summary(self) -> Summary:
        """Computed once."""

    def pairwise(self, core: Core, other: Self | None, out: Array, progress: Progress) -> None:
        """Store distances in `out`, which is float64, or float32 (always so for narrower rows).

        Without `other`, `out` is the condensed triangle (0,1), (0,2), …, (1,2), …. With `other`, which
        has these rows' dtype and width, it is (n, len(other)). `out` may be a memory-mapped file.
        """

    def cluster_distances(self, core: Core, starts: Array, progress: Progress) -> tuple[Array, Array]:
        """For each row: its summed distance to its own cluster, and its least mean distance to another.

        The rows are sorted by cluster: cluster j is `starts[j]:starts[j + 1]`. There are at least two
        and none is empty. Both results are float64 (n,), and memory stays linear in n.
        """

    def seeder(self, fold: Fold, first_rows: Array) -> Seeder:
        """Start one k-means++ run from each of `first_rows`. The fold is SQUARES or ABSOLUTE."""

    def lloyd(self, rule: CenterRule, starts: Sequence[Array]) -> Lloyd:
        """Start one k-means run from each float64 (k, d) array. k may exceed n."""

    def em(self) -> Em: ...


class Backend(Protocol):
    @property
    def name(self) -> str:
        """`cpu` or `cuda:N`."""

    @property
    def runs_per_pass(self) -> int:
        """How many k-means runs are worth batching into one `Lloyd` or `Seeder`."""

    def load(self, rows: Array) -> Points: ...
