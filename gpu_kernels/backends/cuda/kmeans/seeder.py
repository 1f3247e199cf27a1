"""The `Seeder` and the `SeedCosts` of `interface/`."""

from typing import Any, NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div, round_up
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.rows import DeviceRows, as_rows
from gpu_kernels.common import Array
from gpu_kernels.interface import Summary
from gpu_kernels.interface.kmeans import seeding_block_rows
from gpu_kernels.metrics import Reduction

_SOURCE = Source(__file__, "seeder.cu")
_REALS = (np.float32, np.float64)
_VARIANTS = [(real, reduction) for real in _REALS for reduction in (Reduction.SQUARES, Reduction.ABSOLUTE)]
_SAMPLE = _SOURCE.kernel("sample_candidates", _VARIANTS)
_WEIGH = _SOURCE.kernel("weigh_candidates", _VARIANTS)
_KEEP_BEST = _SOURCE.kernel("keep_best", _REALS)
_THREADS = _SOURCE.constant("THREADS")
_TRIALS_PER_BLOCK = _SOURCE.constant("TRIALS_PER_BLOCK")
# The driver queues hundreds of passes, so long ones are waited for, or a cancel would come late.
_MAX_QUEUED_TERMS = 1 << 31


class _Seeding(NamedTuple):
    """See seeder.cu."""

    costs: DeviceArray
    newest: DeviceArray
    candidates: DeviceArray
    candidate_rows: DeviceArray
    sums: DeviceArray
    trial_sums: DeviceArray
    n: int
    n_runs: int
    n_trials: int
    n_blocks: int
    block_rows: int


class CudaSeedCosts:
    """`n_rows` and `summary` describe all the rows being clustered."""

    def __init__(
        self, points: DeviceRows, reduction: Reduction, n_runs: int, n_rows: int, summary: Summary
    ) -> None:
        self._points, self._reduction, gpu = points, reduction, points.gpu
        self._block_rows = round_up(seeding_block_rows(n_rows), _THREADS)
        self._real = _cost_dtype(points, summary, self._block_rows)
        self._costs = gpu.empty((n_runs, points.n_rows), self._real)
        gpu.fill_bytes(self._costs, 0xFF)
        self._newest = gpu.empty((n_runs, points.n_features), self._real)
        self._sums = gpu.empty((n_runs, ceil_div(points.n_rows, self._block_rows)), np.float64)
        self._weighed: _Seeding | None = None

    def sample_candidates(self, draws: Array) -> Array:
        return self._points.gpu.download(self._sample_candidates(draws).candidate_rows)

    def weigh(self, candidates: Array) -> Array:
        self._weighed = self._weigh_given(candidates)
        return np.asarray(self._points.gpu.download(self._weighed.trial_sums).sum(axis=2))

    def keep(self, trials: Array) -> None:
        assert self._weighed is not None
        for run, trial in enumerate(trials.tolist()):
            self._points.gpu.copy(self._weighed.candidates[run][trial], self._newest[run])
            self._points.gpu.copy(self._weighed.trial_sums[run][trial], self._sums[run])

    def _sample_candidates(self, draws: Array) -> _Seeding:
        gpu, (n_runs, n_trials) = self._points.gpu, draws.shape
        seeding, device_draws = self._open_round(n_trials), gpu.upload(draws)
        for start, _, rows in self._points.chunks(self._block_rows):
            arguments = (as_rows(rows), start // self._block_rows, device_draws, seeding)
            gpu.launch(_SAMPLE[self._real, self._reduction], (n_trials, n_runs), _THREADS, *arguments)
        return seeding

    def _weigh_given(self, candidates: Array) -> _Seeding:
        gpu, seeding = self._points.gpu, self._open_round(candidates.shape[1])
        gpu.upload(np.ascontiguousarray(candidates, self._real), seeding.candidates)
        if self._weighed is None:  # The first centre.
            gpu.copy(seeding.candidates, self._newest)
        self._weigh(seeding)
        return seeding

    def _weigh(self, seeding: _Seeding) -> None:
        for start, _, rows in self._points.chunks(self._block_rows):
            n_blocks = ceil_div(len(rows), self._block_rows) * seeding.n_runs
            for first_trial in range(0, seeding.n_trials, _TRIALS_PER_BLOCK):
                arguments = (as_rows(rows), start // self._block_rows, first_trial, seeding)
                self._points.gpu.launch(_WEIGH[self._real, self._reduction], n_blocks, _THREADS, *arguments)

    def _open_round(self, n_trials: int) -> _Seeding:
        gpu, (n_runs, n_blocks) = self._points.gpu, self._sums.shape
        return _Seeding(
            self._costs,
            self._newest,
            gpu.empty((n_runs, n_trials, self._points.n_features), self._real),
            gpu.empty((n_runs, n_trials), np.int64),
            self._sums,
            gpu.empty((n_runs, n_trials, n_blocks), np.float64),
            self._points.n_rows,
            n_runs,
            n_trials,
            n_blocks,
            self._block_rows,
        )


class CudaSeeder(CudaSeedCosts):
    """With all the rows on one device, the choices are made there: nothing is read until `chosen_rows`."""

    def __init__(self, points: DeviceRows, reduction: Reduction, first_rows: Array) -> None:
        super().__init__(points, reduction, len(first_rows), points.n_rows, points.summary)
        self._chosen = points.gpu.empty((1, len(first_rows)), np.int64)  # It doubles when full.
        self._n_chosen = 0
        seeding = self._weigh_given(points.rows[first_rows][:, None])
        points.gpu.upload(np.asarray(first_rows, np.int64), seeding.candidate_rows)
        self._keep_best(seeding)

    def add_center(self, draws: Array) -> None:
        seeding = self._sample_candidates(draws)
        self._weigh(seeding)
        self._keep_best(seeding)
        if self._points.rows.size * draws.size > _MAX_QUEUED_TERMS:
            self._points.gpu.synchronize()

    def chosen_rows(self) -> Array:
        return np.ascontiguousarray(self._points.gpu.download(self._chosen[: self._n_chosen]).T)

    def _keep_best(self, seeding: _Seeding) -> None:
        arguments = (seeding, self._points.n_features, self._next_chosen())
        self._points.gpu.launch(_KEEP_BEST[self._real], seeding.n_runs, _THREADS, *arguments)

    def _next_chosen(self) -> DeviceArray:
        if self._n_chosen == len(self._chosen):
            longer = self._points.gpu.empty((2 * self._n_chosen, len(self._costs)), np.int64)
            self._points.gpu.copy(self._chosen, longer[: self._n_chosen])
            self._chosen = longer
        self._n_chosen += 1
        return self._chosen[self._n_chosen - 1]


def start_seeder(points: DeviceRows, reduction: Reduction, first_rows: Array) -> CudaSeeder:
    return CudaSeeder(points, reduction, first_rows)


def _cost_dtype(points: DeviceRows, summary: Summary, block_rows: int) -> np.dtype[Any]:
    """float32 if it holds the rows, the least squared gap between them, and a block's summed costs."""
    limits = np.finfo(np.float32)
    least_gap = float(summary.smallest.min()) * float(limits.eps) / 2
    largest_sum = float(np.square(summary.high - summary.low).sum()) * block_rows
    is_in_range = least_gap**2 > float(limits.tiny) and largest_sum < float(limits.max) / 2
    return np.dtype(np.float32 if points.rows.itemsize <= 4 and is_in_range else np.float64)
