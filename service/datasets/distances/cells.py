"""Telling a matrix's numbers from the names around them, in lines of cells that may be ragged."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, islice

import numpy as np
import pyarrow as pa

from gpu_kernels import InputError
from gpu_kernels.common import Array
from service.core.problems import counted, quoted
from service.datasets.readers.common import MatrixLines, ReadContext
from service.datasets.readers.layout import is_remark
from service.datasets.readers.na_values import NaValues
from service.datasets.readers.numbers import (
    GAPS,
    choose_decimal,
    is_number,
    is_word,
    plain_numbers,
    read_numbers,
)

_LEADING_CELLS = 50


@dataclass
class NamedGrid:
    values: Array  # NaN where a cell is empty
    row_names: list[str] | None = None
    column_names: list[str] | None = None


class _Line:
    """Arrow holds a large matrix's cells in a fraction of the memory that Python's strings take."""

    def __init__(self, cells: list[str], na_values: NaValues) -> None:
        self.cells = pa.array(cells, pa.string())
        self.start, self.last, self.width = cells[:_LEADING_CELLS], cells[-1], len(cells)
        self.label = cells[0]
        self.n_words = sum(map(is_word, na_values.masked_line(self.start[1:])))
        self.has_number = any(map(is_number, cells))


def find_grid(content: MatrixLines, context: ReadContext) -> NamedGrid:
    rows = filter(any, content.rows)
    start = list(islice(rows, 3))
    if list(map(len, start)) == [1, 1, 1] and is_number(start[1][0]) and is_number(start[2][0]):
        stated = context.options.header_row
        has_heading = is_word(start[0][0]) if stated is None else stated != "none"
        return _one_column(chain(start[has_heading:], rows), context)
    lines = _without_remarks([_Line(cells, context.na_values) for cells in chain(start, rows)], context)
    if not lines:
        return NamedGrid(np.empty((0, 0)))
    stated = context.options.header_row
    has_header = _has_header(lines) if stated is None else stated != "none"
    header, body = (lines[0].cells.to_pylist(), lines[1:]) if has_header else (None, lines)
    if (name_column := context.options.name_column) is None:
        has_names = bool(body) and _has_names(body, header)
    elif (has_names := bool(name_column)) and name_column != (header[0] if header else "x0"):
        raise InputError("invalid_option", "A matrix of distances has its rows' names in the first column.")
    names = [line.label for line in body] if has_names else None
    values = _numbers([line.cells[has_names:] for line in body], names, context)
    while header and not header[-1]:
        header.pop()
    if header and names and (not header[0] or (header[0] not in names and len(header) > values.shape[1])):
        header = header[1:]
    elif header and names and header[1:] == names:
        header = names
    return NamedGrid(values, names, header)


def _one_column(rows: Iterator[list[str]], context: ReadContext) -> NamedGrid:
    """A condensed matrix has far too many lines to make an object of each."""
    cells = pa.array(map(" ".join, rows), pa.string())
    return NamedGrid(_numbers([cells], None, context))


def _without_remarks(lines: list[_Line], context: ReadContext) -> list[_Line]:
    """Titles stand above a line of names, and PHYLIP's count of the rows above the rows."""
    start, stop = 0, len(lines)
    for place, line in enumerate(lines if context.options.header_row is None else []):
        if 2 * line.n_words > len(line.start[1:]) or is_remark(line.start):
            start = place + is_remark(line.start)
        elif line.has_number:
            break
    names = set(lines[start].cells.to_pylist()) if start < stop else set()
    while stop > start + 1 and _is_footnote(lines[stop - 1], names):
        stop -= 1
    if stop - start > 2 and lines[start].start == [str(stop - start - 1)] and is_word(lines[start + 1].label):
        start += 1
    if skipped := [*lines[:start], *lines[stop:]]:
        shown = "; ".join(quoted(" ".join(line.start).strip()) for line in skipped[:5])
        context.note("skipped_lines", f"Skipped {counted(len(skipped), 'line')} around the matrix: {shown}.")
    return lines[start:stop]


def _is_footnote(line: _Line, header: set[str]) -> bool:
    is_sentence = not line.has_number and line.label not in header and line.label.count(" ") > 4
    return is_sentence or is_remark(line.start)


def _has_header(lines: list[_Line]) -> bool:
    first, below = lines[0], lines[1:]
    if not any(first.start[1:]) and is_word(first.label):
        # A heading above a condensed column, unless it is the first name of a triangle.
        return not any(is_word(line.label) for line in below)
    if first.n_words:
        return 2 * first.n_words > len(list(filter(None, first.start[1:])))
    # The rest is about rows and columns that are named by numbers.
    if not below or first.width > len(below) + 1:
        return False
    if first.cells[1:].to_pylist() == [line.label for line in below]:
        has_empty_diagonal = below[0].width > 2 and below[0].start[1] in GAPS
        return is_word(first.label) or (not first.label and not has_empty_diagonal)
    is_full = all(first.start) and bool(first.last)
    return is_full and len(below) == first.width and _has_width(below, first.width, first.width + 1)


def _has_names(body: list[_Line], header: list[str] | None) -> bool:
    labels = [line.label for line in body]
    if 2 * sum(map(is_word, labels)) > len(labels) or (header and header[1:] == labels):
        return True
    return len(body) > 1 and all(labels) and bool(body[0].last) and _has_width(body, len(body) + 1)


def _has_width(lines: list[_Line], *widths: int) -> bool:
    return any(all(line.width == width for line in lines) for width in widths)


def _numbers(rows: list[pa.Array], names: list[str] | None, context: ReadContext) -> Array:
    width = max(map(len, rows), default=0)
    context.limits.require_cells(len(rows) * width)
    context.limits.require_memory(8 * len(rows) * width)
    cells, starts = pa.chunked_array(rows, pa.string()), [0, *accumulate(map(len, rows))]
    if context.na_values.texts:
        cells = context.na_values.masked_text(cells)
    numbers = plain_numbers(cells)
    decimal = context.options.decimal or (
        "." if numbers is not None else choose_decimal({"distances": cells}, {})
    )
    if numbers is None or decimal != ".":
        numbers, stray = read_numbers(cells, decimal)
        if len(stray):
            row = int(np.searchsorted(starts, stray[0], side="right")) - 1
            where = f"Row {quoted(names[row]) if names else row}, column {stray[0] - starts[row]}"
            where = where if len(rows) > 1 else f"Value {stray[0]}"
            message = f"{where} holds {quoted(cells[int(stray[0])].as_py())}, which is not a number."
            raise InputError("invalid_distances", message)
    context.choices["decimal"] = decimal
    numbers = context.na_values.masked_numbers(numbers)
    values = np.full((len(rows), width), np.nan)
    for row, start in enumerate(starts[:-1]):
        values[row, : len(rows[row])] = numbers[start : starts[row + 1]]
    return values
