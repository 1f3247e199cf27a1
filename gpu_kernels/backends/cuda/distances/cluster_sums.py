"""Each row's distances summed by cluster, for the silhouette."""

import numpy as np

from gpu_kernels.backends.cuda.distances.panels import LOOP_VARIANTS, TILE, Panels
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import Core

_SUM = Source(__file__, "cluster_sums.cu").kernel("sum_by_cluster", LOOP_VARIANTS)
_N_STATES = 3
# Between progress calls, each multiprocessor gets this many tiles of rows.
_TILES_PER_MULTIPROCESSOR = 16


def cluster_distances(
    points: DeviceRows, core: Core, starts: Array, progress: Progress
) -> tuple[Array, Array]:
    """See `Points.cluster_distances`."""
    gpu, panels = points.gpu, Panels(points, core)
    device_starts = gpu.upload(starts.astype(np.int64))
    own_sums, nearest_means = np.empty((2, points.n_rows))
    band_rows = TILE * _TILES_PER_MULTIPROCESSOR * gpu.hardware.n_multiprocessors
    for left in points.chunks(TILE, scratch_per_row=panels.bytes_per_row + 8 * _N_STATES, max_rows=band_rows):
        progress("silhouette", left.start / points.n_rows)
        left_panel = panels.pack(left)
        state = gpu.empty((_N_STATES, len(left.rows)), np.float64)
        for right in points.chunks(TILE, scratch_per_row=panels.bytes_per_row):
            first_cluster = np.searchsorted(starts, right.start, side="right") - 1
            gpu.launch(
                _SUM[panels.variant],
                len(left_panel),
                panels.threads,
                *(left_panel, len(left.rows), left.start),
                *(panels.pack(right), len(right.rows), right.start),
                *(points.n_features, panels.core, device_starts, first_cluster, state),
            )
        band = slice(left.start, left.stop)
        own_sums[band], nearest_means[band], _ = gpu.download(state)
    return own_sums, nearest_means
