"""Row transforms after which a metric is plain (squared) Euclidean distance.

They cost one pass over the rows and run on the host, in float64, for every backend.
"""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.blas import repeatable_blas
from gpu_kernels.common import Array, InputError, central_row, require_finite, row_blocks
from gpu_kernels.rounding import rounding_deviations

# A correlation matrix worse conditioned than this leaves its inverse fewer than four good digits.
_MAX_CONDITION = 1e12
# An axis of the correlation matrix is rounding error if its variance is below this, and rounding explains
# at least the share below. Ratings and small counts are coarse along every axis, but seldom this thin.
_THIN_VARIANCE, _THIN_RATIO = 0.01, 0.1
_ROUNDING_SHARE = 1 / 3
_VALUE_NS = 2

# Covers some items with calls of a task, perhaps on several threads, given a rough time for each item.
Spread: TypeAlias = Callable[[Callable[[int, int], None], int, float], None]


class RowTransform(Enum):
    NONE = auto()
    UNIT = auto()
    CENTERED_UNIT = auto()
    RANKED_UNIT = auto()
    ZSCORE = auto()
    WHITE = auto()


DIRECTIONS = RowTransform.UNIT, RowTransform.CENTERED_UNIT  # These only shift and scale each row.


def undefined_rows(rows: Array, row_transform: RowTransform) -> Array:
    """Mark the rows with no direction: zero under cosine, flat under correlation and spearman."""
    if row_transform is RowTransform.UNIT:
        return np.asarray(~rows.any(axis=1))
    if row_transform in (RowTransform.CENTERED_UNIT, RowTransform.RANKED_UNIT):
        return np.asarray(rows.min(axis=1) == rows.max(axis=1))
    return np.zeros(len(rows), bool)


def require_defined(rows: Array, row_transform: RowTransform) -> None:
    require_finite(rows)
    if len(undefined := np.flatnonzero(undefined_rows(rows, row_transform))):
        fault = "is all zeros" if row_transform is RowTransform.UNIT else "has one value throughout"
        raise InputError("undefined_row", f"Row {undefined[0]} {fault}, so this metric is undefined for it.")


def transform_rows(
    rows: Array,
    row_transform: RowTransform,
    dtype: DTypeLike,
    basis: Array | None = None,
    spread: Spread = lambda task, n_items, item_ns: task(0, n_items),
) -> Array:
    """Return the transformed rows. Column deviations and covariances come from `basis` (default: `rows`).

    A `basis` stands for rows that were fitted already, so it is not refused for its rounding error.
    """
    if row_transform is RowTransform.NONE:
        return rows.astype(dtype, copy=False)
    if row_transform not in DIRECTIONS:
        require_defined(rows, row_transform)
    if row_transform in (RowTransform.ZSCORE, RowTransform.WHITE):
        whitens = row_transform is RowTransform.WHITE
        transform = _scaling(rows if basis is None else basis, whitens=whitens, is_new=basis is None)
    else:
        transform = _ROW_BY_ROW[row_transform]
    transformed, blocks = np.empty(rows.shape, dtype), row_blocks(rows)

    def task(start: int, stop: int) -> None:
        with np.errstate(invalid="ignore"):
            for block in blocks[start:stop]:
                transformed[block] = transform(rows[block].astype(np.float64))

    spread(task, len(blocks), _VALUE_NS * rows.size / max(1, len(blocks)))
    if row_transform in DIRECTIONS and np.isnan(transformed[:, 0]).any():  # An undefined row is all NaN.
        require_defined(rows, row_transform)
    return transformed


def _unit(rows: Array) -> Array:
    from gpu_kernels.row_products import scale_to_unit

    scale_to_unit(rows := np.ascontiguousarray(rows))
    return rows


def _centered_unit(rows: Array) -> Array:
    rows = rows - rows[:, :1]  # Removes a large common offset before the mean rounds.
    return _unit(rows - rows.mean(axis=1, keepdims=True))


def _ranked_unit(rows: Array) -> Array:
    from scipy.stats import rankdata  # Slow to import, and only spearman needs it.

    return _centered_unit(rankdata(rows, axis=1))


