"""From columns of cells, whatever format they came in, to a dataset's files."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_kernels import InputError
from gpu_kernels.common import Array
from service import npy
from service.datasets.readers.common import Reading, default_name
from service.datasets.readers.numbers import Parsed, choose_decimal, parse_column, plain_numbers
from service.datasets.readers.roles import assign_roles, is_whole
from service.datasets.schemas import Column, ReadOptions
from service.datasets.stored import FEATURES, OTHERS
from service.problems import Note, listed, quoted

_MAX_NOTES_ON_CELLS = 50
_MIN_ROWS_FOR_THREADS = 5000
_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum|合计|总计")


def store_table(
    folder: Path, header: list[str] | None, cells: list[pa.ChunkedArray], options: ReadOptions
) -> Reading:
    """`cells` are text or float64, with null for an empty cell."""
    header = [heading.strip() for heading in header] if header else None
    names, notes = _distinct_names(header, len(cells))
    columns, decimal = _parse(dict(zip(names, cells, strict=True)), options.decimal)
    roles, role_notes = assign_roles(columns, header, options.name_column)
    notes += role_notes + _notes_on_cells([columns[name] for name in names if roles[name] != "name"])
    notes += _notes_on_totals(columns)

    described, features, others = [], [], {}
    for name, parsed in columns.items():
        column = Column(name=name, type="interval", role=roles[name], missing=0)  # `ingest` counts features'.
        numbers = parsed.numbers
        if numbers is not None and roles[name] == "feature":
            features.append(numbers)
            if parsed.n_stray:
                column["unreadable"] = parsed.n_stray
                others[name] = _text(parsed.cells)
        else:
            if numbers is None or parsed.n_stray or (roles[name] == "name" and not is_whole(numbers)):
                column["type"], others[name] = "nominal", _text(parsed.cells)
            else:
                others[name] = pa.array(numbers, from_pandas=True)
            column["missing"] = others[name].null_count
        described.append(column)

    _write_features(folder / FEATURES, features, len(cells[0]))
    if others:
        table = pa.table(others)
        with (folder / OTHERS).open("wb") as file, pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)
    name_column = next((name for name in names if roles[name] == "name"), None)
    return Reading(described, header is not None, {"decimal": decimal, "name_column": name_column}, notes)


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


def _parse(cells: dict[str, pa.ChunkedArray], decimal: str | None) -> tuple[dict[str, Parsed], str]:
    # Arrow's casts release the GIL, but a short column takes less time than handing it to a thread.
    is_tall = len(next(iter(cells.values()))) >= _MIN_ROWS_FOR_THREADS
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        for_each: Callable[..., Iterator[Any]] = threads.map if is_tall else map
        plain = dict(zip(cells, for_each(plain_numbers, cells.values()), strict=True))
        mark = decimal or choose_decimal(
            {name: cells[name] for name in cells if plain[name] is None},
            (cells[name] for name in cells if plain[name] is not None),
        )
        parsed = for_each(lambda name: parse_column(name, cells[name], plain[name], mark), cells)
        return dict(zip(cells, parsed, strict=True)), mark


def _notes_on_cells(columns: list[Parsed]) -> list[Note]:
    notes = [note for column in columns for note in column.notes]
    if (n_more := len(notes) - _MAX_NOTES_ON_CELLS) > 0:
        message = f"{n_more:,} more columns hold text among numbers; see their `type` and `unreadable`."
        notes[_MAX_NOTES_ON_CELLS:] = [Note(code="stray_text", message=message)]
    return notes


def _notes_on_totals(columns: dict[str, Parsed]) -> list[Note]:
    """A last row of totals would become a cluster of its own."""
    n_rows = len(next(iter(columns.values())).cells)
    labels = (str(column.cells[-1].as_py()).strip() for column in columns.values())
    if not (label := next(filter(_TOTAL.fullmatch, labels), None)):
        return []
    message = f"The last row, {n_rows - 1}, is labelled {quoted(label)}"
    for name, column in columns.items():
        numbers = column.numbers
        if numbers is not None and numbers[-1] and np.isclose(np.nansum(numbers[:-1]), numbers[-1], atol=0):
            raise InputError("totals_row", f"{message} and sums column {quoted(name)}. Remove it.")
    return [Note(code="totals_row", message=f"{message}. If it is no observation, leave it out with `rows`.")]


def _text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def _write_features(path: Path, columns: list[Array], n_rows: int) -> None:
    height = max(256, (1 << 16) // max(1, len(columns)))  # Transposes within the cache.
    with path.open("wb") as file:
        file.write(npy.header((n_rows, len(columns)), np.float64))
        for start in range(0, n_rows if columns else 0, height):
            block = np.array([column[start : start + height] for column in columns])
            file.write(np.ascontiguousarray(block.T).data)
