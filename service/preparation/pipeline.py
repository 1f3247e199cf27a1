"""Filling, transforming and standardising: in float64, block by block, into at most one new array."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gpu_kernels import InputError, Metric, Progress
from gpu_kernels.common import Array, no_progress, row_blocks
from gpu_kernels.precomputed import precomputed
from gpu_kernels.row_transforms import RowTransform, undefined_rows
from service.core.problems import Note, counted, listed
from service.preparation import scaling
from service.preparation.cells import Cells, Chunk, MapChunks
from service.preparation.columns import UNORDERED_KINDS, cell_name
from service.preparation.encoding import encode_gower, encode_vdm
from service.preparation.fill_values import notes_on_used_fill_values
from service.preparation.filling import fill_values, filling_bytes
from service.preparation.recipe import MIXED_METRICS, ArcsinhSpec, Recipe, Statistics
from service.preparation.selection import Centers, Selection
from service.preparation.threads import map_in_order

T = TypeVar("T")

# Under these, levels are only compared for equality, so their codes are not scaled.
LEVEL_METRICS = (*MIXED_METRICS, "hamming", "jaccard")
_SCREENING_COLUMNS = 4
# For each value of one row: float64 temporaries, and an offset and a scale as Python floats.
_TRANSFORM_BYTES, _RANKING_BYTES, _ROW_STATISTICS_BYTES = 24, 72, 80


@dataclass(frozen=True)
class Prepared:
    selection: Selection  # less the rows for which the metric is undefined
    values: Array
    statistics: Statistics
    fitted_metric: Metric | None = None  # for gower and for a given matrix

    def metric(self, recipe: Recipe) -> Metric:
        return self.fitted_metric or recipe.distance


def prepare(
    selection: Selection,
    recipe: Recipe,
    known: Statistics,
    progress: Progress = no_progress,
    against: Array | None = None,
) -> Prepared:
    """Statistics that are not `known` from an earlier job are measured on these rows.

    `against` holds the prepared rows that these will be compared to, if not to each other.
    """
    source, statistics = selection.source, known.copy()
    if source is None:
        numbers, metric = precomputed(selection.dataset.storage.values(), progress)
        return Prepared(selection, selection.gather(numbers), statistics, metric)
    if isinstance(source, Centers):
        return _without_undefined_rows(Prepared(selection, source.values, statistics), recipe)

    statistics, notes = measure(source, recipe, known, partial(map_own_chunks, source, progress))
    selection = replace(selection, notes=selection.notes + notes)
    values = prepared_values(source, progress, recipe, statistics)
    if recipe.metric == "gower":
        values, metric = encode_gower(values, selection, recipe, statistics, against, progress)
        return Prepared(selection, values, statistics, metric)
    if recipe.metric == "minkovdm":
        values = encode_vdm(values, selection, recipe, statistics)
    if recipe.transpose:
        values = selection.gather(values.T)
    return _without_undefined_rows(Prepared(selection, values, statistics), recipe)


def preparation_bytes(selection: Selection, recipe: Recipe) -> int:
    """One worker's memory for the prepared rows and for making them. The stored file needs none."""
    row_transform = recipe.distance.row_transform
    copies = (not selection.is_the_stored_file) + (row_transform is not RowTransform.NONE)
    copies += 2 * (recipe.metric in MIXED_METRICS)
    n_cells, codes = selection.n_cells, 0
    if isinstance(cells := selection.source, Cells):
        n_cells, codes = max(n_cells, cells.shape[0] * cells.shape[1]), cells.source.nbytes
    own_cells = n_cells * selection.share(recipe.n_workers).n_rows // selection.n_rows
    # A transposed job's rows are as long as the table, so what each value of one row costs can matter.
    per_value = _ROW_STATISTICS_BYTES * recipe.has_row_statistics
    if row_transform is not RowTransform.NONE:
        per_value += _RANKING_BYTES if recipe.metric == "spearman" else _TRANSFORM_BYTES
    prepared = copies * own_cells * selection.dtype.itemsize + per_value * selection.n_columns
    return codes + max(prepared, filling_bytes(n_cells, selection.dataset.n_rows, recipe))


