from typing import Annotated, Literal, Self, get_args

import numpy as np
from pydantic import Field, field_validator

from gpu_kernels import InputError, KMeansModel, KMeansOptions, kmeans, predict_kmeans
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.kmeans import KMeansMetric, refining_rows
from gpu_kernels.algorithms.starts import StartMethod
from gpu_kernels.common import Array, padding_bytes
from gpu_kernels.row_transforms import undefined_rows
from service.analyses import labels, sweep
from service.analyses.about import JOB_ID, About, Sweep
from service.analyses.base import Outcome, Run
from service.analyses.partitions import ShardableSpec
from service.analyses.sources import Parent, Sources
from service.analyses.starts import MaxUpdates, StartSpec
from service.core.problems import listed
from service.preparation.recipe import MetricSpelling, respelled
from service.preparation.selection import Selection

# Twice what the backend allows its bounds on a table of any size, which leaves room for the threads' scratch.
_BOUNDS_BYTES = 256 << 20
_REFINING_PASSES = 150  # About five rounds.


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

    def default_restarts(self, selection: Selection) -> int | None:
        assert isinstance(self.init, str)
        shape = selection.n_rows, selection.n_columns
        counts = {self._options(k, self.init).n_runs(*shape) for k in sweep.values_of(self.k)}
        return counts.pop() if len(counts) == 1 else None  # Then each k of a sweep takes its own.

    def check_start(self, k: int, selection: Selection) -> None:
        assert isinstance(self.init, StartSpec)
        centers = self.init.check(k, selection)
        if self.init.centers and (undefined := undefined_rows(centers, self.distance.row_transform)).any():
            raise InputError(
                "invalid_init", f"{self.metric} is undefined for start centre {undefined.argmax()}."
            )

    def check_values(self, values: Array) -> None:
        if self.metric == "hamming" and len(strays := values[(values != 0) & (values != 1)]):
            message = f"hamming k-means needs values of 0 and 1, not {strays[0]:g}. Use cityblock."
            raise InputError("not_binary", message)
        super().check_values(values)

    def fit_cost(self, k: int, selection: Selection) -> Cost:
        passes = (self.n_init or 1) * (self.max_iter + 1)
        medians = Cost(memory=4 * selection.n_cells * (self.metric == "cityblock"))
        cost = lloyd_cost(selection, k, passes, self.shards) + medians
        is_refined = isinstance(self.init, str) and self._options(k, self.init).is_refined
        return cost + refining_cost(selection, k) if is_refined else cost

    def fit(self, k: int, run: Run) -> Outcome:
        init = self.init if isinstance(self.init, str) else self.init.centers_in(run.prepared)
        fit = kmeans(run.data, self._options(k, init), run.progress)
        given_start = not isinstance(init, str)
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
        return lloyd_cost(selection, fitted.n_clusters, 1)

    def predict(self, fitted: Parent, run: Run, *, probabilities: bool) -> Outcome:
        model = KMeansModel(self._metric, fitted.array("centers"), np.array(fitted.model["tie_order"]))
        found = predict_kmeans(run.data, model)
        return labels.labelled(run, found, np.bincount(found, minlength=fitted.n_clusters))

    def _options(self, k: int, init: StartMethod | Array) -> KMeansOptions:
        return KMeansOptions(
            k, self._metric, init, self.n_init, self.max_iter, self.tol, self.seed, self.refine
        )

    @property
    def _metric(self) -> KMeansMetric:
        assert self.metric != "euclidean" and self.metric != "manhattan"  # noqa: PT018
        return self.metric


def lloyd_cost(selection: Selection, k: int, passes: int, shards: int = 1) -> Cost:
    """The backend's tiles and bounds, and its state per row and per centre."""
    center_cells, share = k * selection.n_columns, selection.share(shards)
    tiles, itemsize = 4 * share.n_cells, selection.dtype.itemsize
    bounds = min(tiles, max(_BOUNDS_BYTES, share.n_cells * itemsize // 4))
    memory = tiles + bounds + 64 * share.n_rows + (200 + 48 * (shards - 1)) * center_cells
    memory += padding_bytes(selection.n_columns)
    return Cost(memory, disk=8 * center_cells, work=passes * selection.n_cells * k, steps=passes)


def refining_cost(selection: Selection, k: int) -> Cost:
    """Beyond `lloyd_cost`: a sample of the rows, k more centres, and each row's label, cost and draw."""
    n_rows, center_cells = refining_rows(selection.n_rows, k), k * selection.n_columns
    sample_bytes = (n_rows < selection.n_rows) * n_rows * selection.n_columns * (selection.dtype.itemsize + 8)
    memory = sample_bytes + 32 * selection.n_rows + 200 * center_cells
    return Cost(memory, work=_REFINING_PASSES * n_rows * center_cells, steps=_REFINING_PASSES)
