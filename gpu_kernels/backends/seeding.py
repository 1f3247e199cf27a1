"""A `Seeder` whose choices are made on the host."""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.interface.kmeans import SeedCosts


class GreedySeeder:
    def __init__(self, costs: SeedCosts, rows: Array, first_rows: Array) -> None:
        self._costs, self._rows = costs, rows
        self._chosen: list[Array] = []
        self._keep_best(first_rows[:, None])

    def add_center(self, draws: Array) -> None:
        self._keep_best(self._costs.sample_candidates(draws))

    def chosen_rows(self) -> Array:
        return np.column_stack(self._chosen).astype(np.int64)

    def _keep_best(self, candidates: Array) -> None:
        winners = self._costs.weigh(self._rows[candidates]).argmin(axis=1)
        self._costs.keep(winners)
        self._chosen.append(candidates[np.arange(len(candidates)), winners])
