"""Column medians by cluster, through NumPy's vectorised selection."""

import numpy as np

from gpu_kernels.backends.cpu.screen import Screen
from gpu_kernels.common import Array
from gpu_kernels.interface.center_routes import MEDIAN_BATCH_CELLS


def write_medians(screen: Screen, labels: Array, sizes: Array, clusters: Array, medians: Array) -> None:
    """Write the medians of `clusters` to their rows of `medians`, which may be padded, as may `labels`."""
    rows, (n_rows, n_features), k = screen.array, screen.array.shape, len(sizes)
    # A stable sort of a short integer type is a radix sort.
    order, ends = labels[:n_rows].astype(np.min_scalar_type(k)).argsort(kind="stable"), sizes.cumsum()
    dtype = np.promote_types(rows.dtype, np.float32)

    def task(start: int, stop: int) -> None:
        for cluster in clusters[start:stop].tolist():
            size = int(sizes[cluster])
            members = order[ends[cluster] - size : ends[cluster]]
            step = max(1, MEDIAN_BATCH_CELLS // size)
            for first in range(0, n_features, step):
                part = slice(first, min(first + step, n_features))
                # Taking whole rows is several times faster than indexing.
                cells = rows.take(members, axis=0) if step >= n_features else rows[members, part]
                columns = np.array(cells.T, dtype, order="C")
                columns.partition(size // 2)
                upper = columns[:, size // 2].astype(np.float64)
                lower = upper if size % 2 else columns[:, : size // 2].max(axis=1)
                medians[cluster, part] = (lower + upper) / 2

    screen.threads.run(task, len(clusters), 4 * rows.size / k)
