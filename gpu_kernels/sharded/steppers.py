"""The steppers of `interface/`, over shards. A pass costs one exchange of sufficient statistics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpu_kernels.common import Array, merged_mean
from gpu_kernels.interface.kmeans import Assignment
from gpu_kernels.interface.mixtures import Gaussians, Moments, Posteriors
from gpu_kernels.sharded.shard import PROBABILITIES, PointsKey, Shard
from gpu_kernels.sharded.transport import ShardTransport, sharded_array

_BELOW_ONE = np.nextafter(1.0, 0.0)


class ShardedSeedCosts:
    def __init__(self, transport: ShardTransport, bounds: Array) -> None:
        self._transport, self._bounds = transport, bounds

    def weigh(self, candidates: Array) -> Array:
        self._totals = np.array(self._transport.ask(Shard.weigh, candidates))  # (shards, runs, trials)
        return np.asarray(self._totals.sum(axis=0))

    def keep(self, trials: Array) -> None:
        """It is sent with the next draws."""
        self._kept = trials

    def sample_candidates(self, draws: Array) -> Array:
        """A draw falls to the shard in which the running sum passes it, and goes on as a draw there."""
        totals = np.take_along_axis(self._totals, self._kept[None, :, None], axis=2)
        ends = np.cumsum(totals, axis=0)
        targets = draws * ends[-1]
        owners = (ends > targets).argmax(axis=0)
        within = np.clip((targets - (ends - totals)), 0, totals) / np.where(totals > 0, totals, 1)
        own_draws = [(self._kept, share) for share in np.minimum(within, _BELOW_ONE)]
        rows = np.array(self._transport.ask_each(Shard.keep_and_sample, own_draws))
        return np.asarray(np.take_along_axis(rows, owners[None], axis=0)[0] + self._bounds[owners])


class ShardedLloyd:
    """Every shard keeps the same centres. An update travels with the call that follows it."""

    def __init__(self, transport: ShardTransport) -> None:
        self._transport = transport
        self._sizes: dict[int, Array] = {}
        self._means: dict[int, Array] = {}
        self._unsent: dict[int, Array] = {}

    def assign(self, runs: Sequence[int]) -> list[Assignment]:
        unsent, self._unsent = self._unsent, {}
        assignments = []
        for run, *passes in zip(
            runs, *self._transport.ask(Shard.update_and_assign, unsent, runs), strict=True
        ):
            steps, sizes, means = zip(*passes, strict=True)
            self._sizes[run] = np.sum(sizes, axis=0)
            self._means[run] = merged_mean(np.array(means), np.array(sizes)[..., None])
            n_empty = int(np.count_nonzero(self._sizes[run] == 0))
            assignments.append(Assignment(sum(step.n_moved for step in steps), n_empty, steps[0].shift))
        return assignments

    def update(self, runs: Sequence[int], means: Sequence[Array] | None = None) -> None:
        self._unsent.update(zip(runs, means or [self._means[run] for run in runs], strict=True))

    def means(self, run: int) -> Array:
        return self._means[run]

    def sizes(self, run: int) -> Array:
        return self._sizes[run]

    def centers(self, run: int) -> Array:
        return np.asarray(self._call("centers", run)[0])

    def replace_centers(self, run: int, centers: Array) -> None:
        self._call("replace_centers", run, centers)

    def labels(self, run: int, numbering: Array) -> Array:
        return np.concatenate(self._call("labels", run, numbering))

    def costs(self, run: int) -> Array:
        return np.concatenate(self._call("costs", run))

    def objective(self, run: int) -> float:
        return float(sum(self._call("objective", run)))

    def _call(self, method: str, *arguments: Any) -> list[Any]:
        if self._unsent:
            self.assign([])
        return self._transport.ask(Shard.call_lloyd, method, *arguments)


class ShardedEm:
    def __init__(self, transport: ShardTransport, bounds: Array, key: PointsKey) -> None:
        self._transport, self._bounds, self._key = transport, bounds, key

    def moments(self, gaussians: Gaussians, origins: Array, *, hard: bool = False) -> Moments:
        parts = self._transport.ask(Shard.moments, self._key, gaussians, origins, hard)
        return Moments._make(map(sum, zip(*parts, strict=True)))

    def posteriors(self, gaussians: Gaussians, *, probabilities: bool = False) -> Posteriors:
        parts = self._transport.ask(Shard.posteriors, self._key, gaussians, probabilities)
        dtype = np.promote_types(self._key[1], np.float32)
        held = sharded_array(self._transport, self._bounds, PROBABILITIES, len(gaussians.means), dtype)
        labels = np.concatenate([part.labels for part in parts])
        return Posteriors(sum(part.log_likelihood for part in parts), labels, held if probabilities else None)
