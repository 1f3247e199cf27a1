"""What every algorithm's driver has in common: its signature, and its estimate of what a run will take.

    fit = kmeans(data, KMeansOptions(k=3), progress)
    cost = KMeansOptions(k=3).cost(Shape.of(data))

Options check themselves when they are made. They hold every input but the rows, such as a metric or classes.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from gpu_kernels.common import Progress
from gpu_kernels.matrix import Matrix

CORE_RATE = 2e10  # multiply-adds a second, on one CPU core
_STEP_SECONDS = 5e-5


class Shape(NamedTuple):
    """All that an estimate may know of the rows, as it is made before they are read."""

    n_rows: int
    n_features: int
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, data: Matrix) -> "Shape":
        return cls(data.n_rows, data.n_features, data.rows.dtype)

    @property
    def n_cells(self) -> int:
        return self.n_rows * self.n_features


@dataclass(frozen=True)
class Cost:
    """What a run takes beyond the rows themselves, on the route that its shape leads to.

    `memory` and `disk` are upper bounds in bytes. `work` and `steps` describe a typical run, not the longest.
    """

    memory: int = 0
    disk: int = 0
    work: int = 0  # multiply-adds, or other work that takes as long
    steps: int = 0  # calls from Python into a backend

    @property
    def seconds(self) -> float:
        """On one CPU core."""
        return self.work / CORE_RATE + self.steps * _STEP_SECONDS

    def __add__(self, other: "Cost") -> "Cost":
        """Of two things that are held at once."""
        return Cost(
            self.memory + other.memory,
            self.disk + other.disk,
            self.work + other.work,
            self.steps + other.steps,
        )

    def then(self, other: "Cost") -> "Cost":
        """Of two stages, if the first has freed its memory when the second starts."""
        both = self + other
        return Cost(max(self.memory, other.memory), both.disk, both.work, both.steps)


class Options(Protocol):
    def cost(self, shape: Shape) -> Cost: ...


OwnOptions = TypeVar("OwnOptions", bound=Options, contravariant=True)
Fit = TypeVar("Fit", covariant=True)


class Driver(Protocol[OwnOptions, Fit]):
    def __call__(self, data: Matrix, options: OwnOptions, progress: Progress = ...) -> Fit: ...
