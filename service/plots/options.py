"""What a request may say about a figure, and which figure takes which option."""

from typing import Literal

from pydantic import Field

from gpu_kernels import InputError
from service.core.problems import listed
from service.core.validation import RequestModel
from service.plots.schemas import Kind
from service.preparation.recipe import Id, Name, Standardize

Format = Literal["svg", "png", "pdf", "json"]
Scale = Literal["none", "rows", "columns"]

DEFAULT_POINTS = 20_000
MAX_INCHES = 60
MAX_PIXELS = 60_000_000

_OF_A_SCATTER = ("x", "y", "color", "points", "standardize")
_OWN_OPTIONS: dict[Kind, tuple[str, ...]] = {
    "scatter": _OF_A_SCATTER,
    "scatter3d": (*_OF_A_SCATTER, "z", "elevation", "azimuth"),
    "dendrogram": ("leaves",),
    "heatmap": ("leaves", "column_job", "scale"),
}


class Appearance(RequestModel):
    title: str | None = Field(None, max_length=300, description="In place of the usual one; empty for none.")
    caption: bool = Field(True, description="Print the figure's notes beneath it.")
    width: float | None = Field(None, ge=2, le=MAX_INCHES, description="In inches; default: what fits.")
    height: float | None = Field(None, ge=2, le=MAX_INCHES)
    dpi: int = Field(200, ge=30, le=1200, description="Of a PNG, and of the dense parts of an SVG or PDF.")


class ScatterOptions(Appearance):
    x: Name | None = Field(None, description="A column for each axis; default: all, projected if need be.")
    y: Name | None = None
    z: Name | None = None
    color: Name | None = Field(None, description="A column to colour the points by.")
    points: int | None = Field(
        None, ge=100, le=200_000, description=f"The most points to draw; default: {DEFAULT_POINTS:,}."
    )
    elevation: float | None = Field(None, ge=-90, le=90, description="The view of `scatter3d`, in degrees.")
    azimuth: float | None = Field(None, ge=-360, le=360)

    def require_fit(self, kind: Kind) -> None:
        own = [name for name in _OWN_OPTIONS.get(kind, ()) if name in type(self).model_fields]
        given = self.model_dump(exclude={*Appearance.model_fields, *own}, exclude_none=True)
        if given:
            message = f"The {kind} figure does not take {listed(list(given))}."
            raise InputError(
                "invalid_option", f"{message} It takes {listed([*own, *Appearance.model_fields], 20)}."
            )

    def chosen_columns(self, n_axes: int) -> list[str]:
        columns = [name for name in (self.x, self.y, self.z) if name is not None]
        if 0 < len(columns) < n_axes:
            raise InputError(
                "invalid_option", f"Name a column for each of {listed('xyz'[:n_axes])}, or none."
            )
        return columns


class DatasetOptions(ScatterOptions):
    standardize: Standardize | None = Field(None, description="Scale the columns first, as a job can.")


class JobOptions(ScatterOptions):
    leaves: int | None = Field(
        None, ge=0, description="The most leaves of a dendrogram, or rows of a heat map; 0 for all."
    )
    column_job: Id | None = Field(None, description="A job with `transpose`, to order a heat map's columns.")
    scale: Scale | None = Field(
        None, description="Show a heat map as z-scores; default: `rows` under correlation, else `none`."
    )
