"""Large responses: read into memory without a second copy, or written to a file atomically."""

import base64
import io
import math
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Literal

import httpx
import numpy as np

from julei.progress import ProgressBar

FilePath = str | os.PathLike[str]
PlotKind = Literal["scatter", "scatter3d", "silhouette", "dendrogram", "heatmap", "sweep", "k_distance"]
PlotFormat = Literal["png", "svg", "pdf"]
TableFormat = Literal["csv", "xlsx", "parquet"]
ArrayFormat = Literal["npy", "mat", "json", "csv"]
TreeFormat = Literal["newick", "nwk"]

_MAX_NPY_HEADER = 4096


@dataclass(frozen=True)
class Figure:
    """An image returned by `Job.plot` or `Dataset.plot`. Notebooks display PNG and SVG figures.

    Attributes
    ----------
    kind : str
        Such as ``"scatter"``.
    format : {"png", "svg", "pdf"}
        The file format.
    content : bytes
        The file's content.
    """

    kind: str
    format: str
    content: bytes = field(repr=False)

    def _repr_html_(self) -> str | None:
        if self.format == "pdf":
            return None
        media_type = "image/svg+xml" if self.format == "svg" else "image/png"
        source = f"data:{media_type};base64,{base64.b64encode(self.content).decode()}"
        return f'<img src="{source}" alt="A figure" style="max-width: min(100%, 50em)">'


def extension_of(path: FilePath, known: tuple[str, ...]) -> str:
    if (extension := Path(path).suffix[1:].lower()) not in known:
        raise ValueError(f"{os.fspath(path)} must end in one of .{', .'.join(known)}.")
    return extension


def into_memory(response: httpx.Response, bar: ProgressBar) -> bytearray:
    content = bytearray()
    for chunk in _with_progress(response, bar):
        content += chunk
    return content


def into_file(response: httpx.Response, bar: ProgressBar, path: FilePath) -> None:
    with atomic_write(path) as file:
        file.writelines(_with_progress(response, bar))


def as_array(npy: bytearray) -> np.ndarray:
    """A view of the bytes, which `np.load` would copy."""
    header = io.BytesIO(npy[:_MAX_NPY_HEADER])
    np.lib.format.read_magic(header)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(header)
    values = np.frombuffer(npy, dtype, math.prod(shape), header.tell())
    return values.reshape(shape, order="F" if is_fortran else "C")


@contextmanager
def atomic_write(path: FilePath) -> Iterator[BinaryIO]:
    """Write to a temporary file, and rename it to `path` once it is complete."""
    final = Path(path).expanduser().resolve()
    partial = final.with_name(f".julei-{secrets.token_hex(6)}.partial")
    try:
        file = partial.open("xb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with file:
            if final.exists():
                partial.chmod(final.stat().st_mode)
            yield file
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def _with_progress(response: httpx.Response, bar: ProgressBar) -> Iterator[bytes]:
    size = int(response.headers.get("content-length", 0))
    for chunk in response.iter_bytes():
        bar.show("Downloading", response.num_bytes_downloaded / size if size else None)
        yield chunk
