import math
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field

from gpu_kernels import GmmFit, GmmModel, GmmOptions, GmmStart, gmm, predict_gmm
from gpu_kernels.algorithms.covariances import CovarianceType, covariance_shape, is_diagonal
from gpu_kernels.algorithms.gmm import checked_start
from gpu_kernels.algorithms.starts import StartMethod, default_n_init
from gpu_kernels.common import Array
from service.analyses import labels
from service.analyses.base import Cost, ModelSpec, Outcome, Run
from service.analyses.kmeans import lloyd_cost
from service.analyses.sources import Parent, Sources
from service.analyses.starts import Count, MaxUpdates, Restarts, StartSpec, as_array
from service.preparation.recipe import OnlyEuclidean
from service.preparation.selection import Selection
from service.problems import Note, listed


class GmmStartSpec(StartSpec):
    """A given start: `rows` or `centers`, and optionally the rest of the parameters."""

    weights: list[float] | None = None
    covariances: list[list[list[float]]] | list[list[float]] | list[float] | None = Field(
        None, description="full (k, d, d); tied (d, d); diag (k, d); spherical (k)."
    )

    def around(self, means: Array) -> GmmStart:
        return GmmStart(
            means,
            None if self.weights is None else as_array(self.weights, "weights"),
            None if self.covariances is None else as_array(self.covariances, "covariances"),
        )


class GmmSpec(ModelSpec):
    """Fit a mixture of k Gaussians by expectation-maximisation, and label each row by its likeliest."""

    needs_coordinates = True
    has_probabilities = True

    algorithm: Literal["gmm"]
    k: Count = Field(description="The number of components.")
    metric: OnlyEuclidean = "euclidean"
    covariance: CovarianceType = "full"
    init: Literal["kmeans", StartMethod] | GmmStartSpec = "kmeans"
    n_init: Restarts = None
    max_iter: MaxUpdates = 100
    tol: float = Field(1e-3, ge=0, description="On the mean log-likelihood; 0 uses all of max_iter.")
    regularization: float | None = Field(
        None, ge=0, description="Added to each variance; default: a millionth of the column's variance."
    )
    probabilities: bool = Field(False, description="Also store each row's probability of each component.")

    def complete(self, selection: Selection, sources: Sources) -> Self:
        labels.require_clusterable(self.k, selection)
        if isinstance(self.init, str):
            n_init = self.n_init or default_n_init(selection.n_rows, given_start=False)
            return self.model_copy(update={"n_init": n_init})
        start = self.init.around(self.init.check(self.k, selection))
        checked_start(start, self.covariance, self.k, selection.n_columns)
        return self.model_copy(update={"n_init": 1})

    def check_values(self, values: Array) -> None:
        if isinstance(self.init, str):
            labels.require_distinct_rows(self.k, values)

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        passes = (self.n_init or 1) * (self.max_iter + 1)
        stored = Cost(disk=8 * math.prod(covariance_shape(self.covariance, self.k, selection.n_columns)))
        fitting = self._em_cost(selection, passes, probabilities=self.probabilities)
        return fitting + stored + labels.labels_cost(self, selection)

    def advice_if_too_large(self) -> str:
        return "Use fewer rows, columns or components, `covariance: diag`, or no `probabilities`."

    def run(self, run: Run) -> Outcome:
        options = GmmOptions(
            k=self.k,
            covariance=self.covariance,
            init=self.init
            if isinstance(self.init, str)
            else self.init.around(self.init.centers_in(run.prepared)),
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            regularization=self.regularization,
            probabilities=self.probabilities,
            seed=self.seed,
        )
        fit = gmm(run.data, options, run.progress)
        if run.selection.unit == "centre" and isinstance(self.init, str):
            fit = self._reordered(fit, *labels.renumbering(run, fit.labels, self.k))
        outcome = self._labelled(run, fit.labels, fit.probabilities)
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
        labels.add_silhouette(outcome, self, run)
        return outcome

    def predict_cost(self, fitted: Parent, selection: Selection, *, probabilities: bool) -> Cost:
        return self._em_cost(selection, 1, probabilities=probabilities)

    def predict(self, fitted: Parent, run: Run, *, probabilities: bool) -> Outcome:
        model = GmmModel(self.covariance, *map(fitted.array, ("weights", "centers", "covariances")))
        posteriors = predict_gmm(run.data, model, probabilities=probabilities)
        return self._labelled(run, posteriors.labels, posteriors.probabilities)

    def _reordered(self, fit: GmmFit, order: Array, numbers: Array) -> GmmFit:
        old = fit.model
        covariances = old.covariances if self.covariance == "tied" else old.covariances[order]
        return replace(
            fit,
            model=GmmModel(self.covariance, old.weights[order], old.means[order], covariances),
            labels=numbers[fit.labels],
            probabilities=None if fit.probabilities is None else fit.probabilities[:, order],
            collapsed=sorted(int(numbers[component]) for component in fit.collapsed),
        )

    def _labelled(self, run: Run, found: Array, probabilities: Array | None) -> Outcome:
        outcome = labels.labelled(run, found, np.bincount(found, minlength=self.k))
        if probabilities is not None:
            outcome.arrays["probabilities"] = run.selection.spread(probabilities, np.nan)
        return outcome

    def _em_cost(self, selection: Selection, passes: int, *, probabilities: bool) -> Cost:
        cost = lloyd_cost(selection, self.k, passes)
        if not is_diagonal(self.covariance):
            width = selection.n_columns
            cost += Cost(memory=30 * 8 * self.k * width**2, work=cost.work * width)
        if probabilities:
            size = 8 * self.k * selection.n_entries
            cost += Cost(memory=size if selection.rows is None else 2 * size, disk=size)
        return cost
