"""Completing a recipe for its dataset, and refusing the combinations of fields that make no sense."""

from typing import Any

from gpu_kernels import InputError
from service.core.problems import counted, listed
from service.datasets.stored import StoredDataset
from service.preparation.columns import default_columns, require_columns
from service.preparation.recipe import MIXED_METRICS, ArcsinhSpec, ColumnType, Recipe, step_fields

_FOR_TABLES = (*step_fields("centers", "columns", "scaling", "transpose"), "weights")


def defaults_for(dataset: StoredDataset, recipe: Recipe) -> dict[str, Any]:
    """The fields whose defaults depend on the dataset or the metric."""
    stated = recipe.model_fields_set
    require_columns(dataset, recipe.reserved_columns)
    if not dataset.storage.has_coordinates:
        needless = [
            name for name in _FOR_TABLES if getattr(recipe, name) != Recipe.model_fields[name].default
        ]
        if needless := needless + ["metric"] * ("metric" in stated and recipe.metric is not None):
            message = f"A dataset of distances is used as it is. Leave out {listed(needless)}."
            raise InputError("distances_given", message)
        return {"metric": None}
    require_columns(dataset, [*(recipe.columns or ()), *(recipe.types or ())])
    columns = recipe.columns or default_columns(dataset, recipe)
    if not columns:
        message = "The dataset has no numeric features. Its notes may say why. For text, use `metric: gower`."
        raise InputError("no_features", message)
    types: dict[str, ColumnType] = {}
    for name in columns:
        if stated_type := (recipe.types or {}).get(name):
            types[name] = stated_type
        elif dataset.by_name[name]["type"] != "interval":
            types[name] = "nominal"
    defaults = {"columns": columns, "types": types or None, "metric": recipe.metric or "euclidean"}
    return defaults | (
        {"missing": "pairwise"} if recipe.metric == "gower" and "missing" not in stated else {}
    )


def require_sense(recipe: Recipe) -> None:
    """For a completed recipe."""
    if (columns := recipe.columns) is None:
        return
    if both := [name for name in recipe.reserved_columns if name in columns]:
        message = f"Column {listed(both)} holds the classes or labels, so it cannot be among `columns` too."
        raise InputError("class_as_feature", message)
    cofactors = recipe.transform.arcsinh if isinstance(recipe.transform, ArcsinhSpec) else None
    if isinstance(cofactors, list) and len(cofactors) != len(columns):
        counts = f"{counted(len(cofactors), 'cofactor')} for {counted(len(columns), 'column')}"
        raise InputError("invalid_transform", f"`arcsinh` has {counts}.")
    nominal = recipe.nominal_columns()
    if nominal and recipe.metric not in (*MIXED_METRICS, "hamming"):
        raise InputError(
            "not_numeric",
            f"Column {listed(nominal)} is nominal, and {recipe.metric} needs numbers. Leave it out of "
            "`columns`, make it ordinal or binary in `types`, or use the metric gower, minkovdm or hamming "
            "with an algorithm such as kmedoids or hierarchical.",
        )
    mixes_columns = recipe.transpose or (recipe.standardize != "none" and recipe.standardize_axis == "rows")
    if mixes_columns and (nominal or recipe.metric in MIXED_METRICS):
        raise InputError(
            "mixed_columns",
            "`transpose` and `standardize_axis: rows` compare one column with another, which nominal "
            "columns, gower and minkovdm do not allow. Use numeric columns and another metric.",
        )
    if recipe.missing == "pairwise" and recipe.metric != "gower":
        message = (
            f"`missing: pairwise` needs `metric: gower`. Under {recipe.metric}, use drop, mean or median."
        )
        raise InputError("needs_gower", message)
    if recipe.weights is not None:
        _require_weights(recipe, columns)


def _require_weights(recipe: Recipe, columns: list[str]) -> None:
    if recipe.metric != "gower":
        raise InputError("needs_gower", f"`weights` apply to `metric: gower`, not to {recipe.metric}.")
    if isinstance(recipe.weights, dict) and (unused := sorted(set(recipe.weights) - set(columns))):
        raise InputError("invalid_weights", f"`weights` names {listed(unused)}, which the job does not use.")
    weights = recipe.column_weights()
    if len(weights) != len(columns) or not any(weights):
        message = f"`weights` needs one for each of {listed(columns)}, and at least one above 0."
        raise InputError("invalid_weights", message)
