from dataclasses import replace
from typing import Annotated, Literal, Self, get_args

import numpy as np
from pydantic import Field, field_validator

from gpu_kernels import InputError, KMeansFit, KMeansModel, KMeansOptions, kmeans, predict_kmeans
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.kmeans import KMeansMetric
from gpu_kernels.algorithms.starts import StartMethod
from gpu_kernels.common import Array
from gpu_kernels.row_transforms import undefined_rows
from service.analyses import labels
from service.analyses.about import JOB_ID, About, Sweep
from service.analyses.base import Outcome, Run
from service.analyses.partitions import ShardableSpec
from service.analyses.sources import Parent, Sources
from service.analyses.starts import MaxUpdates, StartSpec
from service.core.problems import listed
from service.preparation.recipe import MetricSpelling, respelled
from service.preparation.selection import Selection


class KMeansSpec(ShardableSpec):
    """Split the rows into k clusters, each around a centre."""

    about = About(
        title="k-means",
        purpose="Round clusters, at any size",
        inputs=("table",),
        outputs=("labels", "model"),
        sweep=Sweep("k", "Total distance to centres"),
        citations=(
            "Lloyd, S. P. (1982). Least squares quantization in PCM. IEEE Trans. Inf. Theory 28, 129-137.",
            "Arthur, D. and Vassilvitskii, S. (2007). k-means++: the advantages of careful seeding. Proc. "
            "SODA, 1027-1035.",
            "Fritzke, B. (2020). Breathing k-means. arXiv:2006.15666.",
        ),
        rank=10,
        featured=True,
        kernel_families=(),
        examples={
            "k-means on z-scores": {"k": 2, "standardize": "zscore"},
            "k-means from two named rows": {"k": 2, "init": {"rows": ["a", "d"]}},
            "Split one cluster further": {"k": 2, "rows": {"job": JOB_ID, "cluster": 0}},
        },
    )
    has_metric_centers = True
    fixed_arithmetic = "float32"  # Rows of any dtype are screened in it.

    algorithm: Literal["kmeans"]
    metric: Annotated[Literal[KMeansMetric, "euclidean", "manhattan"], respelled(euclidean="sqeuclidean")] = (
        Field("sqeuclidean", description="It also decides what a centre is: a mean, or a median.")
    )
    init: StartMethod | StartSpec = Field("kmeans++", description="How the start is drawn, or a given start.")
    refine: bool = Field(
        True, description="Repair the misplaced centres of a drawn start. Off, it is plain Lloyd's algorithm."
    )
    max_iter: MaxUpdates = 300
    tol: float = Field(1e-4, ge=0, description="On the centres' shift; 0 runs until no label changes.")

    @field_validator("metric", mode="before")
    @classmethod
    def _has_a_centre(cls, metric: object) -> object:
        if metric in get_args(MetricSpelling) and metric not in (
            *get_args(KMeansMetric),
            "euclidean",
            "manhattan",
        ):
            raise ValueError(f"k-means takes {listed(get_args(KMeansMetric))}. For {metric}, use kmedoids")
        return metric

    @property
    def score_metric(self) -> str:
        return "euclidean" if self.metric == "sqeuclidean" else self.metric

    def complete(self, selection: Selection, sources: Sources) -> Self:
        nominal = self.nominal_columns()
        if nominal := [name for name in nominal if len(selection.levels_of(name).values) > 2]:
            message = f"Column {listed(nominal)} has more than two levels, so it has no centre. Use kmedoids."
            raise InputError("not_numeric", message)
        if self.shards > 1 and self.metric in ("cityblock", "hamming"):
            message = f"A {self.metric} centre is a median, which shards cannot find from their sums."
            raise InputError("cannot_shard", f"{message} Leave out `shards`, or use another metric.")
        return super().complete(selection, sources)

    def options(self, k: int, selection: Selection) -> KMeansOptions:
        init = self.init if isinstance(self.init, str) else self._checked_centers(self.init, k, selection)
        return KMeansOptions(
            k, self._metric, init, self.n_init, self.max_iter, self.tol, self.seed, self.refine
        )

    def check_values(self, values: Array) -> None:
        if self.metric == "hamming" and len(strays := values[(values != 0) & (values != 1)]):
            message = f"hamming k-means needs values of 0 and 1, not {strays[0]:g}. Use cityblock."
            raise InputError("not_binary", message)
        super().check_values(values)

    def fit_cost(self, k: int, selection: Selection) -> Cost:
        options = self.options(k, selection)
        return _less_preparation(
            options.cost(selection.shape, self.shards), options, selection.share(self.shards)
        )

    def fit(self, k: int, run: Run) -> KMeansFit:
        options = self.options(k, run.selection)
        if isinstance(self.init, StartSpec):
            options = replace(options, init=self.init.centers_in(run.prepared))
        return kmeans(run.data, options, run.progress)

    def report(self, fit: KMeansFit, run: Run) -> Outcome:
        k, given_start = len(fit.sizes), isinstance(self.init, StartSpec)
        order, numbers = labels.renumbering(run, fit.labels, k, given_start=given_start)
        outcome = labels.labelled_by_size(run, fit.labels, fit.sizes, given_start=given_start)
        outcome.result |= {"objective": fit.objective, "n_iter": fit.n_iter, "converged": fit.converged}
        outcome.arrays["centers"] = fit.model.centers[order]
        outcome.model["tie_order"] = numbers[fit.model.tie_order].tolist()
        outcome.notes += labels.notes_on_convergence(fit.converged, self.max_iter)
        outcome.notes += labels.notes_on_dominance(self, run)
        return outcome

    def advice_if_too_large(self) -> str:
        return "Use fewer rows or columns, float32 data, or `shards` on workers of several hosts."

    def predict_cost(self, fitted: Parent, selection: Selection, *, probabilities: bool) -> Cost:
        options = KMeansOptions(fitted.n_clusters, self._metric)
        return _less_preparation(options.predict_cost(selection.shape), options, selection)

    def predict(self, fitted: Parent, run: Run, *, probabilities: bool) -> Outcome:
        model = KMeansModel(self._metric, fitted.array("centers"), np.array(fitted.model["tie_order"]))
        found = predict_kmeans(run.data, model)
        return labels.labelled(run, found, np.bincount(found, minlength=fitted.n_clusters))

    def _checked_centers(self, init: StartSpec, k: int, selection: Selection) -> Array:
        centers = init.check(k, selection)
        if init.centers and (undefined := undefined_rows(centers, self.distance.row_transform)).any():
            message = f"{self.metric} is undefined for start centre {undefined.argmax()}."
            raise InputError("invalid_init", message)
        return centers

    @property
    def _metric(self) -> KMeansMetric:
        assert self.metric != "euclidean" and self.metric != "manhattan"  # noqa: PT018
        return self.metric


def _less_preparation(cost: Cost, options: KMeansOptions, selection: Selection) -> Cost:
    """The preparation's estimate counts the transformed rows too."""
    return replace(cost, memory=cost.memory - options.transformed_bytes(selection.shape))
