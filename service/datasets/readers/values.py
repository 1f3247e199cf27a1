"""Python's values, as workbooks and JSON give them, as cells."""

from collections.abc import Iterator, Sequence
from datetime import date, time
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.datasets.readers.common import MatrixLines, ParsedTable, RawColumn


def as_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, date | time):
        return value.isoformat()
    return str(getattr(value, "value", value)).strip()  # A spreadsheet's errors have a `value`.


def as_cells(values: Sequence[Any]) -> RawColumn:
    if set(map(type, values)) <= {float, type(None)}:
        return RawColumn(numbers=np.array(values, np.float64))
    # Longer whole numbers are codes, which text keeps exact.
    are_numbers = [type(value) is float or (type(value) is int and abs(value) < 2**53) for value in values]
    pairs = list(zip(values, are_numbers, strict=True))
    text = pa.chunked_array(
        [[None if flag else as_text(value) or None for value, flag in pairs]], pa.string()
    )
    if not any(are_numbers):
        return RawColumn(text)
    numbers = np.array([value if flag else None for value, flag in pairs], np.float64)
    return RawColumn(None if text.null_count == len(text) else text, numbers)


def shown(cells: RawColumn) -> pa.ChunkedArray:
    """Every cell as trimmed text, or null if it is empty."""
    parts = []
    if cells.text is not None:
        parts.append(empty_as_null(_trimmed(cells.text)))
    if cells.numbers is not None:
        texts = [None if value != value else as_text(value) for value in cells.numbers.tolist()]
        parts.append(pa.chunked_array([texts], pa.string()))
    return pc.coalesce(*parts) if len(parts) > 1 else parts[0]


def _trimmed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Chunks with nothing to trim are kept, so that a long column is not held twice."""
    pairs = ((chunk, pc.utf8_trim_whitespace(chunk)) for chunk in text.chunks)
    return pa.chunked_array([old if old.equals(new) else new for old, new in pairs], text.type)


def empty_as_null(text: pa.ChunkedArray) -> pa.ChunkedArray:
    is_empty = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(is_empty, None, text) if pc.any(is_empty).as_py() else text


def as_lines(table: ParsedTable) -> MatrixLines:
    def rows() -> Iterator[list[str]]:
        yield table.header or []
        step = max(1, (1 << 20) // len(table.columns))
        for start in range(0, len(table.columns[0]), step):
            band = (shown(cells[start : start + step]).fill_null("").to_pylist() for cells in table.columns)
            yield from map(list, zip(*band, strict=True))

    return MatrixLines(rows())
