"""Column medians by cluster, through NumPy's vectorised selection."""

import numpy as np

from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array

_CELLS_AT_ONCE = 1 << 22


def cluster_medians(rows: Array, labels: Array, sizes: Array, threads: Threads) -> Array:
    k, n_features = len(sizes), rows.shape[1]
    # A stable sort of a short integer type is a radix sort.
    members = np.split(np.argsort(labels.astype(np.min_scalar_type(k)), kind="stable"), np.cumsum(sizes)[:-1])
    medians = np.empty((k, n_features))
    dtype = np.promote_types(rows.dtype, np.float32)

    def task(start: int, stop: int) -> None:
        for cluster in range(start, stop):
            size = int(sizes[cluster])
            step = max(1, _CELLS_AT_ONCE // size)
            for first in range(0, n_features, step):
                columns = np.array(rows[members[cluster], first : first + step].T, dtype, order="C")
                columns.partition(size // 2)
                upper = columns[:, size // 2].astype(np.float64)
                lower = upper if size % 2 else columns[:, : size // 2].max(axis=1)
                medians[cluster, first : first + step] = (lower + upper) / 2

    threads.run(task, k, 4 * rows.size / k)
    return medians
