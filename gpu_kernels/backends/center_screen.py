"""The float32 screen in front of the search among cluster centres, and its error bound.

A centre is kept as one of its cluster's rows plus an offset, so the gap between two centres keeps its digits
however far from the origin they lie. The squared distance between clusters u and v is |gap|² / (l_u + l_v),
where the inverse weight l is 1 / (2 × size) under Ward's linkage and otherwise 1/2.

The screen holds s = float32((centre − origin) × scale). Given the least squared distance `best` so far, v
can equal or beat it only if, in float32,

    |s_u − s_v|²  ≤  best × reach × (l_u + l_v)  +  slack_per_norm × |s_u|²  +  slack.
"""

import math
from typing import NamedTuple

import numpy as np

from gpu_kernels.common import Array, central_row, row_blocks
from gpu_kernels.interface.hierarchy import Linkage

_EPSILON = 2.0**-23
# Scaled coordinates stay below this, where sums of squares times sizes still fit float32.
_EXTENT = 2.0**30
# The scaled coordinates' rounding in float64, before they are narrowed. It also covers underflow.
_FLOOR = _EXTENT * 2.0**-50
# Any positive value makes (gap + error)² ≤ gap² (1 + _MARGIN) + error² (1 + 1 / _MARGIN).
_MARGIN = 2.0**-10


class CenterScreen(NamedTuple):
    origin: Array
    scale: float
    reach: float
    slack_per_norm: float
    slack: float


def center_screen(rows: Array) -> CenterScreen:
    """For float64 rows that are not all equal."""
    n_features = rows.shape[1]
    origin = central_row(rows)
    scale = _EXTENT / max(float(abs(rows[block] - origin).max()) for block in row_blocks(rows))
    widening = (1 + _MARGIN) * math.exp((n_features + 16) * _EPSILON)
    # The error in the gap is at most _EPSILON × |s_u| + _FLOOR × √d, beyond a share of the gap itself.
    per_error = 2 * widening / _MARGIN
    slack = per_error * _FLOOR**2 * n_features
    return CenterScreen(origin, scale, widening * scale**2, per_error * _EPSILON**2, slack)


def inverse_weights_of(linkage: Linkage, sizes: Array) -> Array:
    return 0.5 / sizes if linkage == "ward" else np.full(len(sizes), 0.5)
