"""A mixture's E and M passes, fused over batches of rows that stay in cache. All of it is float64."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.elementary import exp, log
from gpu_kernels.backends.cpu.jit import aligned_empty, aligned_zeros, inlined, kernel, round_up
from gpu_kernels.backends.cpu.rows import CHUNK, Rows, read
from gpu_kernels.backends.cpu.simd import (
    REGISTER_BYTES,
    WIDE_BYTES,
    Vec,
    bits,
    first_lane,
    fma,
    full,
    item,
    lane_numbers,
    load,
    maximum,
    store,
    store_lanes,
    total,
    where,
    wide_zero,
)
from gpu_kernels.backends.cpu.strip import PRODUCT, STRIP, four_from, strip_sums
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.interface.mixtures import Gaussians, Moments, Posteriors
from gpu_kernels.common import Array

_TILE = WIDE_BYTES // 8  # Rows that an E step weighs at once.
_SPAN = max(CHUNK, 2 * REGISTER_BYTES // 8)  # Columns of a second moment that are summed at once.
# Responsibilities under this are left out of the sums: a million of them are lost in one row's rounding.
_NEGLIGIBLE = 1e-22

# Each block of rows has its own sums, so that their order does not depend on the threads.
_MIN_BLOCK_ROWS, _MAX_BLOCKS = 1024, 64
_BLOCK_SUMS_BYTES, _MIN_BLOCKS = 4 << 20, 8


class _Mixture(NamedTuple):
    log_scales: Array
    means: Array
    whiteners: Array  # (k, d padded to whole strips, d); diagonal ones are (k, 1, d)
    is_diagonal: bool


class _Sums(NamedTuple):
    """`Moments` for each block of rows, with padded columns. Only the lower triangles are valid."""

    log_likelihood: Array
    mass: Array
    first: Array
    second: Array


class _Scratch(NamedTuple):
    row: Array  # (padded d,)
    tile: Array  # (d, _TILE)
    centered: Array  # (d, _TILE)
    shares: Array  # log densities, then responsibilities: (k, batch)
    members: Array  # the batch's rows that matter to one component
    offsets: Array  # those rows minus its origin: (batch, padded d); only for full second moments
    weighted: Array  # the offsets times their responsibilities


class CpuEm:
    def __init__(self, rows: Rows, threads: Threads) -> None:
        self._rows, self._threads = rows, threads
        self._width = round_up(rows.n_features, _SPAN)

    def moments(self, gaussians: Gaussians, origins: Array, *, hard: bool = False) -> Moments:
        mixture, (k, d) = _pad(gaussians), origins.shape
        padded_origins = aligned_zeros((k, self._width), np.float64)
        padded_origins[:, :d] = origins
        second_shape = (k, mixture.whiteners.shape[1], self._width)
        n_blocks = self._count_blocks(8 * int(np.prod(second_shape)))
        shapes = [(), (k,), (k, self._width), second_shape]
        sums = _Sums(*(aligned_zeros((n_blocks, *shape), np.float64) for shape in shapes))

        def task(start: int, stop: int) -> None:
            scratch = self._scratch(k, with_offsets=not mixture.is_diagonal)
            _sum_moments(start, stop, self._rows, mixture, padded_origins, hard, scratch, sums)

        self._threads.run(task, n_blocks, self._block_ns(mixture, n_blocks))
        log_likelihood, mass, first, second = (part.sum(axis=0) for part in sums)
        if mixture.is_diagonal:
            second = second[:, 0, :d]
        else:
            second = second[:, :d, :d]
            second = np.where(np.tri(d, dtype=bool), second, second.swapaxes(1, 2))
        return Moments(float(log_likelihood), mass, first[:, :d], second)

    def posteriors(self, gaussians: Gaussians, *, probabilities: bool = False) -> Posteriors:
        mixture, n_rows, k = _pad(gaussians), self._rows.n_rows, len(gaussians.means)
        n_blocks = self._count_blocks(8)
        log_likelihoods, labels = np.zeros(n_blocks), np.empty(n_rows, np.int32)
        table = np.empty(
            (n_rows if probabilities else 0, k), np.float64 if self._rows.itemsize == 8 else "f4"
        )
        # The kernel fills whichever has rows, and so compiles once for both dtypes.
        tables = [table if table.dtype == dtype else np.empty((0, k), dtype) for dtype in ("f8", "f4")]

        def task(start: int, stop: int) -> None:
            scratch = self._scratch(k, with_offsets=False)
            _label(start, stop, self._rows, mixture, scratch, log_likelihoods, labels, tables[0], tables[1])

        self._threads.run(task, n_blocks, self._block_ns(mixture, n_blocks))
        return Posteriors(float(log_likelihoods.sum()), labels, table if probabilities else None)

    def _count_blocks(self, bytes_per_block: int) -> int:
        affordable = max(_MIN_BLOCKS, _BLOCK_SUMS_BYTES // bytes_per_block)
        return min(_MAX_BLOCKS, affordable, -(-self._rows.n_rows // _MIN_BLOCK_ROWS))

    def _block_ns(self, mixture: _Mixture, n_blocks: int) -> float:
        return float(self._rows.n_rows / n_blocks * (len(mixture.means) + 0.03 * mixture.whiteners.size))

    def _scratch(self, k: int, *, with_offsets: bool) -> _Scratch:
        d = self._rows.n_features
        # Wide rows need long batches to pay for a trip over a component's d × d sums.
        batch = min(128 if d <= 32 else 1024, round_up(self._rows.n_rows, _TILE))
        tile, centered = aligned_zeros((2, d, _TILE), np.float64)
        offsets, weighted = aligned_zeros((2, batch if with_offsets else 0, self._width), np.float64)
        shares = aligned_empty((k, batch), np.float64)
        return _Scratch(
            np.empty(self._width), tile, centered, shares, np.empty(batch, np.int64), offsets, weighted
        )


def _pad(gaussians: Gaussians) -> _Mixture:
    k, d = gaussians.means.shape
    is_diagonal = gaussians.whiteners.ndim == 2
    whiteners = np.zeros((k, 1 if is_diagonal else round_up(d, STRIP), d))
    whiteners[:, :d] = gaussians.whiteners.reshape(k, -1, d)
    return _Mixture(
        np.array(gaussians.log_scales), np.array(gaussians.means, order="C"), whiteners, is_diagonal
    )


@kernel
def _sum_moments(
    start: int,
    stop: int,
    rows: Rows,
    mixture: _Mixture,
    origins: Array,
    hard: bool,
    scratch: _Scratch,
    sums: _Sums,
) -> None:
    n_blocks, (k, batch_rows) = len(sums.mass), scratch.shares.shape
    for block in range(start, stop):
        end = rows.n_rows * (block + 1) // n_blocks
        for batch in range(rows.n_rows * block // n_blocks, end, batch_rows):
            count = min(batch_rows, end - batch)
            sums.log_likelihood[block] += _expect(rows, batch, count, mixture, hard, scratch)
            for component in range(k):
                n_members = _find_members(scratch, component, count)
                if n_members:
                    _add_moments(rows, batch, n_members, origins, mixture, scratch, sums, block, component)


@kernel
def _label(
    start: int,
    stop: int,
    rows: Rows,
    mixture: _Mixture,
    scratch: _Scratch,
    log_likelihoods: Array,
    labels: Array,
    doubles: Array,
    singles: Array,
) -> None:
    n_blocks, (k, batch_rows) = len(log_likelihoods), scratch.shares.shape
    for block in range(start, stop):
        end = rows.n_rows * (block + 1) // n_blocks
        for batch in range(rows.n_rows * block // n_blocks, end, batch_rows):
            count = min(batch_rows, end - batch)
            log_likelihoods[block] += _expect(rows, batch, count, mixture, False, scratch)
            for lane in range(0, count, _TILE):
                store_lanes(labels, batch + lane, _likeliest(scratch.shares, lane)[1], 0, count - lane)
            for lane in range(count if len(doubles) or len(singles) else 0):
                for component in range(k):
                    if len(doubles):
                        doubles[batch + lane, component] = scratch.shares[component, lane]
                    else:
                        singles[batch + lane, component] = scratch.shares[component, lane]


@kernel
def _expect(rows: Rows, batch: int, count: int, mixture: _Mixture, hard: bool, scratch: _Scratch) -> float:
    """Put a batch's responsibilities in `scratch.shares`, 0 past its end, and return its log-likelihood."""
    shares, log_likelihood = scratch.shares, 0.0
    for lane in range(0, count, _TILE):
        _transpose(rows, batch + lane, min(_TILE, count - lane), scratch)
        for component in range(len(shares)):
            exponents = _squared_mahalanobis(mixture, component, scratch)
            store(shares, (component, lane), fma(exponents, -0.5, mixture.log_scales[component]))

        peak, winners = _likeliest(shares, lane)
        zero = density = wide_zero(shares)
        for component in range(len(shares)):
            if hard:
                share = where(winners == component, 1, zero)
            else:
                share = exp(load(shares, (component, lane), _TILE) - peak)
            store(shares, (component, lane), share)
            density += share

        is_row = lane_numbers(_TILE) < count - lane
        log_likelihood += total(where(is_row, peak + log(density), 0))
        scale = where(is_row, 1 / density, 0)
        for component in range(len(shares)):
            store(shares, (component, lane), load(shares, (component, lane), _TILE) * scale)
    return log_likelihood


