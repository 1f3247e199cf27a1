"""What an algorithm gives the service: a spec with its checks, its cost and its call into `gpu_kernels`."""

from abc import abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from gpu_kernels import Matrix, Metric, Progress
from gpu_kernels.common import Array
from gpu_kernels.metrics import MIN_MINKOWSKI_P, MetricName
from service import npy
from service.datasets.stored import StoredDataset
from service.preparation.pipeline import Prepared
from service.preparation.recipe import Recipe, Statistics, StrictSpec
from service.preparation.selection import Selection
from service.problems import Note

Id = Annotated[str, Field(min_length=1, max_length=100)]
MetricSpelling = Literal[MetricName, "manhattan", "chebyshev"]


def respelled(**spellings: str) -> BeforeValidator:
    """Store each metric under one name."""
    spellings |= {"manhattan": "cityblock", "chebyshev": "chebychev"}
    return BeforeValidator(lambda name: spellings.get(name, name) if isinstance(name, str) else name)


class References(NamedTuple):
    """The ids that a spec names. Each is checked against the caller's own records."""

    dataset: str | None
    against: str | None = None
    job: str | None = None


@dataclass(frozen=True)
class Parent:
    """A job that succeeded, for another to build on."""

    id: str
    spec: "JobSpec"
    model: dict[str, Any]
    folder: Path

    def array(self, name: str) -> Array:
        return npy.mapped(self.folder / f"{name}.npy").copy()


@dataclass(frozen=True)
class Sources:
    """What the `References` stand for."""

    dataset: StoredDataset
    against: StoredDataset | None = None
    parent: Parent | None = None


@dataclass(frozen=True)
class Cost:
    """Upper estimates, beyond the prepared rows themselves."""

    memory: int = 0
    disk: int = 0
    work: int = 0  # multiply-adds, if every iteration is used
    steps: int = 0  # calls from Python into a backend

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.memory + other.memory,
            self.disk + other.disk,
            self.work + other.work,
            self.steps + other.steps,
        )


@dataclass(frozen=True)
class Run:
    """What a worker hands to an analysis."""

    sources: Sources
    prepared: Prepared
    data: Matrix  # the prepared rows, on this worker's device
    folder: Path  # for an array too large for memory, as NAME.npy
    progress: Progress


@dataclass
class Outcome:
    result: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    model: dict[str, Any] = field(default_factory=dict)  # JSON that `predict` needs and users do not


class _Target(StrictSpec):
    """A base of its own, so that these two come first wherever the fields are listed."""

    algorithm: str
    dataset: Id = Field(description="The id of an uploaded dataset.")


class JobSpec(Recipe, _Target):
    """The fields of every job. The methods are called in the order in which they stand here."""

    metric: Annotated[MetricSpelling, respelled()] = "euclidean"
    p: float = Field(2.0, ge=MIN_MINKOWSKI_P, description="The exponent of `minkowski`.")
    seed: int = Field(0, ge=0, lt=2**63)
    device: Literal["auto", "cpu", "gpu"] = Field("auto", description="`auto` chooses by the job's size.")
    scores: bool = Field(True, description="Add the silhouette to a job that has labels.")

    @model_validator(mode="after")
    def _p_needs_minkowski(self) -> Self:
        if self.p != 2 and self.metric != "minkowski":
            raise ValueError(f"`p` applies to metric minkowski, not to {self.metric}")
        return self

    @property
    def distance(self) -> Metric:
        assert self.metric != "manhattan" and self.metric != "chebyshev"  # noqa: PT018
        return Metric(self.metric, self.p)

    def references(self) -> References:
        return References(self.dataset)

    def inherit(self, sources: Sources) -> Self:
        """Fill in what the preparation takes from the sources."""
        return self.model_copy(update={"columns": self.columns or sources.dataset.feature_names or None})

    def known_statistics(self, sources: Sources) -> Statistics:
        """The statistics to prepare the rows with, where they are not to be measured."""
        return {}

    def complete(self, selection: Selection, sources: Sources) -> Self:
        """Fill in the defaults that depend on the data, and refuse whatever can be known to fail."""
        return self

    @abstractmethod
    def cost(self, selection: Selection, sources: Sources) -> Cost: ...

    def advice_if_too_large(self) -> str:
        return "Use fewer rows or columns, or float32 data."

    @abstractmethod
    def run(self, run: Run) -> Outcome: ...


class ModelSpec(JobSpec):
    """An algorithm whose fit can place new rows."""

    @abstractmethod
    def predict_cost(self, selection: Selection, *, probabilities: bool) -> Cost:
        """Also refuses what this model cannot predict."""

    @abstractmethod
    def predict(self, fitted: Parent, run: Run, *, probabilities: bool) -> Outcome: ...

    @abstractmethod
    def score_metric(self) -> Metric: ...
