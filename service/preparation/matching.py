"""Finding, in a second dataset, the columns that a job used in its first, or a transposed job's rows."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa

from gpu_kernels import InputError
from gpu_kernels.common import Array
from service.core.problems import Note, counted, listed
from service.datasets.stored import StoredDataset


def headerless_width(dataset: StoredDataset) -> int | None:
    return None if dataset.has_header else len(dataset.columns)


def match_columns(columns: list[str], first_headerless_width: int | None, second: StoredDataset) -> list[str]:
    """Match by name where the names mean something, and otherwise by position."""
    absent = [name for name in columns if name not in second.by_name]
    if not absent and (second.has_header or first_headerless_width == len(second.columns)):
        return columns
    if second.has_header and first_headerless_width is None:
        message = f"The new data lacks column {listed(absent)}. It has {listed(list(second.by_name), 30)}."
        raise InputError("unknown_column", message)
    require_width(second.feature_names, columns)
    return second.feature_names


def require_width(second: list[str], first: list[str]) -> None:
    if len(second) != len(first):
        raise InputError(
            "width_mismatch",
            f"The job uses {counted(len(first), 'column')} and the new data has {len(second)}. "
            "Columns that cannot be matched by name must agree in number and order.",
        )


def notes_on_match(first: list[str], second: list[str]) -> list[Note]:
    message = f"Columns were matched by position: {listed(second)} for {listed(first)}."
    return [] if first == second else [Note(code="matched_by_position", message=message)]


def packed_names(names: pa.ChunkedArray) -> Array:
    """As bytes, because an array of strings would pad each to the longest."""
    return np.frombuffer(json.dumps(names.to_pylist(), ensure_ascii=False).encode(), np.uint8)


def match_rows(
    rows: Array, packed: Array | None, first_height: int, second: StoredDataset
) -> tuple[Array, list[Note]]:
    """Where the first table's `rows` are in the second: by their names if both have any, else by position."""
    column = second.row_names()
    if packed is None or column is None:
        if second.n_rows != first_height:
            raise InputError(
                "height_mismatch",
                f"The job clustered the columns of {counted(first_height, 'row')}, and the new data has "
                f"{second.n_rows:,}. Rows that cannot be matched by name must agree in number and order.",
            )
        is_odd = (packed is None) != (column is None)
        message = "Rows were matched by position, as only one of the two tables names them."
        return rows, [Note(code="matched_by_position", message=message)] * is_odd
    wanted, names = json.loads(packed.tobytes()), column.to_pylist()
    if second.n_rows == first_height and [names[row] for row in rows.tolist()] == wanted:
        return rows, []
    places, counts = {name: row for row, name in enumerate(names)}, Counter(names) + Counter(wanted)
    if absent := [name for name in wanted if name not in places]:
        message = f"The job clustered columns, and the new data lacks its row {listed(absent)}."
        raise InputError("unknown_row", message)
    if repeated := [name for name in dict.fromkeys(wanted) if counts[name] > 2]:
        message = f"Several rows are named {listed(repeated)}, so the new data needs the job's order of rows."
        raise InputError("ambiguous_row", message)
    return np.array([places[name] for name in wanted]), []
