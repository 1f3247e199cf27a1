"""How coarsely each column was rounded, as far as its values show."""

import numpy as np

from gpu_kernels.common import Array

_SAMPLE_ROWS = 500
# A gap within this share of a step of a whole number of steps lies on the grid.
_GRID_TOLERANCE = 0.02
_MAX_DIGITS = 7


def rounding_deviations(rows: Array) -> Array:
    """The standard deviation of each column's rounding error, which is uniform over one step."""
    sample = rows[:: max(1, len(rows) // _SAMPLE_ROWS)]
    return np.asarray(np.array([_step(np.unique(column)) for column in sample.T]) / np.sqrt(12))


def _step(values: Array) -> float:
    """`values` are distinct and ascending."""
    if len(values) < 2:
        return 0.0
    magnitudes = np.abs(values[values != 0])
    wide = magnitudes.astype(np.float64)
    steps = np.maximum(np.spacing(magnitudes), _last_significant_places(wide, np.spacing(magnitudes)))
    # The larger values' steps make most of the error, but one fill value's must not count.
    typical = float(np.quantile(steps, 0.75, method="lower"))
    return max(typical, _grid_step(np.diff(values.astype(np.float64))))


def _grid_step(gaps: Array) -> float:
    """The gaps' greatest common divisor, by Euclid's algorithm. Unlike decimals, it survives a z-score."""
    step = gaps.min()
    while step > gaps.min() * np.finfo(np.float64).eps:
        remainders = np.abs(gaps - step * np.rint(gaps / step))
        if not len(off_grid := remainders[remainders > _GRID_TOLERANCE * step]):
            return float(step)
        step = min(off_grid.min(), step / 2)
    return 0.0


def _last_significant_places(magnitudes: Array, spacings: Array) -> Array:
    """Each value's step, if all were written with a few significant digits. Otherwise zeros."""
    places = 10 ** np.floor(np.log10(np.maximum(magnitudes, np.finfo(np.float64).tiny ** 0.5)))
    for _ in range(_MAX_DIGITS):
        if (np.abs(magnitudes - places * np.rint(magnitudes / places)) <= 2 * spacings).all():
            return np.asarray(places)
        places /= 10
    return np.zeros(len(magnitudes))
