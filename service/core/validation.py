"""Validating requests. Errors become sentences that never echo the input, which may be huge, or NaN."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict

from service.core.problems import quoted

_MAX_SHOWN = 4
_TYPE_NAMES = ("int", "float", "str", "constrained-int", "constrained-float", "constrained-str")
_OBJECTS = {"cut": '{"k": 3}', "init": '{"rows": [0, 5, 9]}', "transform": '{"arcsinh": 5}'}
# What people bring from scikit-learn and SciPy.
_INSTEAD = {
    "k": 'A tree takes "cut": {"k": 3}',
    "n_clusters": "Use `k`, or for a tree `cut`",
    "n_components": "Use `k`",
    "n_neighbors": "Use `k`",
    "covariance_type": "Use `covariance`",
    "method": "A tree takes `linkage`",
    "random_state": "Use `seed`",
}


class RequestModel(BaseModel):
    """A body or a query, in which an unknown field is an error."""

    model_config = ConfigDict(extra="forbid")


def describe(errors: Sequence[Mapping[str, Any]]) -> str:
    messages: dict[tuple[str, ...], list[str]] = {}
    for error in errors[:100]:
        path = tuple(str(part) for part in error["loc"] if not _is_union_branch(part))
        messages.setdefault(path, []).append(_message(error))
    # Of a union's complaints, the deepest is about the branch that the user meant.
    deepest = [
        path for path in messages if not any(other[: len(path)] == path != other for other in messages)
    ]
    sentences = []
    for path in deepest[:_MAX_SHOWN]:
        message = "; or ".join(dict.fromkeys(messages[path]))
        sentences.append(f"{quoted('.'.join(path))}: {message}." if path else f"{message}.")
    return " ".join(sentences)


def _is_union_branch(part: str | int) -> bool:
    return isinstance(part, str) and ("[" in part or part in _TYPE_NAMES or part.endswith("Spec"))


def _message(error: Mapping[str, Any]) -> str:
    field = next((part for part in reversed(error["loc"]) if not _is_union_branch(part)), "")
    match error["type"]:
        case "extra_forbidden":
            return "no such field or option here" + (f". {_INSTEAD[field]}" if field in _INSTEAD else "")
        case "model_attributes_type" | "model_type" if field in _OBJECTS:
            return f"Input should be an object, such as {_OBJECTS[field]}"
        case "union_tag_invalid":
            context = error["ctx"]
            return f"{context['discriminator']} must be one of {context['expected_tags']}"
        case "union_tag_not_found":
            return f"{error['ctx']['discriminator']} is required"
        case "json_invalid":
            return f"The body is not valid JSON: {error['ctx']['error']}"
    if isinstance(error.get("input"), bytes):
        return "Send the body as JSON, with Content-Type: application/json (curl --json does)"
    return str(error["msg"]).removeprefix("Value error, ")
