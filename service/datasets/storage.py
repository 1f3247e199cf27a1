"""The forms in which a dataset's numbers are stored. Other code asks these, and never tests `kind`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from gpu_kernels.common import Array
from service.datasets.schemas import Kind
from service.storage import npy

FEATURES = "features.npy"
DISTANCES = "distances.npy"


@dataclass(frozen=True)
class DatasetStorage(ABC):
    folder: Path

    kind: ClassVar[Kind]  # as the API and the database name it
    has_coordinates: ClassVar[bool]  # whether rows are points that a job can prepare and measure
    filename: ClassVar[str]

    @property
    def path(self) -> Path:
        return self.folder / self.filename

    def values(self) -> Array:
        """A read-only memory map of the numbers, as they are stored."""
        return npy.mapped(self.path)

    def feature_rows(self, rows: slice = slice(None)) -> Array:
        """A dense block of the feature columns, of which there may be none."""
        return npy.mapped(self.folder / FEATURES)[rows]

    @abstractmethod
    def row_length(self, n_rows: int, n_columns: int) -> int:
        """How many numbers describe one row, in a dataset of this shape."""


class DenseStorage(DatasetStorage):
    """The feature columns in order, row-major, with NaN for a missing cell."""

    kind, has_coordinates, filename = "table", True, FEATURES

    def row_length(self, n_rows: int, n_columns: int) -> int:
        return n_columns


class DistanceStorage(DatasetStorage):
    """The condensed matrix in SciPy's order, float32 or float64. `FEATURES` beside it has no columns."""

    kind, has_coordinates, filename = "distances", False, DISTANCES

    def row_length(self, n_rows: int, n_columns: int) -> int:
        return n_rows


STORAGE_TYPES = {storage.kind: storage for storage in (DenseStorage, DistanceStorage)}


def storage_in(folder: Path) -> DatasetStorage:
    """For a new folder, which has no record yet."""
    return DistanceStorage(folder) if (folder / DISTANCES).exists() else DenseStorage(folder)
