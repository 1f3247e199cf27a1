"""A dataset's folder. Later versions must keep reading this layout.

features.npy    The columns whose role is `feature`. See `storage.py`.
incomplete.npy  The ascending numbers of the rows in which a feature is NaN or infinite.
others.arrow    An Arrow IPC file of the other columns, by name: float64 if `interval`, otherwise text.
                A feature that holds stray text is here too, as it was typed. Absent if it would be empty.
distances.npy   Only if the kind is `distances`. The only column is then the rows' names, if they have any.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from gpu_kernels import InputError
from gpu_kernels.common import Array
from service.core.problems import LISTED, listed, quoted
from service.datasets.schemas import Column, Kind
from service.datasets.storage import STORAGE_TYPES, DatasetStorage
from service.storage import npy

INCOMPLETE = "incomplete.npy"
OTHERS = "others.arrow"


@dataclass(frozen=True)
class StoredDataset:
    """Enough to read a dataset in any process, without the database."""

    id: str
    folder: Path
    n_rows: int
    dtype: str
    has_header: bool
    columns: list[Column]
    kind: Kind = "table"

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """Without what is cached, which for a wide table is slower to send than to make again."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column["name"]: column for column in self.columns}

    @cached_property
    def feature_names(self) -> list[str]:
        return [column["name"] for column in self.columns if column["role"] == "feature"]

    @property
    def storage(self) -> DatasetStorage:
        return STORAGE_TYPES[self.kind](self.folder)

    def incomplete_rows(self) -> Array:
        return npy.mapped(self.folder / INCOMPLETE)

    def others(self) -> pa.Table:
        if not (path := self.folder / OTHERS).exists():
            self.folder.stat()  # Raises if the whole dataset has been deleted.
            return pa.table({})
        return pa.ipc.open_file(pa.memory_map(str(path))).read_all()

    def row_names(self, rows: slice = slice(None)) -> pa.ChunkedArray | None:
        name = next((column["name"] for column in self.columns if column["role"] == "name"), None)
        if name is None:
            return None
        names = self.others()[name][rows]
        # Numeric names are whole, and float64 would print the long ones with an exponent.
        return (names.cast(pa.int64()) if pa.types.is_floating(names.type) else names).cast(pa.string())

    def listed_rows(self, rows: Array) -> str:
        """The first few rows for a message, by number and by name."""
        cells = (self.row_names(slice(row, row + 1)) for row in rows[:LISTED].tolist())
        known = [cell[0].as_py() for cell in cells if cell is not None and cell[0].is_valid]
        return f"{listed(rows)} ({listed(known)})" if known else listed(rows)

    def row_numbers(self, rows: Sequence[int | str]) -> list[int]:
        """Turn the names among `rows` into numbers."""
        names = self.row_names() if any(isinstance(row, str) for row in rows) else None
        return [row if isinstance(row, int) else _find_row(names, row) for row in rows]


def write_others(folder: Path, bands: Iterable[pa.Table]) -> None:
    first = next(bands := iter(bands))
    with (folder / OTHERS).open("wb") as file, pa.ipc.new_file(file, first.schema) as writer:
        for band in chain([first], bands):
            writer.write_table(band)


class NumericColumns:
    """Some numeric columns of a dataset, read as one matrix."""

    def __init__(self, dataset: StoredDataset, names: list[str]) -> None:
        self._features = dataset.storage.feature_rows()
        self._incomplete = dataset.incomplete_rows()
        self.are_the_features = names == dataset.feature_names
        places = {name: place for place, name in enumerate(dataset.feature_names)}
        self._places = np.array([places.get(name, -1) for name in names], np.intp)
        self._others = {
            index: dataset.others()[name].to_numpy() for index, name in enumerate(names) if name not in places
        }
        self.dtype = np.dtype(np.float64 if self._others else dataset.dtype)

    def take(self, rows: slice | Array) -> Array:
        """The values as stored. A slice of all the features is a view of the file."""
        values = self._features[rows] if isinstance(rows, slice) else self._features.take(rows, axis=0)
        if not self._others:
            return values if self.are_the_features else values.take(self._places, axis=1)
        mixed = np.empty((len(values), len(self._places)))
        is_feature = self._places >= 0
        mixed[:, is_feature] = values[:, self._places[is_feature]]
        for index, column in self._others.items():
            mixed[:, index] = column[rows]
        return mixed

    def incomplete_rows(self) -> Array:
        """Ascending rows, outside which every value is finite. Known since the upload, so cheap."""
        rows = self._incomplete
        for column in self._others.values():
            rows = np.union1d(rows, np.flatnonzero(~np.isfinite(column)))
        return rows


def _find_row(names: pa.ChunkedArray | None, name: str) -> int:
    import pyarrow.compute as pc  # Slow to import, and few jobs name their rows.

    if names is None:
        message = f"The dataset has no row names, so {quoted(name)} cannot be found. Give row numbers."
        raise InputError("unknown_row", message)
    rows = pc.indices_nonzero(pc.equal(names, name)).to_pylist()
    if not rows:
        raise InputError("unknown_row", f"No row is named {quoted(name)}.")
    if len(rows) > 1:
        raise InputError("ambiguous_row", f"Rows {listed(rows)} are all named {quoted(name)}. Give a number.")
    return int(rows[0])
