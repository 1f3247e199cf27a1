"""The silhouette (Rousseeuw, 1987), in memory linear in n."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.algorithms.clusters import Clusters
from gpu_kernels.common import Array, Progress, no_progress
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric

SAMPLE_ROWS = 5_000


class SilhouetteScore(NamedTuple):
    value: float
    n_rows: int  # how many rows it was measured on


def silhouette(data: Matrix, labels: Array, metric: Metric, progress: Progress = no_progress) -> Array:
    """Return (b − a) / max(a, b) for each row: 0 for a singleton, NaN for a negative label.

    a is the row's mean distance to its cluster mates, and b its least mean distance to another cluster.
    """
    labelled = np.flatnonzero(labels >= 0)
    widths = np.full(data.n_rows, np.nan)
    widths[labelled] = silhouette_widths(Clusters(data, labelled, labels[labelled], metric, progress))
    return widths


def silhouette_score(
    data: Matrix, labels: Array, metric: Metric, *, seed: int = 0, progress: Progress = no_progress
) -> SilhouetteScore:
    """Return the mean silhouette. Past `SAMPLE_ROWS` labelled rows it is estimated from a sample."""
    if labels.min() >= 0:
        rows, labelled = None, labels
    else:
        rows = np.flatnonzero(labels >= 0)
        labelled = labels[rows]
    sizes = np.bincount(labelled)
    sample = _sample(labelled, sizes, np.random.default_rng(seed))
    sample_labels = labelled[sample]
    sample_rows = sample if rows is None else rows[sample]
    widths = silhouette_widths(Clusters(data, sample_rows, sample_labels, metric, progress))
    rows_represented = sizes[sample_labels] / np.bincount(sample_labels)[sample_labels]
    return SilhouetteScore(float(np.average(widths, weights=rows_represented)), len(sample))


def silhouette_widths(clusters: Clusters) -> Array:
    """The silhouette of each row that `clusters` was given, in the order given."""
    own_sum, nearest = clusters.distance_sums
    n_mates = np.repeat(clusters.sizes - 1, clusters.sizes)
    own = own_sum / np.maximum(n_mates, 1)
    larger = np.maximum(own, nearest)
    widths, is_defined = np.empty(len(own)), (n_mates > 0) & (larger > 0)
    widths[clusters.order] = np.divide(nearest - own, larger, np.zeros(len(own)), where=is_defined)
    return widths


def _sample(labels: Array, sizes: Array, rng: np.random.Generator) -> Array:
    """Draw uniformly, then add rows of small clusters, which would vanish or look like singletons."""
    if len(labels) <= SAMPLE_ROWS:
        return np.arange(len(labels))
    sample = rng.choice(len(labels), SAMPLE_ROWS, replace=False)
    is_missed = np.bincount(labels[sample], minlength=len(sizes)) < np.minimum(sizes, 2)
    # With more clusters than this, covering them all would defeat the sampling.
    if is_missed.any() and is_missed.sum() <= SAMPLE_ROWS:
        candidates = rng.permutation(np.flatnonzero(is_missed[labels]))
        for _ in range(2):
            _, firsts = np.unique(labels[candidates], return_index=True)
            sample = np.union1d(sample, candidates[firsts])
            candidates = np.delete(candidates, firsts)
    return sample
