"""From an uploaded file to a dataset's folder. Runs in the helper pool."""

import csv
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_kernels import InputError
from gpu_kernels.common import Array, row_blocks
from service import npy
from service.datasets import stored
from service.datasets.distances.cells import NamedGrid, find_grid
from service.datasets.distances.condense import identify, looks_like_distances, write_condensed
from service.datasets.readers.array import read_array
from service.datasets.readers.common import Limits, Reading
from service.datasets.readers.delimited import read_delimited
from service.datasets.readers.json_table import read_json
from service.datasets.schemas import ReadOptions
from service.problems import Note, in_bytes, listed, quoted
from service.storage import sync_folder

_SCAN_CELLS = 1 << 18
_TEXT_OPTIONS = ("header_row", "delimiter", "decimal", "encoding", "name_column")


@dataclass(frozen=True)
class Format:
    read: Callable[[Path, ReadOptions, Limits], Reading]  # writes the dataset's files beside the upload
    options: tuple[str, ...]  # which of `_TEXT_OPTIONS` apply
    memory_per_byte: int


_DELIMITED = Format(read_delimited, _TEXT_OPTIONS, memory_per_byte=4)
_FORMATS = {
    "csv": _DELIMITED,
    "tsv": _DELIMITED,
    "txt": _DELIMITED,
    "dat": _DELIMITED,
    "npy": Format(read_array, (), memory_per_byte=0),
    "json": Format(read_json, ("name_column", "decimal"), memory_per_byte=12),
}


def warm_up() -> None:
    """Pay for this module's imports, and those that Arrow defers, before the first upload."""
    pa.array([0.0]).to_numpy()


def ingest(upload: Path, options: ReadOptions, limits: Limits) -> dict[str, Any]:
    """Replace `upload` with a dataset's files, and return the fields of its record."""
    pa.set_cpu_count(limits.threads)
    extension = PurePosixPath(options.filename).suffix[1:].lower() if options.filename else "json"
    if options.kind == "distances":
        return _ingest_distances(upload, extension, options)
    try:
        reading = _checked_format(extension, upload.stat().st_size, options, limits).read(
            upload, options, limits
        )
    finally:
        pa.default_memory_pool().release_unused()
    folder = upload.parent
    upload.unlink(missing_ok=True)
    features = npy.mapped(folder / stored.FEATURES)
    if options.kind is None and looks_like_distances(features):
        raise InputError(
            "ambiguous_kind",
            "This looks like a matrix of distances: it is square and symmetric, with zeros on the diagonal. "
            "Pass kind=distances to use it as one, or kind=table to cluster its rows as plain data.",
        )
    _index_gaps(folder, reading)
    sync_folder(folder)
    return {
        "name": reading.name or options.filename or "table",
        "kind": "table",
        "n_rows": len(features),
        "dtype": features.dtype.name,
        "size_bytes": sum(path.stat().st_size for path in folder.iterdir()),
        "has_header": reading.has_header,
        "columns": reading.columns,
        "read": {"format": extension, **reading.choices},
        "notes": reading.notes,
    }


def _checked_format(extension: str, size: int, options: ReadOptions, limits: Limits) -> Format:
    if not (form := _FORMATS.get(extension)):
        raise InputError(
            "unsupported_format",
            f"The name {quoted(options.filename or '')} must end in one of {listed(list(_FORMATS))}. "
            "Save a workbook as CSV, and unpack a compressed file.",
        )
    for option in _TEXT_OPTIONS:
        if option not in form.options and getattr(options, option) is not None:
            raise InputError("invalid_option", f"`{option}` does not apply to a .{extension} file.")
    if not size:
        raise InputError("empty_data", "The upload is empty.")
    if (needed := size * form.memory_per_byte) > limits.memory:
        raise InputError(
            "insufficient_memory",
            f"Reading this file needs about {in_bytes(needed)} of memory, and the server allows "
            f"{in_bytes(limits.memory)}. Send it as .npy, which needs none.",
        )
    return form


def _ingest_distances(upload: Path, extension: str, options: ReadOptions) -> dict[str, Any]:
    folder = upload.parent
    if extension == "npy":
        grid = NamedGrid(np.atleast_2d(npy.mapped(upload)))
    elif extension == "json":
        table = json.loads(upload.read_bytes())
        rows = [*([table["columns"]] if table.get("columns") else []), *table["rows"]]
        grid = find_grid([["" if cell is None else str(cell) for cell in row] for row in rows])
    else:
        lines = csv.reader(upload.read_text().splitlines(), delimiter="\t" if extension == "tsv" else ",")
        grid = find_grid([cells for cells in lines if any(cells)])
    matrix = identify(grid)
    dtype = write_condensed(matrix, folder / stored.DISTANCES)
    upload.unlink()
    npy.save(folder / stored.FEATURES, np.empty((matrix.n_rows, 0)))
    npy.save(folder / stored.INCOMPLETE, np.empty(0, np.int64))
    if matrix.names:
        names = pa.table({"name": matrix.names})
        with pa.ipc.new_file(folder / stored.OTHERS, names.schema) as writer:
            writer.write_table(names)
    sync_folder(folder)
    return {
        "name": options.filename or "distances",
        "kind": "distances",
        "n_rows": matrix.n_rows,
        "dtype": dtype.name,
        "size_bytes": sum(path.stat().st_size for path in folder.iterdir()),
        "has_header": bool(matrix.names),
        "columns": [{"name": "name", "type": "nominal", "role": "name", "missing": 0}]
        if matrix.names
        else [],
        "read": {"format": extension, "form": matrix.form},
        "notes": [],
    }


def _index_gaps(folder: Path, reading: Reading) -> None:
    """Count each feature's missing cells and list the incomplete rows, so that no job has to search."""
    columns = [column for column in reading.columns if column["role"] == "feature"]
    missing, incomplete = np.zeros(len(columns), np.int64), [np.empty(0, np.int64)]
    first_infinity = None
    features = np.load(folder / stored.FEATURES, mmap_mode="r")
    with (folder / stored.FEATURES).open("rb") as file:  # Reading, unlike mapping, keeps memory flat.
        file.seek(features.offset)
        for rows in row_blocks(features, _SCAN_CELLS) if features.dtype.kind == "f" else ():
            block = np.fromfile(file, features.dtype, features[rows].size).reshape(features[rows].shape)
            if (finite := np.isfinite(block)).all():
                continue
            incomplete.append(rows.start + np.flatnonzero(~finite.all(axis=1)))
            missing += np.isnan(block).sum(axis=0)
            if not first_infinity and len(cells := np.argwhere(np.isinf(block))):
                first_infinity = (
                    f"Row {rows.start + cells[0, 0]}, column {quoted(columns[cells[0, 1]]['name'])}"
                )
    for column, count in zip(columns, missing.tolist(), strict=True):
        column["missing"] = count
    if first_infinity:
        message = f"{first_infinity} is infinite. A job must leave out such rows or columns."
        reading.notes.append(Note(code="infinite_value", message=message))
    npy.save(folder / stored.INCOMPLETE, np.concatenate(incomplete))
