"""A user's data as a request body: streamed, and keyed by its hash so that it is sent only once."""

import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
import xxhash

from julei.connection import Connection
from julei.errors import JuleiError
from julei.progress import ProgressBar

if TYPE_CHECKING:
    import pandas as pd

Chunk = bytes | memoryview
_CHUNK_BYTES = 1 << 20


class ReadOptions(TypedDict, total=False):
    """Overrides for what the server's reader detects. `docs/datasets.md` describes each."""

    filename: str
    sheet: str | int
    variable: str
    name_column: str
    header_row: int | Literal["none"]
    delimiter: str
    decimal: Literal[".", ","]
    encoding: str
    na_values: str | float | Iterable[str | float]
    kind: Literal["table", "distances"]


@dataclass
class Upload:
    size: int
    chunks: Callable[[], Iterator[Chunk]]  # Called once to hash, and once for each attempt to send.
    query: dict[str, str] = field(default_factory=dict)
    frame: "pd.DataFrame | None" = None

    def send(self, connection: Connection, bar: ProgressBar) -> dict[str, Any]:
        """The dataset that holds this data, which an earlier call or process may have sent."""
        digest = self._new_digest()
        for chunk in self._with_progress("Checking", bar):
            digest.update(chunk)
        key = f"xxh3-{digest.hexdigest()}"
        dataset: dict[str, Any] | None = next(connection.items("/v1/datasets", key=key), None)
        if dataset is None:
            headers = {"Idempotency-Key": key, "Content-Length": str(self.size)}
            body = _ReplayableBody(partial(self._verified, digest.digest(), bar))
            dataset = connection.json(
                "POST", "/v1/datasets", params=self.query, headers=headers, content=body
            )
        return dataset

    def _new_digest(self) -> xxhash.xxh3_128:
        return xxhash.xxh3_128(json.dumps(self.query, sort_keys=True).encode())

    def _with_progress(self, stage: str, bar: ProgressBar) -> Iterator[Chunk]:
        done = 0
        for chunk in self.chunks():
            bar.show(stage, done / max(1, self.size))
            done += len(chunk)
            yield chunk

    def _verified(self, expected: bytes, bar: ProgressBar) -> Iterator[Chunk]:
        """Withhold the last chunk if the data changed, so that it is not stored under the old hash."""
        digest, left = self._new_digest(), self.size
        for chunk in self._with_progress("Uploading", bar):
            digest.update(chunk := bytes(chunk))
            left -= len(chunk)
            if left < 0 or (left == 0 and digest.digest() != expected):
                break
            yield chunk
        if left or digest.digest() != expected:
            raise JuleiError("The data changed while it was being sent. Try again once it is complete.")
        bar.show("The server is reading it")


@dataclass
class _ReplayableBody:
    """httpx refuses to send a generator twice."""

    chunks: Callable[[], Iterator[Chunk]]

    def __iter__(self) -> Iterator[Chunk]:
        return self.chunks()


def prepare_upload(data: object, options: Mapping[str, object]) -> Upload:
    query = {name: _as_query(value) for name, value in options.items() if value is not None}
    if isinstance(data, str | os.PathLike):
        return _of_file(Path(data).expanduser(), query)
    if _is_table(data):
        from julei import frames  # Arrays and files need neither pandas nor Arrow.

        frame = frames.as_frame(data)
        content, name_column = frames.as_parquet(frame, may_name_rows="name_column" not in query)
        query = _named(query, "table", ".parquet") | ({"name_column": name_column} if name_column else {})
        return Upload(len(content), partial(_chunks_of, content), query, frame)
    return _of_array(_as_array(data), _named(query, "array", ".npy"))


def as_rows(data: Any, columns: list[str]) -> Any:
    """Flat data as one row of a model with these columns. For a model of one column it may be many rows."""
    if isinstance(data, Mapping):
        return [data] if data and not any(map(np.ndim, data.values())) else data
    is_list = isinstance(data, list | tuple) and bool(data) and (data[0] is None or np.isscalar(data[0]))
    if not is_list and getattr(data, "ndim", None) != 1:
        return data
    if hasattr(data, "iloc"):  # A Series
        is_named = set(columns) <= set(map(str, data.index))
        if is_named or (len(columns) > 1 and data.index.dtype.kind != "i"):
            return data.to_frame().T.reset_index(drop=True)
        return data if len(columns) < 2 else [data.tolist()]
    if len(columns) < 2 or _is_table(data):
        return data
    return [data] if is_list else data.reshape(1, -1)


def _as_query(value: object) -> str:
    if isinstance(value, str) or not isinstance(value, Iterable):
        return str(value)
    items = sorted(map(str, value))
    if any("," in item for item in items):
        raise ValueError("Commas separate the `na_values`, so none of them can hold one.")
    return ",".join(items)


def _named(query: dict[str, str], default: str, extension: str) -> dict[str, str]:
    return query | {"filename": query.get("filename", default).removesuffix(extension) + extension}


def _is_table(data: object) -> bool:
    has_fields = isinstance(data, np.ndarray) and data.dtype.names is not None
    is_records = isinstance(data, list) and bool(data) and isinstance(data[0], Mapping)
    return has_fields or is_records or isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__")


def _chunks_of(content: Chunk) -> Iterator[Chunk]:
    return (content[start : start + _CHUNK_BYTES] for start in range(0, len(content), _CHUNK_BYTES))


def _of_file(path: Path, query: dict[str, str]) -> Upload:
    query = {"filename": os.fsencode(path.name).decode(errors="replace")} | query
    if not path.is_file():  # A pipe can be read only once. Anything else raises here.
        content = path.read_bytes()
        return Upload(len(content), partial(_chunks_of, content), query)

    def chunks() -> Iterator[Chunk]:
        with path.open("rb", buffering=0) as file:
            yield from iter(partial(file.read, _CHUNK_BYTES), b"")

    return Upload(path.stat().st_size, chunks, query)


def _as_array(data: Any) -> np.ndarray:
    if hasattr(data, "toarray"):
        raise TypeError("Sparse matrices are not taken. Pass its .toarray().")
    array = np.asarray(data)
    if array.ndim not in (1, 2):
        found = f"has shape {array.shape}" if array.ndim else f"is a {type(data).__name__}"
        raise TypeError(f"Pass an array of (rows, columns), a DataFrame, a path or a dataset. This {found}.")
    if array.dtype == object and not any(isinstance(cell, str) for cell in array.flat):
        array = array.astype(np.float64)  # None becomes NaN.
    if array.dtype.kind not in "biuf":
        raise TypeError(f"The array holds {array.dtype}, not real numbers. Pass text in a DataFrame.")
    if isinstance(data, np.ma.MaskedArray) and data.mask.any():
        return np.where(data.mask, np.nan, array)
    return array


def _of_array(array: np.ndarray, query: dict[str, str]) -> Upload:
    """As a row-major `.npy`, which the server stores as it comes."""
    dtype = array.dtype.newbyteorder("=")
    fields = {"descr": dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), fields)
    header, height = buffer.getvalue(), max(1, _CHUNK_BYTES // max(1, array[:1].nbytes))

    def chunks() -> Iterator[Chunk]:
        yield header
        for start in range(0, len(array) if array.size else 0, height):
            yield np.ascontiguousarray(array[start : start + height], dtype).data.cast("B")

    return Upload(len(header) + array.nbytes, chunks, query)
