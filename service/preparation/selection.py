"""What a job clusters: a table's rows, its columns, an earlier job's centres, or a given matrix's rows.

The algorithms call all of these rows. A `Selection` translates between theirs and the user's.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.algorithms.driver import Shape
from gpu_kernels.common import Array
from gpu_kernels.sharded import split_rows
from service.core.problems import Note, counted, listed
from service.datasets.stored import StoredDataset
from service.preparation.cells import Cells, choose_cells
from service.preparation.columns import (
    FEW_LEVELS,
    UNORDERED_KINDS,
    Levels,
    read_levels,
    require_columns,
    text_annotations,
)
from service.preparation.recipe import MIXED_METRICS, Recipe, Statistics

LEFT_OUT = -2


class Centers(NamedTuple):
    values: Array
    center_of_row: Array  # the labels of the job that found them


@dataclass(frozen=True)
class Selection:
    dataset: StoredDataset
    source: Cells | Centers | None  # None for a given matrix
    unit: Literal["row", "column", "centre"]
    n_units: int  # used or not
    rows: Array | None  # the units used, ascending; None for all of them
    columns: list[str]
    n_columns: int  # as the algorithm sees them
    dtype: np.dtype[np.floating]
    notes: list[Note] = field(default_factory=list)
    matched_rows: Array | None = None  # for a transposed `predict`: where the fit's rows are in this table

    @property
    def n_rows(self) -> int:
        return self.n_units if self.rows is None else len(self.rows)

    @property
    def n_cells(self) -> int:
        return self.n_rows * self.n_columns

    @property
    def shape(self) -> Shape:
        return Shape(self.n_rows, self.n_columns, self.dtype)

    @property
    def n_entries(self) -> int:
        """The length of a per-row array."""
        return len(self.source.center_of_row) if isinstance(self.source, Centers) else self.n_units

    @property
    def is_the_stored_file(self) -> bool:
        """Whether the prepared rows are the dataset's memory map itself."""
        is_whole = self.unit == "row" and self.rows is None
        return is_whole and isinstance(self.source, Cells) and self.source.are_the_stored_file

    def share(self, n_workers: int) -> "Selection":
        """The shape of the largest part that one of these workers holds, for estimates."""
        if n_workers == 1:
            return self
        return replace(self, n_units=int(np.diff(split_rows(self.n_rows, n_workers)).max()), rows=None)

    def row_numbers(self) -> Array:
        dtype = np.int32 if self.n_units < 2**31 else np.int64
        return np.arange(self.n_rows, dtype=dtype) if self.rows is None else self.rows.astype(dtype)

    def named(self, positions: Array) -> str:
        """Some of the rows used, as the user knows them."""
        numbers = self.row_numbers()[positions]
        if self.unit == "row":
            return f"row {self.dataset.listed_rows(numbers)}"
        names = [self.columns[number] for number in numbers] if self.unit == "column" else numbers
        return f"{self.unit} {listed(names)}"

    def without(self, positions: Array, note: Note) -> "Selection":
        if len(positions) == self.n_rows:
            raise InputError("no_rows", f"No {self.unit} is left. {note['message']}")
        return replace(self, rows=np.delete(self.row_numbers(), positions), notes=[*self.notes, note])

    def positions_of(self, given: list[int | str]) -> Array:
        """Where some rows, given by number or name, are among the rows used."""
        numbers = np.array(self._numbers_of(given), np.int64)
        require_in_range(numbers, self.n_units, self.unit)
        if self.rows is None:
            return numbers
        positions = np.minimum(np.searchsorted(self.rows, numbers), len(self.rows) - 1)
        if len(absent := np.flatnonzero(self.rows[positions] != numbers)):
            raise InputError(
                "row_left_out",
                f"{self.unit.capitalize()} {given[absent[0]]!r} is left out of this job, by `rows` or for a "
                "missing or undefined value. Choose another.",
            )
        return positions

    def over_units(self, values: Array, filler: float) -> Array:
        """Turn one entry per row used into one per unit."""
        if self.rows is None:
            return values
        spread = np.full((self.n_units, *values.shape[1:]), filler, values.dtype)
        spread[self.rows] = values
        return spread

    def spread(self, values: Array, filler: float) -> Array:
        """Turn one entry per row used into a per-row array. A centre's entry goes to each of its rows."""
        spread = self.over_units(values, filler)
        if isinstance(self.source, Centers):
            spread = spread[np.maximum(self.source.center_of_row, 0)]
            spread[self.source.center_of_row < 0] = filler
        return spread

    def gather(self, per_unit: Array) -> Array:
        return per_unit if self.rows is None else per_unit[self.rows]

    def levels_of(self, column: str | None) -> Levels:
        """A column's values in the rows used."""
        assert column is not None
        if self.unit != "row":
            message = f"A column describes rows, and this job works on {self.unit}s. Run it on the rows."
            raise InputError("needs_rows", message)
        return read_levels(self.dataset, column).among(self.rows)

    def _numbers_of(self, given: list[int | str]) -> list[int]:
        if self.unit == "row":
            return self.dataset.row_numbers(given)
        places = {name: place for place, name in enumerate(self.columns)} if self.unit == "column" else {}
        if unknown := [name for name in given if isinstance(name, str) and name not in places]:
            raise InputError("unknown_row", f"This job has no {self.unit} named {listed(unknown)}.")
        return [places[name] if isinstance(name, str) else name for name in given]


