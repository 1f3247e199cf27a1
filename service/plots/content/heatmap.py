"""The clustered heat map: a job's values, or its distances if it has none, in the order of its clusters."""

from dataclasses import replace

import numpy as np

from gpu_kernels import DistancesOptions, InputError, distances
from gpu_kernels.common import Array
from service.core.problems import Note, listed
from service.exports import colors
from service.exports.clustered_space import (
    ClusteredSpace,
    PreparedRows,
    capitalized,
    distance_name,
    places_among,
)
from service.exports.finished import FinishedJob
from service.exports.sampling import notes_on_sample, stratified
from service.plots.content.groups import notes_on_left_out, partition_of, unit_of
from service.plots.content.leaf_order import LeafOrder, labels_for, leaf_order, runs
from service.plots.content.titles import title_of
from service.plots.options import JobOptions, Scale
from service.plots.schemas import ColorBar, Heatmap, Leaves
from service.preparation.scaling import rescale_rows

_USUAL_CELLS, _MAX_CELLS = 250_000, 2_000_000
_USUAL_ROWS, _MAX_ROWS = 1000, 20_000  # At the usual size, each row gets a pixel.
_MAX_COLUMNS = 500
_KEPT_VARIANCE = 0.25  # by the means of runs of columns, or else they are not worth drawing
_MATRIX_SAMPLE_ROWS = 3000
_CLIPPED_SHARE = 0.002  # at each end, so that one wild cell does not wash out the others


def heatmap_figure(job: FinishedJob, column_job: FinishedJob | None, options: JobOptions) -> Heatmap:
    """The job's own entries run down the side, so those of a transposed job are the table's columns."""
    space = ClusteredSpace.of(job)
    is_matrix = not space.has_values or "distances" in job.spec_class.about.outputs
    if is_matrix and (column_job or options.scale not in (None, "none")):
        message = "This job's heat map shows its distances, with its own order on both axes."
        raise InputError("invalid_option", f"{message} Leave out `column_job` and `scale`.")
    cells = _USUAL_CELLS if options.leaves is None else _MAX_CELLS
    fitting = int(cells**0.5) if is_matrix else cells // min(space.width, _MAX_COLUMNS)
    wanted = _USUAL_ROWS if options.leaves is None else min(options.leaves or _MAX_ROWS, _MAX_ROWS)
    rows = leaf_order(job, min(fitting, wanted))
    if rows.n_leaves > fitting and (is_matrix or rows.n_leaves * min(space.width, _MAX_COLUMNS) > _MAX_CELLS):
        message = (
            f"A heat map has no room for {rows.n_leaves:,} clusters. Draw a job with {fitting:,} at most."
        )
        raise InputError("figure_too_large", message)

    limit = min(space.most_rows, _MATRIX_SAMPLE_ROWS) if is_matrix else space.most_rows
    points = space.read(rows.entries[stratified(rows.leaf_of_entry, limit)])
    leaf_of_point = rows.leaf_of_entry[places_among(rows.entries, points.entries)]
    if is_matrix:
        columns, values = (
            rows,
            distances(points.matrix, DistancesOptions(points.metric, against=points.values)),
        )
        leaf_of_column, label = leaf_of_point, capitalized(distance_name(space.recipe.metric, space.recipe.p))
    else:
        columns = _ordered_by(column_job, job, space) if column_job else _as_they_are(space)
        scale = options.scale or ("rows" if job.spec["metric"] in ("correlation", "spearman") else "none")
        values, leaf_of_column = _scaled(points, scale)[:, columns.entries], columns.leaf_of_entry
        label = space.label("Value") if scale == "none" else f"z-score within each {scale.removesuffix('s')}"
    by_leaf, notes = _means(values, leaf_of_point, rows.n_leaves), []
    means = _means(by_leaf.T, leaf_of_column, columns.n_leaves).T
    if not is_matrix and not column_job and _means_lose_variance(means, by_leaf):
        columns = _most_varied(by_leaf, space)
        means = by_leaf[:, columns.entries]
        message = f"Shown: the {columns.n_leaves} of {space.width:,} columns that vary most, by pattern."
        notes.append(Note(code="most_varied", message=message))

    for side, noun in ((rows, "row"), (columns, "column"))[: 1 if is_matrix else 2]:
        if side.n_leaves < len(side.entries):
            least, most = min(side.leaves.sizes), max(side.leaves.sizes)
            message = (
                f"{len(side.entries):,} {noun}s are drawn as {side.n_leaves:,}, each the mean of a "
                f"{'branch' if side.tree else 'run'} of {f'{least:,} to ' * (least < most)}{most:,}."
            )
            notes.append(Note(code="averaged", message=message))
    notes += notes_on_sample("The means come from", len(points.entries), len(rows.entries))
    notes += notes_on_left_out(job.n_entries - len(rows.entries), unit_of(job))
    if column_job:
        notes += notes_on_left_out(space.width - len(columns.entries), "column", "that `column_job` left out")
    if column_job and columns.leaves.colors:
        message = "The colours along the top are the columns' own clusters, which are not in the legend."
        notes.append(Note(code="column_clusters", message=message))
    return Heatmap(
        title=title_of(job),
        notes=notes,
        values=means.tolist(),
        color_bar=_color_bar(means, label),
        rows=rows.leaves,
        columns=columns.leaves,
        row_tree=rows.tree,
        column_tree=columns.tree,
        groups=partition_of(job, rows.entries).groups if rows.leaves.colors else [],
    )


