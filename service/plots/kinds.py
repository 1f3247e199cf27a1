"""Which figures a job has, and why it lacks the others."""

from gpu_kernels import InputError
from service.analyses import SPECS
from service.analyses.base import algorithms_with
from service.jobs.tables import JobRecord
from service.plots.schemas import Kind

_MOST_TELLING_FIRST: tuple[Kind, ...] = (
    *("dendrogram", "scatter", "sweep", "silhouette", "heatmap", "k_distance", "scatter3d"),
)


def kinds_of(job: JobRecord) -> list[Kind]:
    job.require_success()
    return [kind for kind in _MOST_TELLING_FIRST if not _obstacle(job, kind)]


def require_kind(job: JobRecord, kind: Kind) -> None:
    job.require_success()
    if obstacle := _obstacle(job, kind):
        others = ", ".join(kinds_of(job)) or "none"
        raise InputError("no_such_figure", f"This job has no {kind} figure. {obstacle} It has: {others}.")


def _obstacle(job: JobRecord, kind: Kind) -> str | None:
    spec, result = job.spec, job.result or {}
    match kind:
        case "dendrogram" if "linkage" not in job.arrays:
            return f"That needs a tree: run {algorithms_with('tree')}."
        case "sweep" if not result.get("sweep"):
            return "That needs several values of k: give `k` as a list."
        case "k_distance" if "k_distances" not in SPECS[spec["algorithm"]].about.outputs:
            return f"That curve is for choosing eps: run {algorithms_with('k_distances')}."
        case "silhouette" if "labels" not in job.arrays:
            advice = "cut its tree with a `cut` job" if "linkage" in job.arrays else "run a clustering"
            return f"That needs clusters: {advice}."
        case "silhouette" if (n_clusters := sum(map(bool, result["sizes"]))) < 2:
            return f"That needs two clusters, and it found {n_clusters}."
        case "heatmap" if spec.get("against"):
            return "That shows the distances within one table: fetch the array `distances`."
        case "scatter3d" if spec["columns"] and len(spec["columns"]) < 3 and not spec["transpose"]:
            return "That needs three columns."
    return None