_ROW_BY_ROW: dict[RowTransform, Callable[[Array], Array]] = {
    RowTransform.UNIT: _unit,
    RowTransform.CENTERED_UNIT: _centered_unit,
    RowTransform.RANKED_UNIT: _ranked_unit,
}


def _scaling(basis: Array, *, whitens: bool, is_new: bool) -> Callable[[Array], Array]:
    """Divide by the deviations (with n − 1), and perhaps decorrelate. A constant column becomes zeros."""
    n_rows, n_features = basis.shape
    if whitens and n_rows <= n_features:
        raise _singular_covariance()
    # Distances do not depend on the origin. An outlier would drag a mean away, and the others' digits too.
    origin = central_row(basis)
    reach = np.maximum(basis.max(axis=0) - origin, origin - basis.min(axis=0))
    reach[reach == 0] = np.inf  # In units of the reach, squares stay in range.

    def offsets() -> Iterator[Array]:
        return ((basis[block] - origin) / reach for block in row_blocks(basis))

    mean = sum(block.sum(axis=0) for block in offsets()) / n_rows
    spread = np.sqrt(sum(np.square(block - mean).sum(axis=0) for block in offsets()) / max(1, n_rows - 1))
    spread[spread == 0] = 1
    deviation = reach * spread
    if not whitens:
        return lambda rows: (rows - origin) / deviation

    from gpu_kernels.row_products import multiply_rows

    whitener = _whitener(((block - mean) / spread for block in offsets()), n_rows, n_features)
    if is_new:
        _require_more_than_rounding(basis, deviation, whitener)
    return lambda rows: multiply_rows((rows - origin) / deviation, whitener)


def _whitener(scores: Iterator[Array], n_rows: int, n_features: int) -> Array:
    """The matrix that decorrelates z-scores, which come in blocks of rows."""
    with repeatable_blas(n_features):
        variances, axes = np.linalg.eigh(sum(block.T @ block for block in scores) / np.float64(n_rows - 1))
    if variances[0] * _MAX_CONDITION <= variances[-1]:
        raise _singular_covariance()
    return np.ascontiguousarray(axes / np.sqrt(variances))


def _require_more_than_rounding(rows: Array, deviation: Array, whitener: Array) -> None:
    """Refuse a column that is a combination of others but for rounding, which whitening would magnify."""
    n_rows, n_features = rows.shape
    # The thinnest axis of a few rows is thinner than that of their population.
    shrinkage = (n_rows - n_features) / (n_rows - 1)
    variances = 1 / np.square(whitener).sum(axis=0)  # ascending
    columns_per_axis = 1 / (np.square(whitener) ** 2 * variances**2).sum(axis=0)
    is_thin = variances < _THIN_VARIANCE * shrinkage**2
    # The rounding errors of many shares add up, so their axis is only thin beside the next.
    is_thin[0] |= columns_per_axis[0] > 3 and variances[0] < _THIN_RATIO * shrinkage**2 * variances[1]
    if not is_thin.any():
        return
    errors = rounding_deviations(rows) / deviation
    errors[errors * np.sqrt(12) > 1] = 0  # A column that varies by less than a step is exact, as 0 and 1 are.
    for axis in np.flatnonzero(is_thin & (columns_per_axis < 2.5)):
        # Two columns that move step for step, as age and school year do, differ by whole steps.
        first, second = errors[np.argsort(np.abs(whitener[:, axis]))[-2:]]
        is_thin[axis] = abs(first - second) > 0.1 * second
    with repeatable_blas(n_features):
        share = np.linalg.norm(errors[:, None] * whitener * is_thin, 2) ** 2
    if share * shrinkage > _ROUNDING_SHARE:
        raise _singular_covariance(" Here one is such a combination, apart from its rounding error.")


def _singular_covariance(detail: str = "") -> InputError:
    return InputError(
        "singular_covariance",
        "mahalanobis needs an invertible covariance: more rows than columns, and no column that is "
        f"constant or a combination of others, as shares of a whole are.{detail} "
        "Leave such a column out, or use seuclidean.",
    )
