"""What an algorithm gives the service: a spec with its checks, its cost and its call into `gpu_kernels`."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np
from pydantic import ValidationError, model_validator

from gpu_kernels import InputError, Matrix, Metric, Progress
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.common import Array
from service.analyses.about import Input, Output
from service.analyses.fields import JobFields
from service.analyses.sources import Parent, References, Sources
from service.core.problems import Note
from service.datasets.stored import StoredDataset
from service.preparation import matching, rules
from service.preparation.inheritance import inherited_fields, inherited_statistics, row_statistics
from service.preparation.pipeline import Prepared, prepare
from service.preparation.recipe import ClusterSpec, Statistics, step_fields
from service.preparation.selection import Selection, select, select_centers

_SAME_CELLS = ("dataset", *step_fields("columns", "missing", "scaling"))
# A GPU measures these in the rows' own precision, and all others in float64.
_FLOAT32_METRICS = ("euclidean", "sqeuclidean", "cityblock", "chebychev")

# How most of a job's work would be done by a GPU worker. Serial work runs on one core of its host.
Arithmetic = Literal["float32", "float64", "serial"]


@dataclass(frozen=True)
class Run:
    """What a worker passes to an analysis."""

    sources: Sources
    prepared: Prepared
    data: Matrix  # the prepared rows, on this worker's device
    metric: Metric
    folder: Path  # for an array too large for memory, as NAME.npy
    progress: Progress

    @property
    def selection(self) -> Selection:
        return self.prepared.selection


@dataclass
class Outcome:
    result: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    objective: float | None = None  # for a sweep to show, where `result` has none
    bic_penalty: float = 0.0  # for a sweep to add: what a mixture owes to collapse or to discrete columns
    # What later jobs need and users do not. A model must not lean on its dataset, which may be deleted.
    model: dict[str, Any] = field(default_factory=dict)
    model_arrays: dict[str, Array] = field(default_factory=dict)


class JobSpec(JobFields):
    """A subclass that sets `about` is an algorithm. The methods are called in the order of this file."""

    places_new_rows: ClassVar[bool] = False  # whether its columns stand for its parent's, one by one
    has_metric_centers: ClassVar[bool] = False  # whether `centers` minimise its metric, on transformed rows
    fixed_arithmetic: ClassVar[Arithmetic | None] = None  # where the dtype and the metric play no part

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "about" in vars(cls):
            (name,) = get_args(cls.model_fields["algorithm"].annotation)
            if _REGISTRY.setdefault(name, cls) is not cls:
                raise TypeError(f"Two specs are called {name}.")

    @model_validator(mode="after")
    def _names_its_data(self) -> Self:
        if not any(self.references()._replace(against=None)):
            raise ValueError("`dataset` is required, unless the request names a job")
        if self.centers_of and self.rows is not None and not self.about.keeps_preparation:
            raise ValueError("`centers_of` takes every centre of its job, so leave out `rows`")
        return self

    def references(self) -> References:
        split = self.rows.job if isinstance(self.rows, ClusterSpec) else None
        return References(self.dataset, split=split, merged=self.centers_of)

    def inherit(self, sources: Sources) -> Self:
        """Fill in what the preparation takes from the dataset, and from a job that this one names."""
        dataset, spec = sources.dataset, self
        if "distances" not in self.about.inputs and not dataset.storage.has_coordinates:
            raise InputError(
                "needs_coordinates",
                f"{self.algorithm} needs the rows' values, and this dataset holds only their distances. "
                f"Use {algorithms_with('labels', taking='distances')}.",
            )
        if (parent := sources.ancestor) and parent.spec.columns and dataset.storage.has_coordinates:
            spec = self._with_steps_of(parent, dataset)
        spec = spec.model_copy(update=rules.defaults_for(dataset, spec) | {"dataset": dataset.id})
        rules.require_sense(spec)
        return spec

    def known_statistics(self, sources: Sources) -> Statistics:
        """The statistics to prepare the rows with, where they are not to be measured."""
        if not (parent := sources.ancestor) or not parent.spec.columns or not self.columns:
            return {}
        names = self._names_for_columns_of(parent, sources.dataset)
        measured = parent.model["statistics"]
        known = inherited_statistics(self, parent.spec, measured, names)
        reads_its_rows = self.rows is None or parent is sources.split
        if self.has_row_statistics and reads_its_rows and not parent.changed_in(self, _SAME_CELLS):
            known |= row_statistics(measured)
        return known

    def select(self, sources: Sources) -> Selection:
        dataset, known = sources.dataset, self.known_statistics(sources)
        if sources.merged:
            return select_centers(dataset, self, sources.merged.centers_for(self))
        if not isinstance(self.rows, ClusterSpec):
            rows = None if self.rows is None else np.unique(self.rows)
            if rows is not None and len(rows) < len(self.rows or ()):
                raise InputError("invalid_rows", "`rows` names a row twice.")
            return select(dataset, self, rows, known)
        assert sources.split is not None
        members = sources.split.members_for(self, dataset, self.rows.cluster)
        if sources.split.spec.transpose:
            return replace(select(dataset, self, sources.split.table_rows(), known), rows=members)
        return select(dataset, self, members, known)

    def prepare(self, selection: Selection, sources: Sources, progress: Progress) -> Prepared:
        return prepare(selection, self, self.known_statistics(sources), progress)

    def complete(self, selection: Selection, sources: Sources) -> Self:
        """Fill in the defaults that depend on the data, and refuse whatever can be known to fail."""
        return self

    def check_values(self, values: Array) -> None:
        """Refuse the prepared rows of a small job, if fitting them would fail."""

    @abstractmethod
    def cost(self, selection: Selection, sources: Sources) -> Cost: ...

    def arithmetic(self, selection: Selection) -> Arithmetic:
        if self.fixed_arithmetic:
            return self.fixed_arithmetic
        is_narrow = selection.dtype.itemsize <= 4 and self.metric in _FLOAT32_METRICS
        return "float32" if is_narrow else "float64"

    def advice_if_too_large(self) -> str:
        return "Use fewer rows or columns, or float32 data."

    @abstractmethod
    def run(self, run: Run) -> Outcome: ...

    def _with_steps_of(self, parent: Parent, dataset: StoredDataset) -> Self:
        fitted, spec = parent.spec, self
        if dataset.id == fitted.dataset and not self.places_new_rows and self.class_column is None:
            spec = self.model_copy(update={"class_column": fitted.class_column})
        columns = spec._columns_from(parent, dataset)
        spec = spec.model_copy(update={"columns": columns})
        names = spec._names_for_columns_of(parent, dataset)
        fields = inherited_fields(spec, fitted, fitted.score_metric, names)
        for name in names.values():  # What was a number for the parent must not turn nominal here.
            if name in dataset.by_name and dataset.by_name[name]["type"] != "interval":
                fields["types"].setdefault(name, "interval")
        try:
            return self.model_validate({name: getattr(spec, name) for name in spec.model_fields_set} | fields)
        except ValidationError:
            message = f"Job {parent.id} passes on the metric {fields.get('metric')}, which {self.algorithm}"
            raise InputError("unsupported_metric", f"{message} cannot use. State a `metric`.") from None

    def _columns_from(self, parent: Parent, dataset: StoredDataset) -> list[str]:
        theirs = parent.spec.columns or []
        if self.places_new_rows and parent.spec.transpose:  # The columns are what it places.
            return list(rules.defaults_for(dataset, self)["columns"])
        if self.columns:
            return theirs if self.places_new_rows and set(self.columns) == set(theirs) else self.columns
        if dataset.id != parent.spec.dataset:
            return matching.match_columns(theirs, parent.model["headerless_width"], dataset)
        return [name for name in theirs if name not in self.reserved_columns] or theirs

    def _names_for_columns_of(self, parent: Parent, dataset: StoredDataset) -> dict[str, str]:
        theirs, own = parent.spec.columns or [], self.columns or []
        if self.places_new_rows and not parent.spec.transpose:
            matching.require_width(own, theirs)
            return dict(zip(theirs, own, strict=True))
        return {name: name for name in set(theirs) & set(own)}


class ModelSpec(JobSpec):
    """An algorithm whose fit can place new rows."""

    has_probabilities: ClassVar[bool] = False

    @abstractmethod
    def predict_cost(self, fitted: Parent, selection: Selection, *, probabilities: bool) -> Cost: ...

    @abstractmethod
    def predict(self, fitted: Parent, run: Run, *, probabilities: bool) -> Outcome: ...

    def compared_rows(self, fitted: Parent) -> Array | None:
        """The prepared rows that `predict` measures new ones against, if it takes any metric."""
        return None


_REGISTRY: dict[str, type[JobSpec]] = {}


def registered_specs() -> dict[str, type[JobSpec]]:
    return dict(sorted(_REGISTRY.items(), key=lambda item: (item[1].about.rank, item[0])))


def algorithms_with(output: Output, taking: Input = "table") -> str:
    """For a message, as "a, b or c": those that make it from a dataset, with no earlier job."""
    *others, last = (
        name
        for name, spec in registered_specs().items()
        if output in spec.about.outputs and taking in spec.about.inputs and "job" not in spec.about.inputs
    )
    return f"{', '.join(others)} or {last}" if others else last
