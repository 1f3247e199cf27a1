"""Rules out centres for a whole block of rows by the triangle inequality.

These are Elkan's (2003) bounds, shared by rows that lie together. A block's bound for a centre is a
distance by which every one of its rows is nearer to its own centre than to that one. When the centres
move, it shrinks by that centre's drift and by the largest drift of a centre that owns one of the rows.
Only a centre whose bound reaches 0 can take a row, and measuring it gives it a new bound.
"""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_zeros, inlined
from gpu_kernels.backends.cpu.screen import Frame
from gpu_kernels.backends.cpu.simd import bits, first_lane, full, least, load, minimum, store, where
from gpu_kernels.common import Array

LANES = 16
# Bounds are float32. These factors outweigh the rounding of each step that they pass through.
ROUND_UP, _ROUND_DOWN = 1 + 2.0**-20, 1 - 2.0**-20


class ElkanBounds(NamedTuple):
    values: Array  # (blocks, k padded with infinity); at most 0 for a centre that may own a row
    drifts: Array  # (padded k,): how far each centre has moved since the last pass


def initial_bounds(n_blocks: int, k: int, drifts: Array) -> ElkanBounds:
    """Bounds that rule out nothing."""
    values = aligned_zeros((n_blocks, len(drifts)), np.float32)
    values[:, k:] = np.inf
    return ElkanBounds(values, drifts)


@inlined
def list_candidates(bounds: ElkanBounds, block: int, candidates: Array) -> int:
    """Charge the drifts to the block, list the centres whose bound reaches 0, and return their number."""
    negated_drifts = full(0, LANES, np.float32)
    for first in range(0, len(bounds.drifts), LANES):
        is_owner = load(bounds.values, (block, first), LANES) <= 0
        negated_drifts = minimum(negated_drifts, where(is_owner, 0 - load(bounds.drifts, first, LANES), 0))
    owner_drift = -least(negated_drifts)

    count = 0
    for first in range(0, len(bounds.drifts), LANES):
        drifts = load(bounds.drifts, first, LANES) + owner_drift
        remaining = (load(bounds.values, (block, first), LANES) - drifts) * _ROUND_DOWN
        store(bounds.values, (block, first), remaining)
        lanes = bits(remaining <= 0)
        while lanes:
            candidates[count] = first + first_lane(lanes)
            count, lanes = count + 1, lanes & (lanes - 1)
    return count


@inlined
def renew(
    bounds: ElkanBounds, frame: Frame, block: int, candidates: Array, excesses: Array, highest_cost: float
) -> None:
    """Set the candidates' bounds from the least excess of their cost over a row's own.

    Under squares, an excess is worth the least distance at the row with the highest cost.
    """
    if frame.squares:
        for index in range(len(candidates)):
            excess = max(excesses[index], np.float32(0))
            excesses[index] = excess / (np.sqrt(highest_cost + excess) + np.sqrt(highest_cost))
    for index in range(len(candidates)):
        bounds.values[block, candidates[index]] = excesses[index] * _ROUND_DOWN