def measure(
    cells: Cells, recipe: Recipe, known: Statistics, map_chunks: MapChunks
) -> tuple[Statistics, list[Note]]:
    """Add to the `known` statistics those that preparing numbers needs."""
    statistics, notes = known.copy(), notes_on_used_fill_values(cells)
    if np.isin(cells.source.kinds, UNORDERED_KINDS).any():
        statistics["levels"] = cells.source.levels
    with _kept_in_range(cells):
        if recipe.fills_gaps and "fill" not in known:
            statistics["fill"] = fill_values(cells, recipe, map_chunks).tolist()
        if recipe.is_scaled and recipe.standardize_axis == "columns" and "scale" not in known:
            notes += _measure_columns(cells, recipe, statistics, map_chunks)
        if recipe.has_row_statistics and "row_scale" not in known:
            offset, scale = np.hstack(map_chunks(_measure_rows, recipe, statistics))
            statistics["row_offset"], statistics["row_scale"] = offset.tolist(), scale.tolist()
    return statistics, notes


def map_own_chunks(cells: Cells, progress: Progress, task: Callable[..., T], *arguments: Any) -> list[T]:
    """One worker's share of a `MapChunks`."""

    def run(chunk: Chunk) -> T:
        with _kept_in_range(cells):
            return task(cells, chunk, *arguments)

    return map_in_order(run, cells.chunks(), progress)


@contextmanager
def _kept_in_range(cells: Cells) -> Iterator[None]:
    try:
        with np.errstate(over="raise", invalid="raise"):
            yield
    except FloatingPointError as error:
        message = f"The values are too large to prepare in {cells.dtype}. Rescale them."
        raise InputError("out_of_range", message) from error


def _of_columns(
    cells: Cells,
    chunk: Chunk,
    recipe: Recipe,
    statistics: Statistics,
    task: Callable[..., T],
    *arguments: Any,
) -> T:
    blocks = (values.T for _, values in _transformed(cells, chunk, recipe, statistics))
    return task(blocks, *arguments)


def _measure_columns(
    cells: Cells, recipe: Recipe, statistics: Statistics, map_chunks: MapChunks
) -> list[Note]:
    offset, scale = scaling.measure(partial(map_chunks, _of_columns, recipe, statistics), recipe.standardize)
    if recipe.metric in LEVEL_METRICS:
        is_code = np.isin(cells.source.kinds, UNORDERED_KINDS)
        offset[is_code], scale[is_code] = 0, 1
    statistics["offset"], statistics["scale"] = offset.tolist(), scale.tolist()
    constant = [cells.source.names[index] for index in np.flatnonzero(scale == 0)]
    message = f"Column {listed(constant)} is constant, and became zeros."
    return [Note(code="constant_columns", message=message)] if constant else []


def _measure_rows(cells: Cells, chunk: Chunk, recipe: Recipe, statistics: Statistics) -> Array:
    blocks = _transformed(cells, chunk, recipe, statistics)
    return np.hstack([scaling.measure_rows(values, recipe.standardize) for _, values in blocks])


