"""What a job takes from an earlier one: each step of the preparation that it does not state itself."""

from typing import Any, cast

from service.preparation.recipe import Recipe, Statistics

SCALING = ("transform", "standardize", "standardize_axis")


def inherited_fields(
    child: Recipe, parent: Recipe, metric: str | None, names: dict[str, str]
) -> dict[str, Any]:
    """`names` maps the parent's columns to the child's, and `metric` is the one that the parent hands on."""
    stated = child.model_fields_set
    fields = {name: getattr(parent, name) for name in ("missing", *SCALING, "transpose")}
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
    if all(getattr(child, name) == getattr(parent, name) for name in SCALING):
        kept |= {"offset", "scale"}
    if child.transform == parent.transform:
        kept.add("ranges")
    lists = cast(dict[str, list[Any]], measured)
    known = cast(
        Statistics, {key: [lists[key][place] for place in places] for key in sorted(kept & set(lists))}
    )
    has_same_classes = child.class_column in (None, parent.class_column)
    if "vdm" in measured and has_same_classes and places == list(range(len(columns))):
        known["vdm"] = measured["vdm"]
    return known
