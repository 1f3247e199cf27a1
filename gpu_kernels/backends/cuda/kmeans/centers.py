"""Move the centres, and read back what a pass did."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.kmeans.batch import RunBatch, RunSlots

_SOURCE = Source(__file__, "centers.cu")
_MOVE = _SOURCE.kernel("move_centers")
_REPORT = _SOURCE.kernel("report_pass")
_THREADS = _SOURCE.constant("THREADS")
_WARPS = _THREADS // _SOURCE.constant("WARP")
_N_REPORTED = _SOURCE.constant("N_REPORTED")


class PassReport(NamedTuple):
    """One run's pass."""

    n_moved: int
    n_skipped: int  # rows whose bounds spared them the search
    n_rechecked: int  # rows that the direct formula settled
    n_empty: int
    shift: float


def move_centers(
    batch: RunBatch, runs: RunSlots, proposals: DeviceArray, *, averaging: bool, update: bool
) -> None:
    """Adopt `proposals`, which `averaging` first fills with the means. Only an `update` records shifts."""
    state = (proposals, batch.centers, batch.targets, batch.shifts if update else None)
    _move(batch, runs, state, averaging=averaging)


def find_means(batch: RunBatch, runs: RunSlots, out: DeviceArray) -> None:
    """Write the means to `out`, which stands in for the centres so that those stay."""
    _move(batch, runs, (out, out, out, None), averaging=True)


def _move(batch: RunBatch, runs: RunSlots, state: tuple[DeviceArray | None, ...], *, averaging: bool) -> None:
    grid = (ceil_div(runs.max_k, _WARPS), len(runs.members))
    batch.gpu.launch(_MOVE, grid, _THREADS, state, runs.on_device, batch.sums, averaging)


def report_pass(batch: RunBatch, runs: RunSlots) -> list[PassReport]:
    gpu, n_runs = batch.gpu, len(runs.members)
    reports = gpu.empty((n_runs, _N_REPORTED), np.float64)
    gpu.launch(_REPORT, n_runs, _THREADS, batch.shifts, runs.on_device, batch.sums, reports)
    return [
        PassReport(int(n_moved), int(n_skipped), int(n_rechecked), int(n_empty), shift)
        for n_moved, n_skipped, n_rechecked, n_empty, shift in gpu.download(reports).tolist()
    ]
