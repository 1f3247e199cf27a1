"""The scatter plot of a job or a bare dataset, in two or three dimensions."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.common import Array
from gpu_kernels.matrix import MAX_MAGNITUDE
from gpu_kernels.row_transforms import transform_rows
from service.core.problems import Note
from service.datasets.stored import StoredDataset
from service.exports import colors
from service.exports.clustered_space import ClusteredSpace, PreparedRows, places_among
from service.exports.finished import FinishedJob, names_at
from service.exports.sampling import notes_on_sample, rows_represented, stratified, thinned
from service.plots.content import groups as grouping
from service.plots.content.groups import Partition
from service.plots.content.layout import ScatterLayout, by_columns, by_default, numbers
from service.plots.content.titles import title_of
from service.plots.options import DEFAULT_POINTS, DatasetOptions, ScatterOptions
from service.plots.schemas import Center, ColorBar, Ellipse, Scatter, ScatterKind
from service.preparation import rules
from service.preparation.columns import Levels, read_levels, require_columns
from service.preparation.recipe import Recipe
from service.preparation.selection import select

_N_AXES = {"scatter": 2, "scatter3d": 3}
_MOST_NUMERIC_LEVELS = 20  # A column of so few whole numbers holds classes.
_MAX_ELLIPSES = 200
_MAX_ELONGATION = 4  # Past this, equal scales would flatten the points into a line.
_RADII = {2: 2.4477, 3: 2.7955}  # The roots of the 95% quantiles of χ².
_TURN = np.linspace(0, 2 * np.pi, 73)


@dataclass(frozen=True)
class _Drawn:
    figure: Scatter
    layout: ScatterLayout
    points: PreparedRows


def job_scatter(job: FinishedJob, kind: ScatterKind, options: ScatterOptions) -> Scatter:
    if job.is_transposed and options.color is not None:
        message = (
            "This job's points are the table's columns, so no column can colour them. Leave out `color`."
        )
        raise InputError("invalid_option", message)
    entries = grouping.used_entries(job)
    has_medoids = "medoid_rows" in job.array_names and not job.spec["centers_of"]
    medoids = job.array("medoid_rows") if has_medoids else entries[:0]
    drawn = _scatter(
        ClusteredSpace.of(job), entries, grouping.partition_of(job, entries), medoids, kind, options
    )
    figure = drawn.figure
    figure.title = title_of(job)
    figure.names = None if job.names is None else names_at(job.names, np.array(figure.rows))
    if options.color is None:
        figure.centers = _medoids(drawn, medoids) if has_medoids else _centers(job, drawn)
        figure.ellipses = _ellipses(job, drawn)
    if figure.ellipses:
        figure.notes.append(Note(code="ellipses", message="Ellipses hold 95% of each component."))
    figure.notes += grouping.notes_on_left_out(job.n_entries - len(entries), grouping.unit_of(job))
    return figure


def dataset_scatter(dataset: StoredDataset, name: str, kind: ScatterKind, options: DatasetOptions) -> Scatter:
    chosen = list(dict.fromkeys(options.chosen_columns(_N_AXES[kind])))
    for column in chosen:
        numbers(dataset, column, np.arange(1))
    if dataset.storage.has_coordinates and not (chosen or dataset.feature_names):
        message = (
            "The dataset has no numeric features to draw. Cluster it with `metric: gower`, and draw that job."
        )
        raise InputError("no_features", message)
    # A column of numbered classes would otherwise separate its own colours.
    features = [column for column in dataset.feature_names if column != options.color]
    if len(features) < _N_AXES[kind] or _levels_of(dataset, options.color) is None:
        features = dataset.feature_names
    recipe = Recipe.model_validate(
        {"columns": chosen or features or None, "standardize": options.standardize or "none"}
    )
    recipe = recipe.model_copy(update=rules.defaults_for(dataset, recipe))
    rows = select(dataset, recipe, None, {}).row_numbers()
    figure = _scatter(
        ClusteredSpace(dataset, recipe, {}), rows, grouping.undivided(len(rows)), rows[:0], kind, options
    ).figure
    figure.title, names = name, dataset.row_names()
    figure.names = None if names is None else names_at(names, np.array(figure.rows))
    figure.notes += grouping.notes_on_left_out(dataset.n_rows - len(rows), "row", "with missing cells")
    return figure


def _scatter(
    space: ClusteredSpace,
    entries: Array,
    partition: Partition,
    needed: Array,
    kind: ScatterKind,
    options: ScatterOptions,
) -> _Drawn:
    """`needed` are entries that no sample may leave out."""
    n_axes, limit = _N_AXES[kind], options.points or DEFAULT_POINTS
    chosen = options.chosen_columns(n_axes)
    if options.color is not None and (levels := _levels_of(space.dataset, options.color)):
        partition = grouping.by_level(options.color, levels._replace(codes=levels.codes[entries]))
    elif options.color is not None:
        partition = grouping.undivided(len(entries))

    most_rows = space.most_rows if chosen or space.has_geometry else min(space.most_rows, limit)
    sample = entries[stratified(partition.places, most_rows)]
    points = space.read(np.union1d(sample, needed) if len(sample) < len(entries) else sample)
    read = places_among(entries, points.entries)
    groups = partition.places[read]
    if max(points.values.max(), -points.values.min()) > np.float64(MAX_MAGNITUDE):
        raise InputError("out_of_range", f"A value is past the limit of {MAX_MAGNITUDE:g}. Rescale the data.")
    if chosen:
        layout = by_columns(space, points, chosen)
    else:
        layout = by_default(space, points, groups, rows_represented(partition.places, read), n_axes)

    placed = np.flatnonzero(np.isfinite(layout.coordinates).all(axis=1))
    if not len(placed):
        raise InputError("no_rows", "No row has a value in all of those columns. Choose others.")
    shown = placed[thinned(layout.coordinates[placed], groups[placed], limit)]
    notes = layout.notes + grouping.notes_on_left_out(
        len(read) - len(placed), "row", "with no value on an axis"
    )
    n_rows = len(entries) - (len(read) - len(placed))
    notes += notes_on_sample("Drawn from", len(shown), n_rows, ", which favours small groups and outliers")
    if not chosen:
        notes += notes_on_sample("The axes and the outlying rows come from", len(sample), len(entries))
    spans = np.ptp(layout.coordinates[shown], axis=0)
    figure = Scatter(
        kind=kind,
        title="",
        notes=notes,
        projection=layout.projection,
        axes=layout.axes,
        equal_scales=layout.projection != "columns"
        and bool(0 < spans.max() <= _MAX_ELONGATION * spans.min()),
        n_rows=n_rows,
        points=layout.coordinates[shown].T.tolist(),
        rows=points.entries[shown].tolist(),
        names=None,
        legend=partition.legend,
        groups=partition.groups,
        point_groups=groups[shown].tolist(),
        color_bar=None,
        point_values=None,
        centers=[],
        ellipses=[],
    )
    if options.color is not None and partition.legend is None:
        values = numbers(space.dataset, options.color, points.entries[shown])
        low, high = np.nan_to_num([np.fmin.reduce(values), np.fmax.reduce(values)])
        figure.color_bar = ColorBar(label=options.color, low=low, high=high, colors=colors.SEQUENTIAL)
        figure.point_values = values.tolist()
    return _Drawn(figure, layout, points)


def _levels_of(dataset: StoredDataset, name: str | None) -> Levels | None:
    """None for a measurement."""
    if name is None:
        return None
    require_columns(dataset, [name])
    if dataset.by_name[name]["type"] == "interval":
        distinct = np.unique(numbers(dataset, name, np.arange(dataset.n_rows)))
        distinct = distinct[~np.isnan(distinct)]
        if len(distinct) > _MOST_NUMERIC_LEVELS or (distinct % 1).any():
            return None
    return read_levels(dataset, name)


def _clusters(figure: Scatter) -> list[tuple[int, int]]:
    """Each cluster's place among the groups, and its label."""
    labels = (group.cluster for group in figure.groups)
    return [(place, label) for place, label in enumerate(labels) if label is not None and label >= 0]


