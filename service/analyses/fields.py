"""The fields of every job."""

from typing import ClassVar, Literal

from pydantic import Field

from service.analyses.about import About
from service.preparation.recipe import Id, Recipe, StrictSpec


class _LeadingFields(StrictSpec):
    """A base of its own, so that these two come first wherever the fields are listed."""

    algorithm: str = Field(description="The algorithm's name.")
    dataset: Id | None = Field(None, description="Required, unless it comes from a job that this one names.")


class JobFields(Recipe, _LeadingFields):
    """A request as data. `JobSpec` adds the steps that check and run it."""

    about: ClassVar[About]

    seed: int = Field(0, ge=0, lt=2**63, description="The same seed gives the same random draws.")
    device: Literal["auto", "cpu", "gpu"] = Field("auto", description="`auto` estimates which is faster.")
    scores: bool = Field(True, description="Add the silhouette, and for a tree the cophenetic correlation.")

    @property
    def is_supervised(self) -> bool:
        return "class_column" in self.about.inputs

    @property
    def score_metric(self) -> str | None:
        """The metric that scores this job's clusters, and that later jobs inherit."""
        return self.metric
