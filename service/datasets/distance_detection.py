"""Recognising a matrix of distances, also in a file that was sent as a table."""

import numpy as np

from gpu_kernels import InputError
from gpu_kernels.common import Array

# Relative to the largest value: how far rounding may move the diagonal from 0, or the two triangles apart.
ROUNDING = 1e-5
# Relative to a distance: how far its two cells may also differ, as in float16 or at four printed digits.
LAST_DIGIT = 1e-3


def refuse_unstated_distances(square: Array) -> None:
    """Refuse a table that is symmetric or triangular, is not negative, and has nothing on its diagonal."""
    corner = square[:200, :200].astype(np.float64)
    slack = ROUNDING * corner.max(initial=0, where=np.isfinite(corner))
    if len(corner) < 3 or not slack or (np.abs(corner.diagonal()) > slack).any() or (corner < -slack).any():
        return
    is_triangle = is_blank_below(corner) or is_blank_below(corner.T)
    if is_triangle or np.allclose(corner, corner.T, rtol=LAST_DIGIT, atol=slack, equal_nan=True):
        raise InputError(
            "ambiguous_kind",
            "This looks like a matrix of distances: symmetric or triangular, with nothing on its diagonal. "
            "Pass kind=distances to use it as one, or kind=table to cluster its rows as plain data.",
        )


def is_blank_below(values: Array) -> bool:
    """Whether all below the diagonal is empty, or all is 0 as `numpy.triu` leaves it."""
    rows = range(1, len(values))
    if all(np.isnan(values[row, :row]).all() for row in rows):
        return True
    return not any(values[row, :row].any() for row in rows)
