"""What each figure shows. The files and the web page are both drawn from these, and add only layout.

Colours are `#rrggbb`. Every text is plain: whoever draws it must not read it as markup.
"""

from typing import Literal

from pydantic import BaseModel, Field

from service.core.problems import Note
from service.exports.colors import Marker

ScatterKind = Literal["scatter", "scatter3d"]
Kind = Literal[ScatterKind, "silhouette", "dendrogram", "heatmap", "sweep", "k_distance"]


class Plots(BaseModel):
    items: list[Kind] = Field(description="The figures that this job has, the most telling first.")
    next: None = None
    palette: list[str] = Field(description="Cluster c has colour c, counting round and round.")
    noise_color: str


class FigureContent(BaseModel):
    title: str
    notes: list[Note] = Field(description="What a caption must say: samples, rows left out, projections.")


class LegendGroup(BaseModel):
    """A cluster, the noise, a class, or a level of the column in `color`."""

    name: str
    cluster: int | None = Field(description="Its label, if it is a cluster; -1 is the noise.")
    size: int = Field(description="Its rows, drawn or not.")
    color: str
    marker: Marker


class ColorBar(BaseModel):
    label: str
    low: float
    high: float = Field(description="Values beyond either end take that end's colour.")
    colors: list[str] = Field(description="Evenly spaced from `low` to `high`.")


class Center(BaseModel):
    group: int = Field(description="Its place in `groups`.")
    at: list[float] = Field(description="One number for each axis.")


class Ellipse(BaseModel):
    """Holds 95% of a mixture component. In three dimensions each component has three of them."""

    group: int
    line: list[list[float]] = Field(description="A closed line: one list for each axis.")


class Scatter(FigureContent):
    kind: ScatterKind
    projection: Literal["columns", "principal_components", "principal_coordinates"]
    axes: list[str] = Field(description="Each axis's label.")
    equal_scales: bool = Field(description="Whether a unit should be as long on every axis.")
    n_rows: int = Field(description="The rows that the points stand for.")
    points: list[list[float]] = Field(description="One list for each axis.")
    rows: list[int] = Field(description="Each point's row number.")
    names: list[str] | None = Field(description="Each point's row name, if rows have names.")
    legend: str | None = Field(description="What the groups are.")
    groups: list[LegendGroup]
    point_groups: list[int] = Field(description="Each point's place in `groups`.")
    color_bar: ColorBar | None = Field(description="If `color` names a measurement, this decides colours.")
    point_values: list[float | None] | None = Field(description="Each point's value on `color_bar`.")
    centers: list[Center]
    ellipses: list[Ellipse]


class SilhouetteBand(LegendGroup):
    mean: float
    widths: list[float] = Field(description="Falling. A large cluster has evenly spaced quantiles.")
    rows: list[int] = Field(description="The row of each width.")
    names: list[str] | None


class Silhouette(FigureContent):
    kind: Literal["silhouette"] = "silhouette"
    axis: str
    mean: float
    groups: list[SilhouetteBand] = Field(description="Each is as thick as its `size`.")


class TreeGeometry(BaseModel):
    """Leaf i stands at x = i. With p leaves there are p − 1 links, each after its children."""

    axis: str = Field(description="What the heights are.")
    x: list[list[float]] = Field(description="The four corners of each link's line.")
    y: list[list[float]]
    children: list[list[int]] = Field(description="Each link's left and right: a leaf, or p plus a link.")
    link_colors: list[str] = Field(description="Its cluster's colour, or grey above the cut.")
    cut_height: float | None = Field(description="Null if no one level line gives the job's clusters.")


class Leaves(BaseModel):
    """What stands along a tree, or along one side of a heat map."""

    labels: list[str] = Field(description="A name; for several rows drawn as one, their count.")
    sizes: list[int]
    clusters: list[int | None] = Field(description="Null if it spans clusters, or there are none.")
    colors: list[str] | None = Field(description="Null if there are no clusters.")


class DendrogramFigure(FigureContent):
    kind: Literal["dendrogram"] = "dendrogram"
    tree: TreeGeometry
    leaves: Leaves
    groups: list[LegendGroup]
    palette: list[str] = Field(description="Cluster c has colour c, counting round and round.")


class Heatmap(FigureContent):
    kind: Literal["heatmap"] = "heatmap"
    values: list[list[float | None]] = Field(description="From the top row down; null is a missing cell.")
    color_bar: ColorBar
    rows: Leaves
    columns: Leaves
    row_tree: TreeGeometry | None
    column_tree: TreeGeometry | None
    groups: list[LegendGroup] = Field(description="The clusters of the job itself.")


class Curve(BaseModel):
    name: str = Field(description="Its key in the job's `result.sweep`.")
    axis: str
    values: list[float | None]


class SweepFigure(FigureContent):
    kind: Literal["sweep"] = "sweep"
    k: list[int] = Field(description="Ascending.")
    chosen: int
    curves: list[Curve]


class KDistance(FigureContent):
    kind: Literal["k_distance"] = "k_distance"
    axes: list[str]
    ranks: list[int] = Field(description="Places on the ascending curve, from 0; a long one is thinned.")
    distances: list[float]
    eps: float


AnyFigure = Scatter | Silhouette | DendrogramFigure | Heatmap | SweepFigure | KDistance
