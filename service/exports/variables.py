"""What a job's clusters are described by: its columns or, if it is transposed, its rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_kernels.common import Array
from service.datasets.stored import NumericColumns
from service.exports.finished import FinishedJob, whole_if_possible
from service.exports.profiles import Numbers


@dataclass(frozen=True)
class Nominal:
    levels: pa.Array  # as text
    codes: Array  # of each entry; −1 for a gap


def nominal_names(job: FinishedJob) -> list[str]:
    types = job.spec.get("types") or {}
    return [
        name
        for name in job.spec["columns"] or ()
        if job.dataset.by_name[name]["type"] != "interval" or types.get(name) == "nominal"
    ]


def read_nominal(job: FinishedJob, name: str) -> Nominal:
    if job.dataset.by_name[name]["type"] == "interval":
        values = NumericColumns(job.dataset, [name]).take(slice(None))[:, 0]
        column = whole_if_possible(pa.chunked_array([values.astype(np.float64) + 0.0]))  # −0 becomes 0.
    else:
        column = job.dataset.others()[name]
    encoded = pc.dictionary_encode(column.combine_chunks())
    return Nominal(encoded.dictionary.cast(pa.string()), encoded.indices.fill_null(-1).to_numpy())


def read_numbers(job: FinishedJob) -> Numbers:
    nominal = set(nominal_names(job))
    names = [name for name in job.spec["columns"] or () if name not in nominal]
    if not names:
        return Numbers([], lambda entries: np.empty((len(entries), 0)), 0)
    source = NumericColumns(job.dataset, names)
    if not job.is_transposed:
        return Numbers(names, source.take, max(len(names), len(job.dataset.feature_names)))
    rows = _rows_before_transposing(job)

    def take(entries: Array) -> Array:
        return NumericColumns(job.dataset, [names[entry] for entry in entries]).take(slice(None))[rows].T

    return Numbers(_distinct_row_names(job, rows), take, job.dataset.n_rows)


def _rows_before_transposing(job: FinishedJob) -> Array:
    rows = job.spec["rows"]
    return np.unique(rows) if isinstance(rows, list) else np.arange(job.dataset.n_rows)


def _distinct_row_names(job: FinishedJob, rows: Array) -> list[str]:
    """They become keys, so if any is missing or repeated, each gets its row number too."""
    if (column := job.dataset.row_names()) is None:
        return [str(row) for row in rows.tolist()]
    names: list[str] = column.take(rows).fill_null("").to_pylist()
    if all(names) and len(set(names)) == len(names):
        return names
    return [f"{name} (row {row})" for name, row in zip(names, rows.tolist(), strict=True)]
