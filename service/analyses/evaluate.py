from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from gpu_kernels import Metric
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.numbering import NOISE
from gpu_kernels.algorithms.validity import (
    EXTERNAL_INDICES,
    EvaluateOptions,
    ExternalIndex,
    InternalIndex,
    evaluate,
)
from gpu_kernels.common import Array
from service.analyses import labels
from service.analyses.about import JOB_ID, About
from service.analyses.base import JobSpec, Outcome, Run
from service.analyses.sources import References, Sources
from service.core.problems import Note, counted, listed
from service.preparation.recipe import Id, Name
from service.preparation.selection import LEFT_OUT, Selection, select


class EvaluateSpec(JobSpec):
    """Score a partition exactly: alone, and against `class_column` if there is one."""

    about = About(
        title="Scores of a partition",
        purpose="How good some clusters are, or how well they match known classes",
        inputs=("table", "distances", "job"),
        outputs=("scores",),
        rank=220,
        main_fields=("job", "label_column", "class_column"),
        kernel_families=("validity",),
        examples={"Score a job against known classes": {"job": JOB_ID, "class_column": "group"}},
    )

    algorithm: Literal["evaluate"]
    centers_of: None = Field(None, description="Not here: the rows themselves are scored.")
    job: Id | None = Field(None, description="A job whose labels are scored.")
    label_column: Name | None = Field(None, description="Or a column of labels, in which -1 is noise.")
    indices: list[Literal[InternalIndex, ExternalIndex]] | None = Field(
        None, min_length=1, description="Default: all that apply."
    )

    @model_validator(mode="after")
    def _one_source_of_labels(self) -> Self:
        if (self.job is None) == (self.label_column is None):
            raise ValueError("give either `job` or `label_column`")
        return self

    @property
    def reserved_columns(self) -> list[str]:
        return super().reserved_columns + ([] if self.label_column is None else [self.label_column])

    def references(self) -> References:
        return super().references()._replace(job=self.job)

    def select(self, sources: Sources) -> Selection:
        if sources.parent:
            sources.parent.labels_for(self, sources.dataset)
            sources.parent.require_same(self, ("transpose",), "labelled its rows")
            if self.rows is None:
                return select(
                    sources.dataset, self, sources.parent.table_rows(), self.known_statistics(sources)
                )
        return super().select(sources)

    def complete(self, selection: Selection, sources: Sources) -> Self:
        for column in self.reserved_columns:
            selection.levels_of(column)
        return self.model_copy(update={"indices": self._options(selection, sources, self.distance).names})

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        stored = 12 * selection.n_entries  # the labels and the silhouettes
        return self._options(selection, sources, self.distance).cost(selection.shape) + Cost(stored, stored)

    def run(self, run: Run) -> Outcome:
        selection, options = run.selection, self._options(run.selection, run.sources, run.metric)
        scored, found = evaluate(run.data, options, run.progress), options.labels
        outcome = Outcome(dict(scored.scores), notes=labels.notes_on_noise(found, "Every index leaves"))
        if scored.silhouettes is not None:
            outcome.arrays["silhouette"] = selection.spread(scored.silhouettes, np.nan)
        # The clusters that were scored, so that the silhouette can be drawn without the job that found them.
        outcome.arrays["labels"] = selection.spread(found, LEFT_OUT)
        sizes = np.bincount(found[found >= 0])
        outcome.result |= {"n_clusters": len(sizes), "sizes": sizes.tolist()}
        if self.label_column is not None:
            outcome.result["label_values"] = self._label_values(selection)
        fitted_on = (run.sources.parent and run.sources.parent.spec.columns) or []
        if clustered := [name for name in self.reserved_columns if name in fitted_on]:
            message = (
                f"The job clustered {listed(clustered)} too. It holds the classes, so no index measures it."
            )
            outcome.notes.append(Note(code="class_was_a_feature", message=message))
        for name, reason in scored.reasons.items():
            labels.add_no_score(outcome, name, reason)
        if len(unlabelled := np.flatnonzero(found == LEFT_OUT)):
            message = f"{counted(len(unlabelled), selection.unit)} with no label left out: "
            outcome.notes.append(
                Note(code="rows_without_label", message=f"{message}{selection.named(unlabelled)}.")
            )
        external = [name for name in scored.scores if name in EXTERNAL_INDICES]
        if external and (n_unclassed := scored.n_rows - scored.n_classified):
            message = f"{counted(n_unclassed, 'row')} with no class left out of {listed(external)}."
            outcome.notes.append(Note(code="rows_without_class", message=message))
        return outcome

    def _options(self, selection: Selection, sources: Sources, metric: Metric) -> EvaluateOptions:
        classes = None if self.class_column is None else selection.levels_of(self.class_column).codes
        return EvaluateOptions(self._labels(selection, sources), classes, self.indices, metric)

    def _labels(self, selection: Selection, sources: Sources) -> Array:
        if parent := sources.parent:
            return selection.gather(parent.array("labels"))
        column = selection.levels_of(self.label_column)
        numbers = {value: number for number, value in enumerate(self._label_values(selection))}
        return np.array([*(numbers.get(value, NOISE) for value in column.values), LEFT_OUT], np.int32)[
            column.codes
        ]

    def _label_values(self, selection: Selection) -> list[object]:
        return [value for value in selection.levels_of(self.label_column).values if value != NOISE]
