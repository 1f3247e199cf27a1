"""What a job takes from an earlier one: each step of the preparation that it does not state itself."""

from typing import Any, cast

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.common import Array
from service.core.problems import listed
from service.preparation.recipe import ArcsinhSpec, Recipe, Statistics, Transform, step_fields


def inherited_fields(
    child: Recipe, parent: Recipe, metric: str | None, names: dict[str, str]
) -> dict[str, Any]:
    """`names` maps the parent's columns to the child's, and `metric` is the one that the parent passes on."""
    stated = child.model_fields_set
    fields = {name: getattr(parent, name) for name in step_fields("missing", "scaling", "transpose")}
    if "transform" not in stated:
        fields["transform"] = _transform_for(child, parent, names)
    if "metric" in stated:
        metric = child.metric
    fields |= {"metric": metric, "p": parent.p if metric == parent.metric else 2.0}
    if (metric == "gower") != (parent.metric == "gower") and parent.missing in ("drop", "pairwise"):
        del fields["missing"]  # Each kind of metric has its own default.
    if metric == "gower" and parent.weights is not None:
        weights = zip(parent.columns or (), parent.column_weights(), strict=True)
        fields["weights"] = {names[name]: weight for name, weight in weights if name in names}
    types = {names[name]: kind for name, kind in (parent.types or {}).items() if name in names}
    fields = {name: value for name, value in fields.items() if name not in stated}
    return fields | {"types": types | (child.types or {})}


def inherited_statistics(
    child: Recipe, parent: Recipe, measured: Statistics, names: dict[str, str]
) -> Statistics:
    """The parent's, up to the first step that the child does differently."""
    columns = parent.columns or []
    origin = {names[name]: place for place, name in enumerate(columns) if name in names}
    if any(
        name not in origin or child.type_of(name) != parent.type_of(columns[origin[name]])
        for name in child.columns or ()
    ):
        return {}
    places = [origin[name] for name in child.columns or ()]
    kept = {"levels", "fill"} if child.missing == parent.missing else {"levels"}
    if child.transform == _transform_for(child, parent, names):
        kept.add("ranges")
        if (child.standardize, child.standardize_axis) == (parent.standardize, parent.standardize_axis):
            kept |= {"offset", "scale"}
    lists = cast(dict[str, list[Any]], measured)
    known = cast(
        Statistics, {key: [lists[key][place] for place in places] for key in sorted(kept & set(lists))}
    )
    has_same_classes = child.class_column in (None, parent.class_column)
    if "vdm" in measured and has_same_classes and places == list(range(len(columns))):
        known["vdm"] = measured["vdm"]
    return known


def row_statistics(measured: Statistics, order: Array | slice = slice(None)) -> Statistics:
    lists = cast(dict[str, list[float]], measured)
    keys = (key for key in ("row_offset", "row_scale") if key in lists)
    return cast(Statistics, {key: np.array(lists[key])[order].tolist() for key in keys})


def _transform_for(child: Recipe, parent: Recipe, names: dict[str, str]) -> Transform:
    """The parent's. A cofactor stays with its column, whichever of them the child takes, in any order."""
    if not isinstance(parent.transform, ArcsinhSpec) or not isinstance(parent.transform.arcsinh, list):
        return parent.transform
    pairs = zip(parent.columns or (), parent.transform.arcsinh, strict=True)
    cofactors = {names[name]: cofactor for name, cofactor in pairs if name in names}
    if new := [name for name in child.columns or () if name not in cofactors]:
        message = f"The earlier job has no `arcsinh` cofactor for column {listed(new)}. State a `transform`."
        raise InputError("invalid_transform", message)
    return ArcsinhSpec(arcsinh=[cofactors[name] for name in child.columns or ()])
