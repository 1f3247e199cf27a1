"""The sums of the M step."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, aligned_zeros, inlined, kernel, round_up
from gpu_kernels.backends.cpu.mixtures.expectation import DIAGONAL, TILE, EmBatch, Mixture, expect
from gpu_kernels.backends.cpu.rows import CHUNK, RowView, read
from gpu_kernels.backends.cpu.simd import (
    REGISTER_BYTES,
    Vec,
    bits,
    first_lane,
    fma,
    full,
    item,
    load,
    load_first,
    store,
    total,
    where,
    wide_zero,
)
from gpu_kernels.backends.cpu.strip import PRODUCT, STRIP, four_from, strip_sums
from gpu_kernels.common import Array

_SPAN = max(CHUNK, 2 * REGISTER_BYTES // 8)  # Columns of a second moment that are summed at once.
# Responsibilities under this are left out of the sums: a million of them are lost in one row's rounding.
_NEGLIGIBLE = 1e-22
# A diagonal component to which this share of a batch matters is summed over whole tiles, not row by row.
_DENSE_SHARE = 1 / 3


class Sums(NamedTuple):
    """`Moments` for each block of rows, with padded columns. Only the lower triangles are valid."""

    log_likelihood: Array
    mass: Array
    first: Array
    second: Array  # (blocks, k, d padded to whole strips or else 1, padded d)


class Members(NamedTuple):
    """One thread's working arrays, for the rows of a batch that matter to one component."""

    lanes: Array
    offsets: Array  # those rows minus its origin: (batch, padded d); only for full second moments
    weighted: Array  # the offsets times their responsibilities


def new_sums(n_blocks: int, mixture: Mixture) -> Sums:
    k, d = mixture.means.shape
    width = round_up(d, _SPAN)
    second = aligned_empty((n_blocks, k, mixture.whiteners.shape[1], width), np.float64)
    return Sums(np.zeros(n_blocks), np.zeros((n_blocks, k)), np.zeros((n_blocks, k, width)), second)


def new_members(n_rows: int, n_features: int, *, is_diagonal: bool) -> Members:
    offsets, weighted = aligned_zeros(
        (2, 0 if is_diagonal else n_rows, round_up(n_features, _SPAN)), np.float64
    )
    return Members(np.empty(n_rows, np.int64), offsets, weighted)


@kernel
def sum_blocks(
    start: int,
    stop: int,
    rows: RowView,
    mixture: Mixture,
    origins: Array,
    hard: bool,
    batch: EmBatch,
    members: Members,
    sums: Sums,
) -> None:
    n_blocks, (k, batch_rows) = len(sums.mass), batch.shares.shape
    for block in range(start, stop):
        cells = sums.second[block].flat
        for cell in range(sums.second[block].size):
            cells[cell] = 0
        end = rows.n_rows * (block + 1) // n_blocks
        for first_row in range(rows.n_rows * block // n_blocks, end, batch_rows):
            count = min(batch_rows, end - first_row)
            sums.log_likelihood[block] += expect(rows, first_row, count, mixture, hard, batch)
            for component in range(k):
                shares, origin = batch.shares[component], origins[component]
                first, second = sums.first[block, component], sums.second[block, component]
                mass, n_members = _drop_negligible(shares, count)
                sums.mass[block, component] += mass
                if mixture.form == DIAGONAL and n_members >= _DENSE_SHARE * count:
                    _add_tiles(batch.tiles[: -(-count // TILE)], shares, origin, first, second[0])
                elif n_members:
                    _list_members(shares, count, members.lanes)
                    _add_members(rows, first_row, members, n_members, shares, origin, first, second)


@inlined
def _drop_negligible(shares: Array, count: int) -> tuple[float, int]:
    """Returns the sum of the others, and their number."""
    mass = n_members = wide_zero(shares)
    for lane in range(0, count, TILE):
        values = load(shares, lane, TILE)
        matters = _NEGLIGIBLE < values  # noqa: SIM300  NaN fails it too, and shows in the likelihood.
        values = where(matters, values, 0)
        store(shares, lane, values)
        mass, n_members = mass + values, where(matters, n_members + 1, n_members)
    return total(mass), int(total(n_members))


@inlined
def _list_members(shares: Array, count: int, lanes: Array) -> None:
    n_members = 0
    for lane in range(0, count, TILE):
        matters = bits(load(shares, lane, TILE) != 0)
        while matters:
            lanes[n_members] = lane + first_lane(matters)
            n_members, matters = n_members + 1, matters & (matters - 1)


@inlined
def _add_tiles(tiles: Array, shares: Array, origin: Array, first: Array, second: Array) -> None:
    for column in range(len(origin)):
        sums = squares = wide_zero(tiles)
        for tile in range(len(tiles)):
            offsets = load(tiles, (tile, column, 0), TILE) - item(origin, column)
            weighted = offsets * load(shares, tile * TILE, TILE)
            sums, squares = sums + weighted, fma(weighted, offsets, squares)
        first[column] += total(sums)
        second[column] += total(squares)


@inlined
def _add_members(
    rows: RowView,
    first_row: int,
    members: Members,
    n_members: int,
    shares: Array,
    origin: Array,
    first: Array,
    second: Array,
) -> None:
    is_diagonal = len(second) == 1
    for column in range(0, rows.n_features, CHUNK):
        origins = load_first(origin, column, CHUNK, rows.n_features - column)
        sums = squares = full(0, CHUNK, np.float64)
        for member in range(n_members):
            lane = item(members.lanes, member)
            offsets = read(rows, first_row + lane, column) - origins
            weighted = offsets * item(shares, lane)
            sums += weighted
            if is_diagonal:
                squares = fma(weighted, offsets, squares)
            else:
                store(members.offsets, (member, column), offsets)
                store(members.weighted, (member, column), weighted)
        _add_to(first, column, sums)
        if is_diagonal:
            _add_to(second, (0, column), squares)
    if is_diagonal:
        return

    zero = full(0, _SPAN, np.float64)
    for column in range(0, rows.n_features, _SPAN):
        for row in range(column, rows.n_features, STRIP):
            a, b, c, d = strip_sums(
                PRODUCT, members.weighted.T, four_from(row), members.offsets, column, 0, n_members, zero
            )
            _add_to(second, (row, column), a)
            _add_to(second, (row + 1, column), b)
            _add_to(second, (row + 2, column), c)
            _add_to(second, (row + 3, column), d)


@inlined
def _add_to(array: Array, index: int | tuple[int, int], values: Vec) -> None:
    store(array, index, load(array, index, values) + values)


@kernel
def merge_blocks(start: int, stop: int, sums: Sums, mass: Array, first: Array, second: Array) -> None:
    """Add up these components' blocks, which are overwritten.

    `second` is (k, d, d), or (k, 1, d) for diagonal components.
    """
    height, n_features = second.shape[1:]
    for component in range(start, stop):
        merged = sums.second[0, component]
        for block in range(len(sums.mass)):
            mass[component] += sums.mass[block, component]
            for column in range(n_features):
                first[component, column] += sums.first[block, component, column]
            for row in range(height if block else 0):
                for column in range(0, n_features if height == 1 else row + 1, CHUNK):
                    _add_to(merged, (row, column), load(sums.second, (block, component, row, column), CHUNK))
        for row in range(height):
            for column in range(n_features):
                is_valid = height == 1 or column <= row
                second[component, row, column] = item(merged, (row, column) if is_valid else (column, row))
