"""The table as a workbook of one sheet.

The libraries write a cell at a time from Python, which takes minutes at a million rows. A sheet of plain
values is little XML, and one that has only number and string cells can hold no formula or link.
"""

import re
import zipfile
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from gpu_kernels import InputError
from service.core.problems import quoted
from service.exports.finished import FinishedJob
from service.exports.table import ResultTable
from service.exports.text import BLOCK_CELLS, concatenated, lines, replaced_where

_MAX_ROWS, _MAX_COLUMNS, _MAX_CELL_LENGTH = 1_048_576, 16_384, 32_767
# The most XML for a number cell, around a cell of text, and for one byte of that text.
_NUMBER_BYTES, _TEXT_MARKUP_BYTES, _ESCAPED_BYTES = 42, 64, 7

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f"{_SCHEMAS}/spreadsheetml/2006/main"
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPES = "application/vnd.openxmlformats"
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SHEET = "xl/worksheets/sheet1.xml"
_ONE_RELATION = (
    f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">'
    f'<Relationship Id="rId1" Type="{_RELATIONS}/{{kind}}" Target="{{target}}"/></Relationships>'
)
_FIXED_PARTS = {
    "[Content_Types].xml": (
        f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        f'<Default Extension="rels" ContentType="{_TYPES}-package.relationships+xml"/>'
        '<Default Extension="xml" ContentType="application/xml"/>'
        '<Override PartName="/xl/workbook.xml" '
        f'ContentType="{_TYPES}-officedocument.spreadsheetml.sheet.main+xml"/>'
        f'<Override PartName="/{_SHEET}" ContentType="{_TYPES}-officedocument.spreadsheetml.worksheet+xml"/>'
        "</Types>"
    ),
    "_rels/.rels": _ONE_RELATION.format(kind="officeDocument", target="xl/workbook.xml"),
    "xl/workbook.xml": (
        f'<workbook xmlns="{_MAIN}" xmlns:r="{_RELATIONS}">'
        '<sheets><sheet name="table" sheetId="1" r:id="rId1"/></sheets></workbook>'
    ),
    "xl/_rels/workbook.xml.rels": _ONE_RELATION.format(kind="worksheet", target="worksheets/sheet1.xml"),
}

# What XML cannot hold is spelled _xHHHH_, and so is the underscore of text that already looks like that.
_NEEDS_SPELLING = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_MAY_NEED_SPELLING = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]|_x[0-9A-Fa-f]{4}"
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}


def require_sheet_shape(table: ResultTable) -> None:
    if table.n_rows >= _MAX_ROWS:
        raise _refusal(f"{_MAX_ROWS - 1:,} rows below its header, and this table has {table.n_rows:,}")
    if len(table.header) > _MAX_COLUMNS:
        raise _refusal(f"{_MAX_COLUMNS:,} columns, and this table has {len(table.header):,}")


def write_xlsx(job: FinishedJob, file: BinaryIO) -> None:
    table = ResultTable(job)
    header, width = pa.array(table.header), len(table.header)
    size = width * (_TEXT_MARKUP_BYTES + _ESCAPED_BYTES * _require_short(header, "a heading"))
    size += table.n_rows * (width + 1) * _NUMBER_BYTES
    for name, column in table.text_columns():
        longest = _require_short(column, f"a cell of column {quoted(name)}")
        size += table.n_rows * (_TEXT_MARKUP_BYTES + _ESCAPED_BYTES * longest)
    may_be_huge = size > zipfile.ZIP64_LIMIT  # Some spreadsheets refuse Zip64, so it is a last resort.

    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, xml in _FIXED_PARTS.items():
            archive.writestr(name, _DECLARATION + xml)
        with archive.open(_SHEET, "w", force_zip64=may_be_huge) as sheet:
            extent = f'<dimension ref="A1:{_column_letters(width)}{table.n_rows + 1}"/>'
            sheet.write(f'{_DECLARATION}<worksheet xmlns="{_MAIN}">{extent}<sheetData>'.encode())
            sheet.write(_rows(_text_cells(header), width))
            for block in table.blocks(BLOCK_CELLS):
                sheet.write(_rows(block.cells(_number_cells, _text_cells), width))
            sheet.write(b"</sheetData></worksheet>")


def _refusal(limit: str) -> InputError:
    message = f"An xlsx sheet holds at most {limit}. Download table.csv or table.parquet instead."
    return InputError("too_large_for_xlsx", message)


def _require_short(text: pa.Array | pa.ChunkedArray, what: str) -> int:
    """Return the most bytes in a cell. Excel counts UTF-16 units, of which there are never more."""
    sizes = pc.binary_length(text)
    for cell in text.filter(pc.greater(sizes, _MAX_CELL_LENGTH)):
        if (length := len(cell.as_py().encode("utf-16-le")) // 2) > _MAX_CELL_LENGTH:
            raise _refusal(f"{_MAX_CELL_LENGTH:,} characters in a cell, and {what} has {length:,}")
    return int(pc.max(sizes).as_py() or 0)


def _column_letters(number: int) -> str:
    letters = ""
    while number:
        number, digit = divmod(number - 1, 26)
        letters = chr(ord("A") + digit) + letters
    return letters


def _rows(cells: pa.Array, width: int) -> bytes:
    """A cell with no address follows the one before, so an empty one must be written too."""
    return lines(cells.fill_null("<c/>"), width, between="", before="<row>", after="</row>")


def _number_cells(numbers: pa.Array) -> pa.Array:
    cells = concatenated("<c><v>", numbers, "</v></c>")
    is_infinite = pc.ends_with(numbers, "inf").fill_null(False)  # A sheet has no such number.
    return pc.if_else(is_infinite, _text_cells(numbers), cells) if is_infinite.true_count else cells


def _text_cells(text: pa.Array) -> pa.Array:
    text = replaced_where(text, pc.match_substring_regex(text, _MAY_NEED_SPELLING), _escaped)
    for character, entity in _ENTITIES.items():
        text = pc.replace_substring(text, character, entity)
    return concatenated('<c t="inlineStr"><is><t xml:space="preserve">', text, "</t></is></c>")


def _escaped(text: pa.Array) -> pa.Array:
    cells = text.to_pylist()
    return pa.array([_NEEDS_SPELLING.sub(lambda found: f"_x{ord(found[0]):04X}_", cell) for cell in cells])
