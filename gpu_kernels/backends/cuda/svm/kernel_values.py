"""Kernel values on the shared tile loop: stored for a block of rows, or summed against weighted vectors."""

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray
from gpu_kernels.backends.cuda.distances.pacing import left_bands, part_rows
from gpu_kernels.backends.cuda.distances.panels import TILE, Panels
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.rows import Chunk, DeviceRows
from gpu_kernels.common import Array, Progress
from gpu_kernels.interface.svm import SvmKernel
from gpu_kernels.metrics import DistanceKernel, Reduction

_SOURCE = Source(__file__, "kernel_values.cu")
_PRODUCTS = _SOURCE.constant("PRODUCTS")
_STORE = _SOURCE.kernel("store_kernel_values", [Reduction.SQUARES, _PRODUCTS])
_ADD = _SOURCE.kernel("add_weighted_values", [Reduction.SQUARES, _PRODUCTS])


class CudaSvm:
    def __init__(self, points: DeviceRows) -> None:
        self._points, self._gpu = points, points.gpu
        self._panels = Panels(points, DistanceKernel(Reduction.SQUARES), always_wide=True)

    def gram(self, kernel: SvmKernel, block: Array) -> Array:
        panel, gram = self._pack(self._points.rows[block]), self._gpu.empty((len(block),) * 2, np.float64)
        arguments = (panel, len(block), self._points.n_features, kernel.gamma, kernel.degree, gram)
        self._gpu.launch(_STORE[_reduction(kernel)], (len(panel),) * 2, self._panels.threads, *arguments)
        return self._gpu.download(gram)

    def weighted_sums(self, kernel: SvmKernel, vectors: Array, weights: Array, progress: Progress) -> Array:
        points, gpu, n_sums = self._points, self._gpu, weights.shape[1]
        row_bytes = self._panels.bytes_per_row + 8 * n_sums
        result = np.empty((points.n_rows, n_sums))
        for chunk, panel in left_bands(points, self._panels, scratch_per_row=8 * n_sums):
            sums = gpu.zeros((n_sums, len(chunk.rows)), np.float64)
            # A vector is on the device twice: as uploaded, and packed.
            affordable = max(gpu.scratch_budget() // (2 * row_bytes * TILE), 1) * TILE
            height = min(affordable, part_rows(self._panels, panel))
            for start in range(0, len(vectors), height):
                gpu.synchronize()  # Otherwise the reports would run ahead of the work.
                done = chunk.start + len(chunk.rows) * start / len(vectors)
                progress("kernel", done / points.n_rows)
                band = vectors[start : start + height]
                gpu.launch(
                    _ADD[_reduction(kernel)],
                    len(panel),
                    self._panels.threads,
                    *(panel, len(chunk.rows), self._pack(band), len(band), points.n_features),
                    *(kernel.gamma, kernel.degree, gpu.upload(weights[start : start + height]), n_sums, sums),
                )
            if n_sums == 1:  # Nothing to transpose, so the host need not copy it again.
                gpu.download(sums, result[chunk.start : chunk.stop])
            else:
                result[chunk.start : chunk.stop] = gpu.download(sums).T
        return result

    def own_sums(self, kernel: SvmKernel, numbers: Array, weights: Array, progress: Progress) -> Array:
        vectors = self._points.rows[numbers].astype(np.float64, copy=False)
        return self.weighted_sums(kernel, vectors, weights[:, None], progress)[:, 0]

    def _pack(self, rows: Array) -> DeviceArray:
        return self._panels.pack(Chunk(0, len(rows), self._gpu.upload(rows)))


def _reduction(kernel: SvmKernel) -> int:
    return Reduction.SQUARES if kernel.name == "rbf" else _PRODUCTS
