"""`SeedCosts` for a few wide rows, such as the samples of a gene table: one matrix serves every restart."""

import numpy as np

from gpu_kernels.backends.cpu import pairs
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array, no_progress
from gpu_kernels.metrics import DistanceKernel, Reduction

# At this height the matrix takes about as long as seeding one run from the rows.
_MOST_ROWS, _LEAST_FEATURES = 256, 256
_BAND_CELLS = 1 << 20  # Measuring takes two float64 copies, so the columns go in bands.


def matrix_pays(n_rows: int, n_features: int) -> bool:
    return n_rows <= _MOST_ROWS and n_features >= _LEAST_FEATURES


def cost_matrix(rows: Array, reduction: Reduction, threads: Threads) -> Array:
    rows, width = np.asarray(rows), _BAND_CELLS // len(rows)
    matrix = np.zeros((len(rows), len(rows)))
    part = np.empty_like(matrix)
    for first in range(0, rows.shape[1], width):
        band = np.ascontiguousarray(rows[:, first : first + width], np.float64)
        pairs.pairwise(band, band, DistanceKernel(reduction), part, threads, no_progress)
        matrix += part
    return matrix


class MatrixSeedCosts:
    """A candidate is given as its row of the `cost_matrix`."""

    def __init__(self, n_rows: int, n_runs: int) -> None:
        self._costs = np.full((n_runs, n_rows), np.inf)

    def sample_candidates(self, draws: Array) -> Array:
        running = self._costs.cumsum(axis=1)[:, None]
        return np.asarray((running > draws[..., None] * running[..., -1:]).argmax(axis=2))

    def weigh(self, candidates: Array) -> Array:
        self._trial_costs = np.minimum(self._costs[:, None], candidates)
        return np.asarray(self._trial_costs.sum(axis=2))

    def keep(self, trials: Array) -> None:
        self._costs = self._trial_costs[np.arange(len(trials)), trials]
