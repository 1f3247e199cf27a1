"""From an uploaded file to a dataset's folder. Runs in the helper pool."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_kernels import InputError
from gpu_kernels.common import Array, row_blocks
from service.core.problems import listed, quoted
from service.datasets import stored
from service.datasets.distance_detection import refuse_unstated_distances
from service.datasets.distances.cells import NamedGrid, find_grid
from service.datasets.distances.condense import identify, write_condensed
from service.datasets.fill_values import (
    extremes_of,
    find_fill_values,
    finite_extremes_of,
    notes_on_fill_values,
)
from service.datasets.limits import DatasetLimits
from service.datasets.readers.array import mask_array, read_npy, read_npz
from service.datasets.readers.common import (
    Content,
    MatrixLines,
    NpyFile,
    ParsedTable,
    ReadContext,
    default_name,
)
from service.datasets.readers.delimited import read_delimited
from service.datasets.readers.json_table import read_json, read_json_lines
from service.datasets.readers.matlab import read_mat
from service.datasets.readers.packed import gunzip
from service.datasets.readers.parquet import read_parquet
from service.datasets.readers.table import store_table
from service.datasets.readers.workbook import read_workbook
from service.datasets.schemas import Column, ReadOptions
from service.datasets.storage import DISTANCES, FEATURES, storage_in
from service.storage import npy
from service.storage.directory import folder_size, sync, sync_folder

UPLOAD = "upload"
Fields = dict[str, Any]  # of a `DatasetRecord`

_WORKING_BYTES = 64 << 20
_USUAL_GZIP_RATIO = 4
_SCAN_CELLS = 1 << 18
_MIN_SCAN_ROWS = 16  # Each block costs several steps per column.


@dataclass(frozen=True)
class Format:
    read: Callable[[ReadContext], Content]
    options: tuple[str, ...] = ()  # which apply, besides `_FOR_EVERY_FORMAT`
    usual_memory: int = 0  # per byte of the file: what is reserved while it is read
    is_estimate_firm: bool = (
        False  # whether that is sure enough for a refusal; other readers check for themselves
    )

    @property
    def memory_per_byte(self) -> int:
        return self.usual_memory if self.is_estimate_firm else 0


_FOR_EVERY_FORMAT = ("filename", "kind", "na_values")
_CELLS = ("name_column", "decimal")
_FORMATS = {
    **dict.fromkeys(
        ("csv", "tsv", "tab", "txt", "dat", "data"),
        Format(read_delimited, (*_CELLS, "header_row", "delimiter", "encoding"), 4),
    ),
    **dict.fromkeys(
        ("xlsx", "xlsm", "xls", "ods"), Format(read_workbook, (*_CELLS, "header_row", "sheet"), 20)
    ),
    "parquet": Format(read_parquet, _CELLS, 4),
    "npy": Format(read_npy),
    "npz": Format(read_npz, ("variable",)),
    "mat": Format(read_mat, ("variable",), 3),
    "json": Format(read_json, (*_CELLS, "encoding"), 12, is_estimate_firm=True),
    **dict.fromkeys(
        ("jsonl", "ndjson"), Format(read_json_lines, (*_CELLS, "encoding"), 12, is_estimate_firm=True)
    ),
}


def warm_up() -> None:
    """Pay for this module's imports, and those that Arrow defers, before the first upload."""
    pa.array([0.0]).to_numpy()


def ingest(upload: Path, options: ReadOptions, limits: DatasetLimits) -> Fields:
    """Replace `upload` with a dataset's files."""
    pa.set_cpu_count(limits.threads)
    folder = upload.parent
    context = ReadContext(
        upload, options, limits, options.filename or "table", {"format": _extension(options)}
    )
    try:
        columns, has_header = _store(_read(context), context)
    finally:
        pa.default_memory_pool().release_unused()
    with ThreadPoolExecutor(2) as disk:
        synced, removed = disk.submit(sync, folder / FEATURES), disk.submit(upload.unlink, True)
        _scan_features(context, [column for column in columns if column["role"] == "feature"])
        synced.result()
        removed.result()
    sync_folder(folder)
    fields = record_fields(folder, columns, has_header=has_header)
    return fields | {"name": context.name, "read": context.choices, "notes": context.notes}


def require_format(options: ReadOptions) -> Format:
    if not (form := _FORMATS.get(extension := _extension(options))):
        raise InputError(
            "unsupported_format",
            f"The name {quoted(options.filename or '')} must end in one of {listed(list(_FORMATS), 20)}, "
            "perhaps followed by .gz. If it is delimited text, give it a name that ends in .txt.",
        )
    for option in options.model_dump(exclude_none=True, exclude={*_FOR_EVERY_FORMAT, *form.options}):
        raise InputError("invalid_option", f"`{option}` does not apply to a .{extension} file.")
    return form


