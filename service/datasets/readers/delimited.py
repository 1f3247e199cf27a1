"""CSV and its relatives. Arrow splits the text into cells; it guesses no types."""

import mmap
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from charset_normalizer import from_bytes
from pyarrow import csv

from gpu_kernels import InputError
from service.datasets.readers.common import Limits, Reading
from service.datasets.readers.layout import Layout, find_layout
from service.datasets.readers.table import store_table
from service.datasets.schemas import ReadOptions
from service.problems import Note, counted, quoted

# Unrestricted, the detector takes GB18030 for Korean.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb18030", "cp1252"]
_HEAD_BYTES = 1 << 16
_HEAD_LINES = 20
_MAX_LINE_BYTES = 1 << 22
_BLOCK_BYTES = 1 << 21


def read_delimited(upload: Path, options: ReadOptions, limits: Limits) -> Reading:
    head = _head(upload)
    encoding = options.encoding or _detect_encoding(head)
    try:
        layout = find_layout(head.decode(encoding).removeprefix("\ufeff"), options)
        limits.require_shape(1, layout.width)
        table = _read_cells(upload, encoding, layout, block_bytes=max(_BLOCK_BYTES, 4 * len(head)))
    except UnicodeError as error:
        raise _wrong_encoding(encoding) from error
    header, cells = _without_padding(layout.header, table)
    limits.require_shape(len(cells[0]) if cells else 0, len(cells))

    reading = store_table(upload.parent, header, cells, options)
    reading.choices |= {"encoding": encoding, "delimiter": layout.delimiter, "header_row": layout.header_row}
    reading.notes[:0] = layout.notes
    if not options.encoding and not encoding.startswith("utf"):
        message = f"The text was read as {encoding}. If names look garbled, pass `encoding`."
        reading.notes.append(Note(code="guessed_encoding", message=message))
    return reading


def _head(upload: Path) -> bytes:
    """The start of the file, in whole lines, so that no character is cut in two."""
    with upload.open("rb") as file:
        head = file.read(_HEAD_BYTES) + b"".join(file.readline(_MAX_LINE_BYTES) for _ in range(_HEAD_LINES))
        while head.startswith(b"\xff\xfe") and file.peek(1)[:1] == b"\0" and len(head) % 4:
            head += file.read(1)  # The rest of a little-endian line feed.
    return head


def _detect_encoding(head: bytes) -> str:
    matches = from_bytes(head, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False)
    # The ranking is made for prose: it puts cp1252 first for a UTF-8 table with a few − signs.
    best = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if best is None:
        raise InputError(
            "unreadable_file",
            "The file is not text in an encoding that could be recognised. If it is text, pass `encoding`; "
            "if it is a workbook or compressed, save it as plain CSV.",
        )
    return best.encoding.replace("_", "-")


def _wrong_encoding(encoding: str) -> InputError:
    message = f"The file is not {encoding} throughout. Pass `encoding`, such as cp1252 or gb18030."
    return InputError("wrong_encoding", message)


def _read_cells(upload: Path, encoding: str, layout: Layout, block_bytes: int) -> pa.Table:
    with upload.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        has_quotes = content.find(b'"') >= 0
    ragged = []

    def on_ragged_row(row: csv.InvalidRow) -> str:
        if not row.text.replace(layout.delimiter, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(position) for position in range(layout.width)]
    try:
        table = csv.read_csv(
            upload,
            csv.ReadOptions(
                column_names=names,
                skip_rows=layout.first_data_line,
                encoding=encoding,
                block_size=block_bytes,
            ),
            csv.ParseOptions(
                delimiter=layout.delimiter, newlines_in_values=has_quotes, invalid_row_handler=on_ragged_row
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
        if "invalid UTF8" in str(error):
            raise _wrong_encoding(encoding) from error
        if "Could not skip" in str(error) or "Empty CSV" in str(error):
            raise InputError("empty_data", "The table has no rows of data.") from error
        raise InputError("unreadable_file", f"The file cannot be read as a table: {error}") from error
    if has_quotes:
        _refuse_swallowed_rows(table, layout)
    return table


def _refuse_swallowed_rows(table: pa.Table, layout: Layout) -> None:
    """A quote that is never closed turns the rows below it into one cell."""
    whole_row = rf"[\r\n](?:[^\r\n]*{re.escape(layout.delimiter)}){{{min(layout.width - 1, 50)}}}"
    for cells in table.columns:
        texts = (chunk.buffers()[2] for chunk in cells.chunks)
        if any(text and b"\n" in text.to_pybytes() for text in texts):
            row = pc.index(pc.match_substring_regex(cells, whole_row), True).as_py()
            if row >= 0:
                message = f"A quote in row {row} takes in the rows below it: {quoted(cells[row].as_py())}."
                raise InputError("unclosed_quote", f"{message} Close or remove it.")


def _without_padding(
    header: list[str] | None, table: pa.Table
) -> tuple[list[str] | None, list[pa.ChunkedArray]]:
    """Drop the wholly empty rows, and the empty unnamed columns on the right, that spreadsheets add."""
    is_empty = None
    for cells in table.columns:
        is_blank = pc.or_kleene(cells.is_null(), pc.utf8_is_space(cells))
        is_empty = is_blank if is_empty is None else pc.and_(is_empty, is_blank)
        if not pc.any(is_empty).as_py():
            break
    else:
        table = table.filter(pc.invert(is_empty))
    columns = table.columns
    while columns and columns[-1].null_count == len(table) and not (header and header[len(columns) - 1]):
        columns.pop()
    return header and header[: len(columns)], columns
