"""How far a sheet reaches, in flat memory: calamine would allocate that whole rectangle at once."""

import re
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

_SCAN_BYTES = 1 << 22
_CELL_COLUMN = re.compile(rb"""\sr=["']([A-Z]{1,3})[0-9]""")
_CELL_ROW = re.compile(rb"""\sr=["'][A-Z]{1,3}([0-9]{1,9})""")
# A cell with no value, which is there only for its formatting.
_STYLED_CELL = re.compile(rb"<c [^>]*/>")


def xlsx_extent(path: Path, name: str) -> tuple[int, int]:
    """Rows and columns up to the farthest value. The size that a sheet states may be wrong."""
    n_rows, columns, carried = 0, set[bytes](), b""
    with ZipFile(path) as archive:
        if not (member := _xlsx_member(archive, name)):
            return 0, 0
        with archive.open(member) as file:
            while block := file.read(_SCAN_BYTES):
                whole, _, carried = (carried[-_SCAN_BYTES:] + block).rpartition(b">")
                cells = _STYLED_CELL.sub(b"", whole + b">")
                columns.update(_CELL_COLUMN.findall(cells))
                n_rows = max(n_rows, *map(int, set(_CELL_ROW.findall(cells))), 0)
    numbers = (
        sum((code - 64) * 26**place for place, code in enumerate(letters[::-1])) for letters in columns
    )
    return n_rows, max(numbers, default=0)


def _xlsx_member(archive: ZipFile, name: str) -> str | None:
    index, links = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
    if not {index, links} <= set(archive.namelist()):
        return None
    targets = {link.get("Id"): link.get("Target", "") for link in ElementTree.fromstring(archive.read(links))}
    for sheet in ElementTree.fromstring(archive.read(index)).iterfind(".//{*}sheet"):
        if sheet.get("name") == name:
            target = next(targets[value] for key, value in sheet.items() if key.endswith("}id"))
            member = "xl/" + target.removeprefix("/").removeprefix("xl/")
            return member if member in archive.namelist() else None
    return None


def ods_extents(archive: ZipFile) -> dict[str, tuple[int, int]]:
    """The same for every sheet of an OpenDocument file, which calamine loads as it opens the file."""
    extents: dict[str, tuple[int, int]] = {}
    sheet, row, column = "", 0, 0

    def on_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal sheet, row, column
        if tag == "table:table":
            sheet, row = attributes.get("table:name", ""), 0
        elif tag == "table:table-row":
            row, column = row + int(attributes.get("table:number-rows-repeated", 1)), 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes:
                extents[sheet] = row, max(column, extents.get(sheet, (0, 0))[1])

    if "content.xml" in archive.namelist():
        parser = expat.ParserCreate()
        parser.StartElementHandler = on_element
        with archive.open("content.xml") as file:
            parser.ParseFile(file)
    return extents
