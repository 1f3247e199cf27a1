"""One device's part of the rows, and the methods that `steppers.py` calls on it."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.common import Array
from gpu_kernels.interface import GlobalStats, Points, Summary
from gpu_kernels.interface.kmeans import Assignment, CenterRule, Lloyd, SeedCosts
from gpu_kernels.interface.mixtures import Em, Gaussians, Moments, Posteriors
from gpu_kernels.matrix import Matrix, scaled_rows
from gpu_kernels.metrics import Reduction
from gpu_kernels.row_transforms import RowTransform

# The arguments of `Matrix.points_as`.
PointsKey: TypeAlias = tuple[RowTransform, np.dtype[Any]]

ROWS, PROBABILITIES = "rows", "probabilities"


class ShardPass(NamedTuple):
    """One k-means run's pass over a shard."""

    assignment: Assignment
    sizes: Array
    means: Array


class Shard:
    """Call `hold` first. A new stepper replaces the last of its kind, as no driver goes back to one."""

    data: Matrix

    def __init__(self) -> None:
        self._arrays: dict[Hashable, Array] = {}
        self._ems: dict[PointsKey, Em] = {}
        self._costs: SeedCosts | None = None
        self._lloyd: Lloyd | None = None
        self._scaled: Shard | None = None

    def hold(self, data: Matrix) -> None:
        self.data, self._arrays[ROWS] = data, data.rows

    def layout(self) -> tuple[int, int, np.dtype[Any]]:
        return self.data.n_rows, self.data.n_features, self.data.rows.dtype

    def take(self, name: Hashable, rows: Array) -> Array:
        return self._arrays[name].take(rows, axis=0)

    def hold_scaled(self, origin: Array, scales: Array, dtype: DTypeLike) -> None:
        self._scaled = Shard()
        self._scaled.hold(Matrix(scaled_rows(self.data.rows, origin, scales, dtype), self.data.backend))

    def ask_scaled(self, method: Callable[..., Any], *arguments: Any) -> Any:
        assert self._scaled is not None
        return method(self._scaled, *arguments)

    def drop_scaled(self) -> None:
        self._scaled = None

    def load(self, key: PointsKey) -> Summary:
        points = self._points(key)
        self._arrays[key] = points.rows
        return points.summary

    def start_seeding(
        self, key: PointsKey, reduction: Reduction, n_runs: int, k: int, stats: GlobalStats
    ) -> None:
        self._costs = self._lloyd = None  # Frees their memory first.
        self._costs = self._points(key).seed_costs(reduction, n_runs, k, stats)

    def weigh(self, candidates: Array) -> Array:
        assert self._costs is not None
        return self._costs.weigh(candidates)

    def keep_and_sample(self, trials: Array, draws: Array) -> Array:
        assert self._costs is not None
        self._costs.keep(trials)
        return self._costs.sample_candidates(draws)

    def start_lloyd(self, key: PointsKey, rule: CenterRule, starts: Sequence[Array]) -> None:
        self._costs = self._lloyd = None
        self._lloyd = self._points(key).lloyd(rule, starts)

    def update_and_assign(self, means: dict[int, Array], runs: Sequence[int]) -> list[ShardPass]:
        lloyd = self._lloyd
        assert lloyd is not None
        if means:
            lloyd.update(list(means), list(means.values()))
        steps = lloyd.assign(runs) if runs else []
        return [
            ShardPass(step, lloyd.sizes(run), lloyd.means(run)) for run, step in zip(runs, steps, strict=True)
        ]

    def call_lloyd(self, method: str, *arguments: Any) -> Any:
        return getattr(self._lloyd, method)(*arguments)

    def moments(self, key: PointsKey, gaussians: Gaussians, origins: Array, hard: bool) -> Moments:
        return self._em(key).moments(gaussians, origins, hard=hard)

    def posteriors(self, key: PointsKey, gaussians: Gaussians, probabilities: bool) -> Posteriors:
        """The probabilities are as large as the rows, so they stay here too."""
        found = self._em(key).posteriors(gaussians, probabilities=probabilities)
        if found.probabilities is not None:
            self._arrays[PROBABILITIES] = found.probabilities
        return found._replace(probabilities=None)

    def _points(self, key: PointsKey) -> Points:
        return self.data.points_as(*key)

    def _em(self, key: PointsKey) -> Em:
        if key not in self._ems:
            self._ems[key] = self._points(key).em()
        return self._ems[key]
