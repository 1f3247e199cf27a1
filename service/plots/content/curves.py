"""The figures for choosing a parameter: the sweep over k, and DBSCAN's k-distance curve."""

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.algorithms.neighbors import index_and_queries
from gpu_kernels.common import Array, no_progress
from service.core.problems import Note
from service.exports.clustered_space import MAX_CELLS, ClusteredSpace, clustered_points, distance_name
from service.exports.finished import FinishedJob
from service.exports.sampling import evenly, notes_on_sample, stratified
from service.plots.content.groups import unit_of
from service.plots.content.titles import method_of
from service.plots.schemas import Curve, KDistance, SweepFigure

_SCORES = {"silhouette": "Mean silhouette (higher is better)", "bic": "BIC (lower is better)"}
_CURVE_POINTS = 2000


def sweep_figure(job: FinishedJob, notes: list[Note]) -> SweepFigure:
    """`notes` are the job's."""
    trials = sorted(job.result["sweep"], key=lambda trial: trial["k"])
    sweep = job.spec_class.about.sweep
    objective = sweep.objective if sweep else "Objective"
    if job.spec["metric"] == "sqeuclidean":
        objective = objective.replace("Total distance", "Total squared distance")
    axes = {"objective": objective} | _SCORES
    curves = [
        Curve(name=name, axis=axis, values=[t.get(name) for t in trials]) for name, axis in axes.items()
    ]
    return SweepFigure(
        title=f"{method_of(job)}: k chosen by {job.result['chosen_by'].replace('bic', 'BIC')}",
        notes=[note for note in notes if note["code"] in ("weak_structure", "sampled_silhouette")],
        k=[trial["k"] for trial in trials],
        chosen=job.result["k"],
        curves=[curve for curve in curves if any(value is not None for value in curve.values)],
    )


def k_distance_figure(job: FinishedJob) -> KDistance:
    has_centers = bool(job.spec["centers_of"])
    n_rows = int((job.array("center_labels") >= -1).sum()) if has_centers else len(job.array("rows"))
    k = min(max(job.spec["min_samples"], 2), n_rows)
    curve = job.array("k_distances") if "k_distances" in job.array_names else _sampled_curve(job, k)
    # Steps along each axis, so that the steep end keeps its shape.
    by_height = np.searchsorted(curve, np.linspace(curve[0], curve[-1], _CURVE_POINTS // 4))
    kept = np.union1d(evenly(len(curve), _CURVE_POINTS), np.minimum(by_height, len(curve) - 1))
    unit = "centre" if has_centers else unit_of(job)
    message = f"By {distance_name(job.spec['metric'], job.spec['p'])}. Each {unit} counts itself."
    return KDistance(
        title=f"{method_of(job)}: choosing eps",
        notes=[
            Note(code="k_distance", message=message),
            *notes_on_sample("Estimated from", len(curve), n_rows),
        ],
        axes=[f"{unit.capitalize()}s, densest first", f"Radius that holds {k:,} {unit}s"],
        ranks=np.rint(kept * (n_rows - 1) / max(1, len(curve) - 1)).astype(np.int64).tolist(),
        distances=curve[kept].tolist(),
        eps=job.result["eps"],
    )


def _sampled_curve(job: FinishedJob, k: int) -> Array:
    """Beside a given eps, a large job stores no curve. Some rows are then measured against all."""
    space, rows = ClusteredSpace.of(job), job.array("rows")
    if len(rows) * space.width > MAX_CELLS and not job.spec["centers_of"]:
        message = "This job was given its eps, so it stored no curve, and it is too large to measure one now."
        raise InputError("figure_too_large", f"{message} Run dbscan without `eps`, and draw that job.")
    points = clustered_points(job, space, rows)
    queries = points.values[stratified(np.zeros(len(points.values), np.int8), _CURVE_POINTS)]
    index, loaded = index_and_queries(points.matrix, queries, points.metric)
    batches = index.nearest(k, loaded, no_progress)
    return np.sort(np.concatenate([found.distances.max(axis=1) for found in batches]))
