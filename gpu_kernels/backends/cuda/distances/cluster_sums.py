"""Each row's distances summed by cluster, for the silhouette."""

from typing import Any, NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray
from gpu_kernels.backends.cuda.distances.pacing import Packer, left_bands, right_parts, share_done
from gpu_kernels.backends.cuda.distances.panels import LOOP_VARIANTS, Panels
from gpu_kernels.backends.cuda.distances.tensor import TensorRoute, suits_tensor_cores
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import DistanceKernel

_SUM = Source(__file__, "cluster_sums.cu").kernel("sum_by_cluster", LOOP_VARIANTS)
_TENSOR_SUM = Source(__file__, "tensor_sums.cu").kernel("sum_euclidean_by_cluster", [np.float16, np.float32])
_N_STATES = 3
# The tensor route goes over a whole tile for each cluster in it.
_MIN_TENSOR_CLUSTER_SIZE = 16


class _WalkSpan(NamedTuple):
    """The struct of cluster_walk.cuh."""

    state: DeviceArray
    starts: DeviceArray
    first_row: int
    first_column: int
    n_left: int
    n_right: int


def cluster_distances(
    points: DeviceRows, metric: DistanceKernel, starts: Array, progress: Progress
) -> tuple[Array, Array]:
    """See `Points.cluster_distances`."""
    gpu = points.gpu
    has_large_clusters = points.n_rows >= _MIN_TENSOR_CLUSTER_SIZE * (len(starts) - 1)
    use_tensor_cores = has_large_clusters and suits_tensor_cores(points, points, metric)
    route: Packer[Any] = TensorRoute(points, points, metric) if use_tensor_cores else Panels(points, metric)
    kernel = _SUM[route.variant] if isinstance(route, Panels) else _TENSOR_SUM[points.rows.dtype]

    device_starts = gpu.upload(starts.astype(np.int64))
    own_sums, nearest_means = np.empty((2, points.n_rows))
    for left, packed_left in left_bands(points, route, scratch_per_row=8 * _N_STATES):
        state = gpu.empty((_N_STATES, len(left.rows)), np.float64)
        for right, packed_right in right_parts(points, route, packed_left):
            progress("silhouette", share_done(points.n_rows, left, right, triangle=False))
            first_cluster = int(np.searchsorted(starts, right.start, side="right")) - 1
            place = (left.start, right.start, len(left.rows), len(right.rows))
            span = _WalkSpan(state, device_starts[first_cluster:], *place)
            n_blocks = route.n_tiles(packed_left)
            gpu.launch(kernel, n_blocks, route.threads, packed_left, packed_right, *route.settings, span)
        band = slice(left.start, left.stop)
        own_sums[band], nearest_means[band], _ = gpu.download(state)
    return own_sums, nearest_means
