"""Lay out the exact integer sums of fixed_point_sums.cuh for a table's range of values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.rows import DeviceRows

_N_COUNTERS = Source(__file__, "fixed_point_sums.cuh").constant("N_COUNTERS")


class FixedPointSums(NamedTuple):
    cells: DeviceArray
    quanta: DeviceArray
    first_counter: int
    d: int
    n_limbs: int
    limb_bits: int
    n_shared_cells: int = 0


def new_cluster_sums(points: DeviceRows, ks: Sequence[int], *, with_sums: bool) -> FixedPointSums:
    """Zeroed sums for runs of `ks` centres. Without `with_sums` they hold only sizes."""
    summary, gpu, d = points.summary, points.gpu, points.n_features
    limb_bits = 63 - points.n_rows.bit_length()
    largest = np.maximum(-summary.low, summary.high)
    # A column's magnitudes are below 2^top, and multiples of 2^bottom.
    top = np.frexp(largest)[1]
    bottom = np.frexp(np.minimum(summary.smallest, largest))[1] - (np.finfo(points.rows.dtype).nmant + 1)
    n_limbs = ceil_div(int((top - bottom).max()), limb_bits) if with_sums else 0
    # Aligned at the top, most float32 values fit one limb, and cost one atomic.
    quanta = gpu.upload((top - n_limbs * limb_bits).astype(np.int32))
    first_counter = sum(ks) * (n_limbs * d + 1)
    cells = gpu.zeros(first_counter + _N_COUNTERS * len(ks), np.uint64)
    return FixedPointSums(cells, quanta, first_counter, d, n_limbs, limb_bits)
