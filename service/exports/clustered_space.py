"""Rows in the space that was clustered: prepared again, with the statistics that the job stored."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpu_kernels import Matrix, Metric, open_cpu
from gpu_kernels.common import Array
from gpu_kernels.row_transforms import RowTransform
from service.analyses import load_spec
from service.datasets.stored import StoredDataset
from service.exports.finished import FinishedJob
from service.exports.sampling import evenly
from service.preparation.pipeline import LEVEL_METRICS, prepare
from service.preparation.recipe import MIXED_METRICS, ArcsinhSpec, Recipe, Statistics
from service.preparation.selection import LEFT_OUT, select

_USUAL_CELLS, MAX_CELLS = 1 << 24, 1 << 26
_ENOUGH_ROWS, _MIN_ROWS = 5000, 200
_THREADS = 4
_SCALES = {"zscore": "z-score", "mean_abs_dev": "in mean absolute deviations", "range": "scaled to 0–1"}


@dataclass(frozen=True)
class PreparedRows:
    entries: Array
    values: Array
    metric: Metric

    @cached_property
    def matrix(self) -> Matrix:
        return on_cpu(self.values)


def most_rows(width: int) -> int:
    """Of a larger table, a figure reads a sample."""
    return max(_USUAL_CELLS // width, min(_ENOUGH_ROWS, MAX_CELLS // width), _MIN_ROWS)


def on_cpu(values: Array) -> Matrix:
    return Matrix(values, open_cpu(_THREADS), basis=values)


@dataclass(frozen=True)
class ClusteredSpace:
    dataset: StoredDataset
    recipe: Recipe
    statistics: Statistics
    table_rows: Array | None = None  # If the columns are the entries, these rows are their coordinates.

    @classmethod
    def of(cls, job: FinishedJob) -> "ClusteredSpace":
        spec = load_spec(job.spec)
        # The rows are given, so they are not to be chosen again by their class or refused for their gaps.
        fields = {name: getattr(spec, name) for name in Recipe.model_fields}
        fields |= {"metric": spec.score_metric} | ({"missing": "drop"} if spec.missing == "error" else {})
        table_rows = job.model_array("table_rows") if job.is_transposed else None
        return cls(job.dataset, Recipe.model_construct(**fields), job.model["statistics"], table_rows)

    @property
    def columns(self) -> list[str]:
        return self.recipe.columns or []

    @property
    def width(self) -> int:
        return max(1, len(self.columns if self.table_rows is None else self.table_rows))

    @property
    def most_rows(self) -> int:
        return most_rows(self.width)

    @property
    def has_values(self) -> bool:
        """Whether the prepared cells are quantities, and not codes or row numbers."""
        is_nominal = "nominal" in (self.recipe.types or {}).values()
        return (
            self.dataset.storage.has_coordinates
            and self.recipe.metric not in MIXED_METRICS
            and not is_nominal
        )

    @property
    def has_geometry(self) -> bool:
        """Whether rows that are close by the metric are also close as points."""
        return self.has_values and self.recipe.metric not in LEVEL_METRICS

    def read(self, entries: Array, against: Array | None = None) -> PreparedRows:
        """`entries` are ascending. `against` is as for `prepare`."""
        if self.table_rows is None:
            selection = select(self.dataset, self.recipe, entries, self.statistics)
        else:
            selection = replace(
                select(self.dataset, self.recipe, self.table_rows, self.statistics), rows=entries
            )
        prepared = prepare(selection, self.recipe, self.statistics, against=against)
        return PreparedRows(prepared.selection.row_numbers(), prepared.values, prepared.metric(self.recipe))

    def variable_names(self, places: Array) -> list[str]:
        if self.table_rows is None:
            return [self.columns[place] for place in places]
        rows, names = self.table_rows[places], self.dataset.row_names()
        known = [None] * len(rows) if names is None else names.take(rows).to_pylist()
        return [name or f"Row {row}" for name, row in zip(known, rows, strict=True)]

    def label(self, name: str) -> str:
        """A column's name, or "Value" for them all, with what was done to it."""
        recipe, steps = self.recipe, []
        kind = recipe.kind_of(name)
        if kind in ("ratio", "ordinal"):
            steps.append("log" if kind == "ratio" else "rank, 0–1")
        elif recipe.transform and kind == "interval":
            steps.append("arcsinh" if isinstance(recipe.transform, ArcsinhSpec) else recipe.transform)
        if recipe.is_scaled:
            steps.append(_SCALES[recipe.standardize] + " within rows" * (recipe.standardize_axis == "rows"))
        return f"{name} ({', '.join(steps)})" if steps else name


def clustered_points(job: FinishedJob, space: ClusteredSpace, wanted: Array) -> PreparedRows:
    """What the algorithm itself saw, which may be centres. There may be more of them than are `wanted`."""
    if job.spec["centers_of"]:
        used = np.flatnonzero(job.array("center_labels") != LEFT_OUT)
        return PreparedRows(used, job.model_array("centers")[used], space.recipe.distance)
    if space.recipe.distance.row_transform in (RowTransform.ZSCORE, RowTransform.WHITE):
        # These metrics scale by the spread of all the rows.
        rows = job.array("rows")
        wanted = np.union1d(wanted, rows[evenly(len(rows), space.most_rows)])
    return space.read(wanted)


def distance_name(metric: str | None, p: float = 2.0) -> str:
    names = {
        None: "given",
        "sqeuclidean": "squared Euclidean",
        "seuclidean": "standardised Euclidean",
        "cityblock": "city-block",
        "minkowski": f"Minkowski (p = {p:g})",
        "minkovdm": f"MinkovDM (p = {p:g})",
        "cosine": "cosine",
        "correlation": "correlation",
    }
    return f"{names.get(metric) or str(metric).capitalize()} distance"


def capitalized(text: str) -> str:
    return text[0].upper() + text[1:]


def places_among(entries: Array, wanted: Array) -> Array:
    return np.arange(len(entries)) if len(wanted) == len(entries) else np.searchsorted(entries, wanted)
