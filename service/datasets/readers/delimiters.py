"""Finding what separates the cells of a text file, and splitting a sample of its lines."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from service.datasets.readers.layout import SAMPLE_LINES, Line, usual_width
from service.datasets.readers.numbers import is_number

# Commas come last, because "1,5;2,5" splits evenly at either.
_MARKS = "\t;|,"
# Any run of spaces or tabs; and only the longer runs, for aligned tables whose names have a space in them.
_RUNS = {
    " ": re.compile(r'"(?:[^"]|"")*"(?!\S)|[^ \t\r\n]+'),
    "  ": re.compile(r'"(?:[^"]|"")*"(?!\S)|[^ \t\r\n]+(?: [^ \t\r\n]+)*'),
}
_SAMPLE_CELLS = 50


def is_spaces(delimiter: str) -> bool:
    return delimiter in _RUNS


def with_tabs(lines: Iterable[str], delimiter: str) -> Iterator[str]:
    """Arrow and `csv` split at one character, so each run of spaces becomes a tab."""
    for line in lines:
        is_plain = delimiter == " " and line.isascii() and '"' not in line
        yield "\t".join(line.split() if is_plain else _RUNS[delimiter].findall(line)) + "\n"


def split(text: Iterable[str], delimiter: str, start: int = 0) -> Iterator[Line]:
    """The lines from `start` on that hold anything."""
    csv.field_size_limit(2**31 - 1)
    text = islice(text, min(start, 2**31), None)
    if is_spaces(delimiter):
        text, delimiter = with_tabs(text, delimiter), "\t"
    reader, number = csv.reader(text, delimiter=delimiter), start
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield Line(number, start + reader.line_num, cells)
        number = start + reader.line_num


def sample(text: str, delimiter: str) -> list[Line]:
    return list(islice(split(io.StringIO(text, newline=""), delimiter), SAMPLE_LINES))


def find_delimiter(head: str, *, may_be_ragged: bool) -> str:
    """The one that gives the most equally long lines with a number in them."""
    samples = {mark: sample(head, mark) for mark in _MARKS if mark in head}

    def score(mark: str) -> tuple[int, int]:
        if may_be_ragged:
            return sum(_n_numbers(line) for line in samples[mark] if len(line.cells) > 1), 0
        even = _even_lines(samples[mark])
        n_numeric = sum(_n_numbers(line) > 0 for line in even)
        return n_numeric, 0 if n_numeric else len(even)

    best = max(samples, key=score, default=",")
    if best in samples and score(best)[0] and best != ",":
        return best
    samples |= {run: sample(head, run) for run in _RUNS}
    run = max(_RUNS, key=score)
    if best not in samples or not any(score(best)):
        return run if score(run)[0] else ","
    if any(not _n_numbers(line) for line in _even_lines(samples[best])) and score(best)[0] >= score(run)[0]:
        return best  # The header has the commas too.
    # Commas in a table of spaces are decimal ones, or in a title. Those that separate cells stick to words.
    rows = [line.cells for line in samples[run] if _n_numbers(line)]
    has_separators = any(
        best in cell and not is_number(cell) for cell in (rows[len(rows) // 2] if rows else best)
    )
    is_spaced = score(run)[0] > score(best)[0] or all(
        sum(map(is_number, row[:_SAMPLE_CELLS])) > 1 for row in rows
    )
    return run if is_spaced and not has_separators else best


def _n_numbers(line: Line) -> int:
    return sum(map(is_number, line.cells[:_SAMPLE_CELLS]))


def _even_lines(lines: list[Line]) -> list[Line]:
    if not lines or (width := usual_width(lines)) == 1:
        return []
    return [line for line in lines if len(line.cells) == width]