@inlined
def _transpose(rows: Rows, first_row: int, count: int, scratch: _Scratch) -> None:
    for lane in range(count):
        for column in range(0, rows.n_features, CHUNK):
            store(scratch.row, column, read(rows, first_row + lane, column))
        for column in range(rows.n_features):
            scratch.tile[column, lane] = scratch.row[column]


@inlined
def _squared_mahalanobis(mixture: _Mixture, component: int, scratch: _Scratch) -> Vec:
    whitener, n_features = mixture.whiteners[component], len(scratch.tile)
    zero = sums = wide_zero(whitener)
    if mixture.is_diagonal:
        for column in range(n_features):
            gaps = load(scratch.tile, (column, 0), _TILE) - item(mixture.means, (component, column))
            white = gaps * item(whitener, (0, column))
            sums = fma(white, white, sums)
        return sums
    for column in range(n_features):
        gaps = load(scratch.tile, (column, 0), _TILE) - item(mixture.means, (component, column))
        store(scratch.centered, (column, 0), gaps)
    for row in range(0, n_features, STRIP):
        diagonal = min(row + STRIP, n_features)
        a, b, c, d = strip_sums(PRODUCT, whitener, four_from(row), scratch.centered, 0, 0, diagonal, zero)
        sums += fma(a, a, b * b) + fma(c, c, d * d)
    return sums


