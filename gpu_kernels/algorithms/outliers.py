"""Rows so far from the rest, such as those with a fill value, that no default may follow them."""

import numpy as np

from gpu_kernels.common import Array, central_row, row_blocks
from gpu_kernels.interface import Points

# An outlier lies over `_FENCE` times as far from the columns' medians as `_BULK_SHARE` of the rows do.
_BULK_SHARE = 0.9
_FENCE = 10


def is_inlier(rows: Array) -> Array:
    # Exact medians cost several passes. A sample's, with half the fence, clear most tables in one.
    if (is_inside := _is_inside(rows, central_row(rows), _FENCE / 2)).all():
        return is_inside
    medians = np.quantile(rows, 0.5, axis=0, method="lower")
    return _is_inside(rows, medians.astype(np.float64), _FENCE)


def outlier_levels(points: Points, sample: Array) -> Array | None:
    """0 for an inlier, and 1 more for each doubling of the distance past a fence that `sample` sets.

    None if the columns' ranges lie within the fence. Then no other row is read.
    """
    rows = points.rows.take(sample, axis=0)
    center = central_row(rows)
    fence = _FENCE * np.quantile(np.linalg.norm(rows - center, axis=1), _BULK_SHARE)
    if not 0 < fence < np.maximum(points.summary.high - center, center - points.summary.low).max():
        return None
    levels = np.empty(len(points.rows), np.int16)
    for block in row_blocks(points.rows):
        gaps = points.rows[block] - center
        levels[block] = np.frexp(np.sqrt(np.einsum("ij,ij->i", gaps, gaps)) // fence)[1]
    return levels


def inlier_moments(points: Points) -> tuple[Array, float]:
    """The inliers' mean, and the sum of their columns' variances."""
    if (is_kept := is_inlier(points.rows)).all():
        return points.summary.mean, float(points.summary.variance.sum())
    inliers = points.rows[is_kept]
    return inliers.mean(axis=0, dtype=np.float64), float(inliers.var(axis=0, dtype=np.float64).sum())


def _is_inside(rows: Array, center: Array, fence: float) -> Array:
    gaps = (rows[block] - center for block in row_blocks(rows))
    squares = np.concatenate([np.einsum("ij,ij->i", block, block) for block in gaps])
    # In sparse data most rows may equal the centre, and they say nothing of the spread.
    if not len(positive := squares[squares > 0]):
        return np.ones(len(rows), bool)
    rank = int(_BULK_SHARE * (len(positive) - 1))
    positive.partition(rank)
    return np.asarray(squares <= fence**2 * positive[rank])
