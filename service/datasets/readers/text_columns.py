"""Splitting delimited text into columns, which Arrow does. It is left to guess no types."""

import mmap
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpu_kernels import InputError
from service.datasets.readers.common import Cells, Reading
from service.datasets.readers.layout import Layout
from service.datasets.readers.numbers import GAPS, proven_decimal
from service.datasets.readers.values import empty_as_null
from service.problems import counted, quoted

# A smaller file is read in no time either way.
_MIN_BYTES_FOR_TYPES = 1 << 20
# These match a column's cells, one to a line. Padded or long whole numbers may be codes.
_WHOLE = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,11})\n)+")
_FRACTIONS = {mark: re.compile(rf"(?:-?[0-9]+(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?\n)+") for mark in ".,"}


def read_columns(
    reading: Reading, delimiter: str, layout: Layout, first_rows: list[list[str]], block_bytes: int
) -> list[Cells]:
    """Columns that start as plain numbers are parsed as such, in half the time and memory that text takes.

    If one of them turns out to hold anything else, the file is read again as text.
    """
    path, rows = reading.path, [row for row in first_rows if len(row) == layout.width]
    names = [str(position) for position in range(layout.width)]
    if rows and path.stat().st_size >= _MIN_BYTES_FOR_TYPES:
        decimal = reading.options.decimal or proven_decimal(cell for row in rows for cell in row[:100])
        types = {
            name: _type(cells, decimal) for name, cells in zip(names, zip(*rows, strict=True), strict=True)
        }
        options = csv.ConvertOptions(column_types=types, null_values=list(GAPS), decimal_point=decimal or ".")
        with suppress(_MistypedError):
            columns = _typed_cells(_read(path, delimiter, layout, options, block_bytes).columns)
            if pa.float64() in types.values():
                reading.choices["decimal"] = decimal
            return columns
    options = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
    )
    table = _read(path, delimiter, layout, options, block_bytes)
    is_empty = _empty_rows(table.columns)
    return [
        Cells(text) for text in (table if is_empty is None else table.filter(pc.invert(is_empty))).columns
    ]


class _MistypedError(Exception):
    pass


def _type(cells: tuple[str, ...], decimal: str | None) -> pa.DataType:
    text = "".join(f"{cell}\n" for cell in cells if cell not in GAPS)
    if _WHOLE.fullmatch(text):  # A later 1.234 can be read only if the decimal mark is known.
        return pa.float64() if decimal else pa.int64()
    return (
        pa.float64() if decimal and decimal in text and _FRACTIONS[decimal].fullmatch(text) else pa.string()
    )


def _typed_cells(columns: list[pa.ChunkedArray]) -> list[Cells]:
    if _empty_rows(columns) is not None:  # Only the text tells an empty row from a row of gap markers.
        raise _MistypedError
    cells = []
    while columns:  # Letting go of each as it is copied.
        if pa.types.is_string((column := columns.pop()).type):
            cells.append(Cells(empty_as_null(column)))
        else:
            cells.append(Cells(numbers=np.asarray(column.to_numpy(), np.float64)))
    return cells[::-1]


def _empty_rows(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray | None:
    is_empty = None
    for cells in columns:
        is_blank = cells.is_null()
        if pa.types.is_string(cells.type):
            is_blank = pc.or_kleene(is_blank, pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)))
        is_empty = is_blank if is_empty is None else pc.and_(is_empty, is_blank)
        if not pc.any(is_empty).as_py():
            return None
    return is_empty


def _read(
    path: Path, delimiter: str, layout: Layout, types: csv.ConvertOptions, block_bytes: int
) -> pa.Table:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        # Only a quoted cell can hold a line end, and without that chance Arrow splits the work much faster.
        ends = [end.end() for end in islice(re.finditer(rb"\r\n?|\n", content), layout.first_data_line)]
        has_quotes = content.find(b'"', max(ends, default=0)) >= 0
    ragged = []

    def on_ragged_row(row: csv.InvalidRow) -> str:
        if not row.text.replace(delimiter, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    try:
        table = csv.read_csv(
            path,
            csv.ReadOptions(
                column_names=[str(position) for position in range(layout.width)],
                skip_rows=layout.first_data_line,
                block_size=block_bytes,
            ),
            csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=has_quotes, invalid_row_handler=on_ragged_row
            ),
            types,
        )
    except pa.ArrowInvalid as error:
        if ragged:
            raise InputError(
                "ragged_row",
                f"The line {quoted(ragged[0].text)} has {counted(ragged[0].actual_columns, 'cell')}, and the "
                f"table {counted(layout.width, 'column')}. Mend or remove it, or pass `delimiter`.",
            ) from error
        if "conversion error" in str(error):
            raise _MistypedError from error
        if "Could not skip" in str(error) or "Empty CSV" in str(error):
            raise InputError("empty_data", "The table has no rows of data.") from error
        raise InputError("unreadable_file", f"The file cannot be read as a table: {error}") from error
    if has_quotes:
        _refuse_swallowed_rows(table, delimiter)
    return table


def _refuse_swallowed_rows(table: pa.Table, delimiter: str) -> None:
    """A quote that is never closed turns the rows below it into one cell."""
    whole_row = rf"[\r\n](?:[^\r\n]*{re.escape(delimiter)}){{{min(table.num_columns - 1, 50)}}}"
    for cells in (column for column in table.columns if pa.types.is_string(column.type)):
        texts = (chunk.buffers()[2] for chunk in cells.chunks)
        if any(text and b"\n" in text.to_pybytes() for text in texts):
            row = pc.index(pc.match_substring_regex(cells, whole_row), True).as_py()
            if row >= 0:
                message = f"A quote in row {row} takes in the rows below it: {quoted(cells[row].as_py())}."
                raise InputError("unclosed_quote", f"{message} Close or remove it.")