def select(dataset: StoredDataset, recipe: Recipe, rows: Array | None, known: Statistics) -> Selection:
    """`rows` are ascending, and stand for the recipe's own."""
    if rows is not None:
        require_in_range(rows, dataset.n_rows, "row")
        rows = None if len(rows) == dataset.n_rows else rows
    if not dataset.storage.has_coordinates:
        return Selection(dataset, None, "row", dataset.n_rows, rows, [], 1, dataset.storage.values().dtype)
    columns = recipe.columns or []
    require_columns(dataset, columns)
    cells = choose_cells(dataset, recipe, rows, known)
    height, width = cells.shape
    notes = _notes_on_text(dataset, recipe) + cells.notes
    if recipe.transpose:
        return Selection(dataset, cells, "column", width, None, columns, height, cells.dtype, notes)
    selection = Selection(
        dataset, cells, "row", dataset.n_rows, cells.rows, columns, width, cells.dtype, notes
    )
    if recipe.metric != "minkovdm":
        return selection
    classes = known["vdm"]["priors"] if "vdm" in known else selection.levels_of(recipe.class_column).values
    n_unordered = int(np.isin(cells.source.kinds, UNORDERED_KINDS).sum())
    return replace(selection, n_columns=width + n_unordered * (len(classes) - 1))


def select_centers(dataset: StoredDataset, recipe: Recipe, centers: Centers) -> Selection:
    (count, width), columns = centers.values.shape, recipe.columns or []
    message = (
        f"This job works on {counted(count, 'centre')}, each counting once whatever its size. Its scores and "
        "any tree describe the centres; `labels` and `sizes` cover their rows."
    )
    notes = [Note(code="centers_clustered", message=message)]
    return Selection(dataset, centers, "centre", count, None, columns, width, centers.values.dtype, notes)


def require_in_range(numbers: Array, count: int, unit: str) -> None:
    if (last := numbers.max()) >= count:
        raise InputError("unknown_row", f"There is no {unit} {last}: they count from 0 to {count - 1}.")


def _notes_on_text(dataset: StoredDataset, recipe: Recipe) -> list[Note]:
    if recipe.metric not in MIXED_METRICS:
        return []
    text = [name for name in text_annotations(dataset) if name not in recipe.reserved_columns]
    columns = set(recipe.columns or ())
    used, unused = [name for name in text if name in columns], [name for name in text if name not in columns]
    message = (
        f"Text columns used: {listed(used) or 'none'}. Not used: {listed(unused) or 'none'}. "
        f"Unless `columns` says otherwise, text with up to {FEW_LEVELS} levels is used."
    )
    return [Note(code="text_columns", message=message)] if text else []
