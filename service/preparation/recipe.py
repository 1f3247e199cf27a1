"""The fields of a job that say how its rows are prepared, and the statistics that doing so measures."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator
from typing_extensions import TypedDict

from service.problems import quoted

RowNumber = Annotated[int, Field(ge=0, lt=2**62)]
Name = Annotated[str, Field(max_length=10_000)]
Cofactor = Annotated[float, Field(gt=0)]
Standardize = Literal["none", "zscore", "mean_abs_dev", "range"]


class StrictSpec(BaseModel):
    """Part of a request: nothing unknown, nothing coerced and nothing infinite."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class ArcsinhSpec(StrictSpec):
    arcsinh: Cofactor | list[Cofactor] = Field(description="The cofactor, or one for each column.")


Transform = Literal["none", "log", "log1p"] | ArcsinhSpec | None


class Recipe(StrictSpec):
    """Applied in the order of its fields."""

    rows: list[RowNumber] | None = Field(None, min_length=1, description="Row numbers; default: all.")
    columns: list[Name] | None = Field(None, min_length=1, description="Names; default: the features.")
    missing: Literal["drop", "mean", "median", "error"] = Field(
        "drop", description="Leave out rows with a missing cell, fill the cells in, or refuse."
    )
    transform: Transform = None
    standardize: Standardize = "none"
    standardize_axis: Literal["columns", "rows"] = "columns"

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

    @property
    def fills_gaps(self) -> bool:
        return self.missing in ("mean", "median")


class Statistics(TypedDict, total=False):
    """One value per column. They are stored with the job, so that new rows are prepared alike."""

    fill: list[float]
    offset: list[float]
    scale: list[float]  # 0 for a constant column, which becomes zeros
