"""Splitting delimited text into columns of text, which Arrow does. It is left to guess no types."""

import mmap
import re
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpu_kernels import InputError
from service.core.problems import counted, quoted
from service.datasets.readers.common import RawColumn, ReadContext
from service.datasets.readers.layout import TableLayout

LINE_END = re.compile(rb"\r\n?|\n")
_MEMORY_PER_BYTE = 4


def read_as_text(
    context: ReadContext, delimiter: str, layout: TableLayout, block_bytes: int
) -> list[RawColumn]:
    context.limits.require_memory(_MEMORY_PER_BYTE * context.path.stat().st_size)
    table = _read(context.path, delimiter, layout, block_bytes)
    if (is_empty := empty_rows(table)) is not None:
        table = table.filter(pc.invert(is_empty))
    return [RawColumn(text) for text in table.columns]


def data_offset(content: mmap.mmap, layout: TableLayout) -> int:
    """The byte at which the first row of data starts."""
    line_ends = islice(LINE_END.finditer(content), layout.first_data_line)
    return max([line_end.end() for line_end in line_ends], default=0)


def has_line_end(cells: pa.ChunkedArray) -> bool:
    texts = (text.to_pybytes() for chunk in cells.chunks if (text := chunk.buffers()[2]))
    return any(b"\n" in text or b"\r" in text for text in texts)


def empty_rows(table: pa.Table) -> pa.ChunkedArray | None:
    is_empty = None
    for cells in table.itercolumns():
        is_blank = cells.is_null()
        if pa.types.is_string(cells.type):
            is_blank = pc.or_kleene(is_blank, pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)))
        is_empty = is_blank if is_empty is None else pc.and_(is_empty, is_blank)
        if not pc.any(is_empty).as_py():
            return None
    return is_empty


def _read(path: Path, delimiter: str, layout: TableLayout, block_bytes: int) -> pa.Table:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        # Only a quoted cell can hold a line end, and without that chance Arrow splits the work much faster.
        has_quotes = content.find(b'"', data_offset(content, layout)) >= 0
    names = [str(position) for position in range(layout.width)]
    ragged = []

    def on_ragged_row(row: csv.InvalidRow) -> str:
        if not row.text.replace(delimiter, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    try:
        table = csv.read_csv(
            path,
            csv.ReadOptions(column_names=names, skip_rows=layout.first_data_line, block_size=block_bytes),
            csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=has_quotes, invalid_row_handler=on_ragged_row
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid as error:
        if ragged:
            raise InputError(
                "ragged_row",
                f"The line {quoted(ragged[0].text)} has {counted(ragged[0].actual_columns, 'cell')}, and the "
                f"table {counted(layout.width, 'column')}. Mend or remove it, or pass `delimiter`.",
            ) from error
        if "Could not skip" in str(error) or "Empty CSV" in str(error):
            raise InputError("empty_data", "The table has no rows of data.") from error
        raise InputError("unreadable_file", f"The file cannot be read as a table: {error}") from error
    if has_quotes:
        _refuse_swallowed_rows(table, delimiter)
    return table


def _refuse_swallowed_rows(table: pa.Table, delimiter: str) -> None:
    """A quote that is never closed turns the rows below it into one cell."""
    whole_row = rf"[\r\n](?:[^\r\n]*{re.escape(delimiter)}){{{min(table.num_columns - 1, 50)}}}"
    for cells in table.columns:
        if has_line_end(cells):
            row = pc.index(pc.match_substring_regex(cells, whole_row), True).as_py()
            if row >= 0:
                message = f"A quote in row {row} takes in the rows below it: {quoted(cells[row].as_py())}."
                raise InputError("unclosed_quote", f"{message} Close or remove it.")
