"""What both launchers need for a block of distances between all rows and a chosen few."""

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray
from gpu_kernels.backends.cuda.distances.direct import DirectRoute
from gpu_kernels.backends.cuda.rows import Chunk, DeviceRows
from gpu_kernels.common import Array

DISTANCE_DTYPES = (np.float32, np.float64)
# Small enough for a prompt cancel, large enough to fill the device.
MAX_BLOCK_BYTES = 1 << 30


def pack_chosen(points: DeviceRows, route: DirectRoute, chosen: Array) -> tuple[Chunk, DeviceArray]:
    """The rows numbered `chosen`, as a table of their own, and its panel."""
    chunk = Chunk(0, len(chosen), points.gpu.upload(points.rows[chosen]))
    return chunk, route.pack(chunk)
