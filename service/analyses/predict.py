from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field

from gpu_kernels import InputError, Progress
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.common import Array
from gpu_kernels.metrics import MISSING
from service.analyses import labels
from service.analyses.about import JOB_ID, About
from service.analyses.base import JobSpec, ModelSpec, Outcome, Run, algorithms_with
from service.analyses.sources import MODEL_PREFIX, Parent, References, Sources
from service.core.problems import Note
from service.preparation import matching
from service.preparation.inheritance import row_statistics
from service.preparation.pipeline import Prepared, prepare
from service.preparation.recipe import ArcsinhSpec, Id, Statistics, step_fields
from service.preparation.selection import Selection, select


class PredictSpec(JobSpec):
    """Place rows with a fitted job's model. Fields left out are that job's, except `rows`."""

    about = About(
        title="Prediction",
        purpose="Clusters or classes for new rows",
        inputs=("table", "distances", "job"),
        outputs=("labels", "classes"),
        rank=230,
        examples={"Place rows in a fitted job's clusters": {"job": JOB_ID}},
    )
    places_new_rows = True

    algorithm: Literal["predict"]
    centers_of: None = Field(None, description="Not here: the rows themselves are placed.")
    transpose: bool = Field(False, description="The fit's. If it clustered columns, this places columns.")
    job: Id = Field(description="A job that fitted a model.")
    probabilities: bool = Field(False, description="For a `gmm`: store each component's probability.")

    def references(self) -> References:
        return super().references()._replace(job=self.job)

    def inherit(self, sources: Sources) -> Self:
        parent, fitted = _fitted(sources)
        stated, dataset = self.model_fields_set, sources.dataset
        if (fitted.metric is None or not dataset.storage.has_coordinates) and dataset.id != fitted.dataset:
            message = "A matrix of distances says nothing of other rows: it and its models go only together."
            raise InputError("distances_given", f"{message} Fit on some `rows`, and predict the others.")
        if "metric" in stated and self.metric not in (fitted.metric, fitted.score_metric):
            message = f"The job was fitted under {fitted.metric}, and can place rows only by that metric."
            raise InputError("metric_mismatch", message)
        if self.probabilities and not fitted.has_probabilities:
            message = f"{fitted.algorithm} gives no probabilities. Fit a `gmm` for those."
            raise InputError("no_probabilities", message)
        spec = JobSpec.inherit(self.model_copy(update={"metric": fitted.score_metric}), sources)
        parent.require_same(spec, ("p", "transpose"), "was fitted")
        if spec.transpose:
            _require_like_columns(spec, parent)
        elif _how_columns_count(spec) != _how_columns_count(fitted):
            message = "The new rows need the fit's `types` and `weights`. Leave them out, to inherit them."
            raise InputError("preparation_mismatch", message)
        return spec

    def _row_statistics(self, sources: Sources, order: Array) -> Statistics:
        """A new column is filled and scaled by its own statistics, as each of the fit's was."""
        parent, fitted = _fitted(sources)
        changed = set(parent.changed_in(self, step_fields("scaling")))
        if isinstance(self.transform, ArcsinhSpec) and isinstance(fitted.transform, ArcsinhSpec):
            changed.discard("transform")  # A cofactor belongs to its column.
        if changed or not self.has_row_statistics:
            return {}
        return row_statistics(parent.model["statistics"], order)

    def select(self, sources: Sources) -> Selection:
        if not self.transpose:
            return super().select(sources)
        rows, notes = _fitted_rows(sources)
        selection = select(sources.dataset, self, np.sort(rows), {})
        if selection.n_columns < len(rows):
            raise InputError(
                "missing_value",
                f"The new columns need every row that the fit used. {selection.notes[-1]['message']} "
                "Set `missing` to mean or median, or leave those columns out.",
            )
        return replace(selection, notes=notes + selection.notes, matched_rows=rows)

    def prepare(self, selection: Selection, sources: Sources, progress: Progress) -> Prepared:
        parent, fitted = _fitted(sources)
        order = None if selection.matched_rows is None else np.argsort(selection.matched_rows)
        known = self.known_statistics(sources) if order is None else self._row_statistics(sources, order)
        prepared = prepare(selection, self, known, progress, against=fitted.compared_rows(parent))
        if order is None:
            return prepared
        return replace(prepared, values=prepared.values.take(np.argsort(order), axis=1))

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        parent, fitted = _fitted(sources)
        placing = fitted.predict_cost(parent, selection, probabilities=self.probabilities)
        reordering = Cost(memory=self.transpose * selection.n_cells * selection.dtype.itemsize)
        if not parent.has("labels"):  # A classifier has no clusters to score.
            return placing + reordering
        k = parent.n_clusters if parent.has("centers") or parent.has("medoid_rows") else None
        return reordering + labels.scored_cost(placing, self, selection, k, fitted)

    def run(self, run: Run) -> Outcome:
        parent, fitted = _fitted(run.sources)
        outcome = fitted.predict(parent, run, probabilities=self.probabilities)
        if not self.transpose:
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


def _require_like_columns(spec: JobSpec, parent: Parent) -> None:
    """For placing columns."""
    fitted = parent.spec
    if spec.rows is not None:
        message = "That job clustered columns, so the rows are its own. Choose what to place by `columns`."
        raise InputError("invalid_rows", message)
    if not set(map(spec.kind_of, spec.columns or ())) <= set(map(fitted.kind_of, fitted.columns or ())):
        message = "The new columns need the types that the fit's columns had. State them in `types`."
        raise InputError("preparation_mismatch", message)
    if fitted.has_row_statistics and "row_scale" not in parent.model["statistics"]:
        message = f"Job {parent.id} did not keep its rows' means and scales. Run it again, and name that job."
        raise InputError("not_a_model", message)


def _fitted_rows(sources: Sources) -> tuple[Array, list[Note]]:
    """The new table's number for each row that a transposed fit read."""
    parent, _ = _fitted(sources)
    names = parent.model_array("row_names") if parent.has(f"{MODEL_PREFIX}row_names") else None
    return matching.match_rows(parent.table_rows(), names, parent.model["n_dataset_rows"], sources.dataset)


def _fitted(sources: Sources) -> tuple[Parent, ModelSpec]:
    assert sources.parent is not None
    if not isinstance(spec := sources.parent.spec, ModelSpec):
        raise InputError(
            "not_a_model",
            f"A `{spec.algorithm}` job fits no model that can place a new row. "
            f"Name a {algorithms_with('model')} job. "
            "To extend other clusters, upload the job's table, and fit knn with `class_column: cluster`.",
        )
    return sources.parent, spec
