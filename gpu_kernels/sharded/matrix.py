"""A `Matrix` whose rows stay with the shards."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.backends.interface import Backend, Points, Summary, Whole
from gpu_kernels.backends.interface.kmeans import CenterRule, Lloyd, Seeder
from gpu_kernels.backends.interface.mixtures import Em
from gpu_kernels.backends.seeding import GreedySeeder
from gpu_kernels.common import Array, InputError, merged_mean, sample_of
from gpu_kernels.embeddings import Embedding
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Fold
from gpu_kernels.sharded.crew import Crew, T, sharded_array
from gpu_kernels.sharded.shard import ROWS, Form, Shard
from gpu_kernels.sharded.steppers import ShardedEm, ShardedLloyd, ShardedSeedCosts


class ShardedMatrix(Matrix):
    """For k-means, mixtures and sampled scores. `backend` works on the rows that those fetch."""

    def __init__(self, crew: Crew, backend: Backend) -> None:
        heights, widths, dtypes = zip(*crew.ask(Shard.layout), strict=True)
        self._crew, self._bounds = crew, np.cumsum([0, *heights])
        self.rows = sharded_array(crew, self._bounds, ROWS, widths[0], dtypes[0])
        self.backend, self._loaded = backend, {}

    @contextmanager
    def scaled(self, origin: Array, scales: Array, dtype: DTypeLike) -> Iterator[Matrix]:
        self._crew.ask(Shard.hold_scaled, origin, scales, dtype)
        yield ShardedMatrix(_ScaledCrew(self._crew), self.backend)
        self._crew.ask(Shard.drop_scaled)

    def _load(self, embedding: Embedding, dtype: DTypeLike) -> Points:
        return cast(Points, _ShardedPoints(self._crew, self._bounds, (embedding, np.dtype(dtype))))


class _ScaledCrew(Crew):
    """Puts each question to the shards' scaled copies."""

    def __init__(self, crew: Crew) -> None:
        super().__init__(crew.size)
        self._crew = crew

    def ask_each(self, question: Callable[..., T], arguments: Sequence[tuple[Any, ...]]) -> list[T]:
        return self._crew.ask_each(Shard.ask_scaled, [(question, *own) for own in arguments])


class _ShardedPoints:
    """The part of `Points` whose answers are sums over the rows."""

    def __init__(self, crew: Crew, bounds: Array, form: Form) -> None:
        self._crew, self._bounds, self._form = crew, bounds, form
        self.summary = _merged(crew.ask(Shard.load, form), np.diff(bounds)[:, None])
        self.rows = sharded_array(crew, bounds, form, len(self.summary.mean), form[1])

    def seeder(self, fold: Fold, first_rows: Array, k: int) -> Seeder:
        whole = Whole(len(self.rows), self.summary, sample_of(self.rows))
        self._crew.ask(Shard.start_seeding, self._form, fold, len(first_rows), k, whole)
        return GreedySeeder(ShardedSeedCosts(self._crew, self._bounds), self.rows, first_rows)

    def lloyd(self, rule: CenterRule, starts: Sequence[Array]) -> Lloyd:
        if rule is CenterRule.MEDIAN:
            raise InputError("unsupported_metric", "A median cannot be found from the shards' sums.")
        self._crew.ask(Shard.start_lloyd, self._form, rule, starts)
        return ShardedLloyd(self._crew)

    def em(self) -> Em:
        return ShardedEm(self._crew, self._bounds, self._form)


def _merged(parts: list[Summary], heights: Array) -> Summary:
    low, high, means, variances, smallest = np.array(parts).swapaxes(0, 1)
    mean = merged_mean(means, heights)
    variance = (heights * (variances + (means - mean) ** 2)).sum(axis=0) / heights.sum()
    return Summary(low.min(axis=0), high.max(axis=0), mean, variance, smallest.min(axis=0))
