"""A dataset's own rows: a page of them as JSON, or all of them as CSV with their clusters."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from gpu_kernels import InputError
from service import npy
from service.datasets.stored import StoredDataset
from service.exports.csv_text import csv_lines, number_cells, text_cells
from service.preparation.selection import LEFT_OUT

_MAX_PAGE_CELLS = 10_000_000


def rows_as_json(dataset: StoredDataset, offset: int, limit: int) -> bytes:
    page = slice(min(offset, dataset.n_rows), min(offset + limit, dataset.n_rows))
    if (page.stop - page.start) * len(dataset.columns) > _MAX_PAGE_CELLS:
        message = f"A page holds {_MAX_PAGE_CELLS:,} cells at most. Lower `limit`."
        raise InputError("page_too_large", message)
    others = dataset.others()
    columns = {name: others[name][page].to_pylist() for name in others.column_names}
    columns |= zip(dataset.feature_names, dataset.features()[page].T.tolist(), strict=True)
    rows = list(zip(*(columns[name] for name in dataset.by_name), strict=True))
    return to_json({"columns": list(dataset.by_name), "rows": rows}, inf_nan_mode="null")


@dataclass(frozen=True)
class TableExport:
    dataset: StoredDataset
    labels: Path

    def render(self, start: int, stop: int) -> bytes:
        """The CSV lines of these rows, after the header if they are the first."""
        dataset, rows = self.dataset, np.arange(stop - start)
        features = dataset.features()[start:stop]
        # The features are rendered as one run of cells, and each other column as a run of its own.
        runs = [number_cells(features)]
        places = {name: rows * features.shape[1] + place for place, name in enumerate(dataset.feature_names)}
        end = features.size
        others = dataset.others()[start:stop]
        for name, column in zip(others.column_names, others.columns, strict=True):
            runs.append(_cells(column.combine_chunks()))
            places[name], end = end + rows, end + len(rows)
        labels = npy.mapped(self.labels)[start:stop]
        runs.append(_cells(pa.array(labels, mask=labels == LEFT_OUT)))

        order = np.column_stack([*(places[name] for name in dataset.by_name), end + rows])
        lines = csv_lines(pa.concat_arrays(runs).take(order.ravel()), order.shape[1])
        return lines if start else csv_lines(text_cells(pa.array(self._header())), order.shape[1]) + lines

    def _header(self) -> list[str]:
        """An uploaded column called `cluster` gives way to the new one."""
        renamed = "cluster"
        while renamed in self.dataset.by_name:
            renamed += "_uploaded"
        return [*(renamed if name == "cluster" else name for name in self.dataset.by_name), "cluster"]


def _cells(column: pa.Array) -> pa.Array:
    if pa.types.is_string(column.type):
        return text_cells(column)
    if pa.types.is_floating(column.type):  # Identifiers: whole, and not to be written with an exponent.
        column = column.cast(pa.int64())
    return column.cast(pa.string()).fill_null("")
