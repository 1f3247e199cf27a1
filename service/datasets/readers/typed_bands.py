"""The fast route for large delimited text whose numbers are written as programs write them.

Arrow parses a band of lines on each thread. The numbers go straight to a row-major file, so only the text
columns are held in memory. Anything irregular ends the attempt, and the file is then read as text.
"""

import mmap
import os
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpu_kernels.common import Array
from service.datasets.readers.common import RawColumn, ReadContext, default_name
from service.datasets.readers.layout import TableLayout
from service.datasets.readers.numbers import GAPS, is_word, proven_decimal
from service.datasets.readers.text_columns import LINE_END, data_offset, empty_rows, has_line_end
from service.datasets.readers.values import empty_as_null
from service.storage import npy

# A smaller file is read in no time either way.
_MIN_BYTES = 1 << 20
# These match a column's cells, one to a line. Padded or long whole numbers may be codes.
_WHOLE = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,11})\n)+")
_FRACTIONS = {mark: re.compile(rf"(?:-?[0-9]+(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?\n)+") for mark in ".,"}
# A later 1.234 can be read only if the decimal mark is known. Otherwise Arrow gets one that never occurs.
_NO_DECIMAL = "\x7f"


class _IrregularError(Exception):
    pass


class _Column(NamedTuple):
    """What the first rows say about a column."""

    kind: Literal["whole", "fraction", "text"]
    least_unpadded: int = 0  # If all have as many digits, a smaller number may be a code such as 01234.


class _Band(NamedTuple):
    numbers: Array
    texts: pa.Table


def read_typed(
    context: ReadContext, delimiter: str, layout: TableLayout, first_rows: list[list[str]], band_bytes: int
) -> list[RawColumn] | None:
    """The numeric columns are views of the file `context.numbers_path`. None if this route does not fit."""
    rows = [row for row in first_rows if len(row) == layout.width]
    if not rows or context.path.stat().st_size < _MIN_BYTES:
        return None
    samples = list(zip(*map(context.na_values.masked_line, rows), strict=True))
    decimal = context.options.decimal or proven_decimal(
        cell for cells in samples[:100] if not any(map(is_word, cells)) for cell in cells
    )
    columns = [_column(cells, decimal) for cells in samples]
    for place, heading in enumerate(layout.header or [""] * layout.width):
        if (heading or default_name(place)) == context.options.name_column:
            columns[place] = _Column("text")  # Names stay as they were typed.
    parser = _Parser(columns, delimiter, decimal or _NO_DECIMAL, GAPS | context.na_values.texts)
    if not parser.numeric:
        return None
    try:
        with context.path.open("rb") as source, context.numbers_path.open("wb") as target:
            spans = _spans(source, layout, band_bytes)
            texts = _write_numbers(parser.bands(source, spans), target, context)
    except _IrregularError:
        context.numbers_path.unlink()
        return None
    if decimal:
        context.choices["decimal"] = decimal
    numbers, text_columns = iter(npy.mapped(context.numbers_path).T), texts.itercolumns()
    return [
        RawColumn(empty_as_null(next(text_columns)))
        if column.kind == "text"
        else RawColumn(numbers=next(numbers))
        for column in columns
    ]


def _column(cells: tuple[str, ...], decimal: str | None) -> _Column:
    filled = [cell for cell in cells if cell not in GAPS]
    text = "".join(f"{cell}\n" for cell in filled)
    if _WHOLE.fullmatch(text):
        width, *others = set(map(len, filled))
        return _Column("whole", 0 if others or width == 1 or "-" in text else 10 ** (width - 1))
    has_fractions = decimal and decimal in text and _FRACTIONS[decimal].fullmatch(text)
    return _Column("fraction" if has_fractions else "text")


def _spans(source: BinaryIO, layout: TableLayout, band_bytes: int) -> list[range]:
    """The bytes of each band, which ends with a line."""
    spans = []
    with mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = data_offset(content, layout)
        while start < len(content):
            line_end = LINE_END.search(content, start + band_bytes)
            spans.append(range(start, line_end.end() if line_end else len(content)))
            start = spans[-1].stop
    return spans


