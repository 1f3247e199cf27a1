"""Distance matrices, a band of rows at a time."""

from typing import Any, Protocol

from numpy.typing import DTypeLike

from gpu_kernels.backends.cuda.arrays import DeviceArray
from gpu_kernels.backends.cuda.distances.direct import DirectRoute
from gpu_kernels.backends.cuda.distances.output import MAX_LEFT_ROWS, Output, OutputLayout
from gpu_kernels.backends.cuda.distances.panels import TILE
from gpu_kernels.backends.cuda.distances.tensor import TensorRoute, suits_tensor_cores
from gpu_kernels.backends.cuda.rows import Chunk, DeviceRows
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import DistanceKernel

# Small enough for a prompt cancel, large enough to fill the device and the bus.
_MAX_BAND_BYTES = 256 << 20


class _PairwiseRoute(Protocol):
    bytes_per_row: int

    def pack(self, chunk: Chunk) -> Any: ...

    def store(self, left: Any, right: Any, output: Output) -> None: ...


class Bands:
    """Computes the distances from any run of the rows. Together they are one span of the flat result."""

    def __init__(self, points: DeviceRows, metric: DistanceKernel, other: DeviceRows | None) -> None:
        self.other = points if other is None else other
        self.layout = OutputLayout(self.other.n_rows, condensed=other is None)
        use_tensor_cores = suits_tensor_cores(points, self.other, metric)
        self.route: _PairwiseRoute = (
            TensorRoute(points, self.other, metric) if use_tensor_cores else DirectRoute(points, metric)
        )

    def span(self, left: Chunk) -> slice:
        return slice(self.layout.row_start(left.start), self.layout.row_start(left.stop))

    def store(self, left: Chunk, band: DeviceArray) -> None:
        route = self.route
        packed = route.pack(left)
        first_column = left.start if self.layout.condensed else 0
        for right in self.other.chunks(TILE, scratch_per_row=route.bytes_per_row, start=first_column):
            is_same_run = self.layout.condensed and (right.start, right.stop) == (left.start, left.stop)
            route.store(
                packed, packed if is_same_run else route.pack(right), self.layout.output(band, left, right)
            )


def pairwise(
    points: DeviceRows, metric: DistanceKernel, other: DeviceRows | None, out: Array, progress: Progress
) -> None:
    """See `Points.pairwise`."""
    bands, flat = Bands(points, metric, other), out.reshape(-1)
    out_per_row = bands.layout.width * out.itemsize
    max_rows = max(1, min(_MAX_BAND_BYTES // out_per_row, MAX_LEFT_ROWS))
    scratch_per_row = out_per_row + bands.route.bytes_per_row
    for left in points.chunks(min(TILE, max_rows), scratch_per_row=scratch_per_row, max_rows=max_rows):
        span = bands.span(left)
        progress("distances", span.start / max(flat.size, 1))
        band = points.gpu.empty(span.stop - span.start, out.dtype)
        bands.store(left, band)
        points.gpu.download(band, flat[span])


def pairwise_on_device(
    points: DeviceRows, metric: DistanceKernel, other: DeviceRows | None, dtype: DTypeLike
) -> DeviceArray:
    """The flat result of `pairwise`, left on the device. The work may still be running on return."""
    bands = Bands(points, metric, other)
    out = points.gpu.empty(bands.layout.row_start(points.n_rows), dtype)
    for left in points.chunks(TILE, scratch_per_row=bands.route.bytes_per_row, max_rows=MAX_LEFT_ROWS):
        bands.store(left, out[bands.span(left)])
    return out
