from typing import Literal, Self

from pydantic import Field

from gpu_kernels import InputError, Matrix
from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.knn import KnnOptions, knn, predict_knn
from gpu_kernels.common import Array
from service.analyses import kept_rows, labels
from service.analyses.about import About
from service.analyses.base import Outcome, Run
from service.analyses.classifiers import ClassifierSpec, predicted, predictions_cost
from service.analyses.sources import Parent, Sources
from service.analyses.starts import Count
from service.preparation.selection import Selection


class KnnSpec(ClassifierSpec):
    """Give each row the commonest class among its k nearest fitted rows. A fitted row votes for itself."""

    about = About(
        title="Nearest neighbours",
        purpose="Known classes of any shape, under any metric",
        inputs=("table", "distances", "class_column"),
        outputs=("classes", "model"),
        citations=(
            "Cover, T. and Hart, P. (1967). Nearest neighbor pattern classification. IEEE Trans. Inf. "
            "Theory 13, 21-27.",
        ),
        rank=120,
        main_fields=("k",),
        kernel_families=("neighbors",),
        examples={"Three nearest neighbours": {"class_column": "group", "k": 3}},
    )

    algorithm: Literal["knn"]
    k: Count = Field(5, description="The number of neighbours that vote.")

    def complete(self, selection: Selection, sources: Sources) -> Self:
        # A table's rows with no class are left out by now, so this is a given matrix.
        if self.class_column is None or selection.levels_of(self.class_column).codes.min() < 0:
            raise InputError(
                "no_class_column",
                "A matrix of distances has one column, its rows' names. For knn, name every row by its "
                "class, and give that column in `class_column`.",
            )
        self._options(selection).check_rows(selection.n_rows)
        return self

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        fit = self._options(selection).cost(selection.shape) + Cost(disk=8 * selection.n_rows)  # the classes
        return fit + predictions_cost(selection) + kept_rows.cost_of_keeping(selection)

    def run(self, run: Run) -> Outcome:
        classes = run.selection.levels_of(self.class_column)
        found = knn(run.data, KnnOptions(classes.codes, self.k, run.metric), run.progress)
        outcome = predicted(run, found, classes.values)
        outcome.model_arrays = {"rows": run.prepared.values, "classes": classes.codes}
        outcome.model["share_ties"] = True  # Models of 0.2.0 and earlier lack it.
        outcome.notes += labels.notes_on_dominance(self, run)
        return outcome

    def predict_cost(self, fitted: Parent, selection: Selection, *, probabilities: bool) -> Cost:
        rows, options = (
            self.compared_rows(fitted),
            KnnOptions(fitted.model_array("classes"), self.k, self.distance),
        )
        shape = Shape(len(rows), selection.n_columns, rows.dtype)
        return options.predict_cost(shape, selection.n_rows) + predictions_cost(selection)

    def predict(self, fitted: Parent, run: Run, *, probabilities: bool) -> Outcome:
        rows, codes = self.compared_rows(fitted), fitted.model_array("classes")
        options = KnnOptions(codes, self.k, run.metric, fitted.model.get("share_ties", False))
        found = predict_knn(Matrix(rows, run.data.backend, basis=rows), options, run.data.rows, run.progress)
        return predicted(run, found, fitted.model["classes"])

    def compared_rows(self, fitted: Parent) -> Array:
        return fitted.model_array("rows")

    def _options(self, selection: Selection) -> KnnOptions:
        return KnnOptions(selection.levels_of(self.class_column).codes, self.k, self.distance)
