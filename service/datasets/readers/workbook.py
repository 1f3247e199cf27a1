"""Excel and OpenDocument workbooks, which calamine reads."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gpu_kernels import InputError
from service.core.problems import listed, quoted
from service.datasets.readers.common import MatrixLines, ParsedTable, ReadContext, parsing
from service.datasets.readers.layout import SAMPLE_LINES, Line, find_layout, without_margins
from service.datasets.readers.numbers import is_number
from service.datasets.readers.packed import require_inflatable
from service.datasets.readers.sheet_extent import ods_extents, xlsx_extent
from service.datasets.readers.values import as_cells, as_text


class Row(NamedTuple):
    number: int  # in the sheet, counting from 0
    values: list[Any]

    def line(self) -> Line:
        return Line(self.number, self.number + 1, [as_text(value) for value in self.values])


def read_workbook(context: ReadContext) -> ParsedTable | MatrixLines:
    with parsing("a workbook", "If it has a password, remove it; if it is really text, name it .csv."):
        rows = _chosen_rows(context)
    if isinstance(start := context.options.header_row, int):
        rows = [row for row in rows if row.number >= start]
    if context.wants_distances:
        return MatrixLines(row.line().cells for row in rows)
    head, tail = ([row.line() for row in part] for part in (rows[:SAMPLE_LINES], rows[-SAMPLE_LINES:]))
    layout = find_layout(head, tail, context)
    body = [
        row.values for row in rows[: len(rows) - layout.n_footnotes] if row.number >= layout.first_data_line
    ]
    context.limits.require_shape(len(body), layout.width)
    return without_margins(layout.header, [as_cells(values) for values in zip(*body, strict=True)])


def _chosen_rows(context: ReadContext) -> list[Row]:
    """The stated sheet, or else the first visible one that holds a table of numbers."""
    if is_zipfile(context.path):
        with ZipFile(context.path) as archive:
            require_inflatable(context, archive.infolist())
            for name, extent in ods_extents(archive).items():
                _require_extent(context, name, *extent)
    with CalamineWorkbook.from_path(context.path) as book:  # It tells the formats apart by their content.
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in sheets]
        if context.options.sheet is None:
            candidates = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        else:
            candidates = [_stated_sheet(context.options.sheet, names)]
        chosen, rows = "", list[Row]()
        for name in candidates:
            found = list(_rows(context, book, name))
            if (has_table := _has_table(found)) or len(found) > len(rows):
                chosen, rows = name, found
            if has_table:
                break
    if not rows:
        raise InputError("empty_data", f"Sheet {listed(candidates)} has no data.")
    context.choices["sheet"] = chosen
    if context.options.sheet is None and (others := [name for name in names if name != chosen]):
        message = f"Sheet {quoted(chosen)} was read, and not {listed(others)}. `sheet` overrides this."
        context.note("chosen_sheet", message)
    return rows


def _stated_sheet(sheet: str, names: list[str]) -> str:
    by_position = {str(position): name for position, name in enumerate(names)}
    if name := (by_position | {name.casefold(): name for name in names}).get(sheet.casefold()):
        return name
    raise InputError("unknown_sheet", f"There is no sheet {quoted(sheet)}. There are {listed(names, 30)}.")


def _has_table(rows: list[Row]) -> bool:
    lines = [row.line() for row in rows[:SAMPLE_LINES]]
    n_numeric = sum(any(map(is_number, line.cells)) for line in lines)
    return n_numeric > 1 and 2 * n_numeric >= len(lines)


def _rows(context: ReadContext, book: CalamineWorkbook, name: str) -> Iterator[Row]:
    """The rows that hold anything."""
    if is_zipfile(context.path):
        _require_extent(context, name, *xlsx_extent(context.path, name))
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.start is None or sheet.end is None:
        return
    _require_extent(context, name, sheet.end[0] + 1, sheet.end[1] + 1)
    for number, values in enumerate(
        sheet.to_python(preserve_errors=True, empty_as_none=True), sheet.start[0]
    ):
        if values.count(None) < len(values) and any(map(as_text, values)):
            yield Row(number, values)


def _require_extent(context: ReadContext, name: str, n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > (limit := context.limits.settings.max_sheet_cells):
        letters, rest = "", n_columns
        while rest:
            rest, letter = divmod(rest - 1, 26)
            letters = chr(ord("A") + letter) + letters
        raise InputError(
            "too_many_cells",
            f"Sheet {quoted(name)} reaches {letters}{n_rows}, which makes {n_rows * n_columns:,} cells; the "
            f"limit is {limit:,} (JULEI_MAX_SHEET_CELLS). Delete any stray cell far from the table, or save "
            "the sheet as CSV.",
        )
