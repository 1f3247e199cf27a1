"""A mixture's default starts: k-means on columns whose scales do not depend on their units.

No one scale suits every table. Z-scores shrink the very columns that separate the clusters, and a column's
own modes may be chance. So k-means runs under each scaling that differs, and the likelihood decides.
"""

from collections.abc import Callable, Iterator

import numpy as np

from gpu_kernels.algorithms.column_scales import ColumnScales
from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.kmeans import KMeansOptions, kmeans_centers, largest_shard
from gpu_kernels.common import Array, Progress, progress_of_part
from gpu_kernels.matrix import Matrix

_MAX_SCALINGS = 3
# Two scalings are alike if no column's weight changes by more than this factor against another's.
_ALIKE_WEIGHTS = 2.0
# Among more columns some weight always changes and seldom matters, so only one scaling is worth refining.
_MAX_NARROW_COLUMNS = 64
_MODAL_WEIGHT = 4  # Under the first scaling, a column with several modes counts this much more.
_SAME_CENTERS = 1e-2  # in local standard deviations
_FLOAT32_MAX_RANGE = 1e4  # in local standard deviations; float32 then keeps three digits of each


class KMeansStarts:
    def __init__(
        self, data: Matrix, scales: ColumnScales, k: int, n_init: int, seed: int, progress: Progress
    ) -> None:
        self._data, self._scales, self._progress = data, scales, progress
        self._k, self._n_init, self._seed = k, n_init, seed
        self._scalings: list[Array] = []
        self._seen: list[Array] = []

    def draw(self, fitted_variances: Callable[[], Array | None]) -> Iterator[tuple[Array, Array, Progress]]:
        """Yield centres, the column variances that scaled their k-means, and the progress of their EM run.

        `fitted_variances` gives the variances within the best mixture so far, which are the last scaling.
        """
        scales = self._scales
        if self._k == 1:
            yield scales.summary.mean[None], scales.variances, self._progress
            return
        if not scales.is_shared:
            within = scales.within_mode_variances(self._k)
            self._add_scaling(np.where(within < scales.variances, within / _MODAL_WEIGHT, within))
        self._add_scaling(scales.variances)
        n_scalings, done = len(self._scalings), 0
        is_narrow = self._data.n_features <= _MAX_NARROW_COLUMNS
        for index, variances in enumerate(self._scalings):
            # Each scaling gets one run, and they share the restarts.
            n_runs = 1 + len(range(index, self._n_init - 1, n_scalings))
            yield from self._new_starts(variances, n_runs, done, refine=is_narrow or index == 0)
            done += n_runs
        fitted = fitted_variances() if is_narrow and not scales.is_shared else None
        if fitted is not None and self._add_scaling(scales.bounded(fitted)):
            yield from self._new_starts(self._scalings[-1], 1, done, refine=True)

    def _add_scaling(self, variances: Array) -> bool:
        """Returns whether it is unlike those before it."""
        changes = ((np.log(variances) - np.log(old))[self._scales.varies] for old in self._scalings)
        is_new = all(change.size and np.ptp(change) > np.log(_ALIKE_WEIGHTS) for change in changes)
        if is_new:
            self._scalings.append(variances)
        return is_new

    def _new_starts(
        self, variances: Array, n_runs: int, done: int, *, refine: bool
    ) -> Iterator[tuple[Array, Array, Progress]]:
        """Those of `n_runs` k-means fits that repeat no earlier one. Only the first is ever refined."""
        n_parts = self._n_init + _MAX_SCALINGS - 1
        options = KMeansOptions(self._k, n_init=n_runs, seed=self._seed + done, refine=refine)
        # Each of k-means' stages counts from 0, so their fractions would run backwards.
        found = self._kmeans(variances, options, lambda *_: self._progress("start", done / n_parts))
        tolerance = _SAME_CENTERS * np.sqrt(self._scales.local_variances)
        for part, centers in enumerate(found, done):
            unordered = np.sort(centers, axis=0)
            if not any((np.abs(unordered - seen) <= tolerance).all() for seen in self._seen):
                self._seen.append(unordered)
                yield centers, variances, progress_of_part(self._progress, part, n_parts)

    def _kmeans(self, variances: Array, options: KMeansOptions, progress: Progress) -> list[Array]:
        """Each run's centres, in the columns' own units. The scaled copy is gone before EM begins."""
        scales, low, high = self._scales, self._scales.summary.low, self._scales.summary.high
        if scales.is_shared:
            return list(kmeans_centers(self._data, options, progress))
        fits_float32 = (high - low <= _FLOAT32_MAX_RANGE * np.sqrt(scales.local_variances)).all()
        origin, deviations = scales.medians, np.sqrt(variances)
        with self._data.scaled(origin, deviations, np.float32 if fits_float32 else np.float64) as scaled:
            found = kmeans_centers(scaled, options, progress)
            return [np.clip(origin + centers * deviations, low, high) for centers in found]


def kmeans_starts_cost(shape: Shape, k: int, n_init: int, n_shards: int, *, is_scaled: bool) -> Cost:
    """A refined k-means and the plain restarts on the scaled copy, and the centres of all runs, twice."""
    if k == 1:
        return Cost()
    held = Cost(16 * k * shape.n_features * (n_init + _MAX_SCALINGS))
    if is_scaled:  # In float64, if a column's range calls for that.
        held += Cost(8 * largest_shard(shape, n_shards).n_cells, work=100 * shape.n_cells)
    plain = KMeansOptions(k, n_init=n_init, refine=False).cost(shape, n_shards)
    return held + KMeansOptions(k, n_init=1).cost(shape, n_shards).then(plain)
