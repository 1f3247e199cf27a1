"""Costs in float32, and the bound on their error.

Rows x and centres c are moved to a common origin, scaled by a power of two and rounded to float32. With
γ = (d + 10) / 2²⁴, the cost |x|² + |c|² − 2 x·c is then off by at most γ (|x|² + |c|²). Since
|c|² ≤ 2 |x|² + 2 cost, that is at most

    3 γ |x|² + 2 γ cost,

which one far centre cannot spoil for the others. The cityblock reduction, with |x| its own norm, errs less.

Wide rows are rounded further, to the pairs of `packing.py`. That moves x by at most √d / 2 of its units, and
c likewise, so the same holds with γ just over √d / `PAIR_LENGTH`.
"""

import math
from copy import copy
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu import strip
from gpu_kernels.backends.cpu.jit import aligned_empty, aligned_zeros, inlined, kernel, round_up
from gpu_kernels.backends.cpu.packing import BYTES, PAIR_LENGTH, PAIRS, PLAIN, pack, strip_products
from gpu_kernels.backends.cpu.rows import (
    CHUNK,
    RowView,
    prefetch_cell,
    prefetch_row,
    read,
    transpose,
    view_rows,
)
from gpu_kernels.backends.cpu.simd import (
    HAS_PAIR_PRODUCTS,
    WIDE_BYTES,
    Vec,
    absolute,
    convert,
    fma,
    full,
    item,
    load,
    store,
    total,
    wide_zero,
)
from gpu_kernels.backends.cpu.strip import STRIP, Four, strip_sums
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array, sample_of
from gpu_kernels.interface import Summary
from gpu_kernels.metrics import Reduction

TILE = WIDE_BYTES // 4  # Rows in a transposed tile.
_FAR = 2.0**120  # The cost of a centre that is only padding.

_ROW_REACH_EXPONENT = 20  # Scaled rows lie within 2²⁰ of the origin.
_UNDERFLOW_SLACK = 2.0**-100
_MAX_CENTER_NORM = 2.0**110
_MAX_GAMMA = 0.05
_PACKED_FEATURES = range(96, 1 << 15)
_CLUMP_SAMPLE_ROWS, _CLOSE_COST_SHARE, _MAX_CLOSE_PAIRS_SHARE = 32, 0.2, 0.03


class Frame(NamedTuple):
    origin: Array  # float64, padded to whole chunks
    scale: float
    gamma: float
    squares: bool
    packing: int  # of the tiles; the centres are never finer than pairs
    n_words: int  # in a row of a tile


class Tiles(NamedTuple):
    values: Array  # (tiles, words, TILE)
    norms: Array  # (tiles, TILE)
    units: Array  # (tiles, TILE), or empty unless packed
    row_numbers: Array  # (tiles, TILE)


class ScreenedCenters(NamedTuple):
    exact: Array  # float64 (k, d padded to whole chunks), not moved or scaled
    values: Array  # float32 (k padded past its end to whole strips, padded d)
    norms: Array  # _FAR for padding; else |c|², or 0 under cityblock
    units: Array


