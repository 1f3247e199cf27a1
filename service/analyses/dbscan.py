from typing import Literal, Self

import numpy as np
from pydantic import Field

from gpu_kernels import Matrix, Metric
from gpu_kernels.algorithms.dbscan import DbscanOptions, dbscan, predict_dbscan, predict_dbscan_cost
from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.neighbors import kth_distances, neighbors_of
from gpu_kernels.algorithms.pair_costs import index_cost, search_cost
from gpu_kernels.algorithms.silhouette import SAMPLE_ROWS
from gpu_kernels.algorithms.suggested_eps import Caveat
from gpu_kernels.common import Array
from service.analyses import kept_rows, labels
from service.analyses.about import About
from service.analyses.base import ModelSpec, Outcome, Run
from service.analyses.reporting_cost import then_reporting
from service.analyses.sources import Parent, Sources
from service.analyses.starts import Count
from service.core.problems import Note
from service.preparation.selection import Selection

_CAVEATS: dict[Caveat, str] = {
    "one_region": (
        "No clear gap in density was found, so this eps only parts dense rows from sparse ones. "
        "The rows may be one cluster, or clusters that overlap: for those, try kmeans or gmm."
    ),
    "no_single_eps": (
        "No single eps suits this data: it merges some clusters, or leaves much of others as noise. "
        "Try hdbscan if they differ in density, or kmeans or gmm if they overlap."
    ),
    "touching": (
        "The clusters touch: an eps 10% larger merges some, so this result is uncertain, and may have merged "
        "or broken others. For clusters that overlap, try kmeans or gmm."
    ),
    "duplicates": "Nearly every row occurs `min_samples` times, so eps is 0 and each of them is a cluster.",
}


class DbscanSpec(ModelSpec):
    """Find dense regions of any shape, and label the sparse rows as noise."""

    about = About(
        title="DBSCAN",
        purpose="Any shape, at one density",
        inputs=("table", "distances"),
        outputs=("labels", "model", "k_distances"),
        citations=(
            "Ester, M., Kriegel, H.-P., Sander, J. and Xu, X. (1996). A density-based algorithm for "
            "discovering clusters in large spatial databases with noise. Proc. KDD, 226-231.",
        ),
        rank=60,
        featured=True,
        main_fields=("eps",),
        kernel_families=("neighbors",),
        examples={"DBSCAN, with a suggested eps": {"min_samples": 3}},
    )

    algorithm: Literal["dbscan"]
    eps: float | None = Field(
        None, ge=0, description="The radius of a neighbourhood; default: suggested from the data."
    )
    min_samples: Count = Field(5, description="The rows within `eps` that make a core row, itself included.")

    def complete(self, selection: Selection, sources: Sources) -> Self:
        self._options(self.distance).check_rows(selection.n_rows)
        return self

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        n_rows, shape, metric = selection.n_rows, selection.shape, self.distance
        fit = self._options(metric).cost(shape)
        if self.eps is not None and self._wants_curve(n_rows):
            curve = search_cost(shape, metric, n_rows, min(self.min_samples, n_rows))
            fit = fit.then(curve + index_cost(shape, metric))
        # Which rows are core rows, twice; their labels; and the k-distances.
        stored = Cost(disk=13 * n_rows + selection.n_entries) + kept_rows.cost_of_keeping(selection)
        return stored + then_reporting(fit, labels.labels_cost(self, selection), self, selection)

    def run(self, run: Run) -> Outcome:
        fit = dbscan(run.data, self._options(run.metric), run.progress)
        outcome = labels.labelled_by_size(run, fit.labels, fit.sizes)
        labels.add_noise(outcome)
        outcome.result["eps"] = fit.eps
        outcome.arrays["core"] = run.selection.spread(fit.core, False)
        core_labels = labels.labels_seen(outcome, run)[fit.core]
        outcome.model = {"eps": fit.eps, "n_clusters": len(fit.sizes), "ties_by_value": True}
        outcome.model_arrays = {"rows": run.prepared.values, "core": fit.core, "core_labels": core_labels}
        if fit.k_distances is not None:
            outcome.arrays["k_distances"] = fit.k_distances
            message = (
                f"No eps was given, so {fit.eps:.6g} was chosen to keep dense regions whole and apart. "
                "Look at the `k_distance` plot, and try values on either side."
            )
            outcome.notes.append(Note(code="suggested_eps", message=message))
            if fit.caveat:
                outcome.notes.append(Note(code="uncertain_eps", message=_CAVEATS[fit.caveat]))
        elif self._wants_curve(n_rows := run.data.n_rows):
            k = min(max(self.min_samples, 2), n_rows)
            distances = kth_distances(neighbors_of(run.data, run.metric), n_rows, k, run.progress)
            outcome.arrays["k_distances"] = np.sort(distances)
        if not len(fit.sizes):
            message = f"Every row is noise: none has {self.min_samples} rows within eps. Raise eps."
            outcome.notes.append(Note(code="all_noise", message=message))
        outcome.notes += labels.notes_on_dominance(self, run)
        labels.add_silhouette(outcome, self, run)
        return outcome

    def predict_cost(self, fitted: Parent, selection: Selection, *, probabilities: bool) -> Cost:
        rows, n_core = fitted.model_array("rows"), len(fitted.model_array("core_labels"))
        core = Shape(max(n_core, 1), selection.n_columns, rows.dtype)
        return predict_dbscan_cost(core, self.distance, selection.n_rows) + Cost(4 * len(rows))

    def predict(self, fitted: Parent, run: Run, *, probabilities: bool) -> Outcome:
        data, core = Matrix(fitted.model_array("rows"), run.data.backend), fitted.model_array("core")
        known = np.zeros(len(core), np.int32)
        known[core] = fitted.model_array("core_labels")
        eps, n_clusters = fitted.model["eps"], fitted.model["n_clusters"]
        by_value = fitted.model.get("ties_by_value", False)  # Older models settle ties as they were fitted.
        found = predict_dbscan(
            data, known, core, eps, run.data.rows, run.metric, ties_by_value=by_value, progress=run.progress
        )
        outcome = labels.labelled(run, found, np.bincount(found[found >= 0], minlength=n_clusters))
        labels.add_noise(outcome)
        return outcome

    def compared_rows(self, fitted: Parent) -> Array:
        return fitted.model_array("rows")

    def _options(self, metric: Metric) -> DbscanOptions:
        return DbscanOptions(self.eps, self.min_samples, metric)

    def _wants_curve(self, n_rows: int) -> bool:
        """Beside a given eps the curve is a search of its own, so it is drawn only where that is cheap."""
        return self.scores and n_rows <= SAMPLE_ROWS
