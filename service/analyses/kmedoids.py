from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gpu_kernels import DistancesOptions, InputError, distances
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.kmedoids import (
    KMedoidsModel,
    KMedoidsOptions,
    MedoidStart,
    kmedoids,
    kmedoids_bytes,
    predict_kmedoids,
)
from gpu_kernels.common import Array
from service.analyses import kept_rows, labels
from service.analyses.about import About, Sweep
from service.analyses.base import Outcome, Run, pairs_work
from service.analyses.partitions import PartitionSpec
from service.analyses.sources import Parent
from service.analyses.starts import StartSpec
from service.preparation.recipe import MIXED_METRICS, respelled
from service.preparation.selection import Selection

_TYPICAL_SWEEPS = 5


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

    def check_start(self, k: int, selection: Selection) -> None:
        assert isinstance(self.init, StartSpec)
        if self.init.centers and not self._has_coordinates:
            message = "Under gower, minkovdm or a given matrix there are no centres. Start from `rows`."
            raise InputError("invalid_init", message)
        self.init.check(k, selection)

    def fit_cost(self, k: int, selection: Selection) -> Cost:
        n_rows, n_sweeps = selection.n_rows, (self.n_init or 1) * _TYPICAL_SWEEPS
        memory = kmedoids_bytes(n_rows, selection.n_columns, k, selection.dtype, self.distance)
        cost = Cost(memory, 16 * k * selection.n_columns, n_sweeps * pairs_work(n_rows, selection))
        if isinstance(self.init, StartSpec) and self.init.centers:
            cost += Cost(memory=8 * n_rows * k)
        if kept_rows.scales_by_fitted_rows(self):
            cost += kept_rows.cost_of_keeping(selection)
        return cost + Cost(steps=n_sweeps * k)

    def fit(self, k: int, run: Run) -> Outcome:
        init = self._start(k, run)
        options = KMedoidsOptions(k, init, self.n_init, self.seed)
        fit = kmedoids(run.data, run.metric, options, run.progress)
        given_start = not isinstance(init, str)
        order, numbers = labels.renumbering(run, fit.labels, k, given_start=given_start)
        model = KMedoidsModel(fit.model.medoids[order], numbers[fit.model.tie_order], fit.model.basis)
        outcome = labels.labelled_by_size(run, fit.labels, fit.sizes, given_start=given_start)
        outcome.result["objective"] = fit.objective
        outcome.arrays["medoid_rows"] = run.selection.row_numbers()[fit.medoid_rows[order]]
        if self._has_coordinates:
            outcome.arrays["centers"] = model.medoids.astype(np.float64)
        outcome.model_arrays = {name: array for name, array in vars(model).items() if array is not None}
        outcome.notes += labels.notes_on_dominance(self, run)
        return outcome

    def predict_cost(self, fitted: Parent, selection: Selection, *, probabilities: bool) -> Cost:
        k = fitted.n_clusters
        n_rows = selection.n_rows + k
        if kept_rows.scales_by_fitted_rows(self):
            n_rows += len(fitted.model_array("basis"))
        memory = kmedoids_bytes(n_rows, selection.n_columns, k, selection.dtype, self.distance)
        return Cost(memory, work=pairs_work(k, selection))

    def predict(self, fitted: Parent, run: Run, *, probabilities: bool) -> Outcome:
        basis = fitted.model_array("basis") if kept_rows.scales_by_fitted_rows(self) else None
        model = KMedoidsModel(self.compared_rows(fitted), fitted.model_array("tie_order"), basis)
        found = predict_kmedoids(run.data, run.metric, model, run.progress)
        return labels.labelled(run, found, np.bincount(found, minlength=len(model.medoids)))

    def compared_rows(self, fitted: Parent) -> Array:
        return fitted.model_array("medoids")

    @property
    def _has_coordinates(self) -> bool:
        return self.metric not in (None, *MIXED_METRICS)

    def _start(self, k: int, run: Run) -> MedoidStart | Array:
        if isinstance(self.init, str):
            assert self.init != "uniform"
            return self.init
        if self.init.rows:
            return run.selection.positions_of(self.init.rows)
        gaps = distances(
            run.data, DistancesOptions(run.metric, against=self.init.centers_in(run.prepared)), run.progress
        )
        positions = np.empty(k, np.int64)
        for center in range(k):
            positions[center] = gaps[:, center].argmin()
            gaps[positions[center]] = np.inf  # Two centres may share their nearest row.
        return positions
