"""Convert between the interface's arrays and the layouts that e_step.cuh reads and m_step.cuh writes."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from gpu_kernels.backends.cuda.arrays import ceil_div, round_up
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.interface.mixtures import Gaussians, Moments
from gpu_kernels.common import Array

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
    records[:, :, :block] = pieces.transpose(0, 1, 3, 4, 2)[:, rows, columns]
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


def read_moments(totals: Array, shifts: Array, log_likelihood: float, *, diagonal: bool) -> Moments:
    """Unpack the kernel's sums, and move them to origins that lie `shifts` (k, d) below those it used."""
    k, d = shifts.shape
    if diagonal:
        sums = totals.reshape(k, 2, GROUP, -1).swapaxes(2, 3).reshape(k, 2, -1)
        mass, first, second = sums[:, 0, d], sums[:, 0, :d], sums[:, 1, :d]
    else:
        sums = totals.reshape(k, -1).take(_places_in_patches(d), axis=1)
        mass, first, second = sums[:, d, d], sums[:, d, :d], sums[:, :d, :d]
    # Σ r (y + s)(y + s)ᵀ = Σ r y yᵀ + h sᵀ + s hᵀ, where h = Σ r y + s Σ r / 2.
    halfway = first + mass[:, None] * shifts / 2
    if diagonal:
        second = second + 2 * halfway * shifts
    else:
        cross = halfway[:, :, None] * shifts[:, None, :]
        cross += shifts[:, :, None] * halfway[:, None, :]
        second = np.add(second, cross, out=cross)
    return Moments(log_likelihood, mass, first + mass[:, None] * shifts, second)


@lru_cache(maxsize=8)
def _lower_triangle(size: int) -> tuple[Array, ...]:
    return np.tril_indices(size)


@lru_cache(maxsize=8)
def _places_in_patches(d: int) -> Array:
    """Where each entry of the symmetric (d + 1, d + 1) sums lies among a component's patches."""
    indices = np.arange(d + 1)
    row_group, row = np.divmod(np.maximum.outer(indices, indices), GROUP)
    column_group, column = np.divmod(np.minimum.outer(indices, indices), GROUP)
    patch = row_group * (row_group + 1) // 2 + column_group
    return np.asarray((row * GROUP + column) * patches_shape(d, diagonal=False)[1] + patch)
