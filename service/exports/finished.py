"""A finished job as a helper process sees it, without the database."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_kernels.common import Array
from service.analyses import SPECS
from service.analyses.base import JobSpec
from service.analyses.sources import MODEL_PREFIX
from service.datasets.stored import StoredDataset
from service.storage import npy


@dataclass(frozen=True)
class FinishedJob:
    """An *entry* is what the job's per-row arrays count: a row of the dataset or, if transposed, a column."""

    dataset: StoredDataset
    folder: Path
    spec: dict[str, Any]
    result: dict[str, Any]
    array_names: frozenset[str]
    model: dict[str, Any] = field(default_factory=dict)  # Only `with_model` reads it, as it can be large.

    @property
    def spec_class(self) -> type[JobSpec]:
        return SPECS[self.spec["algorithm"]]

    @property
    def is_transposed(self) -> bool:
        return bool(self.spec.get("transpose"))

    @property
    def n_entries(self) -> int:
        return len(self.spec["columns"]) if self.is_transposed else self.dataset.n_rows

    @cached_property
    def names(self) -> pa.Array | None:
        if self.is_transposed:
            return pa.array(self.spec["columns"], pa.string())
        names = self.dataset.row_names()
        return None if names is None else names.combine_chunks()

    def names_or_numbers(self, entries: Array) -> pa.Array:
        numbers = pa.array(entries)
        if self.names is None:
            return numbers
        names = self.names.take(numbers)
        return names.fill_null(numbers.cast(pa.string())) if names.null_count else names

    def array(self, name: str) -> Array:
        return npy.mapped(self.folder / f"{name}.npy")

    def model_array(self, name: str) -> Array:
        return self.array(MODEL_PREFIX + name)


def names_at(names: pa.Array | pa.ChunkedArray, entries: Array) -> list[str]:
    """An entry with no name goes by its number."""
    found = names.take(entries).to_pylist()
    return [str(entry) if name is None else name for name, entry in zip(found, entries, strict=True)]


def whole_if_possible(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Identifiers are stored as float64, and are not to be written with an exponent or a point."""
    if not pa.types.is_floating(column.type):
        return column
    values = column.to_numpy()
    column = pa.chunked_array([pa.array(values, mask=np.isnan(values))])
    try:
        return column.cast(pa.int64())
    except pa.ArrowInvalid:
        return column