@inlined
def _likeliest(shares: Array, lane: int) -> tuple[Vec, Vec]:
    """The largest value for each of a tile's rows, and the first component that has it."""
    peak, winners = load(shares, (0, lane), _TILE), full(0, _TILE, np.int32)
    for component in range(1, len(shares)):
        values = load(shares, (component, lane), _TILE)
        peak, winners = maximum(values, peak), where(peak < values, component, winners)
    return peak, winners


@inlined
def _find_members(scratch: _Scratch, component: int, count: int) -> int:
    n_members = 0
    for lane in range(0, count, _TILE):
        matters = bits(_NEGLIGIBLE < load(scratch.shares, (component, lane), _TILE))  # noqa: SIM300
        while matters:
            scratch.members[n_members] = lane + first_lane(matters)
            n_members, matters = n_members + 1, matters & (matters - 1)
    return n_members


@inlined
def _add_moments(
    rows: Rows,
    batch: int,
    n_members: int,
    origins: Array,
    mixture: _Mixture,
    scratch: _Scratch,
    sums: _Sums,
    block: int,
    component: int,
) -> None:
    second, mass = sums.second[block, component], 0.0
    for column in range(0, rows.n_features, CHUNK):
        origin = load(origins, (component, column), CHUNK)
        first = squares = full(0, CHUNK, np.float64)
        mass = 0.0
        for member in range(n_members):
            lane = item(scratch.members, member)
            share = item(scratch.shares, (component, lane))
            offsets = read(rows, batch + lane, column) - origin
            weighted = offsets * share
            mass, first = mass + share, first + weighted
            if mixture.is_diagonal:
                squares = fma(weighted, offsets, squares)
            else:
                store(scratch.offsets, (member, column), offsets)
                store(scratch.weighted, (member, column), weighted)
        _add_to(sums.first[block], component, column, first)
        if mixture.is_diagonal:
            _add_to(second, 0, column, squares)
    sums.mass[block, component] += mass
    if mixture.is_diagonal:
        return

    zero = full(0, _SPAN, np.float64)
    for column in range(0, rows.n_features, _SPAN):
        for row in range(column, rows.n_features, STRIP):
            a, b, c, d = strip_sums(
                PRODUCT, scratch.weighted.T, four_from(row), scratch.offsets, column, 0, n_members, zero
            )
            _add_to(second, row, column, a)
            _add_to(second, row + 1, column, b)
            _add_to(second, row + 2, column, c)
            _add_to(second, row + 3, column, d)


@inlined
def _add_to(array: Array, row: int, column: int, values: Vec) -> None:
    store(array, (row, column), load(array, (row, column), values) + values)
