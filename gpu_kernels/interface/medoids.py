"""What k-medoids asks of a backend."""

from typing import NamedTuple, Protocol

from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import Reduction

# Under the plain reductions, narrower rows are measured again about as fast as a stored distance is read.
_MIN_STORED_FEATURES = 48
_COSTLY_REDUCTIONS = (Reduction.POWERS, Reduction.GOWER, Reduction.LOOKUP)
_MAX_STORED_BYTES = 2 << 30
_MIN_MANY_MEDOIDS, _MAX_SMALL_CLUSTER_ROWS = 16, 12


class TwoNearest(NamedTuple):
    """Each row's place among k medoids."""

    k: int
    labels: Array  # int32 (n,): the nearest medoid, the first of equals
    first: Array  # float64 (n,): the distance to it
    second: Array  # float64 (n,): the distance to the next nearest; infinity if k is 1


class Swaps(NamedTuple):
    """Each candidate's best swap."""

    changes: Array  # float64: what it would add to the objective
    removals: Array  # int32: the medoid that the candidate would replace, the first of equals


class Medoids(Protocol):
    """Rows under one distance kernel. A pair has the same distance in every call, whichever way round."""

    @property
    def batch_size(self) -> int:
        """How many candidates keep this kind of backend busy. It is the same on every machine."""

    def nearest(self, medoids: Array, progress: Progress) -> TwoNearest:
        """`medoids` holds row numbers."""

    def best_swaps(self, nearest: TwoNearest, candidates: Array, progress: Progress) -> Swaps:
        """Weigh each of the rows `candidates` against every medoid at once, as FasterPAM does.

        With e = d(row, candidate) − first, replacing medoid m changes the objective by

            Σ min(e, 0) over all rows  +  Σ clip(e, 0, second − first) over the rows labelled m.

        Each sum has terms of one sign, so a far-off second medoid costs no digits. Both are float64.
        Every medoid has a row. A `TwoNearest` is not changed after it has been passed here.
        """

    def head_start(self, medoids: Array, progress: Progress) -> Array:
        """Better medoids, if this backend has a cheaper way to some than `best_swaps`; otherwise these."""


def has_small_clusters(n_rows: int, k: int) -> bool:
    """Whether swaps interfere so much that weighing them in batches wastes most of the work."""
    return k >= _MIN_MANY_MEDOIDS and n_rows <= _MAX_SMALL_CLUSTER_ROWS * k


def stored_matrix_bytes(n_rows: int, n_features: int, itemsize: int, reduction: Reduction, k: int) -> int:
    """Host bytes that a backend may spend on keeping all distances: 0 where it must work from tiles."""
    n_bytes = n_rows**2 * itemsize
    is_worth_keeping = (
        n_features >= _MIN_STORED_FEATURES or reduction in _COSTLY_REDUCTIONS or has_small_clusters(n_rows, k)
    )
    return n_bytes if is_worth_keeping and n_bytes <= _MAX_STORED_BYTES else 0
