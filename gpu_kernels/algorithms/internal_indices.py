"""Internal validity: how tight the clusters are, and how far apart. Memory is linear in n and in k."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from gpu_kernels.algorithms.clusters import SortedClusters, UndefinedIndexError
from gpu_kernels.common import Array, no_progress, row_blocks
from gpu_kernels.interface import Points
from gpu_kernels.row_transforms import RowTransform, transform_rows, undefined_rows

_BLOCK_CELLS = 1 << 15
_MAX_BLOCK_PAIRS = 1 << 20
_MAX_BLOCK_CLUSTERS = 32


class InternalIndices:
    """Means are taken in the space that the metric measures: of z-scores, or of rows scaled to length 1."""

    def __init__(self, clusters: SortedClusters) -> None:
        self._clusters = clusters

    def dunn(self) -> float:
        """The least distance between rows of different clusters, over the largest diameter."""
        clusters = self._clusters
        extents = clusters.points.extents(clusters.kernel)
        gap, diameter = extents.gap_and_diameter(clusters.labels, clusters.progress)
        if diameter == 0:
            raise UndefinedIndexError("Every cluster has a diameter of 0.")
        return gap / diameter

    def davies_bouldin(self) -> float:
        """With a cluster's spread as its rows' mean distance to their mean."""
        centers = self._centers
        return self._mean_worst_ratio(centers, self._summed_by_cluster(self._to_own(centers)) / self._sizes)

    def davies_bouldin_pairwise(self) -> float:
        """With a cluster's spread as the mean distance between its rows; 0 for a singleton."""
        centers, n_pairs = self._centers, np.maximum(self._sizes * (self._sizes - 1), 1)
        return self._mean_worst_ratio(
            centers, self._summed_by_cluster(self._clusters.distance_sums.own) / n_pairs
        )

    def calinski_harabasz(self) -> float:
        """The variance between clusters over that within them. It sums squares under every metric."""
        firsts, offsets = self._means
        within = float(self._squares_to_means.sum())
        if within == 0:
            raise UndefinedIndexError(
                "No cluster has two different rows, so there is no variance within clusters."
            )
        means = firsts - firsts[0] + offsets
        between = (self._sizes * np.square(means - np.average(means, 0, self._sizes)).sum(axis=1)).sum()
        return float(between) / (len(means) - 1) / (within / (len(self._clusters.rows) - len(means)))

    @property
    def _sizes(self) -> Array:
        return self._clusters.sizes

    @cached_property
    def _means(self) -> tuple[Array, Array]:
        """Each cluster's first row, and its mean's offset from there, which is exactly 0 among duplicates."""
        clusters = self._clusters
        if not clusters.metric.has_coordinates:
            what = "Gower distance" if clusters.metric.name == "gower" else "a dissimilarity matrix"
            raise UndefinedIndexError(
                f"This score needs the clusters' means, and {what} has none. Use dunn or silhouette."
            )
        rows = clusters.points.rows
        firsts = rows[clusters.starts[:-1]].astype(np.float64)
        sums = np.zeros_like(firsts)
        for block, owners in self._blocks():
            gaps = rows[block] - firsts[owners]
            if len(owners) == 1:
                sums[owners] += np.einsum("ij->j", gaps)
            else:
                spanned = slice(owners[0], owners[-1] + 1)
                sums[spanned] += np.add.reduceat(gaps, np.maximum(clusters.starts[spanned] - block.start, 0))
        return firsts, sums / self._sizes[:, None]

    @cached_property
    def _squares_to_means(self) -> Array:
        """Each row's squared straight-line distance to its cluster's mean."""
        (firsts, offsets), rows = self._means, self._clusters.points.rows
        squares = np.empty(len(rows))
        for block, owners in self._blocks():
            gaps = rows[block] - firsts[owners]
            gaps -= offsets[owners]
            squares[block] = np.einsum("ij,ij->i", gaps, gaps)
        return squares

    def _blocks(self) -> Iterator[tuple[slice, Array]]:
        """Blocks of the sorted rows, with their labels: only one, to be broadcast, where all agree."""
        clusters = self._clusters
        for block in row_blocks(clusters.points.rows, _BLOCK_CELLS):
            clusters.progress("means", block.start / len(clusters.rows))
            labels = clusters.labels[block]
            yield block, labels[:1] if labels[0] == labels[-1] else labels

    @cached_property
    def _centers(self) -> Array:
        """The means, ready to be measured as rows are."""
        metric = self._clusters.metric
        if metric.name in ("hamming", "jaccard"):
            raise UndefinedIndexError(
                f"This score needs distances to means, and {metric.name} only tells equal from unequal."
            )
        means: Array = np.add(*self._means)
        if metric.row_transform in (RowTransform.NONE, RowTransform.ZSCORE, RowTransform.WHITE):
            return means
        if undefined_rows(means, metric.row_transform).any():
            raise UndefinedIndexError(
                f"A cluster's rows cancel out, so its mean has no {metric.name} distance."
            )
        return transform_rows(means, metric.row_transform, np.float64)

    def _to_own(self, centers: Array) -> Array:
        """Each row's distance to its own centre. Sorted rows meet only a few centres at a time."""
        clusters, rows = self._clusters, self._clusters.points.rows
        if clusters.metric.is_euclidean:
            return np.sqrt(self._squares_to_means)
        height = max(1, _MAX_BLOCK_PAIRS // max(_MAX_BLOCK_CLUSTERS, rows.shape[1]))
        cuts = np.union1d(np.arange(0, len(rows), height), clusters.starts[:-1:_MAX_BLOCK_CLUSTERS])
        found = np.empty(len(rows))
        for start, stop in zip(cuts, [*cuts[1:], len(rows)], strict=True):
            clusters.progress("spreads", start / len(rows))
            labels = clusters.labels[start:stop]
            block = self._measure(centers[labels[0] : labels[-1] + 1], self._load(rows[start:stop]))
            found[start:stop] = block[labels - labels[0], np.arange(len(labels))]
        return found

    def _mean_worst_ratio(self, centers: Array, spreads: Array) -> float:
        k, all_centers = len(centers), self._load(centers)
        worst, height = np.empty(k), max(1, _MAX_BLOCK_PAIRS // k)
        for start in range(0, k, height):
            self._clusters.progress("centers", start / k)
            block = slice(start, start + height)
            gaps = self._measure(centers[block], all_centers)
            np.fill_diagonal(gaps[:, block], np.inf)
            if not gaps.all():
                raise UndefinedIndexError("Two clusters have means at a distance of 0.")
            worst[block] = ((spreads[block, None] + spreads) / gaps).max(axis=1)
        return float(worst.mean())

    def _summed_by_cluster(self, values: Array) -> Array:
        return np.add.reduceat(values, self._clusters.starts[:-1])

    def _load(self, rows: Array) -> Points:
        return self._clusters.data.backend.load(rows.astype(np.float64, copy=False))

    def _measure(self, rows: Array, others: Points) -> Array:
        found = np.empty((len(rows), len(others.rows)))
        self._load(rows).pairwise(self._clusters.kernel, others, found, no_progress)
        return found
