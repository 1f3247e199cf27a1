"""Finding the table among titles and footnotes, from the first and last lines of a text file or a sheet."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpu_kernels import InputError
from service.core.problems import counted, quoted
from service.datasets.readers.common import ParsedTable, RawColumn, ReadContext
from service.datasets.readers.numbers import GAPS, is_number, is_word
from service.datasets.readers.roles import is_row_heading

SAMPLE_LINES = 100
_SAMPLE_COLUMNS = 200
_ENOUGH_TO_TELL = 5  # rows or columns, for a pattern in them to be no accident
_YEAR = re.compile("(1[89]|20)[0-9]{2}")
_REMARK = re.compile(
    r"(?i)(data )?(sources?|(foot)?notes?|quelle|fuente|(数据|资料)?来源|备?注释?|说明) ?[0-9]?[:：]"
    r"|[#*†©]+( |$)"
)
_METADATA = re.compile("![A-Za-z]+_")  # Above a GEO series matrix, as wide as the table and often numeric.
_RULE = re.compile("[-–—=+: ]+")
_PROSE = re.compile(r"[#*†©(\[]|.*([:：=。]|\S+( \S+){6})")


class Line(NamedTuple):
    number: int  # counting from 0
    end: int  # the next line's number: a quoted cell may span several
    cells: list[str]

    @property
    def n_filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def text(self) -> str:
        return " ".join(filter(None, self.cells[:_SAMPLE_COLUMNS]))


@dataclass
class TableLayout:
    width: int
    first_data_line: int
    header: list[str] | None
    n_footnotes: int  # of the last lines that hold anything


class Body:
    """What the table's rows look like, against which any line can be judged."""

    def __init__(self, lines: list[Line]) -> None:
        self.width = usual_width(lines)
        rows = [line.cells for line in lines if len(line.cells) == self.width]
        rows = [row for row in rows if any(map(is_number, row))] or rows[1:]
        columns = list(zip(*(row[:_SAMPLE_COLUMNS] for row in rows), strict=True))
        self.used = [place for place, cells in enumerate(columns) if any(cells)] or [0]
        self.numeric = [place for place, cells in enumerate(columns) if _is_numeric(cells)]

    def n_numbers(self, line: Line) -> int:
        return sum(map(is_number, self._numeric_cells(line)))

    def n_words(self, line: Line) -> int:
        """How many of its cells are words where the rows have numbers."""
        return sum(map(is_word, self._numeric_cells(line)))

    def is_wide(self, line: Line) -> bool:
        return 2 * line.n_filled > len(self.used) and len(line.cells) >= self.width - 1

    def is_data(self, line: Line) -> bool:
        return len(line.cells) == self.width and self.n_numbers(line) > 0 and not self.n_words(line)

    def may_be_header(self, line: Line) -> bool:
        if len(line.cells) < self.width - 1 or self.is_data(line) or _RULE.fullmatch(line.text):
            return False
        if len(self.used) == 1:
            return any(map(is_word, line.cells))
        if line.n_filled == 1:  # As pandas heads an index and one column.
            return (
                len(self.used) == 2 and bool(line.cells[self.used[1] :]) and is_word(line.cells[self.used[1]])
            )
        return len(line.cells) != self.width or self.n_words(line) > 0 or not self.numeric

    def is_units(self, line: Line) -> bool:
        return self.n_words(line) > 1 and not self.n_numbers(line)

    def _numeric_cells(self, line: Line) -> list[str]:
        return [line.cells[place] for place in self.numeric if place < len(line.cells)]


def usual_width(lines: list[Line]) -> int:
    """The width that most cells are in, so that many titles do not outvote a few rows."""
    rows = [line for line in lines if any(map(is_number, line.cells)) and not is_remark(line.cells)]
    counts = Counter(len(line.cells) for line in rows or lines)
    return max(counts, key=lambda width: (counts[width] * min(width, 3), width))


def is_remark(cells: list[str]) -> bool:
    """Whether a line starts as a footnote or a comment does."""
    return bool(_REMARK.match(next(filter(None, cells), "")))


