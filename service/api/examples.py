"""The examples in the OpenAPI document. A test runs them all, with real ids for these two."""

from typing import Any

from fastapi.openapi.models import Example

DATASET_ID = "DATASET_ID"
JOB_ID = "JOB_ID"

_TABLE = {
    "name": "six points",
    "columns": ["name", "x", "y"],
    "rows": [
        ["a", 1.0, 1.2],
        ["b", 1.4, 0.8],
        ["c", 0.9, 0.7],
        ["d", 5.1, 4.9],
        ["e", 4.6, 5.3],
        ["f", 5.4, 5.5],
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
    "distances": {
        "summary": "City-block distances",
        "value": {"dataset": DATASET_ID, "algorithm": "distances", "metric": "cityblock"},
    },
    "predict": {
        "summary": "Place rows in a fitted job's clusters",
        "value": {"dataset": DATASET_ID, "algorithm": "predict", "job": JOB_ID},
    },
}
