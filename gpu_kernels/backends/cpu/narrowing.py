"""Stores float32 distances between float64 rows, such as normalised float32 ones, at float32's speed.

Rounding moves a centred row x by at most 2⁻²⁴ |x|, and so its straight-line distance e to another row by
2⁻²⁴ (2 |x| + e). That is under 2e-6 of e² where e is at least |x| / 8. Closer pairs are measured again.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu import pairs
from gpu_kernels.backends.cpu.jit import inlined, kernel
from gpu_kernels.backends.cpu.neighbors.search import Finish, finished
from gpu_kernels.backends.cpu.rows import CHUNK, RowView, read, view_rows
from gpu_kernels.backends.cpu.screen import TILE, has_clumps
from gpu_kernels.backends.cpu.simd import bits, first_lane, fma, full, lane_numbers, load_first, total
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array, Progress, central_row, sample_of
from gpu_kernels.metrics import DistanceKernel, Reduction

_CLOSE_SHARE = 1 / 8**2
_LEAST_SQUARE, _MAX_NORM = 2.0**-80, 2.0**80  # Between these, float32 neither underflows nor overflows.
_LEAST_ROWS, _LEAST_FEATURES = 256, 48


class _Exact(NamedTuple):
    rows: RowView
    others: RowView
    is_condensed: bool
    finish: Finish
    norms: Array  # |x|² of the rounded rows


def pairwise(
    rows: Array,
    others: Array | None,
    distance_kernel: DistanceKernel,
    out: Array,
    threads: Threads,
    progress: Progress,
) -> None:
    """`pairs.pairwise`, on rounded rows where that pays."""
    right = rows if others is None else others
    is_large = min(len(rows), len(right)) >= _LEAST_ROWS and rows.shape[1] >= _LEAST_FEATURES
    is_finer_than_out = distance_kernel.reduction is Reduction.SQUARES and (rows.itemsize, out.itemsize) == (
        8,
        4,
    )
    if not (is_large and is_finer_than_out) or has_clumps(sample_of(rows), origin := central_row(rows)):
        return pairs.pairwise(rows, others, distance_kernel, out, threads, progress)
    rounded, norms = _rounded(rows, origin)
    rounded_others, other_norms = (None, norms) if others is None else _rounded(others, origin)
    if max(norms.max(), other_norms.max()) > _MAX_NORM:
        return pairs.pairwise(rows, others, distance_kernel, out, threads, progress)
    exact = _Exact(
        view_rows(rows),
        view_rows(right),
        others is None,
        Finish(distance_kernel.root, float(distance_kernel.divisor)),
        norms,
    )
    recheck = partial(_recheck, exact, np.asarray(out).reshape(-1))
    return pairs.pairwise(rounded, rounded_others, distance_kernel, out, threads, progress, recheck)


def _rounded(rows: Array, origin: Array) -> tuple[Array, Array]:
    with np.errstate(over="ignore"):
        rounded = np.subtract(rows, origin, out=np.empty(rows.shape, np.float32))
        return rounded, np.einsum("ij,ij->i", rounded, rounded)


@kernel
def _recheck(exact: _Exact, out: Array, start: int, stop: int) -> None:
    n_others = exact.others.n_rows
    for row in range(start, stop):
        limit = finished(exact.finish, exact.norms[row] * _CLOSE_SHARE + _LEAST_SQUARE)
        base = pairs.condensed_index(n_others, row, 0) if exact.is_condensed else row * n_others
        for first in range(row + 1 if exact.is_condensed else 0, n_others, TILE):
            count = n_others - first
            close = bits((load_first(out, base + first, TILE, count) < limit) & (lane_numbers(TILE) < count))
            while close:
                other, close = first + first_lane(close), close & (close - 1)
                out[base + other] = finished(exact.finish, _squared_distance(exact, row, other))


@inlined
def _squared_distance(exact: _Exact, row: int, other: int) -> float:
    sums = full(0, CHUNK, np.float64)
    for column in range(0, exact.rows.n_features, CHUNK):
        gaps = read(exact.rows, row, column) - read(exact.others, other, column)
        sums = fma(gaps, gaps, sums)
    reduced: float = total(sums)
    return reduced
