"""The `Lloyd` of `interface/`. Centres, labels and sums stay on the device from step to step."""

from collections.abc import Sequence

import numpy as np

from gpu_kernels.backends.cuda.kmeans.batch import RunBatch
from gpu_kernels.backends.cuda.kmeans.centers import PassReport, find_means, move_centers, report_pass
from gpu_kernels.backends.cuda.kmeans.medians import find_medians
from gpu_kernels.backends.cuda.kmeans.results import read_labels, read_sizes, sum_costs
from gpu_kernels.backends.cuda.kmeans.routes import Route, choose_route, open_search
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.common import Array
from gpu_kernels.interface.kmeans import Assignment, CenterRule


class CudaLloyd:
    """`route` and `reports`, which describe the last `assign`, are for tests and tuning."""

    def __init__(self, batch: RunBatch, starts: Sequence[Array], route: Route) -> None:
        self.route = route
        self.reports: list[PassReport] = []
        self._batch = batch
        self._search = open_search(batch, route)
        self._proposals = batch.gpu.empty(batch.centers.shape, np.float64)
        centers = np.concatenate(starts) if len(starts) > 1 else starts[0]
        self._place(range(len(starts)), centers, slice(None))

    def assign(self, runs: Sequence[int]) -> list[Assignment]:
        selected = self._batch.select(runs)
        self._search.assign(selected)
        self.reports = report_pass(self._batch, selected)
        return [Assignment(report.n_moved, report.n_empty, report.shift) for report in self.reports]

    def update(self, runs: Sequence[int], means: Sequence[Array] | None = None) -> None:
        selected = self._batch.select(runs)
        averaging = means is None and self._batch.rule is not CenterRule.MEDIAN
        if means is not None:
            for run, given in zip(selected.members, means, strict=True):
                self._batch.gpu.upload(given, self._proposals[run.span])
        elif not averaging:
            find_medians(self._batch, selected, self._proposals)
        move_centers(self._batch, selected, self._proposals, averaging=averaging, update=True)
        self._search.centers_moved(selected, by_shifts=True)

    def means(self, run: int) -> Array:
        find_means(self._batch, self._batch.select([run]), self._proposals)
        return self._batch.gpu.download(self._proposals[self._batch.runs[run].span])

    def centers(self, run: int) -> Array:
        return self._batch.gpu.download(self._batch.centers[self._batch.runs[run].span])

    def replace_centers(self, run: int, centers: Array) -> None:
        self._place([run], centers, self._batch.runs[run].span)

    def sizes(self, run: int) -> Array:
        return read_sizes(self._batch, self._batch.runs[run])

    def labels(self, run: int, numbering: Array) -> Array:
        return read_labels(self._batch, self._batch.runs[run], numbering)

    def costs(self, run: int) -> Array:
        costs = np.empty(self._batch.points.n_rows)
        sum_costs(self._batch, self._batch.runs[run], costs)
        return costs

    def objective(self, run: int) -> float:
        return sum_costs(self._batch, self._batch.runs[run])

    def _place(self, runs: Sequence[int], centers: Array, span: slice) -> None:
        """Give `runs` the host's `centers`, which fill `span` of the batch's."""
        batch, selected = self._batch, self._batch.select(runs)
        batch.gpu.upload(np.asarray(centers, np.float64), self._proposals[span])
        # A zero centre has no direction and is not adopted, so it must be zero already.
        batch.gpu.fill_bytes(batch.centers[span], 0)
        batch.gpu.fill_bytes(batch.targets[span], 0)
        move_centers(batch, selected, self._proposals, averaging=False, update=False)
        self._search.centers_moved(selected, by_shifts=False)


def start_lloyd(
    points: DeviceRows, rule: CenterRule, starts: Sequence[Array], route: Route | None = None
) -> CudaLloyd:
    """Start one run from each of `starts`. Tests and benchmarks may force a `route`."""
    batch = RunBatch(points, rule, [len(start) for start in starts])
    return CudaLloyd(batch, starts, route or choose_route(batch))
