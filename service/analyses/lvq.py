from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from gpu_kernels import InputError
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.lvq import (
    DEFAULT_RATE,
    DIVERGED,
    LvqFit,
    LvqModel,
    LvqOptions,
    lvq,
    predict_lvq,
    predict_lvq_cost,
)
from gpu_kernels.common import Array
from service.analyses import labels
from service.analyses.about import About
from service.analyses.base import Outcome, Run
from service.analyses.classifiers import ClassifierSpec, predicted, predictions_cost
from service.analyses.sources import Parent, Sources
from service.analyses.starts import Count, Rows, StartRowsSpec
from service.core.problems import Note, listed
from service.preparation.recipe import OnlyEuclidean
from service.preparation.selection import Selection


class LvqSpec(ClassifierSpec):
    """Learn prototypes of known classes (LVQ1). Each prototype is also the centre of a cluster."""

    about = About(
        title="Prototypes (LVQ)",
        purpose="Known classes, each summed up by a few prototypes",
        inputs=("table", "class_column"),
        outputs=("classes", "labels", "model"),
        citations=("Kohonen, T. (1990). The self-organizing map. Proc. IEEE 78, 1464-1480.",),
        rank=110,
        main_fields=("k",),
        kernel_families=("svm",),
        examples={"One prototype for each class": {"class_column": "group"}},
    )
    fixed_arithmetic = "serial"

    algorithm: Literal["lvq"]
    metric: OnlyEuclidean = "euclidean"
    k: Count | None = Field(None, description="The number of prototypes; default: one for each class.")
    init: StartRowsSpec | None = Field(None, description="Each start row gives its prototype its class.")
    learning_rate: float | None = Field(
        None,
        gt=0,
        le=1,
        description="Gives plain LVQ1 at this rate, as `init` or rows in `order` do at 0.03. "
        "By default the fit starts from the class means, and keeps its most accurate epoch.",
    )
    epochs: Annotated[int, Field(ge=0, lt=2**31, description="Passes over the rows.")] = LvqOptions.epochs
    order: Literal["shuffle", "file"] | Rows = Field("shuffle", description="Or the rows that make an epoch.")

    def complete(self, selection: Selection, sources: Sources) -> Self:
        n_classes = len(selection.levels_of(self.class_column).values)
        k = self.k or (len(self.init.rows) if self.init else n_classes)
        labels.require_clusterable(k, selection)
        if k < n_classes and not self.init:
            raise InputError("invalid_k", f"k is {k}, but each of the {n_classes} classes needs a prototype.")
        completed = self.model_copy(update={"k": k})
        if completed.options(selection).is_textbook:
            return completed.model_copy(update={"learning_rate": self.learning_rate or DEFAULT_RATE})
        return completed

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        fitting = self.options(selection).cost(selection.shape) + predictions_cost(selection)
        return labels.scored_cost(fitting, self, selection, self.k)

    def run(self, run: Run) -> Outcome:
        return self.report(self.fit(run), run)

    def fit(self, run: Run) -> LvqFit:
        return lvq(run.data, self.options(run.selection), run.progress)

    def report(self, fit: LvqFit, run: Run) -> Outcome:
        classes = run.selection.levels_of(self.class_column)
        outcome = self._placed(run, fit.labels, fit.predictions, classes.values)
        outcome.arrays |= {"centers": fit.model.centers, "center_classes": fit.model.center_classes}
        outcome.model_arrays["tie_order"] = fit.model.tie_order
        if unrepresented := [classes.values[code] for code in fit.unrepresented]:
            message = f"No start row has class {listed(unrepresented)}, so it is never predicted."
            outcome.notes.append(Note(code="class_without_prototype", message=message))
        if fit.diverged:
            outcome.notes.append(Note(code="diverged", message=DIVERGED))
        outcome.notes += labels.notes_on_dominance(self, run)
        labels.add_silhouette(outcome, self, run)
        return outcome

    def predict_cost(self, fitted: Parent, selection: Selection, *, probabilities: bool) -> Cost:
        return predict_lvq_cost(selection.shape, fitted.n_clusters) + predictions_cost(selection)

    def predict(self, fitted: Parent, run: Run, *, probabilities: bool) -> Outcome:
        model = LvqModel(
            fitted.array("centers"), fitted.array("center_classes"), fitted.model_array("tie_order")
        )
        found = predict_lvq(run.data, model)
        return self._placed(run, found.labels, found.predictions, fitted.model["classes"])

    def options(self, selection: Selection) -> LvqOptions:
        init = self.init.positions(self.k or 0, selection) if self.init else None
        order = self.order if isinstance(self.order, str) else selection.positions_of(self.order)
        classes = selection.levels_of(self.class_column).codes
        return LvqOptions(classes, self.k, init, self.learning_rate, self.epochs, order, self.seed)

    def _placed(self, run: Run, prototypes: Array, predictions: Array, classes: list[Any]) -> Outcome:
        outcome = predicted(run, predictions, classes)
        clusters = labels.labelled(run, prototypes, np.bincount(prototypes, minlength=self.k or 0))
        outcome.result |= clusters.result
        outcome.arrays |= clusters.arrays
        return outcome
