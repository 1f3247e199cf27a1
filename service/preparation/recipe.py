"""The fields of a job that say how its rows are prepared, and the statistics that doing so measures."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator
from typing_extensions import TypedDict

from gpu_kernels import Metric
from gpu_kernels.metrics import MIN_MINKOWSKI_P, MetricName
from gpu_kernels.mixed import ColumnKind, VdmEncoding
from service.core.problems import quoted

Id = Annotated[str, Field(min_length=1, max_length=100)]
RowNumber = Annotated[int, Field(ge=0, lt=2**62)]
Name = Annotated[str, Field(max_length=10_000)]
Cofactor = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Standardize = Literal["none", "zscore", "mean_abs_dev", "range"]
MetricSpelling = Literal[MetricName, "gower", "minkovdm", "manhattan", "chebyshev"]

# These treat each column according to its type.
MIXED_METRICS = ("gower", "minkovdm")


def respelled(**spellings: str) -> BeforeValidator:
    """Store each choice under one name."""
    spellings |= {"manhattan": "cityblock", "chebyshev": "chebychev"}
    return BeforeValidator(lambda name: spellings.get(name, name) if isinstance(name, str) else name)


def plain(value: Any) -> Any:
    """3.0 as 3, and anything else as it is."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value


OnlyEuclidean = Annotated[
    Literal["euclidean", "sqeuclidean"],
    respelled(sqeuclidean="euclidean"),
    Field(description="This algorithm is always Euclidean."),
]


