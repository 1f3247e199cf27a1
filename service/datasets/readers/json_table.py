"""JSON: `{"name", "columns", "rows"}`, or just the rows. A row is a list, or an object by column."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from gpu_kernels import InputError
from service.datasets.readers.common import Limits, Reading
from service.datasets.readers.table import store_table
from service.datasets.schemas import ReadOptions
from service.problems import counted, listed
from service.validation import describe


class JsonTable(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str | None = Field(None, max_length=255)
    columns: list[str] | None = None
    rows: list[Any]


def read_json(upload: Path, options: ReadOptions, limits: Limits) -> Reading:
    table = _parse(upload, options)
    header, rows = _as_lists(table)
    limits.require_shape(len(rows), len(rows[0]) if rows else 0)
    cells = [_column(values, position) for position, values in enumerate(zip(*rows, strict=True))]
    reading = store_table(upload.parent, header, cells, options)
    reading.name = table.name
    return reading


def _parse(upload: Path, options: ReadOptions) -> JsonTable:
    try:
        document = from_json(upload.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        advice = "" if options.filename else " For another format, name the file: ?filename=data.csv"
        raise InputError("unreadable_file", f"The upload is not valid JSON: {error}.{advice}") from error
    try:
        return JsonTable.model_validate(document if isinstance(document, dict) else {"rows": document})
    except ValidationError as error:
        message = f'{describe(error.errors())} A table is {{"columns": [names], "rows": [[values]]}}.'
        raise InputError("invalid_table", message) from error


def _as_lists(table: JsonTable) -> tuple[list[str] | None, list[list[Any]]]:
    header, rows = table.columns, table.rows
    if rows and all(isinstance(row, dict) for row in rows):
        keys = dict.fromkeys(key for row in rows for key in row)
        if unknown := [name for name in header or () if name not in keys]:
            raise InputError("invalid_table", f"`columns` names {listed(unknown)}, which no row has.")
        header = header or list(keys)
        return header, [[row.get(name) for name in header] for row in rows]
    rows = [row if isinstance(row, list) else [row] for row in rows]
    for number, row in enumerate(rows):
        if len(row) != (width := len(rows[0] if header is None else header)):
            message = (
                f"Row {number} has {counted(len(row), 'value')}, and the table {counted(width, 'column')}."
            )
            raise InputError("ragged_row", f"{message} Use null for a missing value.")
    return header, rows


def _column(values: tuple[Any, ...], position: int) -> pa.ChunkedArray:
    """float64 if the values are all numbers, otherwise text for `numbers.py` to judge."""
    kinds = set(map(type, values))
    if kinds & {list, dict}:
        row = next(row for row, value in enumerate(values) if isinstance(value, list | dict))
        message = f"Row {row}, column {position} holds a list or an object. A cell is a number, text or null."
        raise InputError("invalid_table", message)
    if kinds <= {int, float, type(None)}:
        with suppress(OverflowError):
            numbers = np.array(values, np.float64)
            if float in kinds or not (np.abs(numbers) >= 2**53).any():  # Long whole numbers are codes.
                return pa.chunked_array([pa.array(numbers, from_pandas=True)])
    text = [str(value).lower() if isinstance(value, bool) else value for value in values]
    return pa.chunked_array([[None if value is None else str(value) for value in text]], pa.string())
