import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from gpu_kernels import GmmFit, GmmModel, GmmOptions, GmmStart, gmm, predict_gmm
from gpu_kernels.algorithms.column_scales import column_scales_bytes
from gpu_kernels.algorithms.covariances import CovarianceType, covariance_shape, is_diagonal
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.gmm import checked_start
from gpu_kernels.algorithms.mixture_starts import kmeans_starts_bytes
from gpu_kernels.algorithms.starts import StartMethod
from gpu_kernels.common import Array, row_blocks
from gpu_kernels.sharded import ShardedMatrix
from service.analyses import labels
from service.analyses.about import About, Sweep
from service.analyses.base import Outcome, Run
from service.analyses.kmeans import lloyd_cost, refining_cost
from service.analyses.partitions import ShardableSpec
from service.analyses.sources import Parent
from service.analyses.starts import MaxUpdates, StartSpec, as_array
from service.core.problems import Note, listed
from service.preparation.recipe import OnlyEuclidean
from service.preparation.selection import Selection
from service.storage import npy

_FETCHED_CELLS = 1 << 20


class GmmStartSpec(StartSpec):
    """A given start: `rows` or `centers`, and optionally the rest of the parameters."""

    weights: list[float] | None = Field(None, description="The mixing proportions.")
    covariances: list[list[list[float]]] | list[list[float]] | list[float] | None = Field(
        None, description="full (k, d, d); tied (d, d); diag (k, d); spherical (k)."
    )

    def around(self, means: Array) -> GmmStart:
        return GmmStart(
            means,
            None if self.weights is None else as_array(self.weights, "weights"),
            None if self.covariances is None else as_array(self.covariances, "covariances"),
        )


