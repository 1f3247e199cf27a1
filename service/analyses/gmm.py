from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from gpu_kernels import GmmFit, GmmModel, GmmOptions, GmmStart, gmm, predict_gmm
from gpu_kernels.algorithms.covariances import CovarianceType
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.gmm import checked_start
from gpu_kernels.algorithms.kmeans import largest_shard
from gpu_kernels.algorithms.starts import StartMethod
from gpu_kernels.common import Array, row_blocks
from gpu_kernels.sharded import ShardedMatrix
from service.analyses import labels, sweep
from service.analyses.about import About, Sweep
from service.analyses.base import Outcome, Run
from service.analyses.partitions import ShardableSpec
from service.analyses.sources import Parent, Sources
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

    def checked(self, k: int, covariance: CovarianceType, selection: Selection) -> GmmStart:
        return checked_start(self.around(self.check(k, selection)), covariance, k, selection.n_columns)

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

    def options(self, k: int, selection: Selection) -> GmmOptions:
        init = self.init if isinstance(self.init, str) else self.init.checked(k, self.covariance, selection)
        return GmmOptions(
            k,
            self.covariance,
            init,
            self.n_init,
            self.max_iter,
            self.tol,
            self.regularization,
            seed=self.seed,
        )

    def check_values(self, values: Array) -> None:
        if isinstance(self.init, str):
            super().check_values(values)

    def fit_cost(self, k: int, selection: Selection) -> Cost:
        return self.options(k, selection).cost(selection.shape, self.shards)

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        cost, k = super().cost(selection, sources), sweep.values_of(self.k)[-1]
        if not self.probabilities:
            return cost
        return cost.then(
            self._labelling_cost(k, selection, self.shards, probabilities=True) + Cost(cost.disk)
        )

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

    def fit(self, k: int, run: Run) -> GmmFit:
        options = self.options(k, run.selection)
        if isinstance(self.init, GmmStartSpec):
            options = replace(options, init=self.init.around(self.init.centers_in(run.prepared)))
        return gmm(run.data, options, run.progress)

    def report(self, fit: GmmFit, run: Run) -> Outcome:
        k = len(fit.sizes)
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
        return self._labelling_cost(fitted.n_clusters, selection, 1, probabilities=probabilities)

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

    def _labelling_cost(self, k: int, selection: Selection, shards: int, *, probabilities: bool) -> Cost:
        options = GmmOptions(k, self.covariance, probabilities=probabilities)
        stored = probabilities * k * selection.n_entries * max(4, selection.dtype.itemsize)
        is_spread = shards == 1 and (selection.rows is not None or selection.unit == "centre")
        # Rows of extreme magnitude are widened to float64, and their probabilities with them.
        disk = probabilities * k * selection.n_entries * 8
        return options.predict_cost(largest_shard(selection.shape, shards)) + Cost(is_spread * stored, disk)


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
