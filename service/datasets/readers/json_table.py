"""JSON: `{"name", "columns", "rows"}`, or just the rows, which JSON Lines puts one to a line.

A row is a list, or an object by column.
"""

from collections.abc import Iterable
from typing import Any

from pydantic import Field, ValidationError
from pydantic_core import from_json

from gpu_kernels import InputError
from service.core.problems import counted, listed
from service.core.validation import RequestModel, describe
from service.datasets.readers.common import MatrixLines, ParsedTable, ReadContext
from service.datasets.readers.encoding import to_utf8
from service.datasets.readers.values import as_cells, as_text


class JsonTable(RequestModel):
    name: str | None = Field(None, max_length=255)
    columns: list[str] | None = None
    rows: list[Any]


def read_json(context: ReadContext) -> ParsedTable | MatrixLines:
    to_utf8(context)
    advice = "" if context.options.filename else " For another format, name the file: ?filename=data.csv"
    table = _as_json_table(_parse(context.path.read_bytes(), "The upload", advice))
    context.name = table.name or context.name
    return _content(table, context)


def read_json_lines(context: ReadContext) -> ParsedTable | MatrixLines:
    to_utf8(context)
    with context.path.open("rb") as file:
        rows = [_parse(line, f"Line {number}") for number, line in enumerate(file, 1) if line.strip()]
    return _content(JsonTable(name=None, rows=rows), context)


def _parse(text: bytes, what: str, advice: str = "") -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        raise InputError("unreadable_file", f"{what} is not valid JSON: {error}.{advice}") from error


def _content(table: JsonTable, context: ReadContext) -> ParsedTable | MatrixLines:
    header, rows = _as_lists(table)
    for number, row in enumerate(rows):
        if not {list, dict}.isdisjoint(map(type, row)):
            place = next(place for place, value in enumerate(row) if isinstance(value, list | dict))
            message = (
                f"Row {number}, column {place} holds a list or an object. A cell is a number, text or null."
            )
            raise InputError("invalid_table", message)
        if len(row) != (width := len(rows[0] if header is None else header)) and not context.wants_distances:
            message = (
                f"Row {number} has {counted(len(row), 'value')}, and the table {counted(width, 'column')}."
            )
            raise InputError("ragged_row", f"{message} Use null for a missing value.")
    if context.wants_distances:
        return MatrixLines(list(map(as_text, row)) for row in [header or [], *rows])
    context.limits.require_shape(len(rows), len(rows[0]) if rows else 0)
    return ParsedTable(header, [as_cells(values) for values in zip(*rows, strict=True)])


def _from_object(document: dict[str, Any]) -> dict[str, Any]:
    """Rows from an object of columns, or from any of the layouts that pandas writes."""
    match document:
        case {"schema": dict(), "data": list(rows)}:
            return {"rows": rows}
        case {"columns": list(header), "data": list(rows)} if all(isinstance(row, list) for row in rows):
            header = list(map(str, header))
            if isinstance(index := document.get("index"), list) and len(index) == len(rows):
                header, rows = ["", *header], [[name, *row] for name, row in zip(index, rows, strict=True)]
            return {"columns": header, "rows": rows}
    columns = list(document.values())
    if "rows" in document or "columns" in document or not columns:
        return document
    if all(isinstance(cells, dict) for cells in columns):
        keys = dict.fromkeys(key for cells in columns for key in cells)
        grid = [[cells.get(key) for cells in columns] for key in keys]
        if len(columns) > 1 and _is_mixed(columns[0].values()) and not any(map(_is_mixed, grid)):
            rows = [[name, *map(cells.get, keys)] for name, cells in document.items()]
            return {"columns": ["", *keys], "rows": rows}  # Only this way round has each column one type.
        return {
            "columns": ["", *document],
            "rows": [[key, *row] for key, row in zip(keys, grid, strict=True)],
        }
    if all(isinstance(cells, list) and len(cells) == len(columns[0]) for cells in columns):
        return {"columns": list(document), "rows": list(map(list, zip(*columns, strict=True)))}
    return document


def _is_mixed(cells: Iterable[Any]) -> bool:
    return len({isinstance(cell, str) for cell in cells if cell is not None}) > 1


def _as_json_table(document: Any) -> JsonTable:
    try:
        return JsonTable.model_validate(
            _from_object(document) if isinstance(document, dict) else {"rows": document}
        )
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
    return header, [row if isinstance(row, list) else [row] for row in rows]
