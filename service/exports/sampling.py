"""Samples that keep every group."""

import numpy as np

from gpu_kernels.common import Array
from service.core.problems import Note

_FLOOR = 100  # the rows that each group keeps, if the limit allows
_GRID_CELLS = 4096


def stratified(groups: Array, limit: int) -> Array:
    """Ascending places: `limit` at most, or one for each group. Above a floor, shares are kept."""
    if len(groups) <= limit:
        return np.arange(len(groups))
    sizes = np.bincount(groups)
    quotas = np.minimum(sizes, np.clip(limit // (2 * np.count_nonzero(sizes)), 1, _FLOOR))
    rate = max(0, limit - quotas.sum()) / max(1, len(groups) - quotas.sum())
    quotas += ((sizes - quotas) * rate).astype(np.int64)
    # One draw from each of a group's equal runs of rows. A stable sort of 16-bit keys is a radix sort.
    by_group = np.argsort(groups.astype(np.min_scalar_type(len(sizes))), kind="stable")
    size, quota = np.repeat(sizes, quotas), np.repeat(quotas, quotas)
    run = np.arange(len(size)) - np.repeat(np.cumsum(quotas) - quotas, quotas)
    offsets = np.random.default_rng(0).integers(run * size // quota, (run + 1) * size // quota)
    return np.sort(by_group[np.repeat(np.cumsum(sizes) - sizes, quotas) + offsets])


def rows_represented(groups: Array, sample: Array) -> Array:
    """How many rows each one of a `stratified` sample stands for."""
    sampled = groups[sample]
    return np.asarray(np.bincount(groups)[sampled] / np.bincount(sampled)[sampled])


def thinned(points: Array, groups: Array, limit: int) -> Array:
    """A stratified sample, plus a point in each cell of a grid that it would leave falsely empty."""
    if len(points) <= limit:
        return np.arange(len(points))
    spare = limit // 20
    sample = stratified(groups, limit - spare)
    side, cells = round(_GRID_CELLS ** (1 / points.shape[1])), np.zeros(len(points), np.int64)
    for axis in points.T:
        if span := np.ptp(axis):
            cells = cells * side + ((axis - axis.min()) / span * (side - 0.5)).astype(np.int64)
    stand_in = np.full(_GRID_CELLS, -1)
    stand_in[cells] = np.arange(len(points))
    stand_in[cells[sample]] = -1
    missed = stand_in[stand_in >= 0]
    return np.union1d(sample, missed[evenly(len(missed), spare)])


def evenly(count: int, limit: int) -> Array:
    """At most `limit` of range(count), with both ends."""
    return np.linspace(0, count - 1, min(count, limit)).round().astype(np.int64)


def notes_on_sample(what: str, n_sampled: int, n_rows: int, detail: str = "") -> list[Note]:
    message = f"{what} a sample of {n_sampled:,} of the {n_rows:,} rows{detail}."
    return [Note(code="sampled", message=message)] if n_sampled < n_rows else []
