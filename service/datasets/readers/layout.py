"""Finding the delimiter and the header of delimited text, from its first lines."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import NamedTuple

from gpu_kernels import InputError
from service.datasets.readers.numbers import GAPS, is_number
from service.datasets.readers.roles import is_row_heading
from service.datasets.schemas import ReadOptions
from service.problems import Note, counted, quoted

# Commas come last, because "1,5;2,5" splits evenly at either.
_DELIMITERS = "\t;|,"
_SAMPLE_LINES = 100
_SAMPLE_COLUMNS = 200


class Line(NamedTuple):
    number: int  # counting from 0
    end: int  # the next line's number: a quoted cell may span several
    cells: list[str]


@dataclass
class Layout:
    delimiter: str
    width: int
    first_data_line: int
    header_row: int | None = None
    header: list[str] | None = None
    notes: list[Note] = field(default_factory=list)


def find_layout(head: str, options: ReadOptions) -> Layout:
    start = options.header_row if isinstance(options.header_row, int) else 0
    delimiter = options.delimiter or max(_DELIMITERS, key=lambda mark: _evenness(_split(head, mark, start)))
    if not (lines := _split(head, delimiter, start)):
        where = f" at or below header_row={start}" if start else ""
        raise InputError("empty_data", f"The file has no data{where}.")
    width = _usual_width(lines)
    if width == 1 and not options.delimiter:
        delimiter = ","
        lines = _split(head, delimiter, start)
        _refuse_spaced_columns(lines)
    first, body = lines[0], [line.cells for line in lines[1:] if len(line.cells) == width]

    if options.header_row == "none":
        return Layout(delimiter, width, first.number)
    notes = []
    if options.header_row is None:
        numeric = _numeric_positions(body, width)
        _refuse_titles(lines, numeric, width)
        if _is_data(first.cells, numeric, width):
            if not _is_numeric_header(first.cells, body, numeric):
                message = "The first line is data, so columns are named x0, x1, …. If not, pass header_row=0."
                return Layout(delimiter, width, first.number, notes=[Note(code="no_header", message=message)])
            message = (
                "The first line holds numbers but reads as a header. If it is data, pass header_row=none."
            )
            notes.append(Note(code="numeric_header", message=message))
    header = _fit_header(first, body, width, is_guess=delimiter == "," and not options.delimiter)
    return Layout(delimiter, width, first.end, first.number, header, notes)


def _split(head: str, delimiter: str, start: int) -> list[Line]:
    """The first lines from `start` on that hold anything."""
    csv.field_size_limit(len(head) + 1)
    text = islice(io.StringIO(head, newline=""), min(start, len(head)), None)
    reader, lines, number = csv.reader(text, delimiter=delimiter), [], start
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            lines.append(Line(number, start + reader.line_num, cells))
        number = start + reader.line_num
        if len(lines) == _SAMPLE_LINES:
            break
    return lines


def _usual_width(lines: list[Line]) -> int:
    counts = Counter(len(line.cells) for line in lines)
    return max(counts, key=lambda width: (counts[width], width))


def _evenness(lines: list[Line]) -> float:
    if not lines or (width := _usual_width(lines)) == 1:
        return 0
    return sum(len(line.cells) == width for line in lines) / len(lines)


def _refuse_spaced_columns(lines: list[Line]) -> None:
    last = lines[-1].cells[0]
    if not is_number(last) and len(words := last.split()) > 1 and 2 * sum(map(is_number, words)) > len(words):
        raise InputError(
            "unknown_delimiter",
            f"Line {lines[-1].number + 1}, {quoted(last)}, seems to separate its columns by spaces. "
            "Use commas or tabs, or pass delimiter=%20 if it is always one space.",
        )


def _numeric_positions(body: list[list[str]], width: int) -> list[int]:
    positions = []
    for position in range(min(width, _SAMPLE_COLUMNS)):
        cells = [row[position] for row in body if row[position] not in GAPS]
        if cells and 2 * sum(map(is_number, cells)) >= len(cells):
            positions.append(position)
    return positions


def _is_data(cells: list[str], numeric: list[int], width: int) -> bool:
    """Whether a line has numbers or gaps wherever the lines below it have numbers."""
    if len(cells) != width:
        return False
    if not numeric:
        return all(map(is_number, cells))
    return all(cells[position] in GAPS or is_number(cells[position]) for position in numeric)


def _refuse_titles(lines: list[Line], numeric: list[int], width: int) -> None:
    """Above the first row with numbers, only one line may have words in their place."""
    if not numeric:
        return
    above: list[Line] = []
    for line in lines:
        cells = [line.cells[position] for position in numeric] if len(line.cells) == width else []
        if any(map(is_number, cells)) and (above or _is_data(line.cells, numeric, width)):
            break
        if not above or not _is_data(line.cells, numeric, width):
            above.append(line)
    if len(above) > 1:
        header = max(above, key=lambda line: sum(map(bool, line.cells)))
        advice = (
            f"If line {header.number + 1} has the column names, pass header_row={header.number}."
            if header is above[-1]
            else "Leave one line of column names, or pass header_row (counting from 0)."
        )
        raise InputError(
            "ambiguous_header",
            f"{len(above)} lines stand above the numbers, from {quoted(' '.join(above[0].cells).strip())} to "
            f"{quoted(' '.join(above[-1].cells).strip())}. {advice}",
        )


def _is_numeric_header(cells: list[str], body: list[list[str]], numeric: list[int]) -> bool:
    """Years, time points after a heading such as `gene`, and pandas' default 0, 1, 2 are headers."""
    if not body or not numeric:
        return False
    if is_row_heading(cells[0]) and all(cells[1:]) and all(row[0] for row in body):
        is_index = all(row[0].isdigit() for row in body) and cells[1:2] == ["0"]
        if 0 not in numeric or is_index:
            return True
    labels = [cells[position] for position in numeric]
    if len(labels) < 2 or not all(re.fullmatch("[0-9]{1,4}", label) for label in labels):
        return False
    below = [row[position] for row in body for position in numeric]
    if all(re.fullmatch("(1[89]|20)..", label) for label in labels):
        are_rising = all(left < right for left, right in pairwise(labels))
        return are_rising and not all(re.fullmatch("(1[89]|20)..", cell) for cell in below)
    return labels == list(map(str, range(len(labels)))) and all("." in cell or not cell for cell in below)


def _fit_header(line: Line, body: list[list[str]], width: int, *, is_guess: bool) -> list[str]:
    header = line.cells
    if len(header) == width - 1:
        if not any(row[-1] for row in body):  # Only the rows end in a delimiter.
            return [*header, ""]
        if is_guess and width == 2 and all(is_number(",".join(row)) for row in body):
            raise InputError(
                "ambiguous_delimiter",
                f"{quoted(','.join(body[0]))} may be one number or two cells. "
                "Pass delimiter=%3B for one column with decimal commas, or delimiter=, for two.",
            )
        return ["", *header]  # R writes no heading above the row names.
    if len(header) < width or any(header[width:]):
        raise InputError(
            "ragged_row",
            f"The header on line {line.number + 1} has {counted(len(header), 'cell')}, and the rows below it "
            f"{width}. Mend it, or pass header_row or delimiter.",
        )
    return header[:width]
