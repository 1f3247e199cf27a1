"""Filling, transforming and standardising: in float64, block by block, into at most one new array."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gpu_kernels import InputError, Metric, Progress
from gpu_kernels.common import Array, no_progress, row_blocks
from gpu_kernels.embeddings import Embedding, undefined_rows
from gpu_kernels.precomputed import precomputed
from service.preparation import scaling
from service.preparation.cells import Cells
from service.preparation.columns import UNORDERED_KINDS, cell_name
from service.preparation.encoding import encode_gower, encode_vdm
from service.preparation.recipe import MIXED_METRICS, ArcsinhSpec, Recipe, Statistics
from service.preparation.selection import Centers, Selection
from service.problems import Note, counted, listed, quoted

_MEDIAN_GROUP_CELLS = 1 << 24
# Under these, levels are told apart and never subtracted, so their codes are not scaled.
LEVEL_METRICS = (*MIXED_METRICS, "hamming", "jaccard")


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
        numbers, metric = precomputed(selection.dataset.distances(), progress)
        return Prepared(selection, selection.gather(numbers), statistics, metric)
    if isinstance(source, Centers):
        return _without_undefined_rows(Prepared(selection, source.values, statistics), recipe)

    if np.isin(source.source.kinds, UNORDERED_KINDS).any():
        statistics["levels"] = source.source.levels
    with np.errstate(over="raise", invalid="raise"):
        try:
            if recipe.fills_gaps and "fill" not in statistics:
                statistics["fill"] = _fill_values(source, recipe).tolist()
            if recipe.is_scaled and recipe.standardize_axis == "columns" and "scale" not in known:
                notes = _measure_columns(source, recipe, statistics, progress)
                selection = replace(selection, notes=selection.notes + notes)
            values = _values(source, recipe, statistics, progress)
        except FloatingPointError as error:
            message = f"The values are too large to prepare in {selection.dtype}. Rescale them."
            raise InputError("out_of_range", message) from error
    if recipe.metric == "gower":
        values, metric = encode_gower(values, selection, recipe, statistics, against, progress)
        return Prepared(selection, values, statistics, metric)
    if recipe.metric == "minkovdm":
        values = encode_vdm(values, selection, recipe, statistics)
    if recipe.transpose:
        values = selection.gather(values.T)
    return _without_undefined_rows(Prepared(selection, values, statistics), recipe)


def preparation_bytes(selection: Selection, recipe: Recipe) -> int:
    """The memory of the prepared rows and of making them. The stored file is mapped, and needs none."""
    copies = (not selection.is_the_stored_file) + (recipe.distance.embedding is not Embedding.NONE)
    copies += 2 * (recipe.metric in MIXED_METRICS)
    n_cells, codes = selection.n_cells, 0
    if isinstance(cells := selection.source, Cells):
        n_cells, codes = max(n_cells, cells.shape[0] * cells.shape[1]), cells.source.nbytes
    filling = 3 * 8 * min(n_cells, max(_MEDIAN_GROUP_CELLS, selection.dataset.n_rows))
    return codes + copies * n_cells * selection.dtype.itemsize + filling * (recipe.missing == "median")


def _fill_values(cells: Cells, recipe: Recipe) -> Array:
    low = np.full(cells.shape[1], np.nan)
    for block in cells.blocks():
        low = np.fmin(low, np.fmin.reduce(cells.take(block), axis=0))
    if len(empty := np.flatnonzero(np.isnan(low))):
        message = f"Column {quoted(cells.source.names[empty[0]])} has no values to fill its gaps from."
        raise InputError("missing_value", f"{message} Leave it out.")
    fill = _medians(cells) if recipe.missing == "median" else _means(cells, low)
    for place in np.flatnonzero(np.isin(cells.source.kinds, UNORDERED_KINDS)):
        fill[place] = cells.source.commonest(int(place), cells.rows)
    return fill


def _means(cells: Cells, low: Array) -> Array:
    total, count = np.zeros(len(low)), 0
    for block in cells.blocks():
        excess = cells.take(block) - low  # Keeps a constant column's mean exact.
        total += np.nansum(excess, axis=0)
        count += np.isfinite(excess).sum(axis=0)
    return np.asarray(low + total / count)


def _medians(cells: Cells) -> Array:
    n_rows, n_columns = cells.shape
    medians, width = np.empty(n_columns), max(1, _MEDIAN_GROUP_CELLS // n_rows)
    for start in range(0, n_columns, width):
        group = slice(start, start + width)
        series = np.empty((len(medians[group]), n_rows))
        for block in cells.blocks():
            series[:, block] = cells.take(block)[:, group].T
        medians[group] = [np.median(values[~np.isnan(values)]) for values in series]
    return medians


def _measure_columns(cells: Cells, recipe: Recipe, statistics: Statistics, progress: Progress) -> list[Note]:
    def pieces() -> Iterator[Array]:
        # NumPy reduces fastest along a long contiguous axis.
        return (values.T for _, values in _transformed(cells, recipe, statistics, progress))

    offset, scale = scaling.measure(pieces, recipe.standardize)
    if recipe.metric in LEVEL_METRICS:
        is_code = np.isin(cells.source.kinds, UNORDERED_KINDS)
        offset[is_code], scale[is_code] = 0, 1
    statistics["offset"], statistics["scale"] = offset.tolist(), scale.tolist()
    constant = [cells.source.names[index] for index in np.flatnonzero(scale == 0)]
    message = f"Column {listed(constant)} is constant, and became zeros."
    return [Note(code="constant_columns", message=message)] if constant else []


def _transformed(
    cells: Cells, recipe: Recipe, statistics: Statistics, progress: Progress
) -> Iterator[tuple[slice, Array]]:
    """Each block of rows, filled and transformed, as a new float64 array. Only intervals are transformed."""
    fill = np.array(statistics["fill"]) if recipe.fills_gaps else None
    is_interval = cells.source.kinds == "interval"
    where = True if is_interval.all() else is_interval  # A mask slows NumPy down.
    # NumPy is fastest when the long axis of a block is the contiguous one.
    is_tall = cells.shape[1] < 128
    for block in cells.blocks():
        progress("prepare", block.start / cells.shape[0])
        values = np.array(cells.take(block), np.float64, order="F" if is_tall else "C")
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


def _values(cells: Cells, recipe: Recipe, statistics: Statistics, progress: Progress) -> Array:
    if cells.are_the_stored_file and not recipe.transpose:
        return cells.take(slice(None))
    prepared = np.empty(cells.shape, cells.dtype, "F" if recipe.transpose else "C")
    if not cells.is_altered:
        for block in cells.blocks():
            progress("prepare", block.start / len(prepared))
            prepared[block] = cells.take(block)
        return prepared
    offset, scale = np.array(statistics.get("offset", [])), np.array(statistics.get("scale", []))
    for block, values in _transformed(cells, recipe, statistics, progress):
        if recipe.is_scaled and recipe.standardize_axis == "rows":
            scaling.rescale_rows(values, recipe.standardize)
        elif recipe.is_scaled:
            scaling.rescale(values, offset, scale)
        prepared[block] = values
    return prepared


def _without_undefined_rows(prepared: Prepared, recipe: Recipe) -> Prepared:
    """A row with no direction counts as missing, and nothing could fill it."""
    selection, values, embedding = prepared.selection, prepared.values, recipe.distance.embedding
    if embedding is Embedding.NONE:
        return prepared
    is_undefined = np.concatenate([undefined_rows(values[block], embedding) for block in row_blocks(values)])
    if not len(positions := np.flatnonzero(is_undefined)):
        return prepared
    rows = selection.named(positions)
    fault = "all zeros" if embedding is Embedding.UNIT else "one value throughout"
    if recipe.missing == "error":
        message = f"{rows[0].upper()}{rows[1:]} holds {fault}, so the metric is undefined for it."
        raise InputError("undefined_row", f"{message} Set `missing` to drop.")
    count = counted(len(positions), selection.unit)
    message = f"{count} holding {fault} left out, as the metric is undefined: {rows}."
    selection = selection.without(positions, Note(code="undefined_rows", message=message))
    return replace(prepared, selection=selection, values=values[~is_undefined])
