"""Which cells of a table a job reads. It looks only at the incomplete rows, so it can run at submission."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.common import Array
from service.core.problems import LISTED, Note, counted, listed, quoted
from service.datasets.stored import StoredDataset
from service.preparation.columns import UNORDERED_KINDS, TypedColumns, cell_name, read_levels
from service.preparation.recipe import MIXED_METRICS, Recipe, Statistics

_BLOCK_CELLS = 1 << 17
# Each block costs several steps per column, so a very wide table gets larger ones.
_FEW_ROWS, _WIDE_BLOCK_CELLS = 16, 1 << 20
# A chunk must take longer than handing it to a thread, and be far larger than its statistics.
_MIN_CHUNK_BLOCKS, _MIN_CHUNK_ROWS = 4, 256
# Of the worst column's missing cells. A column that lacks fewer is not named as a cause.
_BLAMED_SHARE = 0.2

# Consecutive blocks of rows, which one thread works through.
Chunk: TypeAlias = list[slice]
# `map_chunks(task, *arguments)` lists `task(cells, chunk, *arguments)` for each chunk, on every worker.
MapChunks: TypeAlias = Callable[..., list[Any]]


@dataclass(frozen=True)
class Cells:
    dataset: StoredDataset
    source: TypedColumns
    rows: Array | None  # ascending; None for all of them
    is_altered: bool  # whether preparing changes the values
    dtype: np.dtype[np.floating]  # of the prepared values
    notes: list[Note]
    n_chosen: int  # the rows that the job would use if no cell were missing
    gaps: dict[str, int] = field(default_factory=dict)  # by column, the missing cells that were not filled

    @property
    def shape(self) -> tuple[int, int]:
        return self.dataset.n_rows if self.rows is None else len(self.rows), len(self.source.names)

    @property
    def are_the_stored_file(self) -> bool:
        is_whole = self.rows is None and self.source.are_the_features
        return is_whole and not self.is_altered and self.dtype == self.source.dtype

    def row_numbers(self) -> Array:
        return np.arange(self.dataset.n_rows) if self.rows is None else self.rows

    def take(self, block: slice) -> Array:
        return self.source.take(block if self.rows is None else self.rows[block])

    def chunks(self) -> list[Chunk]:
        """They depend only on the shape, so sums are the same on any number of threads."""
        blocks = _blocks(self.shape[0], self.dataset)
        length = max(_MIN_CHUNK_BLOCKS, _MIN_CHUNK_ROWS // blocks[0].stop)
        return [blocks[start : start + length] for start in range(0, len(blocks), length)]

    def floats(self, block: slice) -> Array:
        """A float64 copy. NumPy is fastest when its long axis is the contiguous one."""
        return np.array(self.take(block), np.float64, order="F" if self.shape[1] < 64 else "C")

    def without(self, rows: Array, code: str, message: str) -> "Cells":
        if len(rows) == self.shape[0]:
            raise InputError("no_rows", f"No row is left. {message} {self.advice_on_gaps()}".strip())
        kept = np.delete(self.row_numbers(), rows if self.rows is None else np.searchsorted(self.rows, rows))
        return replace(self, rows=kept, notes=[*self.notes, Note(code=code, message=message)])

    def advice_on_gaps(self) -> str:
        """The columns that cost the most rows, and the ways to keep those rows."""
        if not self.gaps:
            return ""
        worst_first = sorted(self.gaps.items(), key=lambda gap: -gap[1])
        blamed = [(name, count) for name, count in worst_first if count >= _BLAMED_SHARE * worst_first[0][1]]
        counts = ", ".join(f"{quoted(name)} lacks {count:,}" for name, count in blamed[:LISTED])
        more = f", and {len(blamed) - LISTED:,} more lack many" if len(blamed) > LISTED else ""
        if blamed[0][0] not in self.source.names:
            return f"Column {counts}{more}. Give those rows a class, or choose another `metric`."
        return (
            f"Column {counts}{more}. Leave such columns out of `columns`, or set `missing` to mean or median."
        )


def choose_cells(dataset: StoredDataset, recipe: Recipe, rows: Array | None, known: Statistics) -> Cells:
    source = TypedColumns(dataset, recipe, rows, known.get("levels"))
    is_mixed = recipe.metric in MIXED_METRICS
    dtype = source.dtype if source.dtype.kind == "f" and not is_mixed else np.dtype(np.float64)
    is_altered = is_mixed or recipe.transform is not None or recipe.is_scaled
    n_chosen = dataset.n_rows if rows is None else len(rows)
    cells = Cells(dataset, source, rows, is_altered, dtype, source.notes, n_chosen)
    if recipe.is_supervised or (recipe.metric == "minkovdm" and "vdm" not in known):
        cells = _with_a_class(cells, recipe)
    cells = _handle_gaps(cells, recipe)
    return replace(cells, dtype=np.promote_types(dtype, np.float32)) if cells.is_altered else cells


def _with_a_class(cells: Cells, recipe: Recipe) -> Cells:
    if recipe.class_column is None:
        learner = "This algorithm" if recipe.is_supervised else "minkovdm"
        message = f"{learner} learns from known classes. Name their column in `class_column`."
        raise InputError("no_class_column", message)
    rows = cells.row_numbers()
    unclassed = rows[read_levels(cells.dataset, recipe.class_column).codes[rows] < 0]
    if not len(unclassed):
        return cells
    if recipe.missing == "error":
        message = f"{cell_name(unclassed[0], recipe.class_column)} is missing. Set `missing` to drop."
        raise InputError("missing_value", message)
    named = cells.dataset.listed_rows(unclassed)
    message = f"{counted(len(unclassed), 'row')} with no class left out: row {named}."
    cells = cells.without(unclassed, "rows_without_class", message)
    if recipe.is_supervised:  # A classifier is meant to learn from the rows that have a class, however few.
        return replace(cells, n_chosen=cells.shape[0])
    return replace(cells, gaps={recipe.class_column: len(unclassed)})


def _handle_gaps(cells: Cells, recipe: Recipe) -> Cells:
    incomplete, empty, gaps = _find_gaps(cells, is_error=recipe.missing == "error")
    if not len(incomplete):
        return cells
    gappy = [cells.source.names[index] for index in np.flatnonzero(gaps)]
    where = f"row {cells.dataset.listed_rows(incomplete)}, in column {listed(gappy)}"
    if unreadable := [name for name in gappy if cells.dataset.by_name[name].get("unreadable")]:
        where += f". Stray text in {listed(unreadable)} counts as missing; the dataset's notes name it"
    missing_cells = counted(int(gaps.sum()), "missing cell")
    if recipe.fills_gaps:
        has_levels = np.isin(cells.source.kinds[gaps > 0], UNORDERED_KINDS).any()
        filler = f"{recipe.missing}, or its commonest level" if has_levels else recipe.missing
        note = Note(code="missing_filled", message=f"{missing_cells} got the column's {filler}: {where}.")
        return replace(cells, is_altered=True, notes=[*cells.notes, note])
    cells = replace(cells, gaps=cells.gaps | dict(zip(gappy, gaps[gaps > 0].tolist(), strict=True)))
    if recipe.missing == "drop":
        message = f"{counted(len(incomplete), 'row')} with missing cells left out: {where}."
        return cells.without(incomplete, "rows_left_out", message)
    message = f"Each pair is compared on the columns that both rows have, skipping {missing_cells}: {where}."
    cells = replace(cells, notes=[*cells.notes, Note(code="missing_pairwise", message=message)])
    if not len(empty):
        return cells
    named = cells.dataset.listed_rows(empty)
    message = f"{counted(len(empty), 'row')} with no values at all left out: row {named}."
    return cells.without(empty, "rows_left_out", message)


def _find_gaps(cells: Cells, *, is_error: bool) -> tuple[Array, Array, Array]:
    """The rows that lack a value, those that lack every value, and how many values each column lacks."""
    candidates, columns = cells.source.incomplete_rows(), cells.source.names
    if cells.rows is not None:
        candidates = np.intersect1d(candidates, cells.rows, assume_unique=True)
    counts, gaps = np.empty(len(candidates), np.int64), np.zeros(len(columns), np.int64)
    for block in _blocks(len(candidates), cells.dataset):
        rows = candidates[block]
        values = cells.source.take(rows)
        is_gap = np.isnan(values)
        if len(faults := np.argwhere(np.isinf(values))):
            cell = cell_name(rows[faults[0, 0]], columns[faults[0, 1]])
            raise InputError("infinite_value", f"{cell} is infinite. Leave out that row or column.")
        if is_error and len(faults := np.argwhere(is_gap)):
            cell = cell_name(rows[faults[0, 0]], columns[faults[0, 1]])
            raise InputError("missing_value", f"{cell} is missing. Set `missing` to drop, mean or median.")
        counts[block] = is_gap.sum(axis=1)
        gaps += is_gap.sum(axis=0)
    return candidates[counts > 0], candidates[counts == len(columns)], gaps


def _blocks(n_rows: int, dataset: StoredDataset) -> list[slice]:
    """Sized by the stored width, because rows are read whole before their columns are chosen."""
    width = max(1, len(dataset.feature_names))
    height = max(1, _BLOCK_CELLS // width, min(_FEW_ROWS, _WIDE_BLOCK_CELLS // width))
    return [slice(start, min(start + height, n_rows)) for start in range(0, n_rows, height)]
