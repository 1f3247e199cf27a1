"""The route for any metric: every query against every row, through the tile loop."""

from collections.abc import Iterator

from gpu_kernels.backends.cuda.distances.pacing import band_rows, right_parts
from gpu_kernels.backends.cuda.distances.panels import LOOP_VARIANTS, Panels
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.neighbors.search import SearchState, batch_size, query_numbers
from gpu_kernels.backends.cuda.rows import Chunk, DeviceRows
from gpu_kernels.backends.searches import Report, Request, tile_stride
from gpu_kernels.metrics import DistanceKernel

_SWEEP = Source(__file__, "sweep.cu").kernel("sweep", LOOP_VARIANTS)


class TileSweep:
    def __init__(self, points: DeviceRows, metric: DistanceKernel) -> None:
        self._points, self._panels = points, Panels(points, metric)

    def run(self, request: Request, search: SearchState, report: Report) -> Iterator[SearchState]:
        points, panels, gpu = self._points, self._panels, self._points.gpu
        source, numbers = query_numbers(request, points.rows)
        height = min(batch_size(gpu, request, 2 * panels.bytes_per_row), band_rows(gpu))
        for start in range(0, len(numbers), height):
            queries = numbers[start : start + height]
            left = panels.pack(Chunk(0, len(queries), gpu.upload(source.take(queries, axis=0))))
            batch = search.for_batch(gpu, gpu.upload(queries))
            for part, right in right_parts(points, panels, left):
                report((start + len(queries) * part.start / points.n_rows) / len(numbers))
                gpu.launch(
                    _SWEEP[panels.variant],
                    len(left),
                    panels.threads,
                    *(left, right, len(part.rows), part.start, tile_stride(len(right))),
                    *(points.n_features, panels.metric, batch),
                )
            yield batch
