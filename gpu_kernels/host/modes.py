"""Scales of sorted columns that a distant cluster or an outlier does not inflate."""

import math

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.jit import compiled, inner

# In log-likelihood per value. Cutting a uniform column gains about nothing, and must not win by chance.
_LEAST_GAIN = 0.05
_DIP = 0.7  # of the density at the thinner mode
_CLEARLY_MORE = 1 + 1e-9  # Rounding follows the unit, so it must not settle ties.
_ROUNDING = 8 * np.finfo(np.float64).eps  # Values this close, relatively, are one value computed two ways.


@compiled
def densest_ranges(columns: Array, ranges: Array) -> None:
    """Store the range that each column would span if all its distinct values lay as close as the densest do.

    `columns` is float64 (d, m), each sorted. For one Gaussian this is about two standard deviations.
    A constant column is not written.
    """
    distinct = np.empty(columns.shape[1])
    for column in range(len(columns)):
        count = _keep_distinct(columns[column], distinct)
        if count > 1:
            n_gaps, shortest = math.ceil(math.sqrt(count) / 2), math.inf
            for first in range(count - n_gaps):
                shortest = min(shortest, distinct[first + n_gaps] - distinct[first])
            ranges[column] = shortest * count / n_gaps


@compiled
def rounding_variances(columns: Array, max_levels: int, variances: Array) -> None:
    """Store the variance of rounding for each sorted column of 2 to `max_levels` distinct values."""
    distinct = np.empty(columns.shape[1])
    for column in range(len(columns)):
        count = _keep_distinct(columns[column], distinct)
        if 1 < count <= max_levels:
            variances[column] = _rounding_variance(distinct, count)


@compiled
def within_mode_variances(columns: Array, max_modes: int, variances: Array) -> None:
    """Store each column's pooled variance within its modes. A column with one mode is not written.

    `columns` is float64 (d, m), each sorted. Bisecting k-means cuts one into `max_modes` intervals, and
    Ward's method joins them again, which undoes cuts through a mode. The BIC of the classification
    likelihood, for Gaussians of equal variance, chooses where to stop.
    """
    m, distinct = columns.shape[1], np.empty(columns.shape[1])
    for column in range(len(columns)):
        values = columns[column]
        n_distinct = _keep_distinct(values, distinct)
        if n_distinct == 1:
            continue
        counts, means, scatter = _bisect(values, max_modes)
        # Without this, each level of a discrete column would be a mode of no width.
        rounding = _rounding_variance(distinct, n_distinct)
        entropy, least_cost, best_variance = 0.0, math.inf, 0.0
        for count in counts:
            entropy += _entropy(count / m)
        for n_modes in range(len(counts), 1, -1):
            variance = scatter / m + rounding
            cost = math.log(variance) / 2 + entropy + (n_modes - 1) * math.log(m) / m
            if cost < least_cost and _dips_between(values, counts, means, n_modes, math.sqrt(variance)):
                least_cost, best_variance = cost, variance
            added_scatter, added_entropy = _join_closest(counts, means, n_modes, m)
            scatter, entropy = scatter + added_scatter, entropy + added_entropy
        if least_cost < math.log(scatter / m + rounding) / 2 - _LEAST_GAIN:
            variances[column] = best_variance


@compiled
def _dips_between(values: Array, counts: Array, means: Array, n: int, deviation: float) -> bool:
    """Whether the density dips at each cut between the first n intervals. In a skewed column's tail, or
    beside a spike of zeros, a cut gains likelihood and parts no modes."""
    stop = 0
    for left in range(n - 1):
        stop += counts[left]
        places = np.array([(values[stop - 1] + values[stop]) / 2, means[left], means[left + 1]])
        ends = np.searchsorted(values, places + deviation, side="right")
        at_cut, at_left, at_right = ends - np.searchsorted(values, places - deviation)
        if at_cut > _DIP * min(at_left, at_right):
            return False
    return True


@compiled
def _bisect(values: Array, max_intervals: int) -> tuple[Array, Array, float]:
    """The intervals' counts and means, in order, and their total sum of squares."""
    starts, cuts = np.zeros(max_intervals + 1, np.int64), np.zeros(max_intervals, np.int64)
    means, scatters, gains = np.zeros(max_intervals), np.zeros(max_intervals), np.zeros(max_intervals)
    n, starts[1] = 1, len(values)
    means[0], scatters[0], gains[0], cuts[0] = _best_cut(values, starts[0], starts[1])
    while n < max_intervals and gains.max() > 0:
        split = gains.argmax()
        for i in range(n, split, -1):
            starts[i + 1], cuts[i] = starts[i], cuts[i - 1]
            means[i], scatters[i], gains[i] = means[i - 1], scatters[i - 1], gains[i - 1]
        n, starts[split + 1] = n + 1, cuts[split]
        for i in range(split, split + 2):
            means[i], scatters[i], gains[i], cuts[i] = _best_cut(values, starts[i], starts[i + 1])
    return starts[1 : n + 1] - starts[:n], means[:n], scatters.sum()


@inner
def _best_cut(values: Array, start: int, stop: int) -> tuple[float, float, float, int]:
    """An interval's mean and sum of squares, the most that one cut takes off that, and where."""
    count, offset = stop - start, 0.0
    for index in range(start, stop):
        offset += values[index] - values[start]
    mean = values[start] + offset / count
    scatter, below, best_gain, best_cut = 0.0, 0.0, 0.0, start
    for index in range(start, stop):
        if index > start and values[index] > values[index - 1]:
            gain = below**2 * count / ((index - start) * (stop - index))
            if gain > best_gain * _CLEARLY_MORE:
                best_gain, best_cut = gain, index
        below += values[index] - mean
        scatter += (values[index] - mean) ** 2
    return mean, scatter, best_gain, best_cut


@inner
def _join_closest(counts: Array, means: Array, n: int, total: int) -> tuple[float, float]:
    """Join two neighbours among the first n intervals. Returns the added sum of squares and entropy."""
    least, left = math.inf, 0
    for i in range(n - 1):
        added = (means[i + 1] - means[i]) ** 2 * counts[i] * counts[i + 1] / (counts[i] + counts[i + 1])
        if added * _CLEARLY_MORE < least:
            least, left = added, i
    count = counts[left] + counts[left + 1]
    entropy = _entropy(count / total) - _entropy(counts[left] / total) - _entropy(counts[left + 1] / total)
    means[left] += (means[left + 1] - means[left]) * counts[left + 1] / count
    counts[left] = count
    for i in range(left + 1, n - 1):
        counts[i], means[i] = counts[i + 1], means[i + 1]
    return least, entropy


@inner
def _keep_distinct(values: Array, distinct: Array) -> int:
    """Copy the distinct ones of some sorted values, and return their number."""
    count = 0
    for index in range(len(values)):
        if count == 0 or values[index] - distinct[count - 1] > _ROUNDING * abs(values[index]):
            distinct[count] = values[index]
            count += 1
    return count


@inner
def _rounding_variance(distinct: Array, count: int) -> float:
    """Sheppard's, taking the least gap as the step."""
    step = math.inf
    for index in range(1, count):
        step = min(step, distinct[index] - distinct[index - 1])
    return step**2 / 12


@inner
def _entropy(share: float) -> float:
    return -share * math.log(share)
