"""A `Matrix` whose rows stay with the shards."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.backends.seeding import GreedySeeder
from gpu_kernels.common import Array, InputError, merged_mean, sample_of
from gpu_kernels.interface import Backend, GlobalStats, Points, Summary
from gpu_kernels.interface.kmeans import CenterRule, Lloyd, Seeder
from gpu_kernels.interface.mixtures import Em
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Reduction
from gpu_kernels.row_transforms import RowTransform
from gpu_kernels.sharded.shard import ROWS, PointsKey, Shard
from gpu_kernels.sharded.steppers import ShardedEm, ShardedLloyd, ShardedSeedCosts
from gpu_kernels.sharded.transport import ShardTransport, T, sharded_array


class ShardedMatrix(Matrix):
    """For k-means, mixtures and sampled scores. `backend` works on the rows that those fetch."""

    def __init__(self, transport: ShardTransport, backend: Backend) -> None:
        heights, widths, dtypes = zip(*transport.ask(Shard.layout), strict=True)
        self._transport, self._bounds = transport, np.cumsum([0, *heights])
        self.rows = sharded_array(transport, self._bounds, ROWS, widths[0], dtypes[0])
        self.backend, self._loaded = backend, {}

    @contextmanager
    def scaled(self, origin: Array, scales: Array, dtype: DTypeLike) -> Iterator[Matrix]:
        self._transport.ask(Shard.hold_scaled, origin, scales, dtype)
        yield ShardedMatrix(_ScaledTransport(self._transport), self.backend)
        self._transport.ask(Shard.drop_scaled)

    def _load(self, row_transform: RowTransform, dtype: DTypeLike) -> Points:
        return cast(Points, _ShardedPoints(self._transport, self._bounds, (row_transform, np.dtype(dtype))))


class _ScaledTransport(ShardTransport):
    """Sends each call to the shards' scaled copies."""

    def __init__(self, transport: ShardTransport) -> None:
        super().__init__(transport.size)
        self._transport = transport

    def ask_each(self, method: Callable[..., T], arguments: Sequence[tuple[Any, ...]]) -> list[T]:
        return self._transport.ask_each(Shard.ask_scaled, [(method, *own) for own in arguments])


class _ShardedPoints:
    """The part of `Points` whose answers are sums over the rows."""

    def __init__(self, transport: ShardTransport, bounds: Array, key: PointsKey) -> None:
        self._transport, self._bounds, self._key = transport, bounds, key
        self.summary = _merged(transport.ask(Shard.load, key), np.diff(bounds)[:, None])
        self.rows = sharded_array(transport, bounds, key, len(self.summary.mean), key[1])

    def seeder(self, reduction: Reduction, first_rows: Array, k: int) -> Seeder:
        stats = GlobalStats(len(self.rows), self.summary, sample_of(self.rows))
        self._transport.ask(Shard.start_seeding, self._key, reduction, len(first_rows), k, stats)
        return GreedySeeder(ShardedSeedCosts(self._transport, self._bounds), self.rows, first_rows)

    def lloyd(self, rule: CenterRule, starts: Sequence[Array]) -> Lloyd:
        if rule is CenterRule.MEDIAN:
            raise InputError("unsupported_metric", "A median cannot be found from the shards' sums.")
        self._transport.ask(Shard.start_lloyd, self._key, rule, starts)
        return ShardedLloyd(self._transport)

    def em(self) -> Em:
        return ShardedEm(self._transport, self._bounds, self._key)


def _merged(parts: list[Summary], heights: Array) -> Summary:
    low, high, means, variances, smallest = np.array(parts).swapaxes(0, 1)
    mean = merged_mean(means, heights)
    variance = (heights * (variances + (means - mean) ** 2)).sum(axis=0) / heights.sum()
    return Summary(low.min(axis=0), high.max(axis=0), mean, variance, smallest.min(axis=0))
