"""Means, spreads and shares of groups of rows, in passes whose cost does not depend on how many groups."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gpu_kernels.common import Array

_BLOCK_CELLS = 1 << 17


@dataclass(frozen=True)
class Grouping:
    """Entries sorted by group, and ascending within one."""

    entries: Array
    groups: Array  # of each of `entries`
    n_groups: int

    @property
    def bounds(self) -> Array:
        """Group g's entries are those from `bounds[g]` up to `bounds[g + 1]`."""
        return np.searchsorted(self.groups, np.arange(self.n_groups + 1))


@dataclass(frozen=True)
class Numbers:
    """Numeric columns. `take(entries)` gives their values in original units, with NaN for a gap."""

    names: list[str]
    take: Callable[[Array], Array]
    read_width: int  # the cells read for each entry


@dataclass(frozen=True)
class Moments:
    """Of the cells that are not missing. Each has a row for every group, and a last one for the whole."""

    means: Array
    spreads: Array  # with n − 1


def moments(numbers: Numbers, grouping: Grouping) -> Moments:
    shape = (grouping.n_groups + 1, len(numbers.names))
    sums, counts, squares = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    # Sums start from a value of each column, so an offset costs no digits and a constant has no spread.
    origin = np.full(shape[1], np.nan)
    with np.errstate(all="ignore"):
        for groups, firsts, values in _blocks(numbers, grouping):
            is_known = np.isfinite(values)
            if np.isnan(origin).any():
                origin = np.where(np.isnan(origin), np.fmin.reduce(values, axis=0), origin)
            values -= origin
            np.copyto(values, 0, where=~is_known)
            sums[groups[firsts]] += np.add.reduceat(values, firsts)
            counts[groups[firsts]] += np.add.reduceat(is_known, firsts, dtype=np.int32)
            squares[-1] += np.einsum("ij,ij->j", values, values)
        sums[-1], counts[-1] = sums.sum(axis=0), counts.sum(axis=0)
        squares[-1] -= sums[-1] ** 2 / counts[-1]
        means, errors = origin + sums / counts, np.zeros(shape)

        for groups, firsts, values in _blocks(numbers, grouping):
            values -= means[groups]
            np.copyto(values, 0, where=~np.isfinite(values))
            errors[groups[firsts]] += np.add.reduceat(values, firsts)
            values *= values
            squares[groups[firsts]] += np.add.reduceat(values, firsts)
        # A group far from the origin lost digits in the first pass, and its deviations restore them.
        means += errors / counts
        squares = np.maximum(squares - errors**2 / counts, 0)
        return Moments(means, np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan)))


def _blocks(numbers: Numbers, grouping: Grouping) -> Iterator[tuple[Array, Array, Array]]:
    """For each block: its entries' groups, where each of those groups begins, and a copy of its values."""
    height = max(1, _BLOCK_CELLS // max(1, numbers.read_width))
    for start in range(0, len(grouping.entries) if numbers.names else 0, height):
        block = slice(start, start + height)
        groups = grouping.groups[block]
        firsts = np.flatnonzero(np.diff(groups, prepend=-1))
        yield groups, firsts, np.array(numbers.take(grouping.entries[block]), np.float64)


@dataclass(frozen=True)
class LevelShares:
    """One nominal column: the levels in each group, commonest first. The last group is the whole."""

    bounds: Array  # group g's part of the next three is bounds[g] : bounds[g + 1]
    codes: Array
    shares: Array  # among the cells that are not missing
    overall: Array  # the same level's share in the whole


def shares(codes: Array, grouping: Grouping) -> LevelShares:
    """`codes` has each entry's level, or −1 for a gap."""
    codes = codes[grouping.entries]
    is_known, n_levels = codes >= 0, max(1, int(codes.max()) + 1)
    keys = grouping.groups[is_known].astype(np.int64) * n_levels + codes[is_known]
    pairs, tallies = np.unique(keys, return_counts=True)
    totals = np.bincount(codes[is_known], minlength=n_levels)
    pairs = np.concatenate([pairs, grouping.n_groups * n_levels + np.flatnonzero(totals)])
    tallies = np.concatenate([tallies, totals[totals > 0]])
    groups, levels = np.divmod(pairs, n_levels)
    portions = tallies / np.bincount(groups, tallies)[groups]
    order = np.lexsort((-tallies, groups))
    bounds = np.searchsorted(groups, np.arange(grouping.n_groups + 2))
    return LevelShares(bounds, levels[order], portions[order], totals[levels[order]] / max(1, len(keys)))
