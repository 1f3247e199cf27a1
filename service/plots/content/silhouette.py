"""The silhouette plot: every row's width, falling within each cluster."""

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.algorithms.clusters import SortedClusters
from gpu_kernels.algorithms.numbering import NOISE
from gpu_kernels.algorithms.silhouette import (
    ROWS_PER_CLUSTER,
    SAMPLE_ROWS,
    silhouette_widths,
    with_enough_of_each_cluster,
)
from gpu_kernels.common import Array, no_progress
from service.core.problems import Note, counted
from service.exports.clustered_space import ClusteredSpace, clustered_points, distance_name
from service.exports.finished import FinishedJob, names_at
from service.exports.sampling import evenly, notes_on_sample, rows_represented, stratified
from service.plots.content import groups as grouping
from service.plots.content.titles import title_of
from service.plots.schemas import Silhouette, SilhouetteBand

_BARS_PER_CLUSTER = 10  # on average, if the pairs allow
_MAX_PAIRS = 60_000**2 // 2
_MAX_BARS = 5000
_MIN_BARS = 5  # of one cluster


def silhouette_figure(job: FinishedJob) -> Silhouette:
    """It measures what the job's score does: with `centers_of`, that is the centres."""
    space, has_centers = ClusteredSpace.of(job), bool(job.spec["centers_of"])
    all_labels = job.array("center_labels" if has_centers else "labels")
    entries = np.flatnonzero(all_labels >= 0)
    labels = all_labels[entries]
    if "silhouette" in job.array_names:
        sample, widths = np.arange(len(entries)), job.array("silhouette")[entries]
    else:
        sample, widths = _measured(job, space, entries, labels)
    weights, partition = rows_represented(labels, sample), grouping.by_cluster(job, labels)
    places = partition.places[sample]
    order = np.lexsort((-widths, places))
    bands = []
    for group, members in zip(
        partition.groups, np.split(order, np.cumsum(np.bincount(places))), strict=False
    ):
        bars = members[evenly(len(members), max(_MIN_BARS, _MAX_BARS * group.size // len(entries)))]
        rows = entries[sample[bars]]
        bands.append(
            SilhouetteBand(
                **vars(group),
                mean=np.average(widths[members], weights=weights[members]),
                widths=widths[bars].tolist(),
                rows=rows.tolist(),
                names=None if job.names is None or has_centers else names_at(job.names, rows),
            )
        )
    unit = "centre" if has_centers else grouping.unit_of(job)
    notes = notes_on_sample("Estimated from", len(sample), len(entries), "; an `evaluate` job is exact")
    if has_centers:
        notes.append(
            Note(code="centers_clustered", message=f"Of the {counted(len(entries), unit)} clustered.")
        )
    notes += grouping.notes_on_left_out(int(np.count_nonzero(all_labels == NOISE)), unit, "of noise")
    notes += grouping.notes_on_left_out(int(np.count_nonzero(all_labels < NOISE)), unit)
    # The job's score has a sample of its own, and a paper should quote one estimate and not two.
    score = job.result.get("silhouette") if len(sample) < len(entries) else None
    return Silhouette(
        title=title_of(job),
        notes=notes,
        axis=f"Silhouette width, by {distance_name(space.recipe.metric, space.recipe.p)}",
        mean=np.average(widths, weights=weights) if score is None else score,
        groups=bands,
    )


def _measured(job: FinishedJob, space: ClusteredSpace, entries: Array, labels: Array) -> tuple[Array, Array]:
    """Some places among `entries`, and their widths, measured against enough rows of every cluster."""
    k, sizes = job.result["n_clusters"], np.bincount(labels)
    limit = max(min(SAMPLE_ROWS, space.most_rows), _BARS_PER_CLUSTER * k)
    n_measured = max(min(limit, len(entries)), int(np.minimum(sizes, ROWS_PER_CLUSTER).sum()))
    if n_measured**2 > 2 * _MAX_PAIRS:
        limit = min(limit, _MAX_PAIRS // n_measured)
    if limit < k:
        message = f"No sample can stand for {k:,} clusters of {len(entries):,} rows."
        raise InputError("figure_too_large", f"{message} Run `evaluate` on this job, and draw that one.")
    sample = stratified(labels, limit)
    measured = with_enough_of_each_cluster(sample, labels, sizes, np.random.default_rng(0))
    points = clustered_points(job, space, np.sort(entries[measured]))
    rows = np.searchsorted(points.entries, entries[measured])
    clusters = SortedClusters(points.matrix, rows, labels[measured], points.metric, no_progress)
    return sample, silhouette_widths(clusters, np.arange(len(sample)))
