"""The `Extents`: one trip of the tile loop over the upper triangle."""

import numpy as np

from gpu_kernels.backends.cuda.distances.pacing import left_bands, right_parts, share_done
from gpu_kernels.backends.cuda.distances.panels import LOOP_VARIANTS, Panels
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import Core

_FIND = Source(__file__, "extents.cu").kernel("find_extents", LOOP_VARIANTS)


class CudaExtents:
    def __init__(self, points: DeviceRows, core: Core) -> None:
        self._points, self._core = points, core

    def gap_and_diameter(self, labels: Array, progress: Progress) -> tuple[float, float]:
        points, gpu = self._points, self._points.gpu
        panels = Panels(points, self._core)
        device_labels = gpu.upload(labels)
        extents = gpu.upload(np.array([np.inf, 0.0]))
        for left, left_panel in left_bands(points, panels):
            for right, right_panel in right_parts(points, panels, left_panel, start=left.start):
                progress("dunn", share_done(points.n_rows, left, right, triangle=True))
                gpu.launch(
                    _FIND[panels.variant],
                    (len(right_panel), len(left_panel)),
                    panels.threads,
                    *(left_panel, device_labels[left.start : left.stop], len(left.rows)),
                    *(right_panel, device_labels[right.start : right.stop], len(right.rows)),
                    *(left.start - right.start, points.n_features, panels.core, extents.view(np.uint64)),
                )
        gap, diameter = gpu.download(extents)
        return float(gap), float(diameter)
