"""The examples in the OpenAPI document. A test runs them all, with real ids for these two."""

from typing import Any

from fastapi.openapi.models import Example

DATASET_ID = "DATASET_ID"
JOB_ID = "JOB_ID"

_TABLE = {
    "name": "six points",
    "columns": ["name", "x", "y", "group"],
    "rows": [
        ["a", 1.0, 1.2, "low"],
        ["b", 1.4, 0.8, "low"],
        ["c", 0.9, 0.7, "low"],
        ["d", 5.1, 4.9, "high"],
        ["e", 4.6, 5.3, "high"],
        ["f", 5.4, 5.5, "high"],
    ],
}
_FILE = {"type": "string", "format": "binary"}

UPLOAD_BODY: dict[str, Any] = {
    "required": True,
    "content": {
        "application/json": {
            "schema": {
                "type": "object",
                "required": ["rows"],
                "properties": {
                    "name": {"type": "string"},
                    "columns": {"type": "array", "items": {"type": "string"}},
                    "rows": {"type": "array", "items": {"type": "array", "items": {}}},
                },
            },
            "examples": {"table": {"summary": "A small table", "value": _TABLE}},
        },
        "multipart/form-data": {
            "schema": {"type": "object", "required": ["file"], "properties": {"file": _FILE}}
        },
        "application/octet-stream": {"schema": _FILE},
    },
}


def _job(summary: str, algorithm: str, **fields: Any) -> Example:
    return {"summary": summary, "value": {"dataset": DATASET_ID, "algorithm": algorithm, **fields}}


JOBS: dict[str, Example] = {
    "kmeans": {
        "summary": "k-means on z-scores",
        "value": {"dataset": DATASET_ID, "algorithm": "kmeans", "k": 2, "standardize": "zscore"},
    },
    "kmeans_from_rows": {
        "summary": "k-means from two named rows",
        "value": {"dataset": DATASET_ID, "algorithm": "kmeans", "k": 2, "init": {"rows": ["a", "d"]}},
    },
    "gmm": {
        "summary": "A Gaussian mixture, with probabilities",
        "value": {
            "dataset": DATASET_ID,
            "algorithm": "gmm",
            "k": 2,
            "covariance": "diag",
            "probabilities": True,
        },
    },
    "kmedoids": _job("k-medoids under Gower's dissimilarity", "kmedoids", k=2, metric="gower"),
    "dbscan": _job("DBSCAN, with a suggested eps", "dbscan", min_samples=3),
    "hdbscan": _job("HDBSCAN", "hdbscan", min_cluster_size=3),
    "hierarchical": _job("A Ward tree, cut in two", "hierarchical", cut={"k": 2}),
    "cut": _job("Cut a stored tree again", "cut", job=JOB_ID, cut={"k": 3}),
    "diana": _job("A divisive tree, cut at a height", "diana", cut={"height": 2}),
    "clusterdata": _job("MATLAB's clusterdata(X, 2)", "clusterdata", cutoff=2),
    "lvq": _job("One prototype for each class", "lvq", class_column="group"),
    "knn": _job("Three nearest neighbours", "knn", class_column="group", k=3),
    "svm": _job("A linear SVM", "svm", class_column="group", kernel="linear"),
    "evaluate": _job("Score a job against known classes", "evaluate", job=JOB_ID, class_column="group"),
    "split": _job("Split one cluster further", "kmeans", k=2, rows={"job": JOB_ID, "cluster": 0}),
    "merge": _job("A tree on a job's centres", "hierarchical", centers_of=JOB_ID),
    "distances": {
        "summary": "City-block distances",
        "value": {"dataset": DATASET_ID, "algorithm": "distances", "metric": "cityblock"},
    },
    "predict": {
        "summary": "Place rows in a fitted job's clusters",
        "value": {"dataset": DATASET_ID, "algorithm": "predict", "job": JOB_ID},
    },
}