def find_layout(head: list[Line], tail: list[Line], context: ReadContext) -> TableLayout:
    """`head` starts at `header_row`, if that is stated. A short file's `head` and `tail` are the same."""
    stated = context.options.header_row
    if not head:
        where = f" at or below header_row={stated}" if isinstance(stated, int) else ""
        raise InputError("empty_data", f"The file has no data{where}.")
    _refuse_triangle(head, context)
    as_typed = {line.number: line for line in head}
    head, tail = (
        [line._replace(cells=context.na_values.masked_line(line.cells)) for line in lines]
        for lines in (head, tail)
    )
    body = Body(head)
    footnotes = _footnotes(tail, body)
    if footnotes and head[-1].cells == tail[-1].cells:
        head = head[: -len(footnotes)]
    if stated is None:
        header, first = _find_header(head, body, context)
    else:
        header, first = (None, 0) if stated == "none" else (head[0], 1)
    header = header and as_typed[header.number]
    if header and first < len(head) and (body.is_units(head[first]) or _RULE.fullmatch(head[first].text)):
        _note_skipped(context, "units_row", "below the header", [head[first]])
        first += 1
    if header and first + 1 < len(head) and _heads_the_names(head[first], header):
        header, first = header._replace(cells=[head[first].cells[0], *header.cells[1:]]), first + 1
    if header and stated is None:
        _refuse_second_header(header, head[first:], body)
    if titles := [line for line in head if line.number < (header or head[first]).number]:
        _note_skipped(context, "title_rows", "above the table", titles, " `header_row` overrides this.")
    if footnotes:
        _note_skipped(context, "footnotes", "below the table", footnotes)
    context.choices["header_row"] = header.number if header else None
    first_data_line = head[first].number if first < len(head) else head[-1].end
    headings = _fit_header(header, head[first:], body.width) if header else None
    return TableLayout(body.width, first_data_line, headings, len(footnotes))


def without_margins(header: list[str] | None, columns: list[RawColumn]) -> ParsedTable:
    """Drop the empty, unnamed columns that spreadsheets leave around a table, and between headed ones."""
    kept = [
        place for place, cells in enumerate(columns) if (header and header[place]) or not _is_empty(cells)
    ]
    if not header and kept:
        kept = list(range(kept[0], kept[-1] + 1))
    return ParsedTable(header and [header[place] for place in kept], [columns[place] for place in kept])


def _is_empty(cells: RawColumn) -> bool:
    has_text = cells.text is not None and cells.text.null_count < len(cells)
    return not has_text and (cells.numbers is None or bool(np.isnan(cells.numbers).all()))


def _is_numeric(cells: tuple[str, ...]) -> bool:
    filled = [cell for cell in cells if cell not in GAPS]
    return bool(filled) and 2 * sum(map(is_number, filled)) >= len(filled)


def _note_skipped(context: ReadContext, code: str, where: str, lines: list[Line], advice: str = "") -> None:
    shown = "; ".join(quoted(line.text) for line in lines[:5])
    context.note(code, f"Skipped {counted(len(lines), 'line')} {where}: {shown}.{advice}")


def _refuse_triangle(lines: list[Line], context: ReadContext) -> None:
    steps = {len(below.cells) - len(above.cells) for above, below in pairwise(lines[1:])}
    if context.options.kind is None and len(lines) > 3 and steps in ({1}, {-1}):
        message = (
            "The lines form a triangle, as a matrix of distances does. If it is one, pass kind=distances."
        )
        raise InputError("ambiguous_kind", message)


def _footnotes(tail: list[Line], body: Body) -> list[Line]:
    """A last row that has only its name stays a row, unless it stands apart or reads as prose."""
    start = len(tail)
    is_double_spaced = all(below.number > above.end for above, below in pairwise(tail))
    for place in range(len(tail) - 1, 0, -1):
        line = tail[place]
        is_marked = is_remark(line.cells) and (not body.is_wide(line) or not body.is_data(line))
        is_apart = line.number > tail[place - 1].end and not is_double_spaced
        is_marked |= is_apart and line.n_filled == 1 < len(body.used)  # A stray cell, even if it is a number.
        if not is_marked and (body.n_numbers(line) or (line.n_filled > 1 and not body.numeric)):
            break
        is_prose = bool(_PROSE.match(line.text)) and (line.n_filled == 1 or body.n_words(line) > 0)
        if (len(body.used) == 1 and not body.numeric) or (
            line.n_filled > 1 and len(line.cells) == body.width and not body.n_words(line)
        ):
            is_footnote = is_marked
        else:
            is_footnote = is_marked or is_apart or is_prose or len(line.cells) != body.width
        if is_footnote:
            start = place
    else:
        return []  # There are no rows for them to stand under.
    return tail[start:]


