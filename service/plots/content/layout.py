"""Where a scatter plot puts each row: by chosen columns, by all of them, or by a projection."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.common import Array
from gpu_kernels.row_transforms import RowTransform, transform_rows
from service.core.problems import Note, counted, listed, quoted
from service.datasets.stored import NumericColumns, StoredDataset
from service.exports.clustered_space import ClusteredSpace, PreparedRows, distance_name
from service.plots.content.projection import LANDMARKS, LinearMap, principal_components, principal_coordinates
from service.preparation.columns import require_columns

_DOMINANT_LOADING = 0.95
_ROW_TRANSFORMS = {
    RowTransform.UNIT: "each row scaled to length 1",
    RowTransform.CENTERED_UNIT: "each row centred and scaled to length 1",
    RowTransform.RANKED_UNIT: "each row's ranks, centred and scaled to length 1",
    RowTransform.ZSCORE: "as z-scores",
    RowTransform.WHITE: "whitened",
}


@dataclass(frozen=True)
class ScatterLayout:
    projection: Literal["columns", "principal_components", "principal_coordinates"]
    axes: list[str]
    coordinates: Array  # a row for each point, with NaN for a gap
    linear: LinearMap | None = None  # takes centres to the axes, if they have a place there
    row_transform: RowTransform = RowTransform.NONE  # what precedes `linear`
    notes: list[Note] = field(default_factory=list)


def by_columns(space: ClusteredSpace, points: PreparedRows, names: list[str]) -> ScatterLayout:
    """A column that was clustered is shown as it was prepared, and any other as it was uploaded."""
    if space.table_rows is not None:
        message = (
            "This job's points are the table's columns, so no column can be an axis. Leave out `x` and `y`."
        )
        raise InputError("invalid_option", message)
    prepared = space.columns if space.has_values else []
    coordinates = [
        points.values[:, prepared.index(name)]
        if name in prepared
        else numbers(space.dataset, name, points.entries)
        for name in names
    ]
    axes = [space.label(name) if name in prepared else name for name in names]
    linear = _picking(space, [prepared.index(name) for name in names]) if {*names} <= {*prepared} else None
    return ScatterLayout("columns", axes, np.column_stack(coordinates).astype(np.float64), linear)


def by_default(
    space: ClusteredSpace, points: PreparedRows, groups: Array, weights: Array, n_axes: int
) -> ScatterLayout:
    if not space.has_geometry:
        return _by_distances(space, points, groups, n_axes)
    if space.width > n_axes:
        return _by_components(space, points, weights, n_axes)
    if n_axes == 3 and space.width < 3:
        message = f"scatter3d needs three dimensions, and there are {space.width}. Use scatter."
        raise InputError("no_such_figure", message)
    places = np.arange(space.width)
    axes, values = (
        [space.label(name) for name in space.variable_names(places)],
        points.values.astype(np.float64),
    )
    if space.width == 1:
        axes.append("Row number" if space.table_rows is None else "Column number")
        values = np.column_stack([values, points.entries])
    return ScatterLayout("columns", axes, values, _picking(space, places.tolist()))


def numbers(dataset: StoredDataset, name: str, rows: Array) -> Array:
    require_columns(dataset, [name])
    if dataset.by_name[name]["type"] != "interval":
        advice = f"Give it as `color`, and choose among {listed(dataset.feature_names) or 'numeric columns'}."
        raise InputError(
            "not_numeric", f"Column {quoted(name)} holds text, so it cannot be an axis. {advice}"
        )
    values = np.concatenate([NumericColumns(dataset, [name]).take(block) for block in _blocks(dataset, rows)])
    return np.where(np.isfinite(values), values, np.nan)[:, 0].astype(np.float64)


def _blocks(dataset: StoredDataset, rows: Array) -> list[Array]:
    """Rows are read whole before a column is chosen."""
    return np.array_split(rows, 1 + (len(rows) * len(dataset.feature_names) >> 22))


def _picking(space: ClusteredSpace, places: list[int]) -> LinearMap:
    directions = np.zeros((space.width, len(places)))
    directions[places, np.arange(len(places))] = 1
    return LinearMap(np.zeros(space.width), directions)


def _by_components(space: ClusteredSpace, points: PreparedRows, weights: Array, n_axes: int) -> ScatterLayout:
    row_transform = points.metric.row_transform
    values = transform_rows(points.values, row_transform, np.float64, basis=points.values)
    linear, shares = principal_components(values, weights, n_axes)
    columns = counted(space.width, "column" if space.table_rows is None else "row")
    steps = f", {_ROW_TRANSFORMS[row_transform]}" if row_transform in _ROW_TRANSFORMS else ""
    message = (
        f"Principal components of {space.label(columns)}{steps}, "
        f"holding {_percent(shares.sum())} of the variance."
    )
    notes = [Note(code="principal_components", message=message)]
    loadings = np.abs(linear.directions[:, 0])
    is_raw = not space.recipe.is_scaled and row_transform is RowTransform.NONE
    if is_raw and loadings.max() > _DOMINANT_LOADING and shares[0] > _DOMINANT_LOADING:
        (name,) = space.variable_names(np.array([loadings.argmax()]))
        notes.append(Note(code="dominant_column", message=f"PC 1 is mostly {name}: nothing is standardised."))
    return ScatterLayout(
        "principal_components", _axes("PC", shares), linear(values), linear, row_transform, notes
    )


def _by_distances(space: ClusteredSpace, points: PreparedRows, groups: Array, n_axes: int) -> ScatterLayout:
    coordinates, shares = principal_coordinates(points, groups, n_axes)
    landmarks = f", from up to {LANDMARKS:,} landmark rows" if len(coordinates) > LANDMARKS else ""
    name = distance_name(space.recipe.metric, space.recipe.p)
    message = f"Principal coordinates (classical scaling) of the {name}s{landmarks}."
    notes = [Note(code="principal_coordinates", message=message)]
    return ScatterLayout("principal_coordinates", _axes("PCo", shares), coordinates, notes=notes)


def _percent(share: float) -> str:
    """Never rounded to all or nothing."""
    return "< 0.1%" if 0 < share < 0.0005 else "> 99.9%" if 0.9995 < share < 1 - 1e-9 else f"{share:.1%}"


def _axes(prefix: str, shares: Array) -> list[str]:
    return [f"{prefix} {number} ({_percent(share)})" for number, share in enumerate(shares, 1)]