def _as_they_are(space: ClusteredSpace) -> LeafOrder:
    leaf_of_column, firsts = runs(np.zeros(space.width, np.int64), _MAX_COLUMNS)
    sizes = np.bincount(leaf_of_column).tolist()
    labels = labels_for(
        [*space.variable_names(firsts)], sizes, "column" if space.table_rows is None else "row"
    )
    leaves = Leaves(labels=labels, sizes=sizes, clusters=[None] * len(sizes), colors=None)
    return LeafOrder(np.arange(space.width), leaf_of_column, leaves)


def _means_lose_variance(means: Array, columns: Array) -> bool:
    """Neighbours in a spectrum are alike, but the mean of a run of unrelated genes shows nothing."""
    return bool(np.nanvar(means, axis=0).mean() < _KEPT_VARIANCE * np.nanvar(columns, axis=0).mean())


def _most_varied(values: Array, space: ClusteredSpace) -> LeafOrder:
    """In the order of their angles between the first two principal components."""
    places = np.argsort(-np.nanvar(values, axis=0), kind="stable")[:_MAX_COLUMNS]
    centered = np.nan_to_num(values[:, places] - np.nanmean(values[:, places], axis=0))
    first, second = np.linalg.svd(centered, full_matrices=False).Vh[:2]
    places = places[np.argsort(np.arctan2(second, first), kind="stable")]
    ones = [1] * len(places)
    leaves = Leaves(labels=space.variable_names(places), sizes=ones, clusters=[None] * len(ones), colors=None)
    return LeafOrder(places, np.arange(len(places)), leaves)


def _ordered_by(other: FinishedJob, job: FinishedJob, space: ClusteredSpace) -> LeafOrder:
    """The other job's side, with its entries as places among this job's variables."""
    if other.dataset.id != job.dataset.id or other.is_transposed == job.is_transposed:
        raise InputError(
            "invalid_column_job",
            "`column_job` must cluster the other side of the same dataset. Run a hierarchical job on dataset "
            f"{job.dataset.id} with `transpose: {str(not job.is_transposed).lower()}`, and name that one.",
        )
    side = leaf_order(other, _MAX_COLUMNS)
    if side.n_leaves > _MAX_COLUMNS:
        message = f"`column_job` has {side.n_leaves:,} clusters, and a heat map has room for {_MAX_COLUMNS}."
        raise InputError("figure_too_large", f"{message} Name a job with fewer, or one with a tree.")
    if space.table_rows is None:
        own, theirs = np.array(space.columns, object), np.array(other.spec["columns"], object)[side.entries]
    else:
        own, theirs = space.table_rows, side.entries
    order = np.argsort(own)
    places = order[np.minimum(np.searchsorted(own[order], theirs), len(own) - 1)]
    if len(strays := theirs[own[places] != theirs]):
        message = f"`column_job` has {unit_of(other)} {listed(strays)}, which this job did not use."
        raise InputError("invalid_column_job", f"{message} Give both jobs the same `{unit_of(other)}s`.")
    return replace(side, entries=places)


def _scaled(points: PreparedRows, scale: Scale) -> Array:
    values = np.array(points.values, np.float64)
    if scale != "none":
        rescale_rows(values if scale == "rows" else values.T, "zscore")
    return values


def _means(values: Array, leaf_of_row: Array, n_leaves: int) -> Array:
    """NaN for a leaf with no rows."""
    sizes = np.bincount(leaf_of_row, minlength=n_leaves)
    means, held = np.full((n_leaves, values.shape[1]), np.nan), sizes > 0
    in_order = values[np.argsort(leaf_of_row, kind="stable")]
    means[held] = (
        np.add.reduceat(in_order, (np.cumsum(sizes) - sizes)[held], dtype=np.float64) / sizes[held, None]
    )
    return means


def _color_bar(values: Array, label: str) -> ColorBar:
    low, high = np.nanquantile(values, [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE], method="nearest")
    if low == high:
        low, high = np.nanmin(values), np.nanmax(values)
    if low < 0 < high:
        return ColorBar(label=label, low=-max(high, -low), high=max(high, -low), colors=colors.DIVERGING)
    return ColorBar(label=label, low=low, high=high, colors=colors.SEQUENTIAL)