def _find_header(lines: list[Line], body: Body, context: ReadContext) -> tuple[Line | None, int]:
    """The line of headings, and the place of the line where the data starts."""
    if not body.numeric:
        place = next((place for place, line in enumerate(lines) if body.is_wide(line)), 0)
        if not all(map(is_number, lines[place].cells)):
            return lines[place], place + 1
    solid = _first_data_row(lines, body)
    candidates = [place for place in range(solid) if body.may_be_header(lines[place])]
    wide = [place for place in candidates if body.is_wide(lines[place])]
    headings = [place for place in wide if not _PROSE.fullmatch(lines[place].cells[0])] or wide
    if not headings and solid < len(lines) and _is_numeric_header(lines[solid], lines[solid + 1 :], body):
        _note_numeric_header(lines[solid], context)
        return lines[solid], solid + 1
    if not candidates:
        context.note(
            "no_header",
            "The first row is data, so columns are named x0, x1, …. If it is not, pass header_row.",
        )
        first = next((place for place, line in enumerate(lines) if _may_be_row(line, body)), 0)
        return None, first
    fullest = max(lines[place].n_filled for place in candidates)
    # One cell less is the heading that pandas and R leave out above the rows' names.
    best = [place for place in candidates if lines[place].n_filled >= min(fullest, len(body.used)) - 1]
    place = best[-1]
    if len(best) > 1 and best[-2] == place - 1 and lines[place - 1].end == lines[place].number:
        top = place - 1
        while top - 1 in best and lines[top - 1].end == lines[top].number:
            top -= 1
        place -= _is_header_above_units(lines[top : place + 1], body)
    header = lines[place]
    if body.n_numbers(header) >= max(1, body.n_words(header)):
        if is_number(header.cells[0]) and not _YEAR.fullmatch(header.cells[0]):
            raise InputError(
                "ambiguous_header",
                f"Line {header.number + 1}, {quoted(header.text)}, may be the header or hold stray text. "
                f"Pass header_row={header.number} or header_row=none.",
            )
        _note_numeric_header(header, context)
    return header, place + 1


def _heads_the_names(line: Line, header: Line) -> bool:
    """Under two levels of headings, pandas puts the index's name on a line of its own."""
    corner = line.cells[0]
    return not header.cells[0] and line.n_filled == 1 and bool(corner) and is_row_heading(corner)


def _note_numeric_header(line: Line, context: ReadContext) -> None:
    message = (
        f"Line {line.number + 1} holds numbers but reads as a header. If it is data, pass header_row=none."
    )
    context.note("numeric_header", message)


def _may_be_row(line: Line, body: Body) -> bool:
    has_gaps_only = len(line.cells) == body.width and not any(map(is_word, line.cells))
    return has_gaps_only or body.is_data(line)


def _first_data_row(lines: list[Line], body: Body) -> int:
    """The first line that is surely data. One such as "Year, 2020" above a wider table is not."""
    has_header = False
    for place, line in enumerate(lines):
        if _METADATA.match(line.cells[0]):
            continue
        has_stray_text = (
            has_header and len(line.cells) == body.width and body.n_numbers(line) >= body.n_words(line)
        )
        if body.n_numbers(line) and (has_stray_text or (body.is_data(line) and body.is_wide(line))):
            return place
        has_header |= body.may_be_header(line) and body.is_wide(line)
    return next((place for place, line in enumerate(lines) if body.is_data(line)), min(1, len(lines)))


def _is_header_above_units(lines: list[Line], body: Body) -> bool:
    """Of lines that could each be the header, whether it is the last but one. Refuses if that is unclear."""
    upper, lower = lines[-2:]
    if all(cell[0] in "([（" for cell in lower.cells if cell) and body.is_units(lower):
        return True
    is_title = upper.n_filled < lower.n_filled or len(upper.cells) != len(lower.cells) or len(body.used) == 1
    if is_title or _PROSE.match(upper.cells[0]):
        return False
    alike = (line for line in lines if line.n_filled >= upper.n_filled - 1 and not is_remark(line.cells))
    raise _ambiguous_header(next(alike, upper), lower)