def usual_memory(options: ReadOptions, size: int) -> int:
    """What reading a file of this name and size is likely to take."""
    ratio = _USUAL_GZIP_RATIO if (options.filename or "").lower().endswith(".gz") else 1
    return _WORKING_BYTES + ratio * size * require_format(options).usual_memory


def record_fields(folder: Path, columns: list[Column], *, has_header: bool) -> Fields:
    """The record's fields that follow from the files."""
    storage = storage_in(folder)
    return {
        "kind": storage.kind,
        "n_rows": len(storage.feature_rows()),
        "n_columns": len(columns),
        "dtype": storage.values().dtype.name,
        "size_bytes": folder_size(folder),
        "has_header": has_header,
        "columns": columns,
    }


def numbered_features(width: int) -> list[Column]:
    return [
        Column(name=default_name(place), type="interval", role="feature", missing=0) for place in range(width)
    ]


def _extension(options: ReadOptions) -> str:
    return (options.filename or ".json").lower().removesuffix(".gz").rpartition(".")[2]


def _read(context: ReadContext) -> Content:
    form = require_format(context.options)
    if context.name.lower().endswith(".gz"):
        gunzip(context, form.memory_per_byte)
        context.choices["compression"] = "gzip"
    if not (size := context.path.stat().st_size):
        raise InputError("empty_data", "The file is empty.")
    context.limits.require_memory(size * form.memory_per_byte)
    content = form.read(context)
    if isinstance(content, NpyFile):
        mask_array(context)
    if context.options.na_values is not None:
        context.choices["na_values"] = context.options.na_values
    return content


def _store(content: Content, context: ReadContext) -> tuple[list[Column], bool]:
    """Returns the columns, and whether their names came from the file."""
    match content:
        case ParsedTable():
            return store_table(content, context), bool(content.header)
        case MatrixLines():
            return _store_distances(find_grid(content, context), context)
        case NpyFile() if context.wants_distances:
            return _store_distances(NamedGrid(npy.mapped(context.path)), context)
    array = npy.mapped(context.path)
    if context.options.kind is None and len(array) == array.shape[1]:
        refuse_unstated_distances(array)
    context.path.rename(context.path.with_name(FEATURES))
    return numbered_features(array.shape[1]), False


def _store_distances(grid: NamedGrid, context: ReadContext) -> tuple[list[Column], bool]:
    folder, matrix = context.path.parent, identify(grid)
    context.limits.require_disk(4 * matrix.n_rows**2)
    write_condensed(matrix, folder / DISTANCES)
    npy.save(folder / FEATURES, np.empty((matrix.n_rows, 0)))
    context.choices["form"] = matrix.form
    if "triangle" in matrix.form:
        context.note("triangle", f"Read as the {matrix.form} of the distances among {matrix.n_rows:,} rows.")
    if not matrix.names:
        return [], False
    stored.write_others(folder, [pa.table({"name": matrix.names})])
    return [Column(name="name", type="nominal", role="name", missing=0)], True


def _scan_features(context: ReadContext, columns: list[Column]) -> None:
    """Count each feature's missing cells, list the incomplete rows and find fill values.

    So no job has to search for any of them.
    """
    path = context.path.with_name(FEATURES)
    missing, incomplete = np.zeros(len(columns), np.int64), [np.empty(0, np.int64)]
    extremes = np.full((2, len(columns)), np.nan)
    first_infinity, start = None, 0
    for block in _read_blocks(path) if columns else ():
        if not np.isfinite(ends := extremes_of(block)).all():
            ends = finite_extremes_of(block, is_finite := np.isfinite(block))
            incomplete.append(start + np.flatnonzero(~is_finite.all(axis=1)))
            missing += np.isnan(block).sum(axis=0)
            if not first_infinity and len(cells := np.argwhere(np.isinf(block))):
                first_infinity = f"Row {start + cells[0, 0]}, column {quoted(columns[cells[0, 1]]['name'])}"
        np.fmin(extremes[0], ends[0], out=extremes[0])
        np.fmax(extremes[1], ends[1], out=extremes[1])
        start += len(block)
    for column, count in zip(columns, missing.tolist(), strict=True):
        column["missing"] = count
    if first_infinity:
        context.note(
            "infinite_value", f"{first_infinity} is infinite. A job must leave out such rows or columns."
        )
    npy.save(path.with_name(stored.INCOMPLETE), np.concatenate(incomplete))
    for place, values in find_fill_values(
        partial(_read_blocks, path), extremes, npy.mapped(path).dtype
    ).items():
        columns[place]["fill_values"] = values
    context.notes += notes_on_fill_values(columns)


def _read_blocks(path: Path) -> Iterator[Array]:
    """Reading, unlike mapping, keeps memory flat."""
    features = np.load(path, mmap_mode="r")
    with path.open("rb") as file:
        file.seek(features.offset)
        for rows in row_blocks(features, max(_SCAN_CELLS, _MIN_SCAN_ROWS * features.shape[1])):
            yield np.fromfile(file, features.dtype, features[rows].size).reshape(features[rows].shape)
