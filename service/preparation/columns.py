"""Reading columns of any type as numbers: ratios logged, ordinals on 0…1, and other levels as codes."""

from typing import Any, NamedTuple

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.common import Array
from service.core.problems import Note, listed, quoted
from service.datasets.stored import NumericColumns, StoredDataset
from service.preparation.recipe import MIXED_METRICS, OrdinalSpec, Recipe, plain

UNORDERED_KINDS = ("nominal", "binary", "asymmetric")
# A text column with more levels is most likely a name or a comment.
FEW_LEVELS = 30
MAX_LEVELS = 1_000_000
_FLAGS = dict.fromkeys(("0", "no", "n", "false", "f", "absent", "negative", "否", "无"), 0.0)
_FLAGS |= dict.fromkeys(("1", "yes", "y", "true", "t", "present", "positive", "p", "是", "有"), 1.0)


class Levels(NamedTuple):
    """A column as its distinct values."""

    values: list[Any]  # ascending: all text, or all numbers
    codes: Array  # int32: each row's place among them, or -1 where it has none

    def among(self, rows: Array | None) -> "Levels":
        """For these rows alone, with only the values that they hold."""
        if rows is None:
            return self
        codes = self.codes[rows]
        is_held = np.bincount(codes + 1, minlength=len(self.values) + 1)[1:] > 0
        renumbered = np.append(np.cumsum(is_held) - 1, -1).astype(np.int32)
        return Levels([self.values[code] for code in np.flatnonzero(is_held)], renumbered[codes])


def read_levels(dataset: StoredDataset, name: str) -> Levels:
    require_columns(dataset, [name])
    if dataset.by_name[name]["type"] == "interval":
        numbers = NumericColumns(dataset, [name]).take(slice(None))[:, 0]
        distinct = np.unique(numbers[np.isfinite(numbers)])
        _require_few_enough(len(distinct), name)
        codes = np.where(np.isfinite(numbers), np.searchsorted(distinct, numbers), -1)
        # Through its shortest text, float32's 0.1 becomes the 0.1 that a request would name.
        return Levels([plain(float(str(number))) for number in distinct], codes.astype(np.int32))
    encoded = dataset.others()[name].combine_chunks().dictionary_encode()
    _require_few_enough(len(encoded.dictionary), name)
    texts = encoded.dictionary.to_pylist()
    order = [code for code in sorted(range(len(texts)), key=texts.__getitem__) if texts[code]]
    ranks = np.full(len(texts) + 1, -1, np.int32)
    ranks[order] = np.arange(len(order))
    return Levels([texts[code] for code in order], ranks[encoded.indices.fill_null(-1).to_numpy()])


def require_columns(dataset: StoredDataset, names: list[str]) -> None:
    if unknown := [name for name in names if name not in dataset.by_name]:
        message = f"The dataset has no column {listed(unknown)}. It has {listed(list(dataset.by_name), 30)}."
        raise InputError("unknown_column", message)


def default_columns(dataset: StoredDataset, recipe: Recipe) -> list[str]:
    """The features, whatever is given a type, and under a metric for mixed types the text with few levels."""
    chosen = {*dataset.feature_names, *(recipe.types or ())}
    if recipe.metric in MIXED_METRICS:
        others = dataset.others()
        chosen.update(
            name
            for name in text_annotations(dataset)
            if 0 < len(others[name].unique().drop_null()) <= FEW_LEVELS
        )
    chosen.difference_update(recipe.reserved_columns)
    return [name for name in dataset.by_name if name in chosen]


def text_annotations(dataset: StoredDataset) -> list[str]:
    annotations = (column for column in dataset.columns if column["role"] == "annotation")
    return [column["name"] for column in annotations if column["type"] != "interval"]


def cell_name(row: int, column: str) -> str:
    return f"Row {row}, column {quoted(column)}"


