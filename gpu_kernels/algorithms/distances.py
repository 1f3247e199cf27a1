"""Distance matrices, condensed and rectangular."""

import numpy as np

from gpu_kernels.common import Array, InputError, Progress, no_progress
from gpu_kernels.matrix import Matrix, has_wide_range
from gpu_kernels.metrics import Metric
from gpu_kernels.row_transforms import RowTransform


def distances_layout(
    n_rows: int, n_against: int | None, dtype: np.dtype[np.generic], metric: Metric
) -> tuple[tuple[int, ...], np.dtype[np.floating]]:
    """The shape and dtype that `distances` returns, where `dtype` is the wider of the inputs'."""
    shape = (n_rows * (n_rows - 1) // 2,) if n_against is None else (n_rows, n_against)
    is_narrow = dtype in (np.float16, np.float32) and not has_wide_range(metric)
    return shape, np.dtype(np.float32 if is_narrow else np.float64)


def distances(
    data: Matrix,
    metric: Metric,
    *,
    against: Array | None = None,
    out: Array | None = None,
    progress: Progress = no_progress,
) -> Array:
    """Return the distances (0,1), (0,2), …, (1,2), …, or from each row to each row of `against`.

    seuclidean and mahalanobis take their column statistics from `data` alone. `out` may be a
    memory-mapped file, laid out as `distances_layout` says.
    """
    points, other, dtype, n_against = data.points_for_pairs(metric), None, data.rows.dtype, None
    if against is not None:
        second = Matrix(against, data.backend)
        points, other = data.points_against(second.rows, metric)
        dtype, n_against = np.promote_types(dtype, second.rows.dtype), second.n_rows

    shape, out_dtype = distances_layout(data.n_rows, n_against, dtype, metric)
    if out is None:
        out = np.empty(shape, out_dtype)
    elif (out.shape, out.dtype) != (shape, out_dtype) or not out.flags.c_contiguous:
        raise InputError("invalid_out", f"out must be a C-contiguous {out_dtype} array of shape {shape}.")
    if out.size:
        points.pairwise(metric.distance_kernel(data.n_features), other, out, progress)
    # Only rows that were widened for their range can give a distance that float32 cannot hold.
    was_widened = points.rows.itemsize > out.itemsize
    if was_widened and metric.row_transform is RowTransform.NONE and np.isinf(out.max(initial=0)):
        raise InputError("out_of_range", "A distance is too large for float32. Send the data as float64.")
    return out
