"""How a figure names the job that it shows."""

from service.core.problems import counted
from service.exports.finished import FinishedJob

_METHODS = {
    "kmeans": "k-means",
    "gmm": "Gaussian mixture",
    "kmedoids": "k-medoids",
    "diana": "DIANA",
    "dbscan": "DBSCAN",
    "hdbscan": "HDBSCAN",
    "lvq": "LVQ",
    "svm": "SVM",
    "knn": "Nearest neighbours",
    "cut": "Cut tree",
    "evaluate": "Given partition",
    "predict": "Prediction",
}


def method_of(job: FinishedJob) -> str:
    if linkage := job.spec.get("linkage"):
        return f"{linkage.capitalize()} linkage"
    return _METHODS.get(job.spec["algorithm"]) or str(job.spec["algorithm"]).capitalize()


def title_of(job: FinishedJob) -> str:
    n_clusters = job.result.get("n_clusters")
    return method_of(job) + ("" if n_clusters is None else f", {counted(n_clusters, 'cluster')}")
