"""The table as CSV. Arrow's own writer would quote every text."""

import codecs

import pyarrow as pa
import pyarrow.compute as pc

from service.exports.finished import FinishedJob
from service.exports.table import ResultTable
from service.exports.text import BLOCK_CELLS, concatenated, lines, replaced_where

_STARTS_A_FORMULA = r"^[=+\-@\t\r\n＝＋－＠]"
_PLAIN_NUMBER = r"^[+-]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?$"
# Where a spreadsheet splits at semicolons or tabs, an unquoted one could begin a new cell.
_NEEDS_QUOTES = r'[",;\t\r\n]'


def csv_block_height(job: FinishedJob) -> int:
    return ResultTable(job).block_height(BLOCK_CELLS)


def render_csv(job: FinishedJob, start: int, stop: int) -> bytes:
    """The lines of these rows, after the header if they are the first."""
    table = ResultTable(job)
    width = len(table.header)
    body = lines(table.block(start, stop).cells(lambda numbers: numbers.fill_null(""), _text_cells), width)
    return (
        body if start else _byte_order_mark(table) + lines(_text_cells(pa.array(table.header)), width) + body
    )


def _byte_order_mark(table: ResultTable) -> bytes:
    """Excel needs one to read UTF-8. Some other readers trip on it, so plain ASCII goes without."""
    texts = [pa.array(table.header), *(column for _, column in table.text_columns())]
    is_ascii = all(pc.all(pc.string_is_ascii(text), min_count=0).as_py() for text in texts)
    return b"" if is_ascii else codecs.BOM_UTF8


def _text_cells(text: pa.Array) -> pa.Array:
    """Quoted where CSV needs it, and with ' before what a spreadsheet would run as a formula."""
    text = text.fill_null("")
    text = replaced_where(text, pc.match_substring_regex(text, _STARTS_A_FORMULA), _formulas_escaped)
    return replaced_where(text, pc.match_substring_regex(text, _NEEDS_QUOTES), _in_quotes)


def _formulas_escaped(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(text, _PLAIN_NUMBER), text, concatenated("'", text))


def _in_quotes(text: pa.Array) -> pa.Array:
    return concatenated('"', pc.replace_substring(text, '"', '""'), '"')
