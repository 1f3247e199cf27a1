"""The state of a batch of runs on the device, in the form of the structs in batch.cuh."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray
from gpu_kernels.backends.cuda.kmeans.fixed_point_sums import FixedPointSums, new_cluster_sums
from gpu_kernels.backends.cuda.rows import Chunk, DeviceRows, RowView, as_rows
from gpu_kernels.interface.kmeans import CenterRule


class RunSlot(NamedTuple):
    number: int
    first_center: int
    k: int

    @property
    def span(self) -> slice:
        """Its part of any array that has an entry per centre."""
        return slice(self.first_center, self.first_center + self.k)


class RunSlots(NamedTuple):
    """Some of a batch's runs."""

    members: list[RunSlot]
    on_device: tuple[DeviceArray, int]
    max_k: int


class Labels(NamedTuple):
    values: DeviceArray
    run_stride: int


class LloydArrays(NamedTuple):
    """See moves.cuh."""

    rows: RowView
    targets: DeviceArray
    labels: Labels
    cluster_sums: FixedPointSums


class RunBatch:
    def __init__(self, points: DeviceRows, rule: CenterRule, ks: Sequence[int]) -> None:
        self.points, self.rule = points, rule
        self.gpu = gpu = points.gpu
        self.runs = [
            RunSlot(*run) for run in zip(range(len(ks)), accumulate(ks, initial=0), ks, strict=False)
        ]
        shape = (sum(ks), points.n_features)
        self.centers = gpu.empty(shape, np.float64)
        # What rows are compared with.
        self.targets = gpu.empty(shape, np.float64) if rule is CenterRule.DIRECTION else self.centers
        # Each target's squared step in the last update.
        self.shifts = gpu.zeros(sum(ks), np.float64)
        self.labels = gpu.empty((len(ks), points.n_rows), np.int32)
        gpu.fill_bytes(self.labels, 0xFF)
        self.sums = new_cluster_sums(points, ks, with_sums=rule is not CenterRule.MEDIAN)
        self._selections: dict[tuple[int, ...], RunSlots] = {}

    def select(self, numbers: Sequence[int]) -> RunSlots:
        """These runs, uploaded only the first time that they are asked for together."""
        key = tuple(numbers)
        if key not in self._selections:
            members = [self.runs[number] for number in key]
            on_device = (self.gpu.upload(np.array(members, np.int32)), len(members))
            self._selections[key] = RunSlots(members, on_device, max(run.k for run in members))
        return self._selections[key]

    def labels_of(self, chunk: Chunk) -> Labels:
        return Labels(self.labels.reshape(-1)[chunk.start :], self.points.n_rows)

    def lloyd_arrays(self, chunk: Chunk, cluster_sums: FixedPointSums) -> LloydArrays:
        return LloydArrays(as_rows(chunk.rows), self.targets, self.labels_of(chunk), cluster_sums)