class GmmSpec(ShardableSpec):
    """Fit a mixture of k Gaussians by expectation-maximisation, and label each row by its likeliest."""

    about = About(
        title="Gaussian mixture",
        purpose="Stretched or overlapping clusters",
        inputs=("table",),
        outputs=("labels", "model"),
        sweep=Sweep("k", "−Log-likelihood"),
        citations=(
            "Dempster, A. P., Laird, N. M. and Rubin, D. B. (1977). Maximum likelihood from incomplete data "
            "via the EM algorithm. J. R. Stat. Soc. B 39, 1-38.",
        ),
        rank=30,
        featured=True,
        main_fields=("covariance",),
        kernel_families=(),
        examples={
            "A Gaussian mixture, with probabilities": {"k": 2, "covariance": "diag", "probabilities": True}
        },
    )
    has_probabilities = True
    criterion = "bic"

    algorithm: Literal["gmm"]
    metric: OnlyEuclidean = "euclidean"
    covariance: CovarianceType = Field(
        "full", description="The shape of the components; `tied` gives all the same one."
    )
    init: Literal["kmeans", StartMethod] | GmmStartSpec = Field(
        "kmeans", description="How the start is found, or a given start."
    )
    max_iter: MaxUpdates = 100
    tol: float = Field(1e-3, ge=0, description="On the mean log-likelihood; 0 uses all of max_iter.")
    regularization: float | None = Field(
        None, ge=0, description="Added to each variance; default: a millionth of the column's local variance."
    )
    probabilities: bool = Field(False, description="Also store each row's probability of each component.")

    def check_start(self, k: int, selection: Selection) -> None:
        assert isinstance(self.init, GmmStartSpec)
        checked_start(
            self.init.around(self.init.check(k, selection)), self.covariance, k, selection.n_columns
        )

    def check_values(self, values: Array) -> None:
        if isinstance(self.init, str):
            super().check_values(values)

    def fit_cost(self, k: int, selection: Selection) -> Cost:
        passes = (self.n_init or 1) * (self.max_iter + 1)
        stored = Cost(disk=8 * math.prod(covariance_shape(self.covariance, k, selection.n_columns)))
        fitting = self._em_cost(k, selection, passes, self.shards, probabilities=self.probabilities)
        return self._start_cost(k, selection) + fitting + stored

    def advice_if_too_large(self) -> str:
        return (
            "Use fewer rows, columns or components, `covariance: diag`, no `probabilities`, or `shards` on "
            "workers of several hosts."
        )

    def run(self, run: Run) -> Outcome:
        outcome = super().run(run)
        if self.probabilities:  # Only now, when a sweep has chosen its fit.
            found = predict_gmm(run.data, self._model(outcome.arrays.__getitem__), probabilities=True)
            outcome.arrays["probabilities"] = _spread(found.probabilities, run)
        return outcome

    def fit(self, k: int, run: Run) -> Outcome:
        options = GmmOptions(
            k=k,
            covariance=self.covariance,
            init=self.init
            if isinstance(self.init, str)
            else self.init.around(self.init.centers_in(run.prepared)),
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            regularization=self.regularization,
            seed=self.seed,
        )
        fit = gmm(run.data, options, run.progress)
        if run.selection.unit == "centre" and isinstance(self.init, str):
            fit = self._reordered(fit, *labels.renumbering(run, fit.labels, k))
        outcome = labels.labelled(run, fit.labels, np.bincount(fit.labels, minlength=k))
        outcome.objective, outcome.bic_penalty = -fit.log_likelihood, 2 * fit.inflation
        outcome.result |= {"log_likelihood": fit.log_likelihood, "bic": fit.bic, "aic": fit.aic}
        outcome.result |= {"n_iter": fit.n_iter, "converged": fit.converged}
        model = fit.model
        outcome.arrays |= {"centers": model.means, "weights": model.weights, "covariances": model.covariances}
        outcome.notes += labels.notes_on_convergence(fit.converged, self.max_iter)
        if fit.collapsed:
            message = (
                f"Component {listed(fit.collapsed)} collapsed: its rows repeat or its columns depend on each "
                "other, so the regularization sets its width and inflates the likelihood."
            )
            outcome.notes.append(Note(code="collapsed_component", message=message))
        return outcome

    def predict_cost(self, fitted: Parent, selection: Selection, *, probabilities: bool) -> Cost:
        return self._em_cost(fitted.n_clusters, selection, 1, 1, probabilities=probabilities)

    def predict(self, fitted: Parent, run: Run, *, probabilities: bool) -> Outcome:
        found = predict_gmm(run.data, self._model(fitted.array), probabilities=probabilities)
        outcome = labels.labelled(run, found.labels, np.bincount(found.labels, minlength=fitted.n_clusters))
        if probabilities:
            outcome.arrays["probabilities"] = _spread(found.probabilities, run)
        return outcome

    def _model(self, array: Callable[[str], Array]) -> GmmModel:
        return GmmModel(self.covariance, *map(array, ("weights", "centers", "covariances")))

    def _reordered(self, fit: GmmFit, order: Array, numbers: Array) -> GmmFit:
        old = fit.model
        covariances = old.covariances if self.covariance == "tied" else old.covariances[order]
        return replace(
            fit,
            model=GmmModel(self.covariance, old.weights[order], old.means[order], covariances),
            labels=numbers[fit.labels],
            collapsed=sorted(int(numbers[component]) for component in fit.collapsed),
        )

    def _start_cost(self, k: int, selection: Selection) -> Cost:
        cost = Cost(memory=column_scales_bytes(selection.n_rows, selection.n_columns))
        if self.init != "kmeans":
            return cost
        n_copied = 0 if self.covariance == "spherical" else selection.share(self.shards).n_rows
        held = kmeans_starts_bytes(n_copied, selection.n_columns, k, self.n_init or 1)
        return cost + Cost(memory=held) + refining_cost(selection, k)

    def _em_cost(
        self, k: int, selection: Selection, passes: int, shards: int, *, probabilities: bool
    ) -> Cost:
        cost = lloyd_cost(selection, k, passes, shards=shards)
        if not is_diagonal(self.covariance):
            width = selection.n_columns
            cost += Cost(memory=(27 + 3 * shards) * 8 * k * width**2, work=cost.work * width)
        if probabilities:
            held = 8 * k * selection.share(shards).n_entries
            cost += Cost(
                memory=held if selection.rows is None else 2 * held, disk=8 * k * selection.n_entries
            )
        return cost


def _spread(probabilities: Array | None, run: Run) -> Array:
    """As a per-row array. Those that shards hold pass into the file a block at a time."""
    assert probabilities is not None
    if not isinstance(run.data, ShardedMatrix):
        return run.selection.spread(probabilities, np.nan)
    shape = run.selection.n_entries, probabilities.shape[1]
    stored, rows = (
        npy.allocate(run.folder / "probabilities.npy", shape, probabilities.dtype),
        run.selection.rows,
    )
    if rows is not None:
        stored.fill(np.nan)
    for block in row_blocks(probabilities, _FETCHED_CELLS):
        run.progress("write", block.start / len(probabilities))
        stored[block if rows is None else rows[block]] = probabilities[block]
    return stored
