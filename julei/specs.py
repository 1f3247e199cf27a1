"""From keyword arguments to a job's request. The server alone knows the fields, and checks them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from julei.datasets import Dataset
from julei.records import as_json

if TYPE_CHECKING:
    import pandas as pd

_METRICS_FOR_MIXED_TYPES = ("gower", "minkovdm")


def job_spec(algorithm: str, dataset: Dataset | None, fields: dict[str, Any]) -> dict[str, Any]:
    if hasattr(weights := fields.get("weights", ()), "to_dict"):  # A Series goes by name, not by order.
        fields = fields | {"weights": weights.to_dict()}
    if isinstance(fields.get("columns"), str):
        fields = fields | {"columns": [fields["columns"]]}
    if dataset and isinstance(fields.get("rows"), slice):
        fields = fields | {"rows": range(dataset.n_rows)[fields["rows"]]}
    frame = dataset.frame if dataset else None
    if frame is not None:
        from julei.frames import by_label

        fields = by_label(frame, fields)
    spec: dict[str, Any] = as_json({"algorithm": algorithm, "dataset": dataset, **fields})
    if _starts_with(spec.get("rows"), bool):
        spec["rows"] = _rows_of_mask(fields["rows"], dataset)
    if dataset and _starts_with(spec.get("columns"), int):
        spec["columns"] = _columns_at(spec["columns"], dataset)
    if _starts_with(spec.get("init"), list):  # As scikit-learn takes it.
        spec["init"] = {"centers": spec["init"]}
    if frame is not None:
        _add_ordinal_types(spec, frame)
    return spec


def _starts_with(value: object, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], kind)


def _columns_at(positions: list[int], dataset: Dataset) -> list[str]:
    """By position or by a mask, as NumPy takes them."""
    try:
        return list(np.array([column["name"] for column in dataset.columns], object)[positions])
    except IndexError:
        raise ValueError(
            f"`columns` does not fit the {len(dataset.columns):,} columns of the data."
        ) from None


def _rows_of_mask(mask: Any, dataset: Dataset | None) -> list[int]:
    if dataset and len(mask) != dataset.n_rows:
        raise ValueError(f"`rows` is a mask of {len(mask):,} values, but there are {dataset.n_rows:,} rows.")
    frame = dataset.frame if dataset else None
    if frame is not None and hasattr(mask, "iloc") and not mask.index.equals(frame.index):
        raise ValueError("`rows` is a mask whose index is not the DataFrame's, in the same order.")
    return list(np.flatnonzero(np.asarray(mask, bool)).tolist())


def _add_ordinal_types(spec: dict[str, Any], frame: "pd.DataFrame") -> None:
    """An ordered categorical that the job uses is ordinal."""
    from julei.frames import ordered_levels

    if "job" in spec or "centers_of" in spec or isinstance(spec.get("rows"), dict):
        return  # The types are inherited.
    levels = ordered_levels(frame)
    used = spec.get("columns", levels if spec.get("metric") in _METRICS_FOR_MIXED_TYPES else ())
    classes = (spec.get("class_column"), spec.get("label_column"))
    if types := {name: {"ordinal": levels[name]} for name in used if name in levels and name not in classes}:
        spec["types"] = types | spec.get("types", {})
