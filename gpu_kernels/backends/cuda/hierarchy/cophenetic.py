"""The sums behind the cophenetic correlation, straight from the tile loop."""

import numpy as np

from gpu_kernels.backends.cuda.distances.panels import LOOP_VARIANTS, TILE, Panels
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.backends.interface.hierarchy import N_COPHENETIC_SUMS, LeafLinks
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import Core

_SOURCE = Source(__file__, "cophenetic.cu")
_SUM = _SOURCE.kernel("sum_cophenetic", LOOP_VARIANTS)
_N_STATES = _SOURCE.constant("N_STATES")
# Between progress calls, each multiprocessor gets this many tiles of rows.
_TILES_PER_MULTIPROCESSOR = 16


def cophenetic_sums(points: DeviceRows, core: Core, links: LeafLinks, progress: Progress) -> Array:
    """See `Hierarchy.cophenetic_sums`."""
    gpu, panels = points.gpu, Panels(points, core)
    tree = (gpu.upload(links.numbers.astype(np.int32)), gpu.upload(links.heights), links.origin, links.scale)
    sums = np.empty((N_COPHENETIC_SUMS, points.n_rows))
    band_rows = TILE * _TILES_PER_MULTIPROCESSOR * gpu.hardware.n_multiprocessors
    for left in points.chunks(TILE, scratch_per_row=panels.bytes_per_row + 8 * _N_STATES, max_rows=band_rows):
        progress("cophenetic correlation", 1 - (1 - left.start / points.n_rows) ** 2)
        left_panel, state = panels.pack(left), gpu.zeros((_N_STATES, len(left.rows)), np.float64)
        for right in points.chunks(TILE, scratch_per_row=panels.bytes_per_row, start=left.start):
            gpu.launch(
                _SUM[panels.variant],
                len(left_panel),
                panels.threads,
                *(left_panel, len(left.rows), left.start),
                *(panels.pack(right), len(right.rows), right.start),
                *(points.n_features, panels.core, *tree, state),
            )
        sums[:, left.start : left.stop] = gpu.download(state[:N_COPHENETIC_SUMS])
    return sums