class Screen:
    """One dataset's frame, from which tiles and centres are made."""

    def __init__(
        self,
        array: Array,
        rows: RowView,
        summary: Summary,
        center: Array,
        reduction: Reduction,
        threads: Threads,
    ) -> None:
        self.array, self.rows, self.summary, self.threads = array, rows, summary, threads
        self.width = round_up(rows.n_features, CHUNK)
        origin = aligned_zeros((self.width,), np.float64)
        origin[: rows.n_features] = center
        reach = float((summary.high - summary.low).max())
        scale = 2.0 ** (_ROW_REACH_EXPONENT - math.frexp(reach)[1])
        gamma = (rows.n_features + 10) * 2.0**-24
        self.frame = Frame(origin, scale, gamma, reduction is Reduction.SQUARES, PLAIN, rows.n_features)

    def packed(self, packing: int, sample: Array | None = None) -> "Screen":
        """A coarser screen if that suits rows like `sample` (default: its own), or else this one."""
        frame, n_features = self.frame, self.rows.n_features
        if not (HAS_PAIR_PRODUCTS and frame.squares and n_features in _PACKED_FEATURES):
            return self
        if has_clumps(sample_of(self.array) if sample is None else sample, frame.origin[:n_features]):
            return self
        coarser, gamma = copy(self), 1.01 * math.sqrt(n_features) / PAIR_LENGTH + 20 * 2.0**-24
        n_words = round_up(n_features, BYTES) // packing
        coarser.frame = frame._replace(gamma=gamma, packing=packing, n_words=n_words)
        return coarser

    def new_tiles(self, order: Array | None = None) -> Tiles:
        """The rows, by default in their given order."""
        shape = -(-self.rows.n_rows // TILE), TILE
        values = aligned_empty((shape[0], self.frame.n_words, TILE), np.float32)
        units = np.empty((0 if self.frame.packing == PLAIN else shape[0], TILE), np.float32)
        tiles = Tiles(values, aligned_empty(shape, np.float32), units, np.empty(shape, np.int64))
        self.fill_tiles(tiles, order)
        return tiles

    def fill_tiles(self, tiles: Tiles, order: Array | None) -> None:
        """The last tile is padded with copies of its last row."""

        def task(start: int, stop: int) -> None:
            first, end = start * TILE, min(stop * TILE, self.rows.n_rows)
            own = np.arange(first, end) if order is None else order[first:end]
            row_numbers = tiles.row_numbers[start:stop].reshape(-1)
            row_numbers[: len(own)], row_numbers[len(own) :] = own, own[-1]
            # An odd number of cache lines per row spreads a column over the whole cache.
            staged = aligned_empty((TILE, round_up(self.width, 32) + 16), np.float32)
            _fill_tiles(start, stop, self.rows, self.frame, staged, tiles)

        self.threads.run(task, len(tiles.norms), TILE * (2 + self.rows.n_features / 2))


def has_clumps(sample: Array, origin: Array) -> bool:
    """Whether many rows lie too close together, for their norms, for a packed screen to tell them apart."""
    offsets = sample[:: -(-len(sample) // _CLUMP_SAMPLE_ROWS)] - origin
    products = np.vecdot(offsets[:, None], offsets)  # A matrix product would leave BLAS's threads spinning.
    norms = products.diagonal() + products.diagonal()[:, None]
    are_close = np.triu(norms - 2 * products < _CLOSE_COST_SHARE * norms, 1)
    return bool(are_close.mean() > _MAX_CLOSE_PAIRS_SHARE / 2)


class CenterBuffer:
    """k centres in both precisions. Write to `exact`, then call `refresh`."""

    def __init__(self, screen: Screen, k: int) -> None:
        padded_k = round_up(k + 1, STRIP) + STRIP  # A strip may start at any centre.
        self.arrays = ScreenedCenters(
            aligned_zeros((k, screen.width), np.float64),
            aligned_zeros((padded_k, screen.width), np.float32),
            np.full(padded_k, _FAR, np.float32),
            np.zeros(padded_k, np.float32),
        )
        self.exact = self.arrays.exact[:, : screen.rows.n_features]
        self._frame, self.as_rows = screen.frame, view_rows(self.arrays.exact)

    def refresh(self) -> bool:
        """Returns whether the error bound holds. It fails for a centre too far away for float32."""
        return _stage_centers(self.as_rows, self._frame, self.arrays)


@inlined
def _stage(rows: RowView, row: int, frame: Frame, staged: Array, slot: int, upcoming: int) -> float:
    """Write a row's float32 image to `staged[slot]`, and return its norm. `upcoming` is fetched meanwhile."""
    norms = full(0, CHUNK, np.float64)
    for column in range(0, rows.n_features, CHUNK):
        prefetch_cell(rows, upcoming, column)
        values = (read(rows, row, column) - load(frame.origin, column, CHUNK)) * frame.scale
        store(staged, (slot, column), convert(values, np.float32))
        norms = fma(values, values, norms) if frame.squares else norms + absolute(values)
    norm: float = total(norms)
    return norm


@inlined
def slack(frame: Frame, norms: Vec) -> Vec:
    """The part of the error that follows from the row alone. It takes a vector or a scalar."""
    return norms * (3 * frame.gamma) + _UNDERFLOW_SLACK


@inlined
def cost_ceiling(frame: Frame, screened: Vec, norms: Vec) -> Vec:
    return (screened + slack(frame, norms)) * (1 + 3 * frame.gamma)


@inlined
def cost_floor(frame: Frame, screened: Vec, norms: Vec) -> Vec:
    return (screened - slack(frame, norms)) * (1 - 3 * frame.gamma)


@inlined
def part_of_next_tile(tiles: Tiles, first: int) -> int:
    """What the strip from centre `first` should fetch. Otherwise memory would idle after a tile's first."""
    column = first // STRIP * 2 * strip.LINE
    return tiles.values.shape[1] * TILE + column if column < TILE else 0


@inlined
def strip_costs(
    frame: Frame, centers: ScreenedCenters, four: Four, tiles: Tiles, tile: int, ahead: int | None = None
) -> tuple[Vec, Vec, Vec, Vec]:
    """A tile's screened costs to four centres. For `ahead`, see `part_of_next_tile`."""
    values, zero = tiles.values[tile], wide_zero(tiles.values)
    if frame.packing != PLAIN:
        return _packed_costs(
            centers, four, tiles, tile, strip_products(PAIRS, centers.values, four, values, ahead), 0
        )
    if frame.squares:
        a, b, c, d = strip_sums(strip.PRODUCT, centers.values, four, values, 0, 0, len(values), zero, ahead)
        factor, norms = -2.0, load(tiles.norms, (tile, 0), TILE)
    else:
        a, b, c, d = strip_sums(strip.GAP, centers.values, four, values, 0, 0, len(values), zero, ahead)
        factor, norms = 1.0, zero
    return (
        fma(a, factor, norms + item(centers.norms, four[0])),
        fma(b, factor, norms + item(centers.norms, four[1])),
        fma(c, factor, norms + item(centers.norms, four[2])),
        fma(d, factor, norms + item(centers.norms, four[3])),
    )


@inlined
def strip_floors(
    frame: Frame, centers: ScreenedCenters, four: Four, tiles: Tiles, tile: int, ahead: int
) -> tuple[Vec, Vec, Vec, Vec]:
    """The least that a tile of bytes can cost to four centres. Rounding moved each by half a unit at most."""
    products = strip_products(BYTES, centers.values, four, tiles.values[tile], ahead)
    # In units, the row has moved by √d / 2 and the centre is `PAIR_LENGTH` long: Cauchy–Schwarz.
    error = math.sqrt(frame.n_words * BYTES) / 2 * PAIR_LENGTH
    a, b, c, d = _packed_costs(centers, four, tiles, tile, products, error)
    norms = load(tiles.norms, (tile, 0), TILE)
    return (
        cost_floor(frame, a, norms),
        cost_floor(frame, b, norms),
        cost_floor(frame, c, norms),
        cost_floor(frame, d, norms),
    )


@inlined
def _packed_costs(
    centers: ScreenedCenters, four: Four, tiles: Tiles, tile: int, products: tuple[Vec, ...], error: float
) -> tuple[Vec, Vec, Vec, Vec]:
    factors, norms = load(tiles.units, (tile, 0), TILE) * -2, load(tiles.norms, (tile, 0), TILE)
    (a, b, c, d), units = products, centers.units
    return (
        fma((a + error) * factors, item(units, four[0]), norms + item(centers.norms, four[0])),
        fma((b + error) * factors, item(units, four[1]), norms + item(centers.norms, four[1])),
        fma((c + error) * factors, item(units, four[2]), norms + item(centers.norms, four[2])),
        fma((d + error) * factors, item(units, four[3]), norms + item(centers.norms, four[3])),
    )


@kernel
def _fill_tiles(start: int, stop: int, rows: RowView, frame: Frame, staged: Array, tiles: Tiles) -> None:
    for tile in range(start, stop):
        for lane in range(TILE):
            prefetch_row(rows, tiles.row_numbers[min(tile + 1, stop - 1), lane])
            row, upcoming = tiles.row_numbers[tile, lane], tiles.row_numbers[tile, min(lane + 2, TILE - 1)]
            tiles.norms[tile, lane] = norm = _stage(rows, row, frame, staged, lane, upcoming)
            if frame.packing != PLAIN:
                tiles.units[tile, lane] = pack(staged, lane, frame.n_words, frame.packing, math.sqrt(norm))
        transpose(staged, tiles.values[tile])


@inlined
def stage_center(as_rows: RowView, center: int, frame: Frame, centers: ScreenedCenters) -> bool:
    """`CenterBuffer.refresh` for one centre."""
    norm = _stage(as_rows, center, frame, centers.values, center, center)
    centers.norms[center] = norm if frame.squares else 0
    if frame.packing != PLAIN:
        n_words = frame.n_words * frame.packing // PAIRS
        centers.units[center] = pack(centers.values, center, n_words, PAIRS, math.sqrt(norm))
    return frame.gamma < _MAX_GAMMA and norm < _MAX_CENTER_NORM


@kernel
def _stage_centers(as_rows: RowView, frame: Frame, centers: ScreenedCenters) -> bool:
    is_bounded = True
    for center in range(as_rows.n_rows):
        is_bounded &= stage_center(as_rows, center, frame, centers)
    return is_bounded
