"""Store distances by the direct formula. This route serves every metric and dtype."""

from gpu_kernels.backends.cuda.arrays import DeviceArray
from gpu_kernels.backends.cuda.distances.output import Output
from gpu_kernels.backends.cuda.distances.panels import LOOP_VARIANTS, Panels
from gpu_kernels.backends.cuda.kernel import Source

_STORE = Source(__file__, "direct.cu").kernel("store_distances", LOOP_VARIANTS)


class DirectRoute(Panels):
    def store(self, left: DeviceArray, right: DeviceArray, output: Output) -> None:
        arguments = (left, right, self.n_features, self.metric, output)
        self.gpu.launch(_STORE[self.variant], (len(right), len(left)), self.threads, *arguments)
