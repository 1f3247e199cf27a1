from typing import Literal

from pydantic import BaseModel, Field

from gpu_kernels.algorithms.dendrogram import DEFAULT_LEAVES
from service.core.validation import RequestModel

Name = str | int | None


class ArrayQuery(RequestModel):
    form: Literal["condensed", "square"] | None = Field(None, description="For `distances` within a dataset.")


class DendrogramQuery(RequestModel):
    leaves: int = Field(DEFAULT_LEAVES, ge=0, description="The most leaves to show; 0 for all.")


class Dendrogram(BaseModel):
    """Leaf i stands at x = i. With p leaves there are p − 1 links, each after its children."""

    leaf_names: list[Name] = Field(description="A row's name or number; null for a branch drawn as one leaf.")
    leaf_nodes: list[int] = Field(description="Each leaf's node in `linkage`.")
    leaf_sizes: list[int] = Field(description="How many rows each leaf holds.")
    leaf_clusters: list[int | None] = Field(
        description="Null if the leaf spans clusters, or nothing was cut."
    )
    rows: list[int] = Field(description="The rows used, ascending.")
    leaf_of_row: list[int] = Field(description="The leaf of each of `rows`.")
    children: list[list[int]] = Field(description="Each link's left and right: a leaf, or p plus a link.")
    x: list[list[float]] = Field(description="The four corners of each link's line.")
    y: list[list[float]]


class ClustersQuery(RequestModel):
    members: int = Field(100, ge=0, le=100_000, description="The most members to list for each cluster.")
    typical: int = Field(5, ge=0, le=100, description="The most typical members to list for each cluster.")
    columns: int | None = Field(
        None,
        ge=0,
        le=10**9,
        description="Profile at most so many: the most distinctive. 0 lists only members.",
    )
    limit: int | None = Field(None, ge=1, description="The most clusters; default: all that fit a page.")
    cursor: str | None = Field(None, pattern="^[0-9]{1,18}$", description="The `next` of the page before.")


class Contrast(BaseModel):
    column: str
    level: str | None = Field(description="Of a nominal column; `value` and `overall` are then shares.")
    value: float
    overall: float
    effect: float = Field(description="The gap between the two, in overall standard deviations.")


class GroupProfile(BaseModel):
    size: int
    profile: dict[str, float | None] = Field(description="Each numeric column's mean, in original units.")
    spread: dict[str, float | None] = Field(description="Its standard deviation.")
    levels: dict[str, dict[str, float]] = Field(description="Each nominal column's commonest levels' shares.")


class ClusterProfile(GroupProfile):
    cluster: int
    color: str = Field(description="As in the job's figures.")
    members: list[Name] = Field(description="Row names, or row numbers if there are no names.")
    typical: list[Name] = Field(description="The most typical members, best first.")
    typical_rows: list[int] = Field(description="Their row numbers.")
    distinctive: list[Contrast] = Field(description="The columns that set it apart, strongest first.")


class Clusters(BaseModel):
    items: list[ClusterProfile]
    next: str | None
    overall: GroupProfile = Field(description="All the rows used, noise included.")
    noise: ClusterProfile | None
    n_left_out: int