class _Parser:
    def __init__(self, columns: list[_Column], delimiter: str, decimal: str, gaps: frozenset[str]) -> None:
        named = {str(place): column for place, column in enumerate(columns)}
        self._names = list(named)
        self.numeric = [name for name in named if named[name].kind != "text"]
        self._textual = [name for name in named if named[name].kind == "text"]
        self._is_whole = np.array([named[name].kind == "whole" for name in self.numeric])
        self._least_unpadded = np.array([named[name].least_unpadded or -np.inf for name in self.numeric])
        self._splitting = csv.ParseOptions(delimiter=delimiter)
        self._converting = csv.ConvertOptions(
            column_types=dict.fromkeys(named, pa.string()) | dict.fromkeys(self.numeric, pa.float64()),
            null_values=list(gaps),
            decimal_point=decimal,
        )

    def bands(self, source: BinaryIO, spans: list[range]) -> Iterator[_Band]:
        """In order, with only a few parsed ahead."""
        n_threads = pa.cpu_count()
        ahead: deque[Future[_Band]] = deque()
        with ThreadPoolExecutor(n_threads) as threads:
            for span in spans:
                ahead.append(threads.submit(self._parse, source, span))
                if len(ahead) > 2 * n_threads:
                    yield ahead.popleft().result()
            yield from (band.result() for band in ahead)

    def _parse(self, source: BinaryIO, span: range) -> _Band:
        lines = pa.py_buffer(os.pread(source.fileno(), len(span), span.start))
        table = self._read(lines, self._converting)
        texts = table.select(self._textual)
        # Only the text tells an empty row from a row of gap markers. A cell that holds a line end may
        # have been cut in two.
        if empty_rows(table) is not None or any(map(has_line_end, texts.columns)):
            raise _IrregularError
        if not table.num_rows:
            return _Band(np.empty((0, len(self.numeric))), texts)
        (batch,) = table.select(self.numeric).combine_chunks().to_batches()
        numbers = batch.to_tensor(null_to_nan=True).to_numpy()
        if self._is_whole.any() and self._has_codes(numbers, lines):
            raise _IrregularError
        return _Band(numbers, texts)

    def _has_codes(self, numbers: Array, lines: pa.Buffer) -> bool:
        """Whether a column of whole numbers has one that is too long for a float, or padded with zeros."""
        if ((numbers >= 2**53) & self._is_whole).any():
            return True
        places = np.flatnonzero((numbers < self._least_unpadded).any(axis=0))
        if not (names := [self.numeric[place] for place in places]):
            return False
        as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), include_columns=names)
        chunks = [chunk for cells in self._read(lines, as_text).columns for chunk in cells.chunks]
        return bool(pc.any(pc.match_substring_regex(pa.concat_arrays(chunks), r"^\s*0[0-9]")).as_py())

    def _read(self, lines: pa.Buffer, converting: csv.ConvertOptions) -> pa.Table:
        in_one_block = csv.ReadOptions(column_names=self._names, block_size=len(lines) + 1, use_threads=False)
        try:
            return csv.read_csv(lines, in_one_block, self._splitting, converting)
        except pa.ArrowInvalid as error:
            raise _IrregularError from error


def _write_numbers(bands: Iterator[_Band], target: BinaryIO, context: ReadContext) -> pa.Table:
    """Write an `.npy` file, and return the text columns."""
    texts: list[pa.Table] = []
    n_rows = 0
    for band in bands:
        width = band.numbers.shape[1]
        if not texts:  # NumPy leaves room in the header for the count of rows to grow.
            target.write(npy.header((0, width), np.float64))
        n_rows += len(band.numbers)
        context.limits.require_cells(n_rows * width)
        start = target.tell()
        context.limits.require_disk(start + band.numbers.nbytes, written=start)
        target.write(band.numbers.data)
        # Linux takes this as a cue to start writing, which leaves the final sync little to wait for.
        os.posix_fadvise(target.fileno(), start, band.numbers.nbytes, os.POSIX_FADV_DONTNEED)
        texts.append(band.texts)
    target.seek(0)
    target.write(npy.header((n_rows, width), np.float64))
    return pa.concat_tables(texts)
