"""Gower's dissimilarity, over any kinds of columns and with missing cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from gpu_kernels.common import Array, InputError, Progress, no_progress
from gpu_kernels.matrix import MIN_SPREAD
from gpu_kernels.metrics import MISSING, GowerColumns, Metric
from gpu_kernels.mixed.tables import ColumnKind, as_table

_PATTERNS_PER_BLOCK = 2048


class NoSharedColumnError(InputError):
    """Two rows have no Gower distance. With `against`, `other_row` counts within those rows."""

    def __init__(self, row: int, other_row: int) -> None:
        super().__init__(
            "no_shared_column",
            f"Rows {row} and {other_row} have no column with a value in both, so they have no Gower "
            "distance. Leave one of them out, or fill in the missing cells.",
        )
        self.row, self.other_row = row, other_row

    def __reduce__(self) -> tuple[type[Self], tuple[int, int]]:
        return type(self), (self.row, self.other_row)


@dataclass(frozen=True, eq=False)
class GowerEncoding:
    """Gower (1971): the weighted mean, over the columns usable for a pair, of how much the two rows differ.

    Two rows that share only asymmetric columns, and are both 0 there, are at 0, as under jaccard.
    """

    ranges: Array  # (d,) the gap that counts as 1; 0 where any gap does, as between levels
    is_asymmetric: Array  # (d,)
    weights: Array  # (d,) the largest is 1

    @classmethod
    def fit(cls, table: ArrayLike, kinds: Sequence[ColumnKind], weights: ArrayLike | None = None) -> Self:
        table = as_table(table, len(kinds))
        _require_values_or_gaps(table)
        if unknown := sorted(set(kinds) - set(get_args(ColumnKind))):
            raise InputError("unknown_type", f"{unknown[0]!r} is not one of {get_args(ColumnKind)}.")
        kind = np.array(kinds)
        spans = np.nan_to_num(np.fmax.reduce(table) - np.fmin.reduce(table))
        ranges = np.where(np.isin(kind, ("interval", "ratio")), spans, kind == "ordinal")
        if len(narrow := np.flatnonzero((ranges > 0) & (ranges < MIN_SPREAD))):
            message = f"Column {narrow[0]} spans less than the limit, {MIN_SPREAD:g}. Rescale it."
            raise InputError("out_of_range", message)
        return cls(ranges, kind == "asymmetric", _relative_weights(weights, len(kinds)))

    @property
    def metric(self) -> Metric:
        is_measured = self.ranges > 0
        # Under the largest scale, any gap at all reaches the cap.
        scales = np.full(len(self.ranges), np.finfo(np.float64).max)
        np.divide(self.weights, self.ranges, scales, where=is_measured)
        caps = np.where(is_measured, np.inf, self.weights)
        floors = np.where(self.is_asymmetric, 0, -np.inf)
        return Metric("gower", columns=GowerColumns(np.column_stack([scales, caps, floors, self.weights])))

    def encode(
        self, table: ArrayLike, against: Array | None = None, progress: Progress = no_progress
    ) -> Array:
        """The rows for `Matrix`, checked for measuring with each other, or with the encoded rows `against`.

        A new value beyond a column's fitted range contributes more than 1, so that nearer stays nearer.
        """
        table = as_table(table, len(self.ranges))
        _require_values_or_gaps(table)
        flags = table[:, self.is_asymmetric]
        if len(faults := np.argwhere((flags != 0) & (flags != 1) & ~np.isnan(flags))):
            row, column = faults[0, 0], np.flatnonzero(self.is_asymmetric)[faults[0, 1]]
            message = f"Row {row}, column {column} holds {table[row, column]:g}; asymmetric needs 0 or 1."
            raise InputError("not_binary", message)
        rows, counts = np.where(np.isnan(table), MISSING, table), self.weights > 0
        if against is not None or len(rows) > 1:
            others = rows if against is None else against
            pair = _find_disjoint((rows < MISSING)[:, counts], (others < MISSING)[:, counts], progress)
            if pair:
                # An empty first row is disjoint from itself, but also from the second.
                raise NoSharedColumnError(*((0, 1) if against is None and pair == (0, 0) else pair))
        return rows


def _require_values_or_gaps(table: Array) -> None:
    if len(faults := np.argwhere((table >= MISSING) | (table <= -MISSING))):
        row, column = faults[0]
        value = table[row, column]
        message = f"Row {row}, column {column} holds {value:g}; magnitudes must be below {MISSING:g}."
        raise InputError("not_finite" if np.isinf(value) else "out_of_range", message)


def _relative_weights(weights: ArrayLike | None, n_columns: int) -> Array:
    weights = np.ones(n_columns) if weights is None else np.asarray(weights, np.float64)
    if weights.shape != (n_columns,) or not (weights.min() >= 0 and 0 < weights.max() < np.inf):
        message = f"Need {n_columns} finite column weights, none negative and at least one positive."
        raise InputError("invalid_weights", message)
    return np.asarray(weights / weights.max())


def _find_disjoint(left: Array, right: Array, progress: Progress) -> tuple[int, int] | None:
    """The first row of one boolean table with no True in common with some row of the other, and that row."""
    if (left.all(axis=0) & right.all(axis=0)).any():
        return None
    # Two rows that fill more than the width between them must overlap.
    left_counts, right_counts = left.sum(axis=1), right.sum(axis=1)
    left_rows = _first_of_each_pattern(left, left_counts + right_counts.min() <= left.shape[1])
    right_rows = _first_of_each_pattern(right, right_counts + left_counts.min() <= left.shape[1])
    for start in range(0, len(left_rows), _PATTERNS_PER_BLOCK):
        rows, found = left_rows[start : start + _PATTERNS_PER_BLOCK], []
        patterns = left[rows].astype(np.float32)
        for other_start in range(0, len(right_rows), _PATTERNS_PER_BLOCK):
            progress("check", start / len(left_rows))
            others = right_rows[other_start : other_start + _PATTERNS_PER_BLOCK]
            overlaps = patterns @ right[others].astype(np.float32).T
            row, other = divmod(int(overlaps.argmin()), len(others))
            if overlaps[row, other] == 0:
                found.append((int(rows[row]), int(others[other])))
        if found:
            return min(found)
    return None


def _first_of_each_pattern(table: Array, is_wanted: Array) -> Array:
    rows = np.flatnonzero(is_wanted)
    packed = np.ascontiguousarray(np.packbits(table[rows], axis=1))
    _, firsts = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True)
    return rows[np.sort(firsts)]
