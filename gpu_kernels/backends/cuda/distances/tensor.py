"""Euclidean distances between narrow rows, on tensor cores."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div, round_up
from gpu_kernels.backends.cuda.distances.output import Output
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.rows import Chunk, DeviceRows
from gpu_kernels.common import Array
from gpu_kernels.metrics import DistanceKernel, Reduction

_SOURCE = Source(__file__, "tensor.cu")
_SPLIT = _SOURCE.kernel("split_rows", [np.float16, np.float32])
_STORE = _SOURCE.kernel("store_euclidean", [np.float16, np.float32])
_TILE, _THREADS, _STEP = map(_SOURCE.constant, ["TILE", "THREADS", "STEP"])

# Below this the direct route already waits on its writes. Above it, nearly every pair counts as close.
_COLUMNS = range(24, 2049)
_SCALED_REACH_BITS = 14
# A close pair costs about a hundred others, so the direct route wins when they are commoner than this.
_MAX_CLOSE_SHARE = 0.005
_SAMPLE_ROWS = 96


class SplitRows(NamedTuple):
    """The struct of tensor_loop.cuh."""

    rows: DeviceArray
    split: DeviceArray
    norms: DeviceArray


def close_ratio(n_features: int, *, root: bool) -> float:
    """The least |x − y|² / (|x|² + |y|² + d) at which the dot-product form is certain to be within 1e-5.

    With u = 2⁻²⁴, the square's error is at most u (|x|² + |y|² + d) times the sum of:
      12  splitting x and y, and leaving out low × low
       1  low parts that underflow
      25  truncation within a step's mma, taken as 24-bit alignment and a truncated sum per 4 products
       1  per step, for adding it to the total
       4  rounding the norms, their sum and the square
    """
    error = (42 + ceil_div(n_features, _STEP)) * 2.0**-24
    tolerance = 0.95e-5  # The rest is for the approximate root, and for testing a computed square.
    return error / (2 * tolerance if root else tolerance)


def suits_tensor_cores(points: DeviceRows, other: DeviceRows, metric: DistanceKernel) -> bool:
    """A fixed sample of the rows decides, so the same data always takes the same route."""
    is_narrow_euclidean = (
        metric.reduction is Reduction.SQUARES and metric.divisor == 1 and points.rows.itemsize < 8
    )
    if not (is_narrow_euclidean and points.n_features in _COLUMNS and points.gpu.hardware.has_tensor_cores):
        return False
    left, right = (_sample(side.rows) - points.summary.mean for side in (points, other))
    norms = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1)
    is_close = norms - 2 * left @ right.T <= close_ratio(points.n_features, root=metric.root) * norms
    if other is points:
        np.fill_diagonal(is_close, False)
    return bool(is_close.mean() <= _MAX_CLOSE_SHARE)


def _sample(rows: Array) -> Array:
    return rows[:: ceil_div(len(rows), _SAMPLE_ROWS)]


class TensorRoute:
    def __init__(self, points: DeviceRows, other: DeviceRows, metric: DistanceKernel) -> None:
        self.gpu, self.n_features = points.gpu, points.n_features
        self.tile, self.threads = _TILE, _THREADS
        self.term_cost = 1  # Close pairs can make it as slow as the direct route.
        center = points.summary.mean
        ends = [end for side in (points, other) for end in (side.summary.low, side.summary.high)]
        reach = np.abs(ends - center).max()
        self.scale = 2.0 ** (_SCALED_REACH_BITS - math.frexp(reach)[1])  # A power of two rounds nothing.
        self.center = self.gpu.upload(center)
        self.values_per_row = 2 * round_up(self.n_features, _STEP)
        self.bytes_per_row = 2 * self.values_per_row + 4
        ratio = close_ratio(self.n_features, root=metric.root)
        self.settings: tuple[Any, ...] = (self.n_features, ratio, 1 / self.scale, metric.root)

    def pack(self, chunk: Chunk) -> SplitRows:
        rows, n_padded = chunk.rows, round_up(len(chunk.rows), _TILE)
        split = self.gpu.empty(n_padded * self.values_per_row, np.float16)
        norms = self.gpu.empty(n_padded, np.float32)
        arguments = (rows, *rows.shape, self.center, self.scale, split, norms)
        self.gpu.launch(_SPLIT[rows.dtype], n_padded * _STEP // _THREADS, _THREADS, *arguments)
        return SplitRows(rows, split, norms)

    def n_tiles(self, packed: SplitRows) -> int:
        return len(packed.norms) // _TILE

    def store(self, left: SplitRows, right: SplitRows, output: Output) -> None:
        grid = (self.n_tiles(right), self.n_tiles(left))
        self.gpu.launch(_STORE[left.rows.dtype], grid, _THREADS, left, right, *self.settings, output)
