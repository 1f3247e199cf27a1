"""What an algorithm may ask of a backend. Every array that crosses this boundary is a host NumPy array.

Tiles, bounds, screens and chunks stay private to the backend, within two rules.

Exact: a row's nearest centre is the one that the direct float64 formula picks, ties to the lowest
index. A backend may choose another only where the two distances agree to 1e-12 (float64 rows) or 1e-5
(narrower rows), relatively. Stored and summed distances meet the same tolerances.

Repeatable: no answer depends on the thread count, the free memory or the other runs in a batch.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

from numpy.typing import DTypeLike

from gpu_kernels.common import Array, Progress
from gpu_kernels.interface.extents import Extents
from gpu_kernels.interface.hierarchy import Hierarchy
from gpu_kernels.interface.kmeans import CenterRule, Lloyd, SeedCosts, Seeder
from gpu_kernels.interface.medoids import Medoids
from gpu_kernels.interface.mixtures import Em
from gpu_kernels.interface.neighbors import Neighbors
from gpu_kernels.interface.svm import Svm
from gpu_kernels.metrics import DistanceKernel, Reduction
from gpu_kernels.row_transforms import RowTransform


class Summary(NamedTuple):
    """Each column's statistics, as float64 (d,). A NaN or an infinity makes its column's mean non-finite."""

    low: Array
    high: Array
    mean: Array
    variance: Array  # divided by n; exactly 0 for a constant column
    smallest: Array  # the least magnitude other than 0; infinity for a column of zeros


class GlobalStats(NamedTuple):
    """Statistics of all the rows, with which a shard rounds its costs as one device would."""

    n_rows: int
    summary: Summary
    sample: Array  # `sample_of` them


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

    def pairwise(
        self, distance_kernel: DistanceKernel, other: Self | None, out: Array, progress: Progress
    ) -> None:
        """Store distances in `out`, which is float64, or float32 (always so for narrower rows).

        Without `other`, `out` is the condensed triangle (0,1), (0,2), …, (1,2), …. With `other`, which
        has these rows' dtype and width, it is (n, len(other)). `out` may be a memory-mapped file.
        """

    def cluster_distances(
        self, distance_kernel: DistanceKernel, starts: Array, progress: Progress
    ) -> tuple[Array, Array]:
        """For each row: its summed distance to its own cluster, and its least mean distance to another.

        The rows are sorted by cluster: cluster j is `starts[j]:starts[j + 1]`. There are at least two
        and none is empty. Both results are float64 (n,), and memory stays linear in n.
        """

    def seeder(self, reduction: Reduction, first_rows: Array, k: int) -> Seeder:
        """Start a k-means++ run for k centres from each of `first_rows`. Only SQUARES or ABSOLUTE."""

    def seed_costs(self, reduction: Reduction, n_runs: int, k: int, stats: GlobalStats) -> SeedCosts:
        """Start k-means++ runs, with no centre yet, over rows of which these are a part."""

    def lloyd(self, rule: CenterRule, starts: Sequence[Array]) -> Lloyd:
        """Start one k-means run from each float64 (k, d) array. k may exceed n."""

    def em(self) -> Em: ...

    def neighbors(self, distance_kernel: DistanceKernel) -> Neighbors: ...

    def hierarchy(self, distance_kernel: DistanceKernel) -> Hierarchy: ...

    def medoids(self, distance_kernel: DistanceKernel) -> Medoids: ...

    def extents(self, distance_kernel: DistanceKernel) -> Extents: ...

    def svm(self) -> Svm: ...


class Backend(Protocol):
    @property
    def name(self) -> str:
        """`cpu` or `cuda:N`."""

    @property
    def runs_per_pass(self) -> int:
        """How many k-means runs are worth batching into one `Lloyd` or `Seeder`."""

    def load(self, rows: Array) -> Points: ...

    def load_transformed(
        self, rows: Array, row_transform: RowTransform, dtype: DTypeLike, basis: Array | None
    ) -> Points:
        """Load what `transform_rows` returns. The points' `rows` may transform them on demand."""
