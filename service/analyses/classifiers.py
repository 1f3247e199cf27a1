"""What the algorithms that learn from `class_column` share."""

from typing import Any

from pydantic import Field

from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.common import Array
from service.analyses.base import ModelSpec, Outcome, Run
from service.preparation.recipe import Name
from service.preparation.selection import LEFT_OUT, Selection


class ClassifierSpec(ModelSpec):
    class_column: Name | None = Field(None, description="Required: the classes to learn. Never a feature.")


def predicted(run: Run, predictions: Array, classes: list[Any]) -> Outcome:
    arrays = {"predictions": run.selection.spread(predictions, LEFT_OUT)}
    return Outcome({"classes": classes}, arrays, model={"classes": classes})


def predictions_cost(selection: Selection) -> Cost:
    return Cost(memory=12 * selection.n_entries, disk=8 * selection.n_entries)
