"""How a figure names the job that it shows."""

from service.core.problems import counted
from service.exports.finished import FinishedJob


def method_of(job: FinishedJob) -> str:
    if linkage := job.spec.get("linkage"):
        return f"{linkage.capitalize()} linkage"
    return job.spec_class.about.title


def title_of(job: FinishedJob) -> str:
    n_clusters = job.result.get("n_clusters")
    return method_of(job) + ("" if n_clusters is None else f", {counted(n_clusters, 'cluster')}")
