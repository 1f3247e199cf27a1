"""The `Extents`: one trip of the tile loop over the upper triangle."""

import numpy as np

from gpu_kernels.backends.cuda.distances.panels import LOOP_VARIANTS, TILE, Panels
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import Core

_FIND = Source(__file__, "extents.cu").kernel("find_extents", LOOP_VARIANTS)
# Pairs times columns between progress calls.
_BAND_WORK = 1 << 37


class CudaExtents:
    def __init__(self, points: DeviceRows, core: Core) -> None:
        self._points, self._core = points, core

    def gap_and_diameter(self, labels: Array, progress: Progress) -> tuple[float, float]:
        points, gpu = self._points, self._points.gpu
        panels = Panels(points, self._core)
        device_labels = gpu.upload(labels)
        extents = gpu.upload(np.array([np.inf, 0.0]))
        band_rows = _BAND_WORK // points.rows.size
        for left in points.chunks(TILE, scratch_per_row=panels.bytes_per_row, max_rows=band_rows):
            progress("dunn", 1 - (1 - left.start / points.n_rows) ** 2)
            left_panel = panels.pack(left)
            for right in points.chunks(TILE, scratch_per_row=panels.bytes_per_row, start=left.start):
                right_panel = panels.pack(right)
                gpu.launch(
                    _FIND[panels.variant],
                    (len(right_panel), len(left_panel)),
                    panels.threads,
                    *(left_panel, device_labels[left.start : left.stop], len(left.rows)),
                    *(right_panel, device_labels[right.start : right.stop], len(right.rows)),
                    *(left.start - right.start, points.n_features, panels.core, extents.view(np.uint64)),
                )
            gpu.synchronize()  # Otherwise every band would be queued before a cancel could be heard.
        gap, diameter = gpu.download(extents)
        return float(gap), float(diameter)
