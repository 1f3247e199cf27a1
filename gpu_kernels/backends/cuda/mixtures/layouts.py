"""Convert between the interface's arrays and the layouts that e_step.cuh reads and m_step.cuh writes."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from gpu_kernels.backends.cuda.arrays import ceil_div, round_up
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.common import Array
from gpu_kernels.interface.mixtures import Gaussians, Moments

GROUP = Source(__file__, "workspace.cuh").constant("GROUP")
DIAGONAL = 0  # as the size of a whitener's pieces


def padded(values: Array, *lengths: int) -> Array:
    """`values` with zeros added, so that its last axes have these lengths."""
    if values.shape[-len(lengths) :] == lengths:
        return values
    out = np.zeros((*values.shape[: -len(lengths)], *lengths), values.dtype)
    out[tuple(map(slice, values.shape))] = values
    return out


def whitener_records(gaussians: Gaussians, block: int, dtype: np.dtype[Any]) -> Array:
    """Each component's `WhitenerBlock` or `DiagonalGroup` records."""
    k, d = gaussians.means.shape
    means, whiteners = gaussians.means.astype(dtype), gaussians.whiteners
    rounding = means - gaussians.means
    if block == DIAGONAL:
        fields = (whiteners, means, whiteners * rounding)
        groups = [padded(field, round_up(d, GROUP)).reshape(k, -1, GROUP) for field in fields]
        return np.concatenate(groups, axis=2, dtype=dtype)

    n_blocks = ceil_div(d, block)
    width = n_blocks * block
    rows, columns = _lower_triangle(n_blocks)
    pieces = padded(whiteners, width, width).reshape(k, n_blocks, block, n_blocks, block)
    biases = (whiteners @ rounding[:, :, None])[:, :, 0]
    records = np.empty((k, len(rows), block + 2, block), dtype)
    for row in range(n_blocks):  # An index array would copy the whiteners once more.
        first = math.comb(row + 1, 2)
        records[:, first : first + row + 1, :block] = pieces[:, row, :, : row + 1].transpose(0, 2, 3, 1)
    records[:, :, block] = padded(means, width).reshape(k, n_blocks, block)[:, columns]
    records[:, :, block + 1] = padded(biases, width).reshape(k, n_blocks, block)[:, rows]
    return records


def moment_groups(d: int) -> int:
    """The groups that hold the d columns and the column of ones."""
    return d // GROUP + 1


def patches_shape(d: int, *, diagonal: bool) -> tuple[int, int]:
    """The shape of one component's sums: values in a patch, and patches."""
    n_groups = moment_groups(d)
    return (2 * GROUP, n_groups) if diagonal else (GROUP * GROUP, math.comb(n_groups + 1, 2))


def read_diagonal_moments(totals: Array, shifts: Array, log_likelihood: float) -> Moments:
    """Unpack the kernel's sums, and move them to origins that lie `shifts` (k, d) below those it used."""
    k, d = shifts.shape
    sums = totals.reshape(k, 2, GROUP, -1).swapaxes(2, 3).reshape(k, 2, -1)
    mass, first, second = sums[:, 0, d], sums[:, 0, :d], sums[:, 1, :d]
    moved = first + mass[:, None] * shifts
    return Moments(log_likelihood, mass, moved, second + (first + moved) * shifts)


def read_full_moments(unpacked: Array, k: int, d: int, log_likelihood: float) -> Moments:
    """Views of what `unpack_moments` wrote."""
    second, with_ones = unpacked[: k * d * d].reshape(k, d, d), unpacked[k * d * d :].reshape(k, d + 1)
    return Moments(log_likelihood, with_ones[:, d], with_ones[:, :d], second)


@lru_cache(maxsize=8)
def _lower_triangle(size: int) -> tuple[Array, ...]:
    return np.tril_indices(size)
