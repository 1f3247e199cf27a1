"""The `Medoids`: the tile loop stores a block of distances on the device, and small kernels reduce it."""

from gpu_kernels.backends.cuda.distances.direct import DirectRoute
from gpu_kernels.backends.cuda.medoids.nearest import two_nearest
from gpu_kernels.backends.cuda.medoids.swaps import Pieces, best_swaps, cut_into_pieces
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.common import Array, Progress
from gpu_kernels.interface.medoids import Swaps, TwoNearest
from gpu_kernels.metrics import DistanceKernel


class CudaMedoids:
    batch_size = 4096

    def __init__(self, points: DeviceRows, metric: DistanceKernel) -> None:
        # Not the tensor cores: their value for a pair would depend on which call asked for it.
        self._points, self._route = points, DirectRoute(points, metric)
        self._latest: tuple[TwoNearest, Pieces] | None = None

    def nearest(self, medoids: Array, progress: Progress) -> TwoNearest:
        return two_nearest(self._points, self._route, medoids, progress)

    def best_swaps(self, nearest: TwoNearest, candidates: Array, progress: Progress) -> Swaps:
        if self._latest is None or self._latest[0] is not nearest:
            self._latest = nearest, cut_into_pieces(self._points.gpu, nearest)
        return best_swaps(self._points, self._route, self._latest[1], candidates, progress)

    def head_start(self, medoids: Array, progress: Progress) -> Array:
        return medoids
