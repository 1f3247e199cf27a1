"""The one place where a search is chosen. Every route gives the same answer, bit for bit."""

from enum import Enum, auto
from typing import Protocol

from gpu_kernels.backends.cuda.kmeans.batch import RunBatch, RunSlots
from gpu_kernels.backends.cuda.kmeans.fused import FusedSearch
from gpu_kernels.backends.cuda.kmeans.tensor import NARROW, WIDE, TensorSearch
from gpu_kernels.metrics import Reduction

# These come from counting instructions, not from timings.
# With fewer columns, half precision leaves too many close calls. With more, its error bound is too wide.
_TENSOR_COLUMNS = range(16, 1 << 16)
# Below these, padding and several launches per run cost more than tensor cores save.
_MIN_TENSOR_K = 32
_MIN_TENSOR_VALUES = 4096
_MIN_WIDE_COLUMNS = 257


class Route(Enum):
    FUSED = auto()  # float32 screen; sums gathered in shared memory
    GENERAL = auto()  # the same, with sums too large for that
    TENSOR = auto()
    WIDE_TENSOR = auto()


class CenterSearch(Protocol):
    def centers_moved(self, runs: RunSlots, *, by_shifts: bool) -> None:
        """Take note of new targets. With `by_shifts`, the batch's shifts say how far they went."""

    def assign(self, runs: RunSlots) -> None:
        """Bring the labels and the cluster sums up to date, without reading anything back."""


def choose_route(batch: RunBatch) -> Route:
    hardware, d = batch.gpu.hardware, batch.points.n_features
    k = max(run.k for run in batch.runs)
    is_large = d in _TENSOR_COLUMNS and k >= _MIN_TENSOR_K and k * d >= _MIN_TENSOR_VALUES
    if is_large and hardware.has_tensor_cores and batch.rule.reduction is Reduction.SQUARES:
        is_wide = d >= _MIN_WIDE_COLUMNS and k > NARROW.centers
        return (
            Route.WIDE_TENSOR
            if is_wide and WIDE.shared_bytes <= hardware.shared_memory_limit
            else Route.TENSOR
        )
    # A quarter leaves room for a second block, the queues of moves, and L1.
    return Route.FUSED if batch.sums.cells.nbytes <= hardware.shared_memory_limit // 4 else Route.GENERAL


def open_search(batch: RunBatch, route: Route) -> CenterSearch:
    if route in (Route.FUSED, Route.GENERAL):
        return FusedSearch(batch, shared_sums=route is Route.FUSED)
    if batch.rule.reduction is not Reduction.SQUARES:
        raise ValueError("tensor cores serve only squared distances")
    return TensorSearch(batch, WIDE if route is Route.WIDE_TENSOR else NARROW)
