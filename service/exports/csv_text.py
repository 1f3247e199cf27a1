"""Writing CSV with Arrow's kernels. Its own writer quotes every text, and Python's is ten times slower."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_kernels.common import Array

_STARTS_A_FORMULA = r"^[=+\-@\t\r＝＋－＠]"
_PLAIN_NUMBER = r"^[+-]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?$"


def number_cells(values: Array) -> pa.Array:
    """The shortest text that reads back as each value, row by row; empty for NaN."""
    if values.dtype in (np.float16, np.bool_):
        values = values.astype(np.float32)
    return pa.array(values.ravel(), from_pandas=True).cast(pa.string()).fill_null("")


def text_cells(text: pa.Array) -> pa.Array:
    """Quoted where CSV needs it, and with ' before what a spreadsheet would run as a formula."""
    text = text.fill_null("")
    is_formula = pc.and_not(
        pc.match_substring_regex(text, _STARTS_A_FORMULA), pc.match_substring_regex(text, _PLAIN_NUMBER)
    )
    text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
    in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    # Where a spreadsheet splits at semicolons or tabs, an unquoted one could begin a new cell.
    return pc.if_else(pc.match_substring_regex(text, r'[",;\t\r\n]'), in_quotes, text)


def csv_lines(cells: pa.Array, width: int) -> bytes:
    """Join cells, given row by row."""
    if not len(cells):
        return b""
    lines = _join(cells, width, ",")
    return bytes(_join(lines, len(lines), "\n")[0].as_buffer()) + b"\n"


def _join(parts: pa.Array, count: int, separator: str) -> pa.Array:
    starts = pa.array(np.arange(0, len(parts) + 1, count, dtype=np.int32))
    return pc.binary_join(pa.ListArray.from_arrays(starts, parts), separator)
