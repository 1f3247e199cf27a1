"""The `Extents`: one trip of the tile loop, or the tensor loop, over the upper triangle."""

from typing import Any

import numpy as np

from gpu_kernels.backends.cuda.distances.pacing import Packer, left_bands, right_parts, share_done
from gpu_kernels.backends.cuda.distances.panels import LOOP_VARIANTS, Panels
from gpu_kernels.backends.cuda.distances.tensor import TensorRoute, suits_tensor_cores
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import DistanceKernel

_FIND = Source(__file__, "extents.cu").kernel("find_extents", LOOP_VARIANTS)
_TENSOR_FIND = Source(__file__, "tensor_extents.cu").kernel(
    "find_euclidean_extents", [np.float16, np.float32]
)
# They share the right tiles of one left tile.
_TENSOR_BLOCKS_ACROSS = 16


class CudaExtents:
    def __init__(self, points: DeviceRows, metric: DistanceKernel) -> None:
        self._points, self._metric = points, metric

    def gap_and_diameter(self, labels: Array, progress: Progress) -> tuple[float, float]:
        points, gpu, metric = self._points, self._points.gpu, self._metric
        use_tensor_cores = suits_tensor_cores(points, points, metric)
        route: Packer[Any] = (
            TensorRoute(points, points, metric) if use_tensor_cores else Panels(points, metric)
        )
        kernel = _FIND[route.variant] if isinstance(route, Panels) else _TENSOR_FIND[points.rows.dtype]
        max_blocks_across = _TENSOR_BLOCKS_ACROSS if use_tensor_cores else points.n_rows
        device_labels = gpu.upload(labels)
        extents = gpu.upload(np.array([np.inf, 0.0]))
        for left, packed_left in left_bands(points, route):
            for right, packed_right in right_parts(points, route, packed_left, start=left.start):
                progress("dunn", share_done(points.n_rows, left, right, triangle=True))
                gpu.launch(
                    kernel,
                    (min(route.n_tiles(packed_right), max_blocks_across), route.n_tiles(packed_left)),
                    route.threads,
                    *(packed_left, device_labels[left.start : left.stop], len(left.rows)),
                    *(packed_right, device_labels[right.start : right.stop], len(right.rows)),
                    *(left.start - right.start, *route.settings, extents.view(np.uint64)),
                )
        gap, diameter = gpu.download(extents)
        return float(gap), float(diameter)
