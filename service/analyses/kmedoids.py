from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gpu_kernels import DistancesOptions, InputError, distances
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.kmedoids import (
    KMedoidsFit,
    KMedoidsModel,
    KMedoidsOptions,
    MedoidStart,
    kmedoids,
    predict_kmedoids,
)
from gpu_kernels.common import Array
from service.analyses import kept_rows, labels
from service.analyses.about import About, Sweep
from service.analyses.base import Outcome, Run
from service.analyses.partitions import PartitionSpec
from service.analyses.sources import Parent
from service.analyses.starts import StartSpec
from service.preparation.recipe import MIXED_METRICS, respelled
from service.preparation.selection import Selection


class KMedoidsSpec(PartitionSpec):
    """Split the rows into k clusters, each around one of its own rows, under any metric."""

    about = About(
        title="k-medoids",
        purpose="Outliers, or mixed types",
        inputs=("table", "distances"),
        outputs=("labels", "model"),
        sweep=Sweep("k", "Total distance to medoids"),
        citations=(
            "Kaufman, L. and Rousseeuw, P. J. (1990). Finding Groups in Data. Wiley.",
            "Schubert, E. and Rousseeuw, P. J. (2021). Fast and eager k-medoids clustering: O(k) runtime "
            "improvement of the PAM, CLARA, and CLARANS algorithms. Information Systems 101, 101804.",
        ),
        rank=40,
        featured=True,
        kernel_families=("medoids",),
        examples={"k-medoids under Gower's dissimilarity": {"k": 2, "metric": "gower"}},
    )

    algorithm: Literal["kmedoids"]
    init: Annotated[Literal[MedoidStart, "uniform"] | StartSpec, respelled(uniform="sample")] = Field(
        "kmeans++", description="A medoid is a row: `uniform` means `sample`, and a centre its nearest row."
    )

    def options(self, k: int, selection: Selection) -> KMedoidsOptions:
        if isinstance(self.init, str):
            assert self.init != "uniform"
            return KMedoidsOptions(k, self.distance, self.init, self.n_init, self.seed)
        if self.init.centers and not self._has_coordinates:
            message = "Under gower, minkovdm or a given matrix there are no centres. Start from `rows`."
            raise InputError("invalid_init", message)
        self.init.check(k, selection)
        return KMedoidsOptions(k, self.distance, np.arange(k), seed=self.seed)

    def fit_cost(self, k: int, selection: Selection) -> Cost:
        cost = self.options(k, selection).cost(selection.shape) + Cost(disk=8 * k * selection.n_columns)
        if isinstance(self.init, StartSpec) and self.init.centers:  # Their distances, in float64.
            cost += Cost(memory=8 * selection.n_rows * k + 8 * selection.n_cells)
        return cost + kept_rows.cost_of_keeping(selection) if kept_rows.scales_by_fitted_rows(self) else cost

    def fit(self, k: int, run: Run) -> KMedoidsFit:
        options = replace(self.options(k, run.selection), metric=run.metric)
        if isinstance(self.init, StartSpec):
            options = replace(options, init=_start_rows(self.init, k, run))
        return kmedoids(run.data, options, run.progress)

    def report(self, fit: KMedoidsFit, run: Run) -> Outcome:
        k, given_start = len(fit.sizes), isinstance(self.init, StartSpec)
        order, numbers = labels.renumbering(run, fit.labels, k, given_start=given_start)
        medoids = fit.model.medoids[order]
        outcome = labels.labelled_by_size(run, fit.labels, fit.sizes, given_start=given_start)
        outcome.result["objective"] = fit.objective
        outcome.arrays["medoid_rows"] = run.selection.row_numbers()[fit.medoid_rows[order]]
        if self._has_coordinates:
            outcome.arrays["centers"] = medoids.astype(np.float64)
        outcome.model_arrays = {"medoids": medoids, "tie_order": numbers[fit.model.tie_order]}
        if fit.model.basis is not None:
            outcome.model_arrays["basis"] = fit.model.basis
        outcome.notes += labels.notes_on_dominance(self, run)
        return outcome

    def predict_cost(self, fitted: Parent, selection: Selection, *, probabilities: bool) -> Cost:
        return KMedoidsOptions(fitted.n_clusters, self.distance).predict_cost(selection.shape)

    def predict(self, fitted: Parent, run: Run, *, probabilities: bool) -> Outcome:
        basis = fitted.model_array("basis") if kept_rows.scales_by_fitted_rows(self) else None
        model = KMedoidsModel(run.metric, self.compared_rows(fitted), fitted.model_array("tie_order"), basis)
        found = predict_kmedoids(run.data, model, run.progress)
        return labels.labelled(run, found, np.bincount(found, minlength=len(model.medoids)))

    def compared_rows(self, fitted: Parent) -> Array:
        return fitted.model_array("medoids")

    @property
    def _has_coordinates(self) -> bool:
        return self.metric not in (None, *MIXED_METRICS)


def _start_rows(init: StartSpec, k: int, run: Run) -> Array:
    if init.rows:
        return run.selection.positions_of(init.rows)
    gaps = distances(
        run.data, DistancesOptions(run.metric, against=init.centers_in(run.prepared)), run.progress
    )
    positions = np.empty(k, np.int64)
    for center in range(k):
        positions[center] = gaps[:, center].argmin()
        gaps[positions[center]] = np.inf  # Two centres may share their nearest row.
    return positions
