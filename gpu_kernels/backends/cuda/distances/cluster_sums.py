"""Each row's distances summed by cluster, for the silhouette."""

import numpy as np

from gpu_kernels.backends.cuda.distances.pacing import left_bands, right_parts, share_done
from gpu_kernels.backends.cuda.distances.panels import LOOP_VARIANTS, Panels
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import Core

_SUM = Source(__file__, "cluster_sums.cu").kernel("sum_by_cluster", LOOP_VARIANTS)
_N_STATES = 3


def cluster_distances(
    points: DeviceRows, core: Core, starts: Array, progress: Progress
) -> tuple[Array, Array]:
    """See `Points.cluster_distances`."""
    gpu, panels = points.gpu, Panels(points, core)
    device_starts = gpu.upload(starts.astype(np.int64))
    own_sums, nearest_means = np.empty((2, points.n_rows))
    for left, left_panel in left_bands(points, panels, scratch_per_row=8 * _N_STATES):
        state = gpu.empty((_N_STATES, len(left.rows)), np.float64)
        for right, right_panel in right_parts(points, panels, left_panel):
            progress("silhouette", share_done(points.n_rows, left, right, triangle=False))
            first_cluster = np.searchsorted(starts, right.start, side="right") - 1
            gpu.launch(
                _SUM[panels.variant],
                len(left_panel),
                panels.threads,
                *(left_panel, len(left.rows), left.start),
                *(right_panel, len(right.rows), right.start),
                *(points.n_features, panels.core, device_starts, first_cluster, state),
            )
        band = slice(left.start, left.stop)
        own_sums[band], nearest_means[band], _ = gpu.download(state)
    return own_sums, nearest_means
