"""Standardising. There are no thresholds: only a series whose values are all equal is constant."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from gpu_kernels.common import Array
from service.preparation.recipe import Standardize


class _Moments(NamedTuple):
    """Of some values of each series. Those that the method does not need are not computed."""

    n_values: int
    low: Array
    high: Array
    origin: Array  # the first value: summing about it keeps the digits of a series far from zero
    excess: Array | float  # of the mean over the origin
    squares: Array | float  # of the deviations from the mean; in units of the span, they stay in range


def measure(map_chunks: Callable[..., list[Any]], method: Standardize) -> tuple[Array, Array]:
    """The offset and scale of some series, whose values may lie in several chunks.

    `map_chunks(task, *arguments)` lists `task(blocks, *arguments)` for each chunk, where `blocks` yields
    the chunk as new float64 (series, values) arrays, which the task overwrites.
    """
    whole = reduce(_merged, map_chunks(_moments, method))
    mean, span = whole.origin + whole.excess, whole.high - whole.low
    if method == "range":
        return whole.low, span
    if method == "zscore":
        return mean, span * np.sqrt(whole.squares / max(1, whole.n_values - 1))
    return mean, span * (sum(map_chunks(_absolute_deviations, mean, _unit(span))) / whole.n_values)


def rescale(values: Array, offset: Array, scale: Array) -> None:
    """Standardise in place. A constant series, whose scale is 0, becomes zeros."""
    values -= offset
    values /= np.where(scale > 0, scale, np.inf)


def rescale_rows(values: Array, method: Standardize) -> None:
    offset, scale = measure_rows(values, method)
    rescale(values, offset[:, None], scale[:, None])


def measure_rows(values: Array, method: Standardize) -> tuple[Array, Array]:
    return measure(lambda task, *arguments: [task([values.copy("K")], *arguments)], method)


def _moments(blocks: Iterable[Array], method: Standardize) -> _Moments:
    return reduce(_merged, (_moments_of_block(block, method) for block in blocks))


def _moments_of_block(block: Array, method: Standardize) -> _Moments:
    found = _Moments(block.shape[1], block.min(axis=1), block.max(axis=1), block[:, 0].copy(), 0.0, 0.0)
    if method == "range":
        return found
    block -= found.origin[:, None]
    excess = block.sum(axis=1) / found.n_values
    if method != "zscore":
        return found._replace(excess=excess)
    block -= excess[:, None]
    block /= _unit(found.high - found.low)[:, None]
    return found._replace(excess=excess, squares=np.einsum("ij,ij->i", block, block))


def _merged(first: _Moments, second: _Moments) -> _Moments:
    """Chan, Golub and LeVeque's update, which lets one pass give the variance without cancellation."""
    n_values = first.n_values + second.n_values
    low, high = np.minimum(first.low, second.low), np.maximum(first.high, second.high)
    unit, weight = _unit(high - low), second.n_values / n_values
    gap = (second.origin - first.origin) + (second.excess - first.excess)
    squares = (gap / unit) ** 2 * (first.n_values * weight)
    for half in (first, second):
        squares += half.squares * ((half.high - half.low) / unit) ** 2
    return _Moments(n_values, low, high, first.origin, first.excess + gap * weight, squares)


def _absolute_deviations(blocks: Iterable[Array], mean: Array, unit: Array) -> Array:
    total = np.zeros(len(mean))
    for block in blocks:
        block -= mean[:, None]
        block /= unit[:, None]
        total += np.abs(block, out=block).sum(axis=1)
    return total


def _unit(span: Array) -> Array:
    return np.where(span > 0, span, 1.0)
