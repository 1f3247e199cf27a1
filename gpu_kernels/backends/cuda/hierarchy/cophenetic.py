"""The sums behind the cophenetic correlation, straight from the tile loop."""

import numpy as np

from gpu_kernels.backends.cuda.distances.pacing import left_bands, right_parts, share_done
from gpu_kernels.backends.cuda.distances.panels import LOOP_VARIANTS, Panels
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.common import Array, Progress
from gpu_kernels.interface.hierarchy import N_COPHENETIC_SUMS, LeafLinks
from gpu_kernels.metrics import DistanceKernel

_SOURCE = Source(__file__, "cophenetic.cu")
_SUM = _SOURCE.kernel("sum_cophenetic", LOOP_VARIANTS)
_N_STATES = _SOURCE.constant("N_STATES")


def cophenetic_sums(
    points: DeviceRows, metric: DistanceKernel, links: LeafLinks, progress: Progress
) -> Array:
    """See `Hierarchy.cophenetic_sums`."""
    gpu, panels = points.gpu, Panels(points, metric)
    tree = (gpu.upload(links.numbers.astype(np.int32)), gpu.upload(links.heights), links.origin, links.scale)
    sums = np.empty((N_COPHENETIC_SUMS, points.n_rows))
    for left, left_panel in left_bands(points, panels, scratch_per_row=8 * _N_STATES):
        state = gpu.zeros((_N_STATES, len(left.rows)), np.float64)
        for right, right_panel in right_parts(points, panels, left_panel, start=left.start):
            progress("cophenetic correlation", share_done(points.n_rows, left, right, triangle=True))
            gpu.launch(
                _SUM[panels.variant],
                len(left_panel),
                panels.threads,
                *(left_panel, len(left.rows), left.start),
                *(right_panel, len(right.rows), right.start),
                *(points.n_features, panels.metric, *tree, state),
            )
        sums[:, left.start : left.stop] = gpu.download(state[:N_COPHENETIC_SUMS])
    return sums