def _ambiguous_header(upper: Line, lower: Line) -> InputError:
    return InputError(
        "ambiguous_header",
        f"Line {upper.number + 1}, {quoted(upper.text)}, and line {lower.number + 1}, {quoted(lower.text)}, "
        f"could each hold the column names. Pass header_row={upper.number} or header_row={lower.number}.",
    )


def _refuse_second_header(header: Line, rows: list[Line], body: Body) -> None:
    """Years under merged headings, or another table below a gap, would otherwise become rows."""
    if rows and "" in header.cells[1:] and not rows[0].cells[0]:
        numbers = list(filter(is_number, rows[0].cells))
        if len(numbers) > 1 and all(map(_YEAR.fullmatch, numbers)):
            raise _ambiguous_header(header, rows[0])
    for above, line in pairwise(rows):
        if line.number > above.end and body.is_units(line) and body.is_wide(line):
            raise _ambiguous_header(header, line)


def _is_numeric_header(line: Line, below: list[Line], body: Body) -> bool:
    """Years, time points after a heading such as `gene`, and pandas' default 0, 1, 2 are headers."""
    rows = [row.cells for row in below if len(row.cells) == body.width]
    if not rows:
        return False
    left = body.used[0]
    corner, *rest = (line.cells[place] for place in body.used)
    if rest and is_row_heading(corner) and all(rest) and all(row[left] for row in rows):
        is_index = all(row[left].isdigit() for row in rows) and _count_up(rest)
        if left not in body.numeric or is_index:
            return True
    labels = [line.cells[place] for place in body.numeric]
    if _is_axis(labels, [[row[place] for place in body.numeric] for row in rows]):
        return True
    if len(labels) < 2 or not all(re.fullmatch("[0-9]{1,4}", label) for label in labels):
        return False
    values = [row[place] for row in rows for place in body.numeric]
    if all(map(_YEAR.fullmatch, labels)):
        return labels in (sorted(labels), sorted(labels)[::-1]) and not all(map(_YEAR.fullmatch, values))
    return labels[0] == "0" and _count_up(labels) and not any(map(str.isdigit, values))


def _is_axis(labels: list[str], rows: list[list[str]]) -> bool:
    """Rising whole numbers, such as wavelengths or minutes, above rows that are nothing like them."""
    is_square = len(rows) + 1 == len(labels)  # It may be the distances among points on a line.
    if len(labels) < 3 or len(rows) < _ENOUGH_TO_TELL or is_square or not (steps := _rising_steps(labels)):
        return False
    values = [cell for row in rows for cell in row if is_number(cell)]
    are_fractions = 10 * sum(value.lstrip("-").isdigit() for value in values) < len(values)
    is_even = len(labels) >= _ENOUGH_TO_TELL and len(steps) == 1
    return are_fractions or (is_even and not any(map(_rising_steps, rows)))


def _rising_steps(cells: list[str]) -> set[int]:
    """The differences between neighbours, if all are whole numbers that rise."""
    if not all(re.fullmatch("[0-9]{1,6}", cell) for cell in cells):
        return set()
    steps = {int(right) - int(left) for left, right in pairwise(cells)}
    return steps if min(steps) > 0 else set()


def _count_up(labels: list[str]) -> bool:
    return any(labels == [str(first + place) for place in range(len(labels))] for first in (0, 1))


def _fit_header(line: Line, below: list[Line], width: int) -> list[str]:
    header = line.cells
    if header[0] == "#" and len(header) > width:  # As numpy.savetxt writes it.
        header = header[1:]
    header = [header[0].removeprefix("# "), *header[1:]]
    if len(header) == width - 1:
        if not any(row.cells[-1] for row in below):  # Only the rows end in a delimiter.
            return [*header, ""]
        return ["", *header]  # R writes no heading above the row names.
    if len(header) < width or any(header[width:]):
        raise InputError(
            "ragged_row",
            f"The header on line {line.number + 1} has {counted(len(header), 'cell')}, and the rows below it "
            f"{width}. Mend it, or pass header_row or delimiter.",
        )
    return header[:width]
