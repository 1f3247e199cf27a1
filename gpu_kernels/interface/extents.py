"""The extreme distances of a partition, for Dunn's index."""

from typing import Protocol

from gpu_kernels.common import Array, Progress


class Extents(Protocol):
    def gap_and_diameter(self, labels: Array, progress: Progress) -> tuple[float, float]:
        """The least distance between rows of different labels, and the greatest between rows of one.

        `labels` is int32 (n,), and holds at least two values. Memory stays linear in n.
        """
