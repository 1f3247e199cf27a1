"""CSV and its relatives: finding the lines that hold the table."""

import io
import os
from collections.abc import Iterator
from pathlib import Path

from gpu_kernels import InputError
from service.core.problems import quoted
from service.datasets.readers.common import MatrixLines, ParsedTable, ReadContext
from service.datasets.readers.delimiters import find_delimiter, is_spaces, sample, split, with_tabs
from service.datasets.readers.encoding import to_utf8
from service.datasets.readers.layout import SAMPLE_LINES, Line, TableLayout, find_layout, without_margins
from service.datasets.readers.numbers import is_number
from service.datasets.readers.text_columns import read_as_text
from service.datasets.readers.typed_bands import read_typed

_SAMPLE_BYTES = 1 << 16
_MIN_SAMPLE_LINES = 20
_MAX_LINE_BYTES = 1 << 22
_BLOCK_BYTES = 1 << 20


def read_delimited(context: ReadContext) -> ParsedTable | MatrixLines:
    to_utf8(context)
    options, path = context.options, context.path
    start = options.header_row if isinstance(options.header_row, int) else 0
    head = _head(path, start)
    delimiter = options.delimiter or find_delimiter(head, may_be_ragged=context.wants_distances)
    context.choices["delimiter"] = delimiter
    if context.wants_distances:
        return MatrixLines(_all_lines(path, delimiter, start))

    lines = [
        line._replace(number=line.number + start, end=line.end + start) for line in sample(head, delimiter)
    ]
    tail_text = _tail(path, max(_SAMPLE_BYTES, 2 * len(head)))
    tail = list(split(tail_text, delimiter))[-SAMPLE_LINES:]
    layout = find_layout(lines, tail, context)
    context.limits.require_shape(1, layout.width)
    if not options.delimiter:
        _refuse_split_numbers(layout, lines, delimiter)
    if layout.n_footnotes:
        footnotes = "".join(tail_text[tail[-layout.n_footnotes].number :])
        os.truncate(path, path.stat().st_size - len(footnotes.encode()))
    if is_spaces(delimiter):
        with context.rewritten() as new, _open_text(path) as source, new.open("w", encoding="utf-8") as file:
            file.writelines(with_tabs(source, delimiter))
        delimiter = "\t"
    rows = [line.cells for line in lines if line.number >= layout.first_data_line]
    block_bytes = max(_BLOCK_BYTES, 4 * len(head))
    typed = read_typed(context, delimiter, layout, rows, block_bytes)
    return without_margins(layout.header, typed or read_as_text(context, delimiter, layout, block_bytes))


def _open_text(path: Path) -> io.TextIOWrapper:
    return path.open(encoding="utf-8", newline="")


def _head(path: Path, start: int) -> str:
    """Whole lines, from line `start` on."""
    lines, size = [], 0
    with _open_text(path) as file:
        for number, line in enumerate(file):
            if number >= start:
                lines.append(line[:_MAX_LINE_BYTES])
                size += len(line)
            if size > _MAX_LINE_BYTES * (len(lines) < _MIN_SAMPLE_LINES) + _SAMPLE_BYTES and len(lines) > 2:
                break
    return "".join(lines)


def _tail(path: Path, size: int) -> list[str]:
    """The last lines, with their line ends."""
    with path.open("rb") as file:
        skipped = file.seek(max(0, path.stat().st_size - size))
        lines = list(io.StringIO(file.read().decode(errors="replace"), newline=""))
    return lines[1:] if skipped else lines  # The first was cut in two.


def _all_lines(path: Path, delimiter: str, start: int) -> Iterator[list[str]]:
    with _open_text(path) as file:
        yield from (line.cells for line in split(file, delimiter, start))


def _refuse_split_numbers(layout: TableLayout, lines: list[Line], delimiter: str) -> None:
    """One heading above two cells may be one column of numbers such as 1,5 or 1 500."""
    rows = [delimiter.join(line.cells) for line in lines if line.number >= layout.first_data_line]
    above = [line for line in lines if line.number < layout.first_data_line]
    if layout.width == 2 and above and len(above[-1].cells) == 1 and rows and all(map(is_number, rows)):
        raise InputError(
            "ambiguous_delimiter",
            f"{quoted(rows[0])} may be one number or two cells. Pass delimiter=%3B for one column, or "
            f"delimiter={'space' if is_spaces(delimiter) else delimiter} for two.",
        )
