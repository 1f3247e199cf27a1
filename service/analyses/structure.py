"""Whether the clusters that a sweep chose are better than those of data with no clusters."""

import numpy as np

from gpu_kernels.algorithms.tendency import cluster_tendency, is_clear, splits_off_outliers
from gpu_kernels.common import Array
from service.analyses.base import JobSpec, Outcome, Run
from service.analyses.labels import labels_seen, scoring_metric
from service.core.problems import Note


def notes(spec: JobSpec, run: Run, ks: list[int], outcome: Outcome) -> list[Note]:
    metric, result = scoring_metric(spec, run), outcome.result
    chosen, silhouette = result["k"], result.get("silhouette")
    if ks == [1] or (silhouette and is_clear(silhouette, result["sizes"], metric, run.data.n_features)):
        return []
    has_outliers = splits_off_outliers(result["sizes"])
    k = chosen if chosen > 1 else ks[1]
    found = cluster_tendency(
        run.data,
        metric,
        k,
        others=ks,
        score=None if has_outliers else silhouette,
        labels=labels_seen(outcome, run),
        covariance=_pooled_covariance(spec, outcome),
        seed=spec.seed,
        progress=run.progress,
    )
    if found.has_clusters:
        if chosen > 1:
            return []
        message = (
            f"No value of k did better than one cluster, yet a sample splits into {found.k} better than data "
            "with no clusters does. Try k-means, or a mixture with `covariance: diag` or fewer columns."
        )
        return [Note(code="clusters_missed", message=message)]
    if chosen == 1:
        message = "The structure is weak: no value of k did better than one cluster."
    elif has_outliers:
        message = "The structure is weak: the clusters only split a row or two from one cloud."
    else:
        message = (
            "The structure is weak: Gaussian or uniform data of the same shape, with no clusters, splits "
            f"into {chosen} about as well (silhouette {found.reference:.2f}). So the data shows no compact "
            "clusters, and the groups may only divide one cloud."
        )
    return [Note(code="weak_structure", message=message)]


def _pooled_covariance(spec: JobSpec, outcome: Outcome) -> Array | None:
    """Of a mixture that does not depend on the columns' units. One component's would hide any clusters."""
    kind = getattr(spec, "covariance", "spherical")
    if kind == "spherical" or outcome.result["k"] == 1:
        return None
    covariances = outcome.arrays["covariances"]
    return covariances if kind == "tied" else np.average(covariances, 0, outcome.arrays["weights"])