def _transformed(
    cells: Cells, chunk: Chunk, recipe: Recipe, statistics: Statistics
) -> Iterator[tuple[slice, Array]]:
    """Each block of rows, filled and transformed, as a new float64 array. Only intervals are transformed."""
    fill = np.array(statistics["fill"]) if recipe.fills_gaps else None
    is_interval = cells.source.kinds == "interval"
    where = True if is_interval.all() else is_interval  # A mask slows NumPy down.
    for block in chunk:
        values = cells.floats(block)
        if fill is not None:
            np.copyto(values, fill, where=np.isnan(values))
        if isinstance(recipe.transform, ArcsinhSpec):
            np.arcsinh(values / recipe.transform.arcsinh, out=values, where=where)
        elif recipe.transform:
            logarithm, floor = (np.log, 0) if recipe.transform == "log" else (np.log1p, -1)
            if (is_too_low := (values <= floor) & where).any():
                row, column = np.argwhere(is_too_low)[0]
                cell = cell_name(cells.row_numbers()[block][row], cells.source.names[column])
                raise InputError(
                    "invalid_transform",
                    f"{cell} is {values[row, column]:g}, and {recipe.transform} needs values above {floor}. "
                    "arcsinh takes any value.",
                )
            logarithm(values, out=values, where=where)
        yield block, values


def prepared_values(cells: Cells, progress: Progress, recipe: Recipe, statistics: Statistics) -> Array:
    if cells.are_the_stored_file and not recipe.transpose:
        return cells.take(slice(None))
    prepared = np.empty(cells.shape, cells.dtype, "F" if recipe.transpose else "C")
    if cells.is_altered:
        map_own_chunks(cells, progress, _alter_into, prepared, recipe, statistics)
    else:
        map_own_chunks(cells, progress, _copy_into, prepared)
    return prepared


def _copy_into(cells: Cells, chunk: Chunk, prepared: Array) -> None:
    for block in chunk:
        prepared[block] = cells.take(block)


def _alter_into(cells: Cells, chunk: Chunk, prepared: Array, recipe: Recipe, statistics: Statistics) -> None:
    offset, scale = np.array(statistics.get("offset", [])), np.array(statistics.get("scale", []))
    for block, values in _transformed(cells, chunk, recipe, statistics):
        if recipe.has_row_statistics:
            of_rows = np.array([statistics["row_offset"][block], statistics["row_scale"][block]])
            scaling.rescale(values, *of_rows[:, :, None])
        elif recipe.is_scaled and recipe.standardize_axis == "rows":
            scaling.rescale_rows(values, recipe.standardize)
        elif recipe.is_scaled:
            scaling.rescale(values, offset, scale)
        prepared[block] = values


def _without_undefined_rows(prepared: Prepared, recipe: Recipe) -> Prepared:
    if not len(positions := undefined_positions(prepared.values, recipe)):
        return prepared
    selection = without_undefined(prepared.selection, positions, recipe)
    return replace(prepared, selection=selection, values=np.delete(prepared.values, positions, axis=0))


def undefined_positions(values: Array, recipe: Recipe) -> Array:
    if (row_transform := recipe.distance.row_transform) is RowTransform.NONE:
        return np.empty(0, np.intp)
    mask = map_in_order(
        partial(_undefined_in, values, row_transform), row_blocks(values, 1 << 19), no_progress
    )
    return np.flatnonzero(np.concatenate(mask))


def _undefined_in(values: Array, row_transform: RowTransform, block: slice) -> Array:
    """A row is defined if its first columns are, so few rows are read whole."""
    rows = values[block]
    mask = undefined_rows(np.asfortranarray(rows[:, :_SCREENING_COLUMNS]), row_transform)
    mask[mask] = undefined_rows(rows[mask], row_transform)
    return mask


def without_undefined(selection: Selection, positions: Array, recipe: Recipe) -> Selection:
    """A row with no direction counts as missing, and nothing could fill it."""
    rows = selection.named(positions)
    fault = "all zeros" if recipe.distance.row_transform is RowTransform.UNIT else "one value throughout"
    if recipe.missing == "error":
        message = f"{rows[0].upper()}{rows[1:]} holds {fault}, so the metric is undefined for it."
        raise InputError("undefined_row", f"{message} Set `missing` to drop.")
    count = counted(len(positions), selection.unit)
    message = f"{count} holding {fault} left out, as the metric is undefined: {rows}."
    return selection.without(positions, Note(code="undefined_rows", message=message))
