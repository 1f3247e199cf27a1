"""What every reader takes and returns."""

import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from gpu_kernels import InputError
from gpu_kernels.common import Array
from service.core.problems import Note
from service.datasets.limits import DatasetLimits
from service.datasets.readers.na_values import NaValues
from service.datasets.schemas import ReadOptions

_SERVER_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EIO)


@dataclass
class ReadContext:
    """A file being read, and what was decided about it so far. Readers may overwrite the file."""

    path: Path
    options: ReadOptions
    limits: DatasetLimits
    name: str
    choices: dict[str, str | int | None] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)

    @property
    def wants_distances(self) -> bool:
        return self.options.kind == "distances"

    @cached_property
    def na_values(self) -> NaValues:
        return NaValues(self.options.na_values)

    @property
    def numbers_path(self) -> Path:
        """Where a reader may put its numeric columns, in order, to spare holding and copying them."""
        return self.path.with_name("numbers.npy")

    def note(self, code: str, message: str) -> None:
        self.notes.append(Note(code=code, message=message))

    @contextmanager
    def rewritten(self) -> Iterator[Path]:
        """A new file to fill, which then takes the place of the one being read."""
        yield (new := self.path.with_name("rewritten"))
        new.replace(self.path)


@dataclass
class RawColumn:
    """A column: text, or what the file itself marks as numbers, or from a workbook some of each."""

    text: pa.ChunkedArray | None = None  # null where a cell is empty or a number
    numbers: Array | None = None  # NaN where a cell is empty or text
    is_nominal: bool = False  # as the file declares, even if the text is all digits

    def __len__(self) -> int:
        return max(len(part) for part in (self.text, self.numbers) if part is not None)

    def __getitem__(self, rows: slice) -> "RawColumn":
        text, numbers = (None if part is None else part[rows] for part in (self.text, self.numbers))
        return RawColumn(text, numbers, self.is_nominal)


@dataclass
class ParsedTable:
    header: list[str] | None
    columns: list[RawColumn]


@dataclass
class MatrixLines:
    """The rows of a dissimilarity matrix as they were written: trimmed text, of any length."""

    rows: Iterable[list[str]]


class NpyFile:
    """The file being read is now a row-major `.npy` of two dimensions."""


Content = ParsedTable | MatrixLines | NpyFile


def default_name(position: int) -> str:
    return f"x{position}"


@contextmanager
def parsing(
    what: str, advice: str = "Is it damaged, or in another format than its name says?"
) -> Iterator[None]:
    """Libraries raise nearly anything at a damaged file. Those in Rust raise a `BaseException`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except BaseException as error:
        if isinstance(error, OSError) and error.errno in _SERVER_FAULTS:
            raise
        reason = re.sub(r"/\S*/staging/\S+", "the file", str(error))[:200]
        message = f"The file cannot be read as {what} ({reason}). {advice}"
        raise InputError("unreadable_file", message) from None
