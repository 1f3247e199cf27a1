"""The value difference metric, which measures between levels by the classes that they predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from gpu_kernels.common import Array, InputError, require_finite
from gpu_kernels.metrics import Metric
from gpu_kernels.mixed.tables import ColumnKind, as_table


@dataclass(frozen=True, eq=False)
class VdmEncoding:
    """Stanfill and Waltz (1986): each level of a nominal column becomes its class probabilities.

    Minkowski distance between the encoded rows is then MinkovDM. A level that the fit did not see
    says nothing about the class, so it gets the classes' overall shares.
    """

    n_levels: Array  # (d,) 0 for a numeric column
    levels: Array  # each nominal column's codes in turn, ascending
    probabilities: Array  # (len(levels), classes)
    priors: Array  # (classes,)

    @classmethod
    def fit(cls, table: ArrayLike, kinds: Sequence[ColumnKind], classes: ArrayLike) -> Self:
        """`classes` holds one code for each row. Nominal, binary and asymmetric columns are levels."""
        table = as_table(table, len(kinds))
        require_finite(table)
        _, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
        if classes.shape != (len(table),):
            raise InputError("invalid_classes", f"Need one class for each of the {len(table)} rows.")
        n_levels, levels = np.zeros(len(kinds), np.int64), [np.empty(0)]
        by_column: list[Array] = [np.empty((0, len(sizes)))]
        for column in np.flatnonzero(np.isin(kinds, ("nominal", "binary", "asymmetric"))):
            codes, level_of_row = np.unique(table[:, column], return_inverse=True)
            level_counts = np.bincount(level_of_row * len(sizes) + classes, minlength=len(codes) * len(sizes))
            n_levels[column] = len(codes)
            levels.append(codes)
            by_column.append(level_counts.reshape(len(codes), len(sizes)))
        counts = np.concatenate(by_column)
        return cls(n_levels, np.concatenate(levels), counts / counts.sum(axis=1)[:, None], sizes / len(table))

    @staticmethod
    def metric(p: float = 2.0) -> Metric:
        return Metric("minkowski", p)

    @property
    def widths(self) -> Array:
        """How many encoded columns each column becomes."""
        return np.where(self.n_levels > 0, len(self.priors), 1)

    def encode(self, table: ArrayLike) -> Array:
        table = as_table(table, len(self.n_levels))
        require_finite(table)
        rows = np.empty((len(table), self.widths.sum()))
        parts = np.split(rows, np.cumsum(self.widths)[:-1], axis=1)
        for values, part, count, stop in zip(
            table.T, parts, self.n_levels, np.cumsum(self.n_levels), strict=True
        ):
            if not count:
                part[:, 0] = values
                continue
            found = stop - count + np.searchsorted(self.levels[stop - count : stop - 1], values)
            part[:] = self.probabilities[found]
            part[self.levels[found] != values] = self.priors
        return rows
