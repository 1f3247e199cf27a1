"""Where the prototypes of LVQ's default fit start, and how far they may go."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.duplicates import first_copies
from gpu_kernels.algorithms.kmeans import KMeansOptions, kmeans
from gpu_kernels.algorithms.outliers import is_inlier
from gpu_kernels.common import Array, Progress, progress_of_part
from gpu_kernels.matrix import Matrix


class ClassStarts(NamedTuple):
    """Each field has a row for each prototype, which describes its class."""

    centers: Array  # of k-means within the class
    inlier_centers: Array  # the same without its outliers, which may be fill values or a real small group
    means: Array
    low: Array
    high: Array
    reach: Array  # (k, 1): how far a prototype may move, which is the inliers' root-mean-square radius

    def clip(self, centers: Array) -> Array:
        return np.asarray(np.clip(centers, self.low, self.high))

    def confine(self, centers: Array, starts: Array) -> Array:
        """Within reach of `starts`, and within the range of the class."""
        lengths = np.linalg.norm(centers - starts, axis=1, keepdims=True)
        kept = np.divide(self.reach, lengths, out=np.ones_like(lengths), where=lengths > self.reach)
        return self.clip(starts + kept * (centers - starts))


def class_starts(
    data: Matrix, members: list[Array], counts: Array, seed: int, progress: Progress
) -> ClassStarts:
    """For each class, `members` holds its row numbers and `counts` its number of prototypes."""
    parts: list[ClassStarts] = []
    for own, k in zip(members, counts.tolist(), strict=True):
        report = progress_of_part(lambda _, done: progress("start", done), len(parts), len(members))
        parts.append(_one_class(Matrix(data.rows[own], data.backend), k, seed, report))
    return ClassStarts(*map(np.concatenate, zip(*parts, strict=True)))


def class_starts_cost(shape: Shape, sizes: Array, k: int) -> Cost:
    """Each class is copied, without its outliers too, for its variance and its k-means."""
    largest = shape._replace(n_rows=int(sizes.max()))
    n_centers = min(-(-k * largest.n_rows // shape.n_rows), k - len(sizes) + 1)
    cost = Cost(8 * largest.n_cells + 16 * largest.n_rows, work=300 * largest.n_cells, steps=6)
    if n_centers > 1:
        cost = cost.then(KMeansOptions(n_centers).cost(largest))
    memory = cost.memory + 2 * largest.n_cells * shape.dtype.itemsize
    return Cost(memory, work=cost.work * shape.n_rows // largest.n_rows, steps=cost.steps * len(sizes))


def _one_class(data: Matrix, k: int, seed: int, progress: Progress) -> ClassStarts:
    rows, is_kept = data.rows, is_inlier(data.rows)
    inliers = data if is_kept.all() else Matrix(rows[is_kept], data.backend)
    centers = _centers(data, k, seed, progress)
    inlier_centers = centers if inliers is data else _centers(inliers, k, seed, progress)
    reach = np.sqrt(inliers.rows.var(axis=0, dtype=np.float64).sum())
    whole = _mean(rows), rows.min(axis=0), rows.max(axis=0), reach
    return ClassStarts(centers, inlier_centers, *(np.tile(row, (k, 1)) for row in whole))


def _centers(data: Matrix, k: int, seed: int, progress: Progress) -> Array:
    """If there are fewer than k distinct rows, some centres repeat."""
    if k == 1:
        return _mean(data.rows)[None]
    n_distinct = len(np.unique(first_copies(data.rows)))
    centers = kmeans(data, KMeansOptions(min(k, n_distinct), seed=seed), progress).model.centers
    return np.resize(centers, (k, data.n_features))


def _mean(rows: Array) -> Array:
    """Rounding must not take it outside the rows."""
    return np.asarray(np.clip(rows.mean(axis=0, dtype=np.float64), rows.min(axis=0), rows.max(axis=0)))
