"""The examples in the OpenAPI document. A test runs them all, with real ids for these two."""

from typing import Any

from fastapi.openapi.models import Example

from service.analyses import SPECS, about

DATASET_ID = "DATASET_ID"
JOB_ID = about.JOB_ID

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

JOBS: dict[str, Example] = {
    f"{name}_{number}": {"summary": summary, "value": {"dataset": DATASET_ID, "algorithm": name, **fields}}
    for name, spec in SPECS.items()
    for number, (summary, fields) in enumerate(spec.about.examples.items(), 1)
}
