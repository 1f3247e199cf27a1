"""From columns of cells, whatever format they came in, to a dataset's files."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_kernels.common import Array
from service.core.problems import Note, listed
from service.datasets.distance_detection import refuse_unstated_distances
from service.datasets.readers.common import ParsedTable, RawColumn, ReadContext, default_name
from service.datasets.readers.numbers import Parsed, choose_decimal, parse_column, plain_numbers
from service.datasets.readers.roles import assign_roles, is_whole
from service.datasets.readers.values import shown
from service.datasets.schemas import Column
from service.datasets.storage import FEATURES
from service.datasets.stored import write_others
from service.storage import npy

_MAX_NOTES_ON_CELLS = 50
_MIN_ROWS_FOR_THREADS = 5000
_MAX_SUMMARY_ROWS = 8
_SUMMARY = re.compile(
    r"(?i)((?P<sum>(grand )?totals?|sum|summe|gesamt|合计|总计)|(?P<mean>mean|average|平均值?)"
    r"|(?P<either>(?-i:All))"  # pandas' margins. ALL is a leukaemia.
    r"|s\.?d\.?|sem?|st(an)?d(ard)?\.? ?(dev(iation)?|error)?|stdev|variance|median|(min|max)(imum)?|count|n"
    r"|标准差|中位数|最[大小]值):?"
)


def store_table(table: ParsedTable, context: ReadContext) -> list[Column]:
    folder, options = context.path.parent, context.options
    context.limits.require_shape(len(table.columns[0]) if table.columns else 0, len(table.columns))
    header = [heading.strip() for heading in table.header] if table.header else None
    names, notes = _distinct_names(header, len(table.columns))
    masked = (_with_stated_gaps(cells, context) for cells in table.columns)
    columns, decimal = _parse(dict(zip(names, masked, strict=True)), context)
    if n_summaries := _count_summary_rows(columns, context):
        columns, decimal = _parse({name: columns[name].cells[:-n_summaries] for name in names}, context)
    n_rows = len(columns[names[0]].cells)
    roles, role_notes = assign_roles(columns, header, options.name_column)
    context.notes += notes + role_notes
    context.notes += _notes_on_cells([columns[name] for name in names if roles[name] != "name"])
    numeric = [
        values for name in names if (values := columns[name].numbers) is not None and roles[name] != "name"
    ]
    if options.kind is None and len(numeric) == n_rows:
        refuse_unstated_distances(np.array([values[:200] for values in numeric[:200]]))

    described, features, others = [], [], {}
    for name, parsed in columns.items():
        column = Column(name=name, type="interval", role=roles[name], missing=0)  # `ingest` counts features'.
        numbers = parsed.numbers
        if numbers is not None and roles[name] == "feature":
            features.append(numbers)
            if parsed.n_stray:
                column["unreadable"] = parsed.n_stray
                others[name] = shown(parsed.cells)
        else:
            if numbers is None or parsed.n_stray or (roles[name] == "name" and not is_whole(numbers)):
                column["type"], others[name] = "nominal", shown(parsed.cells)
            else:
                others[name] = pa.array(numbers.astype(np.float64), from_pandas=True)
            column["missing"] = others[name].null_count
        described.append(column)

    if _are_written([columns[name].cells for name in names if roles[name] == "feature"], context):
        context.numbers_path.rename(folder / FEATURES)
    else:
        _write_features(context, features, n_rows)
        context.numbers_path.unlink(missing_ok=True)
    if others:
        write_others(folder, [pa.table(others)])
    name_column = next((name for name in names if roles[name] == "name"), None)
    context.choices |= {"decimal": decimal, "name_column": name_column}
    return described


def _distinct_names(header: list[str] | None, width: int) -> tuple[list[str], list[Note]]:
    names: dict[str, None] = {}
    taken, copies, renamed = set(header or ()), dict[str, int](), []
    for position, heading in enumerate(header or [""] * width):
        name = stem = heading or default_name(position)
        while name in names or (name != heading and name in taken):
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem}_{copies[stem]}"
        names[name] = None
        if heading and name != heading:
            renamed.append(name)
    message = f"Headings were repeated, so the later ones became {listed(renamed)}."
    return list(names), [Note(code="renamed_columns", message=message)] if renamed else []


def _with_stated_gaps(cells: RawColumn, context: ReadContext) -> RawColumn:
    if not (na_values := context.na_values).texts:
        return cells
    text = None if cells.text is None else na_values.masked_text(cells.text)
    numbers = None if cells.numbers is None else na_values.masked_numbers(cells.numbers)
    if numbers is not cells.numbers:
        context.numbers_path.unlink(missing_ok=True)  # It is out of date, though its views stay readable.
    return RawColumn(text, numbers, cells.is_nominal)


def _parse(cells: dict[str, RawColumn], context: ReadContext) -> tuple[dict[str, Parsed], str]:
    texts = {
        name: column.text
        for name, column in cells.items()
        if column.text is not None and not column.is_nominal
    }
    known = context.options.decimal or str(context.choices.get("decimal", ""))
    # Arrow's casts release the GIL, but a short column takes less time than handing it to a thread.
    is_tall = len(next(iter(cells.values()))) >= _MIN_ROWS_FOR_THREADS
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        for_each: Callable[..., Iterator[Any]] = threads.map if is_tall else map
        plain = dict(zip(texts, for_each(plain_numbers, texts.values()), strict=True))
        mark = known or choose_decimal(
            {name: texts[name] for name in texts if plain[name] is None},
            {name: texts[name] for name in texts if plain[name] is not None},
            has_semicolons=context.choices.get("delimiter") == ";",
        )
        parsed = list(for_each(lambda name: parse_column(name, cells[name], plain.get(name), mark), cells))
    for column in parsed:
        if column.numbers is not None and column.cells.text is not None:  # -9999 may be typed -9999.00.
            column.numbers = context.na_values.masked_numbers(column.numbers)
    return dict(zip(cells, parsed, strict=True)), mark


def _notes_on_cells(columns: list[Parsed]) -> list[Note]:
    notes = [note for column in columns for note in column.notes]
    if (n_more := len(notes) - _MAX_NOTES_ON_CELLS) > 0:
        message = f"{n_more:,} more columns hold text among numbers; see their `type` and `unreadable`."
        notes[_MAX_NOTES_ON_CELLS:] = [Note(code="stray_text", message=message)]
    return notes


def _count_summary_rows(columns: dict[str, Parsed], context: ReadContext) -> int:
    """Last rows of statistics would form a cluster. They count only if a total or a mean is right."""
    texts = (column.cells.text for column in columns.values() if column.cells.text is not None)
    labels = max(map(_summary_labels, texts), key=len, default=[])
    checked = [
        (place, kind)
        for place, label in enumerate(labels)
        for kind in ("sum", "mean")
        if label[kind] or label["either"]
    ]
    if not checked:
        return 0
    first = len(next(iter(columns.values())).cells) - len(labels)
    numeric = [column.numbers for column in columns.values() if column.numbers is not None]
    named = listed([label[0] for label in labels])
    for place, kind in checked:
        agreements = []
        for numbers in numeric:
            if np.isfinite(stated := numbers[first + place]):
                above = numbers[:first].astype(np.float64)
                summary = np.nansum(above) / (max(1, int(np.isfinite(above).sum())) if kind == "mean" else 1)
                agreements.append(np.isclose(summary, stated, rtol=1e-3, atol=0))
        if 2 * sum(agreements) > len(agreements):
            context.note("totals_row", f"Skipped {named} at the end, which sums up the rows above.")
            return len(labels)
    message = f"From row {first}, the table ends in {named}. If that is no data, leave it out with `rows`."
    context.note("totals_row", message)
    return 0


def _summary_labels(text: pa.ChunkedArray) -> list[re.Match[str]]:
    """The names of statistics in which a column ends."""
    labels: list[re.Match[str]] = []
    for row in range(len(text) - 1, 0, -1)[:_MAX_SUMMARY_ROWS]:
        label = _SUMMARY.fullmatch(str(text[row].as_py()).strip())
        if not label or pc.index(text, text[row]).as_py() < row:  # Or a level, such as "average" quality.
            break
        labels.insert(0, label)
    return labels


def _are_written(features: list[RawColumn], context: ReadContext) -> bool:
    """Whether the reader's file of numbers holds just these columns."""
    if not features or not context.numbers_path.exists() or any(cells.text is not None for cells in features):
        return False
    return npy.mapped(context.numbers_path).shape == (len(features[0]), len(features))


def _write_features(context: ReadContext, columns: list[Array], n_rows: int) -> None:
    dtype = np.result_type(*{column.dtype for column in columns} or [np.float64])
    context.limits.require_disk(n_rows * len(columns) * dtype.itemsize)
    height = max(256, (1 << 16) // max(1, len(columns)))  # Transposes within the cache.
    with context.path.with_name(FEATURES).open("wb") as file:
        file.write(npy.header((n_rows, len(columns)), dtype))
        for start in range(0, n_rows if columns else 0, height):
            block = np.array([column[start : start + height] for column in columns], dtype)
            file.write(np.ascontiguousarray(block.T).data)
