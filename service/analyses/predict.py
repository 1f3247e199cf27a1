from typing import Literal, Self

from pydantic import Field

from gpu_kernels import InputError
from service.analyses import labels
from service.analyses.base import Cost, Id, JobSpec, ModelSpec, Outcome, Parent, References, Run, Sources
from service.preparation import matching
from service.preparation.recipe import Statistics
from service.preparation.selection import Selection

_SCALING = ("transform", "standardize", "standardize_axis")


class PredictSpec(JobSpec):
    """Place rows in the clusters of a fitted job. Fields left out are that job's, except `rows`."""

    algorithm: Literal["predict"]
    dataset: Id | None = Field(None, description="The new rows; default: the job's own dataset.")  # type: ignore[assignment]
    job: Id = Field(description="A `kmeans` or `gmm` job that succeeded.")
    probabilities: bool = Field(False, description="For a `gmm`: store each component's probability.")

    def references(self) -> References:
        return References(self.dataset, job=self.job)

    def inherit(self, sources: Sources) -> Self:
        parent, fitted = _fitted(sources)
        assert fitted.columns is not None
        stated = self.model_fields_set
        if "metric" in stated and self.metric not in (fitted.metric, fitted.score_metric().name):
            message = f"The job was fitted under {fitted.metric}, and can place rows only by that metric."
            raise InputError("metric_mismatch", message)
        if self.columns is None:
            columns = matching.match_columns(
                fitted.columns, parent.model["headerless_width"], sources.dataset
            )
        else:
            matching.require_width(self.columns, fitted.columns)
            columns = fitted.columns if set(self.columns) == set(fitted.columns) else self.columns
        update = {name: getattr(fitted, name) for name in ("missing", *_SCALING) if name not in stated}
        update |= {"dataset": sources.dataset.id, "columns": columns, "metric": fitted.metric}
        return self.model_copy(update=update)

    def known_statistics(self, sources: Sources) -> Statistics:
        """The job's own, except for a step that this spec does differently."""
        parent, fitted = _fitted(sources)
        known = Statistics(**parent.model["statistics"])  # type: ignore[typeddict-item]
        if self.missing != fitted.missing:
            known.pop("fill", None)
        if any(getattr(self, name) != getattr(fitted, name) for name in _SCALING):
            known.pop("offset", None)
            known.pop("scale", None)
        return known

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        _, fitted = _fitted(sources)
        placing = fitted.predict_cost(selection, probabilities=self.probabilities)
        return placing + labels.labels_cost(self, selection)

    def run(self, run: Run) -> Outcome:
        parent, fitted = _fitted(run.sources)
        outcome = fitted.predict(parent, run, probabilities=self.probabilities)
        outcome.notes += matching.notes_on_match(fitted.columns or [], run.prepared.selection.columns)
        labels.add_silhouette(outcome, self, run, fitted.score_metric())
        return outcome


def _fitted(sources: Sources) -> tuple[Parent, ModelSpec]:
    assert sources.parent is not None
    if not isinstance(spec := sources.parent.spec, ModelSpec):
        message = f"A `{spec.algorithm}` job fits no model to predict from. Name a `kmeans` or `gmm` job."
        raise InputError("not_a_model", message)
    return sources.parent, spec
