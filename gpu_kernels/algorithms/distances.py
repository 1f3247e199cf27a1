"""Distance matrices, condensed and rectangular."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.pair_costs import pair_itemsize, pairs_work, points_cost, tile_bytes
from gpu_kernels.common import Array, InputError, Progress, no_progress
from gpu_kernels.matrix import Matrix, has_wide_range
from gpu_kernels.metrics import Metric
from gpu_kernels.row_transforms import RowTransform


@dataclass(frozen=True)
class DistancesOptions:
    """The options of `distances`.

    Parameters
    ----------
    metric : Metric, default Euclidean
        seuclidean and mahalanobis take their column statistics from the first table alone.
    against : ndarray, optional
        A second table to measure the rows against.
    out : ndarray, optional
        Where to store the result, laid out as `distances_layout` says. It may be a memory-mapped file.
    """

    metric: Metric = field(default_factory=Metric)
    against: Array | None = None
    out: Array | None = None

    def cost(self, shape: Shape) -> Cost:
        against = (
            None if self.against is None else Shape(len(self.against), shape.n_features, self.against.dtype)
        )
        cost = distances_cost(shape, against, self.metric)
        return replace(cost, memory=cost.memory + cost.disk * (self.out is None), disk=0)


def distances_cost(shape: Shape, against: Shape | None, metric: Metric) -> Cost:
    """With the result in a file."""
    sides = [shape] if against is None else [shape, against]
    dtype = np.promote_types(shape.dtype, sides[-1].dtype)
    layout, out_dtype = distances_layout(shape.n_rows, against and against.n_rows, dtype, metric)
    n_pairs, tiled = math.prod(layout), sides[-1]._replace(dtype=dtype)
    widened = sum(side.n_cells for side in sides if side.dtype != dtype or dtype.itemsize < 4)
    memory = tile_bytes(tiled, metric) + widened * pair_itemsize(tiled, metric)
    measuring = Cost(memory, n_pairs * out_dtype.itemsize, pairs_work(n_pairs, tiled, metric) + 30 * n_pairs)
    return sum((points_cost(side, metric) for side in sides), measuring)


def distances_layout(
    n_rows: int, n_against: int | None, dtype: np.dtype[np.generic], metric: Metric
) -> tuple[tuple[int, ...], np.dtype[np.floating]]:
    """The shape and dtype that `distances` returns, where `dtype` is the wider of the inputs'."""
    shape = (n_rows * (n_rows - 1) // 2,) if n_against is None else (n_rows, n_against)
    is_narrow = dtype in (np.float16, np.float32) and not has_wide_range(metric)
    return shape, np.dtype(np.float32 if is_narrow else np.float64)


def distances(data: Matrix, options: DistancesOptions, progress: Progress = no_progress) -> Array:
    """Measure every pair of rows, or every row against every row of a second table.

    Parameters
    ----------
    data : Matrix
    options : DistancesOptions
    progress : callable, optional

    Returns
    -------
    ndarray
        The pairs (0,1), (0,2), …, (1,2), …, as SciPy's `pdist`; or with `against` a matrix, as its `cdist`.

    Examples
    --------
    >>> distances(Matrix([[0], [1], [5]], open_cpu()), DistancesOptions()).tolist()
    [1.0, 5.0, 4.0]
    """
    metric, against, out = options.metric, options.against, options.out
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
