"""The `Em` stepper."""

from functools import partial

import numpy as np

from gpu_kernels.backends.cpu.jit import kernel, round_up
from gpu_kernels.backends.cpu.mixtures.expectation import (
    DIAGONAL,
    TILE,
    EmBatch,
    Mixture,
    as_mixture,
    expect,
    likeliest,
    new_batch,
)
from gpu_kernels.backends.cpu.mixtures.moments import Members, merge_blocks, new_members, new_sums, sum_blocks
from gpu_kernels.backends.cpu.rows import RowView
from gpu_kernels.backends.cpu.simd import store_lanes
from gpu_kernels.backends.cpu.threads import PerThread, Threads
from gpu_kernels.common import Array
from gpu_kernels.interface.center_routes import count_em_blocks, em_batch_rows
from gpu_kernels.interface.mixtures import Gaussians, Moments, Posteriors


class CpuEm:
    def __init__(self, rows: RowView, threads: Threads) -> None:
        self._rows, self._threads = rows, threads
        self._scratch: dict[tuple[int, bool], PerThread[tuple[EmBatch, Members]]] = {}

    def moments(self, gaussians: Gaussians, origins: Array, *, hard: bool = False) -> Moments:
        mixture, (k, d) = as_mixture(gaussians, keeps_ties=hard), origins.shape
        height = 1 if mixture.form == DIAGONAL else d
        n_blocks = count_em_blocks(self._rows.n_rows, 8 * k * height * round_up(d, 16))
        sums, scratch = new_sums(n_blocks, mixture), self._scratch_for(mixture)
        origins = np.array(origins, order="C")

        def task(start: int, stop: int) -> None:
            sum_blocks(start, stop, self._rows, mixture, origins, hard, *scratch.value, sums)

        self._threads.run(task, n_blocks, self._block_ns(mixture, n_blocks))
        mass, first, second = np.zeros(k), np.zeros((k, d)), np.empty((k, height, d))
        merge_ns = height * d * (1 + n_blocks / 4)
        self._threads.run(
            lambda start, stop: merge_blocks(start, stop, sums, mass, first, second), k, merge_ns
        )
        log_likelihood = float(sums.log_likelihood.sum())
        return Moments(log_likelihood, mass, first, second.reshape(gaussians.whiteners.shape))

    def posteriors(self, gaussians: Gaussians, *, probabilities: bool = False) -> Posteriors:
        mixture, n_rows, k = as_mixture(gaussians, keeps_ties=True), self._rows.n_rows, len(gaussians.means)
        n_blocks = count_em_blocks(self._rows.n_rows, 8)
        log_likelihoods, labels = np.zeros(n_blocks), np.empty(n_rows, np.int32)
        table = np.empty(
            (n_rows if probabilities else 0, k), np.float64 if self._rows.itemsize == 8 else "f4"
        )
        # The kernel fills whichever has rows, and so compiles once for both dtypes.
        tables = [table if table.dtype == dtype else np.empty((0, k), dtype) for dtype in ("f8", "f4")]
        scratch = self._scratch_for(mixture)

        def task(start: int, stop: int) -> None:
            batch = scratch.value[0]
            _label(start, stop, self._rows, mixture, batch, log_likelihoods, labels, tables[0], tables[1])

        self._threads.run(task, n_blocks, self._block_ns(mixture, n_blocks))
        return Posteriors(float(log_likelihoods.sum()), labels, table if probabilities else None)

    def _block_ns(self, mixture: Mixture, n_blocks: int) -> float:
        row_ns = 2 * len(mixture.means) + self._rows.n_features / 4 + 0.03 * mixture.whiteners.size
        return float(self._rows.n_rows / n_blocks * row_ns)

    def _scratch_for(self, mixture: Mixture) -> PerThread[tuple[EmBatch, Members]]:
        key = len(mixture.means), mixture.form == DIAGONAL
        if key not in self._scratch:
            self._scratch[key] = PerThread(partial(_new_scratch, self._rows, *key))
        return self._scratch[key]


def _new_scratch(rows: RowView, k: int, is_diagonal: bool) -> tuple[EmBatch, Members]:
    d = rows.n_features
    batch_rows = round_up(em_batch_rows(rows.n_rows, d, is_diagonal=is_diagonal), TILE)
    batch = new_batch(batch_rows, d, k, is_diagonal=is_diagonal)
    return batch, new_members(batch_rows, d, is_diagonal=is_diagonal)


@kernel
def _label(
    start: int,
    stop: int,
    rows: RowView,
    mixture: Mixture,
    batch: EmBatch,
    log_likelihoods: Array,
    labels: Array,
    doubles: Array,
    singles: Array,
) -> None:
    n_blocks, (k, batch_rows) = len(log_likelihoods), batch.shares.shape
    for block in range(start, stop):
        end = rows.n_rows * (block + 1) // n_blocks
        for first_row in range(rows.n_rows * block // n_blocks, end, batch_rows):
            count = min(batch_rows, end - first_row)
            log_likelihoods[block] += expect(rows, first_row, count, mixture, False, batch)
            for lane in range(0, count, TILE):
                store_lanes(labels, first_row + lane, likeliest(batch.shares, lane)[1], 0, count - lane)
            for lane in range(count if len(doubles) or len(singles) else 0):
                for component in range(k):
                    if len(doubles):
                        doubles[first_row + lane, component] = batch.shares[component, lane]
                    else:
                        singles[first_row + lane, component] = batch.shares[component, lane]