class StrictSpec(BaseModel):
    """Part of a request: nothing unknown, nothing coerced and nothing infinite."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _whole_numbers_are_integers(cls, fields: Any) -> Any:
        """To JSON Schema 3.0 is an integer, and some clients can write no other kind."""
        if not isinstance(fields, dict):
            return fields
        return {
            name: list(map(plain, value)) if isinstance(value, list) else plain(value)
            for name, value in fields.items()
        }


class ClusterSpec(StrictSpec):
    """The rows of one cluster of an earlier job."""

    job: Id = Field(description="A job with labels.")
    cluster: int = Field(ge=-1, lt=2**31, description="-1 is the noise.")


class OrdinalSpec(StrictSpec):
    ordinal: list[Name | int | float] = Field(min_length=2, description="The levels, lowest first.")


class ArcsinhSpec(StrictSpec):
    arcsinh: Cofactor | list[Cofactor] = Field(description="The cofactor, or one for each column.")


ColumnType = Literal["interval", "ratio", "nominal", "binary", "asymmetric"] | OrdinalSpec
Transform = Literal["none", "log", "log1p"] | ArcsinhSpec | None


Step = Literal["rows", "centers", "columns", "classes", "missing", "scaling", "transpose", "metric"]
STEP_KEY = "x-step"


def _field(step: Step, default: Any, description: str) -> Any:
    """Its step decides how later jobs inherit a field, and where the page shows and copies it."""
    return Field(default, description=description, json_schema_extra={STEP_KEY: step})


class Recipe(StrictSpec):
    """Applied in the order of its fields."""

    rows: Annotated[list[RowNumber], Field(min_length=1)] | ClusterSpec | None = _field(
        "rows", None, "Row numbers, or one cluster of a job; default: all."
    )
    centers_of: Id | None = _field("centers", None, "A job whose centres are clustered in place of the rows.")
    columns: Annotated[list[Name], Field(min_length=1)] | None = _field(
        "columns", None, "The columns to use, by name; default: the features."
    )
    class_column: Name | None = _field("classes", None, "The known classes. It is never a feature.")
    types: dict[Name, ColumnType] | None = _field("columns", None, "Each column's type; default: as read.")
    missing: Literal["drop", "mean", "median", "error", "pairwise"] = _field(
        "missing",
        "drop",
        "Leave out rows with a missing cell, fill the cells in, or refuse. "
        "Unless this is stated, leaving out over half the rows is refused. "
        "Under `gower` the default is `pairwise`: each pair uses the columns that both rows have.",
    )
    transform: Transform = _field("scaling", None, "Applied to the numbers before scaling.")
    standardize: Standardize = _field("scaling", "none", "Put the columns on one scale.")
    standardize_axis: Literal["columns", "rows"] = _field(
        "scaling", "columns", "Scale each column, or each row."
    )
    transpose: bool = _field("transpose", False, "Cluster the columns.")
    metric: Annotated[MetricSpelling | None, respelled()] = _field(
        "metric", "euclidean", "The distance between rows. Null for a dataset of distances."
    )
    p: Annotated[float, Field(ge=MIN_MINKOWSKI_P)] = _field(
        "metric", 2.0, "The exponent of `minkowski` and `minkovdm`."
    )
    weights: dict[Name, Weight] | list[Weight] | None = _field(
        "metric", None, "Under `gower`: each column's weight, by name or in order; default: 1."
    )

    @field_validator("columns")
    @classmethod
    def _no_repeats(cls, columns: list[str] | None) -> list[str] | None:
        seen = set()
        for name in columns or ():
            if name in seen:
                raise ValueError(f"names {quoted(name)} twice")
            seen.add(name)
        return columns

    @field_validator("transform")
    @classmethod
    def _one_spelling_of_none(cls, transform: Transform) -> Transform:
        return None if transform == "none" else transform

    @model_validator(mode="after")
    def _p_needs_minkowski(self) -> Self:
        if self.p != 2 and self.metric not in ("minkowski", "minkovdm"):
            raise ValueError(f"`p` applies to the metrics minkowski and minkovdm, not to {self.metric}")
        return self

    @property
    def distance(self) -> Metric:
        """What can be known of the metric without the data. `Prepared.metric` can also measure."""
        assert self.metric != "manhattan" and self.metric != "chebyshev"  # noqa: PT018
        if self.metric == "minkovdm":
            return VdmEncoding.metric(self.p)
        return Metric(self.metric or "precomputed", self.p)

    @property
    def is_supervised(self) -> bool:
        """Whether it learns from `class_column`."""
        return False

    @property
    def n_workers(self) -> int:
        """How many workers share the rows. Every estimate of memory is for one of them."""
        return 1

    @property
    def fills_gaps(self) -> bool:
        return self.missing in ("mean", "median")

    @property
    def is_scaled(self) -> bool:
        """Gower divides each column by its range, which would undo any scaling."""
        return self.standardize != "none" and self.metric != "gower"

    @property
    def has_row_statistics(self) -> bool:
        """Whether new columns would need each row's offset and scale."""
        return self.transpose and self.is_scaled and self.standardize_axis == "rows"

    @property
    def reserved_columns(self) -> list[str]:
        """The columns that are never features."""
        return [] if self.class_column is None else [self.class_column]

    def type_of(self, column: str) -> ColumnType:
        """For a completed spec, whose `types` names every column that is not an interval."""
        return (self.types or {}).get(column, "interval")

    def kind_of(self, column: str) -> ColumnKind:
        stated = self.type_of(column)
        return "ordinal" if isinstance(stated, OrdinalSpec) else stated

    def nominal_columns(self) -> list[str]:
        """For a completed spec. It costs nothing on a wide table of numbers."""
        return [name for name, stated in (self.types or {}).items() if stated == "nominal"]

    def column_weights(self) -> list[float]:
        if isinstance(self.weights, list):
            return self.weights
        return [(self.weights or {}).get(name, 1.0) for name in self.columns or ()]


STEPS: dict[str, Step] = {
    name: field[STEP_KEY] for name, field in Recipe.model_json_schema()["properties"].items()
}


def step_fields(*steps: Step) -> tuple[str, ...]:
    return tuple(name for name, step in STEPS.items() if step in steps)


class Statistics(TypedDict, total=False):
    """Stored with the job, so that new rows are prepared alike. Each list has one entry per column."""

    levels: list[list[str]]  # a level's code is its place here; empty for a column of numbers
    fill: list[float]
    offset: list[float]
    scale: list[float]  # 0 for a constant column, which becomes zeros
    ranges: list[float]  # Gower's
    vdm: dict[str, Any]  # the fields of a `VdmEncoding`, as lists
    # One entry per table row read, where the columns are clustered and the rows standardised:
    row_offset: list[float]
    row_scale: list[float]
