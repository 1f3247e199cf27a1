"""Telling a matrix's numbers from the names around them, in lines of cells that may be ragged."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.common import Array
from service.datasets.readers.numbers import GAPS, is_number
from service.problems import quoted


@dataclass
class NamedGrid:
    values: Array  # NaN where a cell is empty
    row_names: list[str] | None = None
    column_names: list[str] | None = None


def find_grid(lines: list[list[str]]) -> NamedGrid:
    """`lines` hold trimmed text, and none is empty."""
    header = lines[0] if _has_header(lines) else None
    body = lines[1:] if header else lines
    has_names = bool(body) and _has_names(body, header)
    names = [cells[0] for cells in body] if has_names else None
    rows = [_numbers(cells[has_names:], row, names) for row, cells in enumerate(body)]
    values = np.full((len(rows), max(map(len, rows), default=0)), np.nan)
    for row, numbers in enumerate(rows):
        values[row, : len(numbers)] = numbers
    if header and names and (not header[0] or (header[0] not in names and len(header) > values.shape[1])):
        header = header[1:]
    return NamedGrid(values, names, header)


def _is_word(cell: str) -> bool:
    return cell not in GAPS and not is_number(cell)


def _has_header(lines: list[list[str]]) -> bool:
    first, below = lines[0], lines[1:]
    if len(first) == 1:  # A heading above a condensed column, unless it is the first name of a triangle.
        return _is_word(first[0]) and not any(_is_word(cells[0]) for cells in below)
    if any(map(_is_word, first[1:])):
        return 2 * sum(map(_is_word, first[1:])) > len(first[1:])
    # The rest is about rows and columns that are named by numbers.
    if not below:
        return False
    if first[1:] == [cells[0] for cells in below]:
        has_empty_diagonal = len(below[0]) > 2 and below[0][1] in GAPS
        return _is_word(first[0]) or (not first[0] and not has_empty_diagonal)
    return all(first) and len(below) == len(first) and _has_width(below, len(first), len(first) + 1)


def _has_names(body: list[list[str]], header: list[str] | None) -> bool:
    labels = [cells[0] for cells in body]
    if 2 * sum(map(_is_word, labels)) > len(labels) or (header and header[1:] == labels):
        return True
    return len(body) > 1 and all(labels) and bool(body[0][-1]) and _has_width(body, len(body) + 1)


def _has_width(lines: list[list[str]], *widths: int) -> bool:
    return any(all(len(cells) == width for cells in lines) for width in widths)


def _numbers(cells: list[str], row: int, names: list[str] | None) -> Array:
    with suppress(ValueError):
        return np.array(cells, np.float64)
    for column, cell in enumerate(cells):
        if _is_word(cell):
            where = f"Row {quoted(names[row]) if names else row}, column {column}"
            raise InputError("invalid_distances", f"{where} holds {quoted(cell)}, which is not a number.")
    return np.array(["nan" if cell in GAPS else cell.replace(",", ".") for cell in cells], np.float64)