def _medoids(drawn: _Drawn, medoids: Array) -> list[Center]:
    at = drawn.layout.coordinates[np.searchsorted(drawn.points.entries, medoids)]
    clusters = [(place, label) for place, label in _clusters(drawn.figure) if np.isfinite(at[label]).all()]
    return [Center(group=place, at=at[label].tolist()) for place, label in clusters]


def _centers(job: FinishedJob, drawn: _Drawn) -> list[Center]:
    figure, layout, points = drawn.figure, drawn.layout, drawn.points
    if "centers" not in job.array_names or layout.linear is None:
        return []
    centers = job.array("centers")
    if not job.spec_class.has_metric_centers:
        centers = transform_rows(centers, layout.row_transform, np.float64, basis=points.values)
    elif layout.row_transform is not points.metric.row_transform:
        return []  # They are means of normalised rows, and the axes show the rows themselves.
    at = layout.linear(centers)
    if at.shape[1] == 1:  # The other axis counts rows.
        rows = grouping.used_entries(job)
        labels = job.array("labels")[rows]
        at = np.column_stack([at, np.bincount(labels, rows, len(at)) / np.maximum(1, job.result["sizes"])])
    return [Center(group=place, at=at[label].tolist()) for place, label in _clusters(figure)]


def _ellipses(job: FinishedJob, drawn: _Drawn) -> list[Ellipse]:
    linear, figure = drawn.layout.linear, drawn.figure
    if "covariances" not in job.array_names or linear is None or len(figure.centers) > _MAX_ELLIPSES:
        return []
    directions, covariances, ellipses = linear.directions, job.array("covariances"), []
    for center, (_, label) in zip(figure.centers, _clusters(figure), strict=True):
        own = covariances if job.spec["covariance"] == "tied" else covariances[label]
        projected = (directions.T @ own if np.ndim(own) == 2 else directions.T * own) @ directions
        variances, axes = np.linalg.eigh(projected)
        for first, second in combinations((axes * np.sqrt(np.maximum(variances, 0))).T, 2):
            ring = _RADII[len(axes)] * (np.outer(first, np.cos(_TURN)) + np.outer(second, np.sin(_TURN)))
            ellipses.append(Ellipse(group=center.group, line=(ring + np.array(center.at)[:, None]).tolist()))
    return ellipses
