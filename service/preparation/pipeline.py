"""Filling, transforming and standardising: in float64, block by block, into at most one new array."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gpu_kernels import InputError, Progress
from gpu_kernels.common import Array, no_progress, row_blocks
from gpu_kernels.embeddings import Embedding, undefined_rows
from service.preparation import scaling
from service.preparation.recipe import ArcsinhSpec, Recipe, Statistics
from service.preparation.selection import Selection, cell_name
from service.problems import Note, counted, listed, quoted

_MEDIAN_GROUP_CELLS = 1 << 24


@dataclass(frozen=True)
class Prepared:
    selection: Selection  # less the rows for which the metric is undefined
    values: Array
    statistics: Statistics


def prepare(
    selection: Selection,
    recipe: Recipe,
    embedding: Embedding,
    known: Statistics,
    progress: Progress = no_progress,
) -> Prepared:
    """Statistics that are not `known` from an earlier job are measured on these rows."""
    statistics = known.copy()
    with np.errstate(over="raise", invalid="raise"):
        try:
            if recipe.fills_gaps and "fill" not in statistics:
                statistics["fill"] = _fill_values(selection, recipe).tolist()
            if recipe.standardize != "none" and recipe.standardize_axis == "columns" and "scale" not in known:
                selection = _measure_columns(selection, recipe, statistics, progress)
            values = _values(selection, recipe, statistics, progress)
        except FloatingPointError as error:
            message = f"The values are too large to prepare in {selection.dtype}. Rescale them."
            raise InputError("out_of_range", message) from error
    return _without_undefined_rows(Prepared(selection, values, statistics), recipe, embedding)


def preparation_bytes(selection: Selection, recipe: Recipe, embedding: Embedding) -> int:
    """The memory of the prepared rows and of making them. The stored file is mapped, and needs none."""
    copies = (not selection.is_the_stored_file) + (embedding is not Embedding.NONE)
    filling = 3 * 8 * min(selection.n_cells, max(_MEDIAN_GROUP_CELLS, selection.n_rows))
    return copies * selection.n_cells * selection.dtype.itemsize + filling * (recipe.missing == "median")


def _fill_values(selection: Selection, recipe: Recipe) -> Array:
    low, total, count = np.full(selection.n_columns, np.nan), np.zeros(selection.n_columns), 0
    for block in selection.blocks():
        low = np.fmin(low, np.fmin.reduce(selection.take(block), axis=0))
    if len(empty := np.flatnonzero(np.isnan(low))):
        message = f"Column {quoted(selection.columns[empty[0]])} has no values to fill its gaps from."
        raise InputError("missing_value", f"{message} Leave it out.")
    if recipe.missing == "median":
        return _medians(selection)
    for block in selection.blocks():
        excess = selection.take(block) - low  # Keeps a constant column's mean exact.
        total += np.nansum(excess, axis=0)
        count += np.isfinite(excess).sum(axis=0)
    return np.asarray(low + total / count)


def _medians(selection: Selection) -> Array:
    medians = np.empty(selection.n_columns)
    width = max(1, _MEDIAN_GROUP_CELLS // selection.n_rows)
    for start in range(0, selection.n_columns, width):
        group = slice(start, start + width)
        series = np.empty((len(medians[group]), selection.n_rows))
        for block in selection.blocks():
            series[:, block] = selection.take(block)[:, group].T
        medians[group] = [np.median(values[~np.isnan(values)]) for values in series]
    return medians


def _measure_columns(
    selection: Selection, recipe: Recipe, statistics: Statistics, progress: Progress
) -> Selection:
    def pieces() -> Iterator[Array]:
        # NumPy reduces fastest along a long contiguous axis.
        blocks = _transformed(selection, recipe, statistics, progress)
        return (values.T for _, values in blocks)

    offset, scale = scaling.measure(pieces, recipe.standardize)
    statistics["offset"], statistics["scale"] = offset.tolist(), scale.tolist()
    if not (constant := [selection.columns[index] for index in np.flatnonzero(scale == 0)]):
        return selection
    note = Note(code="constant_columns", message=f"Column {listed(constant)} is constant, and became zeros.")
    return replace(selection, notes=[*selection.notes, note])


def _transformed(
    selection: Selection, recipe: Recipe, statistics: Statistics, progress: Progress
) -> Iterator[tuple[slice, Array]]:
    """Each block of rows, filled and transformed, as a new float64 array."""
    fill = np.array(statistics["fill"]) if recipe.fills_gaps else None
    # NumPy is fastest when the long axis of a block is the contiguous one.
    is_tall = selection.n_columns < 128
    for block in selection.blocks():
        progress("prepare", block.start / selection.n_rows)
        values = np.array(selection.take(block), np.float64, order="F" if is_tall else "C")
        if fill is not None:
            np.copyto(values, fill, where=np.isnan(values))
        if isinstance(recipe.transform, ArcsinhSpec):
            np.arcsinh(values / recipe.transform.arcsinh, out=values)
        elif recipe.transform:
            logarithm, floor = (np.log, 0) if recipe.transform == "log" else (np.log1p, -1)
            if values.min() <= floor:
                row, column = np.argwhere(values <= floor)[0]
                cell = cell_name(selection.row_numbers()[block][row], selection.columns[column])
                raise InputError(
                    "invalid_transform",
                    f"{cell} is {values[row, column]:g}, and {recipe.transform} needs values above {floor}. "
                    "arcsinh takes any value.",
                )
            logarithm(values, out=values)
        yield block, values


def _values(selection: Selection, recipe: Recipe, statistics: Statistics, progress: Progress) -> Array:
    if selection.is_the_stored_file:
        return selection.take(slice(None))
    prepared = np.empty((selection.n_rows, selection.n_columns), selection.dtype)
    if not selection.is_altered:
        for block in selection.blocks():
            progress("prepare", block.start / selection.n_rows)
            prepared[block] = selection.take(block)
        return prepared
    offset, scale = np.array(statistics.get("offset", [])), np.array(statistics.get("scale", []))
    for block, values in _transformed(selection, recipe, statistics, progress):
        if recipe.standardize != "none" and recipe.standardize_axis == "rows":
            scaling.rescale_rows(values, recipe.standardize)
        elif recipe.standardize != "none":
            scaling.rescale(values, offset, scale)
        prepared[block] = values
    return prepared


def _without_undefined_rows(prepared: Prepared, recipe: Recipe, embedding: Embedding) -> Prepared:
    """A row with no direction counts as missing, and nothing could fill it."""
    selection, values = prepared.selection, prepared.values
    if embedding is Embedding.NONE:
        return prepared
    is_undefined = np.concatenate([undefined_rows(values[block], embedding) for block in row_blocks(values)])
    if not len(positions := np.flatnonzero(is_undefined)):
        return prepared
    rows = listed(selection.row_numbers()[positions])
    fault = "all zeros" if embedding is Embedding.UNIT else "one value throughout"
    if recipe.missing == "error":
        message = f"Row {rows} holds {fault}, so the metric is undefined for it. Set `missing` to drop."
        raise InputError("undefined_row", message)
    message = (
        f"{counted(len(positions), 'row')} holding {fault} left out, as the metric is undefined: row {rows}."
    )
    selection = selection.without(positions, Note(code="undefined_rows", message=message))
    return replace(prepared, selection=selection, values=values[~is_undefined])
