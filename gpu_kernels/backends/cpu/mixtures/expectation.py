"""The E step for one batch of rows, a tile at a time, with one row in each lane."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.elementary import exp, log
from gpu_kernels.backends.cpu.jit import aligned_zeros, inlined, kernel, round_up
from gpu_kernels.backends.cpu.rows import CHUNK, RowView, read, transpose
from gpu_kernels.backends.cpu.simd import (
    WIDE_BYTES,
    Vec,
    fma,
    full,
    item,
    lane_numbers,
    load,
    maximum,
    store,
    total,
    where,
    wide_zero,
)
from gpu_kernels.backends.cpu.strip import PRODUCT, STRIP, four_from, strip_sums
from gpu_kernels.common import Array
from gpu_kernels.interface.mixtures import Gaussians

TILE = WIDE_BYTES // 8  # Rows that are weighed at once.

# The forms of a `Mixture`. Under SHARED, a row is whitened once, about the first mean, for all components.
DIAGONAL, TRIANGULAR, SHARED = range(3)
# That loses digits as the whitened means grow, and on narrow rows it saves less than it costs to prepare.
_MAX_SHARED_REACH, _MIN_SHARED_COLUMNS = 1e4, 8


class Mixture(NamedTuple):
    form: int
    log_scales: Array
    means: Array
    whiteners: Array  # (k, d padded to whole strips, d); (k, 1, d) if DIAGONAL; only one if SHARED
    white_means: Array  # (k, d) if SHARED


class EmBatch(NamedTuple):
    """One thread's working arrays."""

    staged: Array  # (TILE, padded d)
    tiles: Array  # (tiles, d, TILE): all the batch's rows if DIAGONAL, else the tile in hand
    centered: Array  # (d, TILE)
    white: Array  # (d padded to whole strips, TILE)
    shares: Array  # log densities, then responsibilities: (k, batch)


def new_batch(n_rows: int, n_features: int, k: int, *, is_diagonal: bool) -> EmBatch:
    n_whitened = 0 if is_diagonal else n_features
    return EmBatch(
        aligned_zeros((TILE, round_up(n_features, 2 * CHUNK) + CHUNK), np.float64),  # Odd in cache lines.
        aligned_zeros((n_rows // TILE if is_diagonal else 1, n_features, TILE), np.float64),
        aligned_zeros((n_whitened, TILE), np.float64),
        aligned_zeros((round_up(n_whitened, STRIP), TILE), np.float64),
        aligned_zeros((k, n_rows), np.float64),
    )


def as_mixture(gaussians: Gaussians, *, keeps_ties: bool) -> Mixture:
    """Unless it `keeps_ties`, a row midway between two equal components may round towards either."""
    (k, d), whiteners = gaussians.means.shape, gaussians.whiteners
    log_scales, means = np.array(gaussians.log_scales), np.array(gaussians.means, order="C")
    if whiteners.ndim == 2:
        return Mixture(DIAGONAL, log_scales, means, np.array(whiteners[:, None], order="C"), means)
    form, white_means = TRIANGULAR, means
    if not keeps_ties and d >= _MIN_SHARED_COLUMNS and k > 1 and _can_share(whiteners, means - means[0]):
        form, whiteners = SHARED, whiteners[:1]
        white_means = np.einsum("ij,kj->ki", whiteners[0], means - means[0], order="C")
    padded = np.zeros((len(whiteners), round_up(d, STRIP), d))
    padded[:, :d] = whiteners
    return Mixture(form, log_scales, means, padded, white_means)


def _can_share(whiteners: Array, offsets: Array) -> bool:
    first = whiteners[0]
    if first[-1, -1] != whiteners[-1, -1, -1] or not (whiteners == first).all():
        return False
    return bool(np.einsum("ij,j->i", np.abs(first), np.abs(offsets).max(axis=0)).max() <= _MAX_SHARED_REACH)


@kernel
def expect(rows: RowView, first_row: int, count: int, mixture: Mixture, hard: bool, batch: EmBatch) -> float:
    """Put the responsibilities in `batch.shares`, 0 past `count`, and return the log-likelihood."""
    shares, log_likelihood = batch.shares, 0.0
    for lane in range(0, count, TILE):
        tile = batch.tiles[min(lane // TILE, len(batch.tiles) - 1)]
        for row in range(min(TILE, count - lane)):
            for column in range(0, rows.n_features, CHUNK):
                store(batch.staged, (row, column), read(rows, first_row + lane + row, column))
        transpose(batch.staged, tile)
        for component in range(len(shares)):
            exponents = _squared_mahalanobis(mixture, component, tile, batch)
            store(shares, (component, lane), fma(exponents, -0.5, mixture.log_scales[component]))

        peak, winners = likeliest(shares, lane)
        zero = density = wide_zero(shares)
        for component in range(len(shares)):
            if hard:
                share = where(winners == component, 1, zero)
            else:
                share = exp(load(shares, (component, lane), TILE) - peak)
            store(shares, (component, lane), share)
            density += share

        is_row = lane_numbers(TILE) < count - lane
        log_likelihood += total(where(is_row, peak + log(density), 0))
        scale = where(is_row, 1 / density, 0)
        for component in range(len(shares)):
            store(shares, (component, lane), load(shares, (component, lane), TILE) * scale)
    return log_likelihood


@inlined
def _squared_mahalanobis(mixture: Mixture, component: int, tile: Array, batch: EmBatch) -> Vec:
    """The components must come in order."""
    n_features = len(tile)
    zero = sums = wide_zero(tile)
    if mixture.form == DIAGONAL:
        for column in range(n_features):
            gaps = load(tile, (column, 0), TILE) - item(mixture.means, (component, column))
            white = gaps * item(mixture.whiteners, (component, 0, column))
            sums = fma(white, white, sums)
        return sums
    if component >= len(mixture.whiteners):
        for column in range(n_features):
            white = load(batch.white, (column, 0), TILE) - item(mixture.white_means, (component, column))
            sums = fma(white, white, sums)
        return sums
    for column in range(n_features):
        gaps = load(tile, (column, 0), TILE) - item(mixture.means, (component, column))
        store(batch.centered, (column, 0), gaps)
    whitener = mixture.whiteners[component]
    for row in range(0, n_features, STRIP):
        diagonal = min(row + STRIP, n_features)
        a, b, c, d = strip_sums(PRODUCT, whitener, four_from(row), batch.centered, 0, 0, diagonal, zero)
        sums += fma(a, a, b * b) + fma(c, c, d * d)
        if mixture.form == SHARED:
            for place, white in enumerate((a, b, c, d)):
                store(batch.white, (row + place, 0), white)
    return sums


@inlined
def likeliest(shares: Array, lane: int) -> tuple[Vec, Vec]:
    """The largest value for each of a tile's rows, and the first component that has it."""
    peak, winners = load(shares, (0, lane), TILE), full(0, TILE, np.int32)
    for component in range(1, len(shares)):
        values = load(shares, (component, lane), TILE)
        peak, winners = maximum(values, peak), where(peak < values, component, winners)
    return peak, winners
