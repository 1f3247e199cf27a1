from typing import Literal, Self

from pydantic import Field

from gpu_kernels import InputError, Progress
from gpu_kernels.metrics import MISSING
from service.analyses import labels
from service.analyses.base import Cost, JobSpec, ModelSpec, Outcome, Run
from service.analyses.sources import Parent, References, Sources
from service.preparation import matching
from service.preparation.pipeline import Prepared, prepare
from service.preparation.recipe import Id
from service.preparation.selection import Selection

_MODELS = "kmeans, gmm, kmedoids, dbscan, lvq, knn or svm"


class PredictSpec(JobSpec):
    """Place rows with a fitted job's model. Fields left out are that job's, except `rows`."""

    places_new_rows = True

    algorithm: Literal["predict"]
    centers_of: None = Field(None, description="Not here: the rows themselves are placed.")
    transpose: Literal[False] = False
    job: Id = Field(description=f"A {_MODELS} job that succeeded.")
    probabilities: bool = Field(False, description="For a `gmm`: store each component's probability.")

    def references(self) -> References:
        return super().references()._replace(job=self.job)

    def inherit(self, sources: Sources) -> Self:
        parent, fitted = _fitted(sources)
        stated, dataset = self.model_fields_set, sources.dataset
        if (fitted.metric is None or dataset.kind == "distances") and dataset.id != fitted.dataset:
            message = "A matrix of distances says nothing of other rows: it and its models go only together."
            raise InputError("distances_given", f"{message} Fit on some `rows`, and predict the others.")
        if "metric" in stated and self.metric not in (fitted.metric, fitted.score_metric):
            message = f"The job was fitted under {fitted.metric}, and can place rows only by that metric."
            raise InputError("metric_mismatch", message)
        if self.probabilities and not fitted.has_probabilities:
            message = f"{fitted.algorithm} gives no probabilities. Fit a `gmm` for those."
            raise InputError("no_probabilities", message)
        spec = JobSpec.inherit(self.model_copy(update={"metric": fitted.score_metric}), sources)
        parent.require_same(spec, ("p",), "was fitted")
        if _how_columns_count(spec) != _how_columns_count(fitted):
            message = "The new rows need the fit's `types` and `weights`. Leave them out, to inherit them."
            raise InputError("preparation_mismatch", message)
        return spec

    def prepare(self, selection: Selection, sources: Sources, progress: Progress) -> Prepared:
        parent, fitted = _fitted(sources)
        known = self.known_statistics(sources)
        return prepare(selection, self, known, progress, against=fitted.compared_rows(parent))

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        parent, fitted = _fitted(sources)
        placing = fitted.predict_cost(parent, selection, probabilities=self.probabilities)
        return placing + labels.labels_cost(self, selection)

    def run(self, run: Run) -> Outcome:
        parent, fitted = _fitted(run.sources)
        outcome = fitted.predict(parent, run, probabilities=self.probabilities)
        outcome.notes += matching.notes_on_match(fitted.columns or [], run.selection.columns)
        if "labels" not in outcome.arrays or not self.scores:
            return outcome
        if self.missing == "pairwise" and not self._has_a_complete_column(run):
            labels.add_no_score(outcome, "silhouette", "Some new rows may have no column in common.")
        else:
            labels.add_silhouette(outcome, self, run)
        return outcome

    def _has_a_complete_column(self, run: Run) -> bool:
        """The new rows were checked against the model's rows, and not against each other."""
        return bool(((run.prepared.values.max(axis=0) < MISSING) * self.column_weights()).any())


def _how_columns_count(spec: JobSpec) -> list[object]:
    return [[spec.type_of(name) for name in spec.columns or ()], spec.column_weights()]


def _fitted(sources: Sources) -> tuple[Parent, ModelSpec]:
    assert sources.parent is not None
    if not isinstance(spec := sources.parent.spec, ModelSpec):
        raise InputError(
            "not_a_model",
            f"A `{spec.algorithm}` job fits no model that can place a new row. Name a {_MODELS} job. "
            "To extend other clusters, upload the job's table, and fit knn with `class_column: cluster`.",
        )
    if spec.transpose:
        message = "That job clustered columns, so it cannot place rows. Fit a job without `transpose`."
        raise InputError("not_a_model", message)
    return sources.parent, spec
