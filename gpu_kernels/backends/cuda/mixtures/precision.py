"""When narrow rows can have their EM pass in float32."""

import numpy as np

from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.common import Array
from gpu_kernels.interface.mixtures import Gaussians, Moments

# Every difference, scale and whitened value must have a square well inside float32's range.
_LARGEST = 1e16
_LEAST_VARIANCE = 1e-24
# A component's width over its thickness, with its columns standardised. Rounding disturbs the variance of
# its thin direction by about 1e-7 times the square of this, and the likelihood then never settles.
_MAX_FLATNESS = 40


def suits_float32(points: DeviceRows, gaussians: Gaussians, origins: Array | None = None) -> bool:
    if points.rows.itemsize == 8:
        return False
    summary, scales = points.summary, gaussians.whiteners
    if scales.ndim == 3:
        diagonals = np.diagonal(scales, axis1=1, axis2=2)
        scales = np.maximum(scales.max(axis=1), -scales.min(axis=1))  # np.abs would copy them all.
        if (scales > _MAX_FLATNESS * diagonals).any():
            return False
    places = [summary.low, summary.high, gaussians.means, *([] if origins is None else [origins])]
    reach, scale = 2 * float(np.abs(np.vstack(places)).max()), float(scales.max())
    longest_whitened = reach * scale * points.n_features
    least_variance = summary.variance.min(initial=np.inf, where=summary.variance > 0)
    return bool(max(reach, scale, longest_whitened) <= _LARGEST and least_variance >= _LEAST_VARIANCE)


def reveals_flatness(gaussians: Gaussians, moments: Moments) -> bool:
    """Whether a fit's first step found a component too flat for float32.

    Later steps are warned by their whiteners. A start's have no correlations, and so give no warning.
    """
    whiteners = gaussians.whiteners
    if whiteners.ndim == 2 or whiteners.shape[1] == 1 or whiteners[:, -1, :-1].any():
        return False
    steps = moments.first / np.where(moments.mass > 0, moments.mass, 1)[:, None]
    scatters = np.einsum("ki,kj->kij", -steps, moments.first)
    scatters += moments.second
    squares = np.diagonal(moments.second, axis1=1, axis2=2)
    margins = np.where(squares > 0, squares / _MAX_FLATNESS**2, -1)  # A constant column is exact.
    np.einsum("kii->ki", scatters)[...] -= margins
    try:
        np.linalg.cholesky(scatters)
    except np.linalg.LinAlgError:
        return True
    return False
