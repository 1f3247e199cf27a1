"""The values that fill each column's gaps."""

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.common import Array, merged_mean
from service.core.problems import quoted
from service.preparation.cells import Cells, Chunk, MapChunks
from service.preparation.columns import UNORDERED_KINDS
from service.preparation.recipe import Recipe

_MEDIAN_GROUP_CELLS = 1 << 24


def fill_values(cells: Cells, recipe: Recipe, map_chunks: MapChunks) -> Array:
    fill = _medians(cells, map_chunks) if recipe.missing == "median" else _means(map_chunks)
    if len(empty := np.flatnonzero(np.isnan(fill))):
        message = f"Column {quoted(cells.source.names[empty[0]])} has no values to fill its gaps from."
        raise InputError("missing_value", f"{message} Leave it out.")
    for place in np.flatnonzero(np.isin(cells.source.kinds, UNORDERED_KINDS)):
        fill[place] = cells.source.commonest(int(place), cells.rows)
    return fill


def filling_bytes(n_cells: int, n_rows: int, recipe: Recipe) -> int:
    return 3 * 8 * min(n_cells, max(_MEDIAN_GROUP_CELLS, n_rows)) * (recipe.missing == "median")


def _means(map_chunks: MapChunks) -> Array:
    means, counts = map(np.array, zip(*map_chunks(_mean_of_chunk), strict=True))
    return np.where(counts.any(axis=0), merged_mean(means, counts), np.nan)


def _mean_of_chunk(cells: Cells, chunk: Chunk) -> tuple[Array, Array]:
    """And the count. Summing about one of a column's own values keeps a constant column's mean exact."""
    origin = np.full(cells.shape[1], np.nan)
    sums, counts = np.zeros(len(origin)), np.zeros(len(origin), np.int64)
    for block in chunk:
        values = cells.floats(block)
        if np.isnan(origin).any():
            origin = np.where(np.isnan(origin), np.fmin.reduce(values, axis=0), origin)
        values -= origin
        np.copyto(values, 0, where=(is_gap := np.isnan(values)))
        sums += values.sum(axis=0)
        counts += len(values) - is_gap.sum(axis=0, dtype=np.int32)
    return origin + sums / np.maximum(counts, 1), counts


def _medians(cells: Cells, map_chunks: MapChunks) -> Array:
    """A median needs its whole column in one place, so a few columns are gathered at a time."""
    n_rows, n_columns = cells.shape
    medians, width = np.empty(n_columns), max(1, _MEDIAN_GROUP_CELLS // n_rows)
    for start in range(0, n_columns, width):
        group = slice(start, min(start + width, n_columns))
        medians[group] = [_median(column) for column in np.concatenate(map_chunks(_series, group), axis=1)]
    return medians


def _median(values: Array) -> float:
    """It reorders them. `np.median` partitions at several places, which is far slower than at one."""
    if not (count := len(values) - np.count_nonzero(np.isnan(values))):
        return np.nan
    values.partition(middle := count // 2)  # NaN counts as the greatest.
    return float(values[middle] if count % 2 else (values[:middle].max() + values[middle]) / 2)


def _series(cells: Cells, chunk: Chunk, group: slice) -> Array:
    series = np.empty((group.stop - group.start, chunk[-1].stop - chunk[0].start))
    return np.concatenate([cells.take(block)[:, group].T for block in chunk], axis=1, out=series)
