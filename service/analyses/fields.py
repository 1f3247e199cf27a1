"""The fields of every job."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from service.analyses.about import About
from service.preparation.recipe import STEP_KEY, STEPS, Id, Recipe, StrictSpec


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

    @classmethod
    def request_schema(cls) -> dict[str, Any]:
        schema, about = cls.model_json_schema(), cls.about
        for name, step in STEPS.items():  # A subclass that narrows a field need not repeat its step.
            schema["properties"][name][STEP_KEY] = step
        return schema | {
            "title": about.title,
            "purpose": about.purpose,
            "inputs": about.inputs,
            "outputs": about.outputs,
            "sweep_field": about.sweep and about.sweep.field,
            "citations": about.citations,
            "featured": about.featured,
            "own_fields": [name for name in cls.model_fields if name not in JobFields.model_fields],
            "main_fields": about.main_fields,
            "keeps_preparation": about.keeps_preparation,
        }

    @property
    def is_supervised(self) -> bool:
        return "class_column" in self.about.inputs

    @property
    def score_metric(self) -> str | None:
        """The metric that scores this job's clusters, and that later jobs inherit."""
        return self.metric
