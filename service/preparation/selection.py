"""Which rows and columns a job uses. It reads only the incomplete rows, so it can run at submission."""

from dataclasses import dataclass, field, replace

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.common import Array
from service.datasets.stored import NumericColumns, StoredDataset
from service.preparation.recipe import ArcsinhSpec, Recipe
from service.problems import Note, counted, listed, quoted

LEFT_OUT = -2
_BLOCK_CELLS = 1 << 17


@dataclass(frozen=True)
class Selection:
    dataset: StoredDataset
    columns: list[str]
    source: NumericColumns
    rows: Array | None  # ascending; None for all of them
    dtype: np.dtype[np.floating]  # of the prepared rows
    is_altered: bool  # whether preparing changes the values
    notes: list[Note] = field(default_factory=list)

    @property
    def n_rows(self) -> int:
        return self.dataset.n_rows if self.rows is None else len(self.rows)

    @property
    def n_columns(self) -> int:
        return len(self.columns)

    @property
    def n_cells(self) -> int:
        return self.n_rows * self.n_columns

    @property
    def is_the_stored_file(self) -> bool:
        """Whether the prepared rows are the dataset's memory map itself."""
        is_whole = self.rows is None and self.source.are_the_features
        return is_whole and not self.is_altered and self.dtype == self.source.dtype

    def row_numbers(self) -> Array:
        dtype = np.int32 if self.dataset.n_rows < 2**31 else np.int64
        return np.arange(self.n_rows, dtype=dtype) if self.rows is None else self.rows.astype(dtype)

    def take(self, block: slice) -> Array:
        return self.source.take(block if self.rows is None else self.rows[block])

    def blocks(self) -> list[slice]:
        return _blocks(self.n_rows, self.dataset)

    def without(self, positions: Array, note: Note) -> "Selection":
        if len(positions) == self.n_rows:
            raise InputError("no_rows", f"No row is left. {note['message']}")
        return replace(self, rows=np.delete(self.row_numbers(), positions), notes=[*self.notes, note])

    def positions_of(self, start_rows: list[int | str]) -> Array:
        """Where some rows of the dataset, given by number or name, are among the rows used."""
        numbers = np.array(self.dataset.row_numbers(start_rows), np.int64)
        _require_in_range(numbers, self.dataset)
        if self.rows is None:
            return numbers
        positions = np.minimum(np.searchsorted(self.rows, numbers), len(self.rows) - 1)
        if len(absent := np.flatnonzero(self.rows[positions] != numbers)):
            raise InputError(
                "row_left_out",
                f"Start row {start_rows[absent[0]]!r} is left out of this job, by `rows` or for a missing or "
                "undefined value. Choose another.",
            )
        return positions

    def spread(self, values: Array, filler: float) -> Array:
        """Turn one entry per row used into one per row of the dataset."""
        if self.rows is None:
            return values
        spread = np.full((self.dataset.n_rows, *values.shape[1:]), filler, values.dtype)
        spread[self.rows] = values
        return spread


def select(dataset: StoredDataset, recipe: Recipe) -> Selection:
    columns = recipe.columns or dataset.feature_names
    if not columns:
        raise InputError("no_features", "The dataset has no numeric features. Its notes may say why.")
    dataset.require_numeric(columns)
    cofactors = recipe.transform.arcsinh if isinstance(recipe.transform, ArcsinhSpec) else None
    if isinstance(cofactors, list) and len(cofactors) != len(columns):
        message = (
            f"`arcsinh` has {counted(len(cofactors), 'cofactor')} for {counted(len(columns), 'column')}."
        )
        raise InputError("invalid_transform", message)

    source = NumericColumns(dataset, columns)
    rows, suspects = None, source.suspect_rows()
    if recipe.rows is not None:
        rows = np.unique(recipe.rows)
        _require_in_range(rows, dataset)
        if len(rows) < len(recipe.rows):
            raise InputError("invalid_rows", "`rows` names a row twice.")
        suspects = np.intersect1d(suspects, rows, assume_unique=True)
    incomplete, gaps = _find_gaps(dataset, source, columns, suspects, is_error=recipe.missing == "error")

    is_filled = recipe.fills_gaps and len(incomplete) > 0
    is_altered = is_filled or recipe.transform is not None or recipe.standardize != "none"
    dtype = source.dtype if source.dtype.kind == "f" else np.dtype(np.float64)
    dtype = np.promote_types(dtype, np.float32) if is_altered else dtype
    selection = Selection(dataset, columns, source, rows, dtype, is_altered)
    if not len(incomplete):
        return selection
    gappy = [columns[index] for index in np.flatnonzero(gaps)]
    where = f"row {listed(incomplete)}, in column {listed(gappy)}"
    if unreadable := [name for name in gappy if dataset.by_name[name].get("unreadable")]:
        where += f". Stray text in {listed(unreadable)} counts as missing; the dataset's notes name it"
    if is_filled:
        message = f"{counted(int(gaps.sum()), 'missing cell')} got the column's {recipe.missing}: {where}."
        return replace(selection, notes=[Note(code="missing_filled", message=message)])
    message = f"{counted(len(incomplete), 'row')} with missing cells left out: {where}."
    positions = incomplete if rows is None else np.searchsorted(rows, incomplete)
    return selection.without(positions, Note(code="rows_left_out", message=message))


def _blocks(n_rows: int, dataset: StoredDataset) -> list[slice]:
    """Sized by the stored width, because rows are read whole before their columns are chosen."""
    height = max(1, _BLOCK_CELLS // max(1, len(dataset.feature_names)))
    return [slice(start, start + height) for start in range(0, n_rows, height)]


def _require_in_range(rows: Array, dataset: StoredDataset) -> None:
    if (last := rows.max()) >= dataset.n_rows:
        message = f"There is no row {last}: the dataset's rows count from 0 to {dataset.n_rows - 1}."
        raise InputError("unknown_row", message)


def _find_gaps(
    dataset: StoredDataset, source: NumericColumns, columns: list[str], suspects: Array, *, is_error: bool
) -> tuple[Array, Array]:
    """The rows among `suspects` that lack a value, and how many values each column lacks."""
    incomplete, gaps = [np.empty(0, np.int64)], np.zeros(len(columns), np.int64)
    for block in _blocks(len(suspects), dataset):
        rows = suspects[block]
        values = source.take(rows)
        is_gap = np.isnan(values)
        if len(cells := np.argwhere(np.isinf(values))):
            cell = cell_name(rows[cells[0, 0]], columns[cells[0, 1]])
            raise InputError("infinite_value", f"{cell} is infinite. Leave out that row or column.")
        if is_error and len(cells := np.argwhere(is_gap)):
            cell = cell_name(rows[cells[0, 0]], columns[cells[0, 1]])
            raise InputError("missing_value", f"{cell} is missing. Set `missing` to drop, mean or median.")
        incomplete.append(rows[is_gap.any(axis=1)])
        gaps += is_gap.sum(axis=0)
    return np.concatenate(incomplete), gaps


def cell_name(row: int, column: str) -> str:
    return f"Row {row}, column {quoted(column)}"
