"""Each row's two nearest medoids, a chunk of rows at a time."""

import numpy as np

from gpu_kernels.backends.cuda.arrays import ceil_div
from gpu_kernels.backends.cuda.distances.direct import DirectRoute
from gpu_kernels.backends.cuda.distances.output import OutputLayout
from gpu_kernels.backends.cuda.distances.panels import TILE
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.medoids.blocks import DISTANCE_DTYPES, MAX_BLOCK_BYTES, pack_chosen
from gpu_kernels.backends.cuda.rows import Chunk, DeviceRows
from gpu_kernels.common import Array, Progress
from gpu_kernels.interface.medoids import TwoNearest

_SOURCE = Source(__file__, "nearest.cu")
_TWO_NEAREST = _SOURCE.kernel("two_nearest", DISTANCE_DTYPES)
_THREADS = _SOURCE.constant("THREADS")


def two_nearest(points: DeviceRows, route: DirectRoute, medoids: Array, progress: Progress) -> TwoNearest:
    """See `Medoids.nearest`."""
    gpu, k = points.gpu, len(medoids)
    chosen, medoid_panel = pack_chosen(points, route, medoids)
    labels, nearest_two = gpu.empty(points.n_rows, np.int32), gpu.empty((2, points.n_rows), np.float64)
    bytes_per_row = k * np.dtype(route.dtype).itemsize + route.bytes_per_row
    for chunk in points.chunks(
        TILE, scratch_per_row=bytes_per_row, max_rows=MAX_BLOCK_BYTES // bytes_per_row
    ):
        gpu.synchronize()  # Otherwise the reports would run ahead of the work.
        progress("assign", chunk.start / points.n_rows)
        n_rows, band = len(chunk.rows), slice(chunk.start, chunk.stop)
        block = gpu.empty(k * n_rows, route.dtype)
        output = OutputLayout(n_rows, condensed=False).output(block, chosen, Chunk(0, n_rows, chunk.rows))
        route.store(medoid_panel, route.pack(chunk), output)
        results = labels[band], nearest_two[0][band], nearest_two[1][band]
        gpu.launch(
            _TWO_NEAREST[route.dtype], ceil_div(n_rows, _THREADS), _THREADS, block, k, n_rows, *results
        )
    return TwoNearest(k, gpu.download(labels), *gpu.download(nearest_two))
