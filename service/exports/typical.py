"""How far each member lies from the middle of its cluster, in the space and metric that were clustered."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gpu_kernels.common import Array, no_progress
from gpu_kernels.metrics import MISSING, Reduction
from gpu_kernels.row_transforms import RowTransform, transform_rows
from service.exports.arrays import pair_distances
from service.exports.clustered_space import ClusteredSpace, PreparedRows, on_cpu
from service.exports.finished import FinishedJob
from service.exports.profiles import Grouping
from service.exports.sampling import evenly
from service.preparation.selection import LEFT_OUT

_REFERENCE_MEMBERS = 256
_BLOCK_CELLS = 1 << 21
_BLOCK_ROWS = 2048  # that meet the references at once
_BYTES_PER_CELL = 32


def remoteness(job: FinishedJob, grouping: Grouping, page: range) -> Array:
    """For each entry of the page's clusters and of the noise, in the grouping's order. The least is typical.

    It is the distance to the cluster's medoid or median if the job found one, or else to its mean where the
    metric sums squares. Otherwise it is the mean distance to the other members.
    """
    end = grouping.bounds[len(page) + 1]
    if not end:
        return np.empty(0)
    shown = Grouping(grouping.entries[:end], grouping.groups[:end], len(page) + 1)
    has_medoids = "medoid_rows" in job.array_names and not job.spec["centers_of"]
    medoids = job.array("medoid_rows")[page.start : page.stop] if has_medoids else np.empty(0, np.int64)
    if not job.dataset.storage.has_coordinates:
        found = _by_given_distances(job, shown, medoids)
    else:
        rows = _ClusteredRows(job)
        centers = rows.read(medoids) if len(medoids) else None
        if rows.kernel.reduction is Reduction.SQUARES:
            found = _squares_to(_means(rows, shown) if centers is None else centers, rows, shown)
        else:
            has_medians = job.spec_class.has_metric_centers
            found = _by_metric(rows, shown, job.array("centers")[page.start :] if has_medians else centers)
    found[np.isnan(found)] = np.inf
    found[np.isin(shown.entries, medoids)] = -np.inf  # It comes before its copies too.
    return found


def remoteness_bytes(job: FinishedJob) -> int:
    if not job.dataset.storage.has_coordinates:
        return 0
    space = ClusteredSpace.of(job)
    return _BYTES_PER_CELL * space.width * min(_block_height(space, job), job.n_entries)


def _block_height(space: ClusteredSpace, job: FinishedJob) -> int:
    """Columns can only be prepared all together. A metric that scales them needs many rows to do so."""
    if job.is_transposed:
        return job.n_entries
    scales = space.recipe.distance.row_transform in (RowTransform.ZSCORE, RowTransform.WHITE)
    return space.most_rows if scales else max(_REFERENCE_MEMBERS, _BLOCK_CELLS // space.width)


class _ClusteredRows:
    """Rows as the job prepared them and as its metric transforms them."""

    def __init__(self, job: FinishedJob) -> None:
        self._space, used = ClusteredSpace.of(job), np.flatnonzero(job.array("labels") != LEFT_OUT)
        self._height = _block_height(self._space, job)
        # The first read gives the metric and its column statistics, and is all that a short table needs.
        first = self._prepared(used[evenly(len(used), self._height)])
        self._basis, self._row_transform = first.values, first.metric.row_transform
        self._whole = self._transformed(first) if len(used) <= self._height else None
        self.width = first.values.shape[1]
        self.kernel = first.metric.distance_kernel(self.width)

    def read(self, entries: Array) -> Array:
        """In float64. With `centers_of`, a row may have no direction though its centre has: it is NaN."""
        points = self._whole or self._transformed(self._prepared(np.sort(entries)))
        places = np.minimum(np.searchsorted(points.entries, entries), len(points.entries) - 1)
        values = points.values.take(places, axis=0).astype(np.float64, copy=False)
        values[points.entries[places] != entries] = np.nan
        return values

    def blocks(self, grouping: Grouping) -> Iterator[tuple[slice, Array]]:
        for start in range(0, len(grouping.entries), self._height):
            block = slice(start, start + self._height)
            yield block, self.read(grouping.entries[block])

    def _prepared(self, entries: Array) -> PreparedRows:
        # Against a row without gaps, as two of the rows that `predict` placed may share no column.
        return self._space.read(entries, against=np.zeros((1, self._space.width)))

    def _transformed(self, points: PreparedRows) -> PreparedRows:
        if self._row_transform is RowTransform.NONE:
            return points
        return PreparedRows(
            points.entries,
            transform_rows(points.values, self._row_transform, np.float64, self._basis),
            points.metric,
        )


def _means(rows: _ClusteredRows, grouping: Grouping) -> Array:
    sums, counts = np.zeros((grouping.n_groups, rows.width)), np.zeros(grouping.n_groups)
    for block, values in rows.blocks(grouping):
        groups, is_undefined = grouping.groups[block], np.isnan(values[:, 0])
        firsts = np.flatnonzero(np.diff(groups, prepend=-1))
        values[is_undefined] = 0
        sums[groups[firsts]] += np.add.reduceat(values, firsts)
        counts[groups[firsts]] += np.add.reduceat(~is_undefined, firsts, dtype=np.int64)
    return np.asarray(sums / np.maximum(counts, 1)[:, None])


def _squares_to(centers: Array, rows: _ClusteredRows, grouping: Grouping) -> Array:
    """Among rows of length 1, the nearest to their mean is also the nearest by angle."""
    found = np.empty(len(grouping.entries))
    for block, values in rows.blocks(grouping):
        values -= centers[grouping.groups[block]]
        found[block] = np.einsum("ij,ij->i", values, values)
    return found


def _by_metric(rows: _ClusteredRows, grouping: Grouping, centers: Array | None) -> Array:
    bounds, (found, gap_shares) = grouping.bounds, np.zeros((2, len(grouping.entries)))
    for block, values in rows.blocks(grouping):
        backend, groups = on_cpu(values).backend, grouping.groups[block]
        gap_shares[block] = (values == MISSING).mean(axis=1)
        for start, stop in pairwise([*np.flatnonzero(np.diff(groups, prepend=-1)), len(groups)]):
            group, place = groups[start], block.start + start
            members = grouping.entries[bounds[group] : bounds[group + 1]]
            # A medoid with gaps could not tell apart rows that differ there.
            if centers is not None and (centers[group] < MISSING).all():
                references, is_reference = np.array(centers[group : group + 1]), np.zeros(1, bool)
            else:
                chosen = _spread(members)
                is_whole = stop - start == len(members)
                references = _spread(values[start:stop]) if is_whole else rows.read(chosen)
                is_reference = np.isin(grouping.entries[place : place + stop - start], chosen)
            others, sums = backend.load(np.ascontiguousarray(references)), []
            for part in _parts(values[start:stop]):
                distances = np.empty((len(part), len(references)))
                backend.load(part).pairwise(rows.kernel, others, distances, no_progress)
                sums.append(distances.sum(axis=1))
            n_others = np.maximum(1, len(references) - is_reference)
            found[place : place + stop - start] = np.concatenate(sums) / n_others
    # Gower skips a gap, which must not make a row look typical. So it counts as the cluster's mean distance.
    usual = np.bincount(grouping.groups, found) / np.maximum(1, np.bincount(grouping.groups))
    return np.asarray(found + gap_shares * np.maximum(0, usual[grouping.groups] - found))


def _by_given_distances(job: FinishedJob, grouping: Grouping, medoids: Array) -> Array:
    condensed, means = job.dataset.storage.values(), []
    for group, members in enumerate(np.split(grouping.entries, grouping.bounds[1:-1])):
        references = medoids[group : group + 1] if len(medoids) else _spread(members)
        for part in _parts(members):
            distances = pair_distances(condensed, job.dataset.n_rows, part, references)
            n_others = np.maximum(1, len(references) - np.isin(part, references))
            means.append(distances.sum(axis=1, dtype=np.float64) / n_others)
    return np.concatenate(means)


def _spread(members: Array) -> Array:
    """All of a small cluster, or an even spread of a large one."""
    return members[:: max(1, -(-len(members) // _REFERENCE_MEMBERS))]


def _parts(members: Array) -> list[Array]:
    return [members[start : start + _BLOCK_ROWS] for start in range(0, len(members), _BLOCK_ROWS)]