class TypedColumns:
    """A recipe's columns, read as one matrix with NaN for a missing cell.

    Only `rows` can be read. A level keeps its code in `known_levels`, and new levels follow those.
    """

    def __init__(
        self, dataset: StoredDataset, recipe: Recipe, rows: Array | None, known_levels: list[list[str]] | None
    ) -> None:
        self.names = recipe.columns or []
        typed = {name: recipe.kind_of(name) for name in recipe.types or ()}
        kinds = [typed.get(name, "interval") for name in self.names]
        self.kinds = np.array(kinds)
        self.levels = list(known_levels or [[]] * len(kinds))
        self.notes: list[Note] = []
        self._dataset, self._rows, self._is_fitted = dataset, rows, known_levels is not None
        self._coded: dict[int, tuple[Array, Array]] = {}  # each row's code, and each code's number
        for place, name in enumerate(self.names):
            # A column with no values at all reads as text, as in a single new row with a gap.
            is_empty = dataset.by_name[name]["missing"] == dataset.n_rows
            if is_empty or kinds[place] not in ("interval", "ratio"):
                self._coded[place] = self._code(place, recipe)
        self._numeric_places = [place for place in range(len(self.names)) if place not in self._coded]
        numeric = [self.names[place] for place in self._numeric_places]
        if text := [name for name in numeric if dataset.by_name[name]["type"] != "interval"]:
            raise InputError("not_numeric", f"Column {listed(text)} holds text, and this job needs numbers.")
        self._numeric = NumericColumns(dataset, numeric) if numeric else None
        self._ratios = np.flatnonzero(self.kinds == "ratio")
        self._as_stored = None if self._coded or len(self._ratios) else self._numeric

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._as_stored.dtype if self._as_stored else np.dtype(np.float64)

    @property
    def are_the_features(self) -> bool:
        return self._as_stored is not None and self._as_stored.are_the_features

    @property
    def nbytes(self) -> int:
        return sum(codes.nbytes for codes, _ in self._coded.values())

    def take(self, rows: slice | Array) -> Array:
        if self._as_stored:
            return self._as_stored.take(rows)
        numbers = np.arange(*rows.indices(self._dataset.n_rows)) if isinstance(rows, slice) else rows
        values = np.empty((len(numbers), len(self.names)))
        if self._numeric:
            values[:, self._numeric_places] = self._numeric.take(rows)
        for place, (codes, number_of_code) in self._coded.items():
            values[:, place] = number_of_code[codes[rows]]
        ratios = values[:, self._ratios]
        if len(faults := np.argwhere(ratios <= 0)):
            row, column = faults[0]
            raise InputError(
                "invalid_type",
                f"{cell_name(numbers[row], self.names[self._ratios[column]])} is {ratios[row, column]:g}. "
                "A ratio column is logged, so it needs values above 0. Make it an interval.",
            )
        values[:, self._ratios] = np.log(ratios)
        return values

    def incomplete_rows(self) -> Array:
        """Ascending rows, outside which every value is finite."""
        rows = self._numeric.incomplete_rows() if self._numeric else np.empty(0, np.int64)
        for codes, _ in self._coded.values():
            rows = np.union1d(rows, np.flatnonzero(codes < 0))
        return rows

    def commonest(self, place: int, rows: Array | None) -> float:
        codes, number_of_code = self._coded[place]
        counts = np.bincount((codes if rows is None else codes[rows]) + 1)[1:]
        return float(number_of_code[counts.argmax()])

    def _code(self, place: int, recipe: Recipe) -> tuple[Array, Array]:
        name, stated = self.names[place], recipe.type_of(self.names[place])
        levels = read_levels(self._dataset, name)
        held = [str(value) for value in levels.among(self._rows).values]
        if isinstance(stated, OrdinalSpec):
            ranked = [str(level) for level in stated.ordinal]
            if len(set(ranked)) < len(ranked):
                raise InputError("invalid_type", f"The levels of column {quoted(name)} repeat.")
            numbers = {level: rank / (len(ranked) - 1) for rank, level in enumerate(ranked)}
            advice = f"is not among its levels, {listed(ranked)}"
        elif stated == "asymmetric" or (stated == "binary" and self._is_zero_one(place, held)):
            numbers = {level: _FLAGS[level.lower()] for level in held if level.lower() in _FLAGS}
            advice = "says neither present nor absent. Use 1 and 0, yes and no, or true and false"
        else:
            self.levels[place] = self._with_new_levels(place, held)
            allowed = self.levels[place][:2] if stated == "binary" else self.levels[place]
            numbers = {level: float(code) for code, level in enumerate(allowed)}
            advice = f"is a third value beside {listed(allowed)}. Make the column nominal"
        texts = [str(value) for value in levels.values]
        if stray := next((level for level in held if level not in numbers), None):
            rows = np.flatnonzero(levels.codes == texts.index(stray))
            row = (rows if self._rows is None else np.intersect1d(rows, self._rows))[0]
            raise InputError("invalid_type", f"{cell_name(row, name)} holds {quoted(stray)}, which {advice}.")
        return levels.codes, np.array([*(numbers.get(text, np.nan) for text in texts), np.nan])

    def _is_zero_one(self, place: int, held: list[str]) -> bool:
        return not self.levels[place] if self._is_fitted else set(held) <= {"0", "1"}

    def _with_new_levels(self, place: int, held: list[str]) -> list[str]:
        seen = set(self.levels[place])
        new = [level for level in held if level not in seen]
        if new and self._is_fitted:
            message = f"Column {quoted(self.names[place])} holds {listed(new)}, which the fit did not see."
            self.notes.append(Note(code="new_levels", message=message))
        return self.levels[place] + new


def _require_few_enough(n_levels: int, name: str) -> None:
    if n_levels > MAX_LEVELS:
        message = f"Column {quoted(name)} has {n_levels:,} different values."
        raise InputError("too_many_levels", f"{message} Levels and classes are limited to {MAX_LEVELS:,}.")
