import math
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from gpu_kernels import InputError
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.svm import (
    MAX_CLASSES,
    MAX_DEGREE,
    SvmModel,
    SvmOptions,
    predict_svm,
    predict_svm_cost,
    svm,
)
from gpu_kernels.common import Array
from gpu_kernels.interface.svm import KernelName
from service.analyses import labels
from service.analyses.about import About
from service.analyses.base import Outcome, Run
from service.analyses.classifiers import ClassifierSpec, predicted, predictions_cost
from service.analyses.sources import Parent, Sources
from service.core.problems import Note, quoted
from service.preparation.recipe import OnlyEuclidean
from service.preparation.selection import Selection

_MODEL_ARRAYS = ("classes", "n_support", "vectors", "weights", "b", "w")


class SvmSpec(ClassifierSpec):
    """Separate known classes by the widest soft margin, each pair of classes by a machine of its own."""

    about = About(
        title="Support vector machine",
        purpose="Known classes, with a smooth boundary",
        inputs=("table", "class_column"),
        outputs=("classes", "model"),
        citations=(
            "Cortes, C. and Vapnik, V. (1995). Support-vector networks. Machine Learning 20, 273-297.",
        ),
        rank=130,
        main_fields=("kernel",),
        kernel_families=("svm",),
        examples={"A linear SVM": {"class_column": "group", "kernel": "linear"}},
    )

    algorithm: Literal["svm"]
    metric: OnlyEuclidean = "euclidean"
    kernel: KernelName = Field(
        "rbf", description="`linear` gives a flat boundary, and the others a curved one."
    )
    C: float = Field(1.0, gt=0, description="The price of a row inside the margin.")
    gamma: float | None = Field(
        None,
        gt=0,
        description="Default: 1 / the sum of the columns' variances; `poly` then centres the rows.",
    )
    degree: int = Field(3, ge=1, le=MAX_DEGREE, description="Of the `poly` kernel.")

    def complete(self, selection: Selection, sources: Sources) -> Self:
        self._options(selection)
        if not 2 <= (n_classes := self._count_classes(selection)) <= MAX_CLASSES:
            raise InputError(
                "invalid_classes",
                f"An SVM needs from 2 to {MAX_CLASSES} classes, and the rows used hold {n_classes:,} in "
                f"{quoted(self.class_column or '')}. knn takes any number.",
            )
        return self

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        n_rows, n_classes = selection.n_rows, self._count_classes(selection)
        # Every row may be a support vector. Under `linear`, `w` is stored twice.
        n_vectors = n_rows + 2 * math.comb(n_classes, 2) * (self.kernel == "linear") + 1
        stored = Cost(disk=8 * (n_vectors * (selection.n_columns + 1) + n_rows * n_classes))
        return self._options(selection).cost(selection.shape) + stored + _decisions_cost(n_classes, selection)

    def run(self, run: Run) -> Outcome:
        classes = run.selection.levels_of(self.class_column)
        fit = svm(run.data, self._options(run.selection), run.progress)
        model, is_one_pair = fit.model, len(classes.values) == 2
        outcome = _decided(run, fit.predictions, fit.decision_values, classes.values)
        outcome.result |= {"n_support": model.n_support.tolist(), "converged": fit.converged}
        outcome.result["b"] = float(model.b[0]) if is_one_pair else model.b.tolist()
        outcome.arrays["support_rows"] = run.selection.row_numbers()[fit.support_rows]
        if self.kernel == "linear":
            outcome.arrays["w"] = model.w[0] if is_one_pair else model.w
        else:
            outcome.result["gamma"] = model.gamma
        outcome.model |= {"gamma": model.gamma, "degree": model.degree}
        outcome.model_arrays = {name: getattr(model, name) for name in _MODEL_ARRAYS}
        if len(model.origin):
            outcome.model["radius"], outcome.model_arrays["origin"] = model.radius, model.origin
        if not fit.converged:
            message = "The fit stopped short of its tolerance. Set `standardize`, or lower C."
            outcome.notes.append(Note(code="not_converged", message=message))
        outcome.notes += labels.notes_on_dominance(self, run)
        return outcome

    def predict_cost(self, fitted: Parent, selection: Selection, *, probabilities: bool) -> Cost:
        n_vectors, n_classes = len(fitted.model_array("vectors")), len(fitted.model["classes"])
        model = Cost(memory=sum(fitted.model_array(name).nbytes for name in _MODEL_ARRAYS))
        deciding = predict_svm_cost(selection.shape, n_vectors, n_classes, self.kernel)
        return model + deciding + _decisions_cost(n_classes, selection)

    def predict(self, fitted: Parent, run: Run, *, probabilities: bool) -> Outcome:
        arrays: dict[str, Any] = {name: fitted.model_array(name).copy() for name in _MODEL_ARRAYS}
        model = SvmModel(self.kernel, fitted.model["gamma"], fitted.model["degree"], **arrays)
        if "radius" in fitted.model:
            model = replace(model, origin=fitted.model_array("origin").copy(), radius=fitted.model["radius"])
        found = predict_svm(run.data, model, run.progress)
        return _decided(run, found.predictions, found.decision_values, fitted.model["classes"])

    def _options(self, selection: Selection) -> SvmOptions:
        return SvmOptions(
            selection.levels_of(self.class_column).codes, self.kernel, self.C, self.gamma, self.degree
        )

    def _count_classes(self, selection: Selection) -> int:
        return len(selection.levels_of(self.class_column).values)


def _decided(run: Run, predictions: Array, decision_values: Array, classes: list[Any]) -> Outcome:
    outcome = predicted(run, predictions, classes)
    outcome.arrays["decision_values"] = run.selection.spread(decision_values, np.nan)
    return outcome


def _decisions_cost(n_classes: int, selection: Selection) -> Cost:
    """Where rows were left out, the decision values are copied among their gaps."""
    size = 8 * selection.n_entries * math.comb(n_classes, 2)
    return Cost(size * (selection.rows is not None), size) + predictions_cost(selection)
