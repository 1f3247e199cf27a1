"""The four shapes that a mixture's covariances can take, laid out as scikit-learn's.

full (k, d, d); tied (d, d); diag (k, d); spherical (k,).
"""

import math
from functools import cache
from typing import Any, Literal, TypeAlias

import numpy as np

from gpu_kernels.blas import repeatable_blas
from gpu_kernels.common import Array
from gpu_kernels.interface.mixtures import Gaussians

CovarianceType: TypeAlias = Literal["full", "tied", "diag", "spherical"]


def is_diagonal(kind: CovarianceType) -> bool:
    return kind in ("diag", "spherical")


def covariance_shape(kind: CovarianceType, k: int, d: int) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]


def count_parameters(kind: CovarianceType, k: int, d: int) -> int:
    """The mixture's free parameters, weights and means included."""
    triangle = d * (d + 1) // 2
    return {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}[kind] + k * d + k - 1


def constrain(kind: CovarianceType, spreads: Array, weights: Array) -> Array:
    """Turn each component's own covariance, (k, d, d) or diagonal (k, d), into the shape of `kind`."""
    if kind == "tied":
        return np.asarray(np.einsum("k,kij->ij", weights, spreads))
    return np.asarray(spreads.mean(axis=1)) if kind == "spherical" else spreads


def per_component(kind: CovarianceType, covariances: Array, k: int, d: int) -> Array:
    """The inverse view of `constrain`: (k, d, d), or diagonal (k, d)."""
    if kind == "tied":
        return np.broadcast_to(covariances, (k, d, d))
    return np.broadcast_to(covariances[:, None], (k, d)) if kind == "spherical" else covariances


def from_variances(kind: CovarianceType, variances: Array) -> Array:
    """Uncorrelated columns with these variances (d,), as one component's covariance."""
    return variances if is_diagonal(kind) else np.diag(variances)


def variances_of(spreads: Array) -> Array:
    """A view of the (k, d) diagonals of per-component covariances, writable if they are."""
    return spreads if spreads.ndim == 2 else np.einsum("kii->ki", spreads)


def count_directions_below(spreads: Array, floors: Array) -> Array:
    """For each per-component covariance, the directions in which it does not exceed diag(floors), (k, d)."""
    if spreads.ndim == 2:
        return np.asarray((spreads <= floors).sum(axis=1))
    counts = np.zeros(len(spreads), np.int64)
    with repeatable_blas(spreads.shape[1]):
        for component, (spread, floor) in enumerate(zip(spreads, floors, strict=True)):
            if not _factor(spread - np.diag(floor)):
                counts[component] = _count_negative_eigenvalues(spread - np.diag(floor))
    return counts


def _count_negative_eigenvalues(matrix: Array) -> int:
    """By Sylvester's law of inertia, from L D Lᵀ. Each 2 × 2 block of D has one, and two negative pivots."""
    scales = np.sqrt(np.abs(matrix.diagonal()))
    scales[scales == 0] = 1
    factors, pivots, _ = _lapack().dsytrf(matrix / scales / scales[:, None], lwork=64 * len(matrix))
    return int(np.count_nonzero(factors.diagonal()[pivots > 0] <= 0) + np.count_nonzero(pivots < 0) // 2)


def to_gaussians(kind: CovarianceType, weights: Array, means: Array, covariances: Array) -> Gaussians:
    """Factor the covariances. Raises `LinAlgError` if one is not positive definite."""
    k, d = means.shape
    if is_diagonal(kind):
        if not (covariances > 0).all():
            raise np.linalg.LinAlgError("a variance is not positive")
        whiteners = covariances**-0.5
    else:
        with repeatable_blas(d):
            whiteners = _inverse_factors(covariances)
    whiteners = np.ascontiguousarray(per_component(kind, whiteners, k, d))
    log_scales = np.log(weights) + np.log(variances_of(whiteners)).sum(axis=1) - d / 2 * math.log(2 * math.pi)
    return Gaussians(log_scales, np.ascontiguousarray(means), whiteners)


def _inverse_factors(covariances: Array) -> Array:
    """The inverses of the lower Cholesky factors. Each is made in place, while it is in the cache."""
    invert, inverses = _lapack().dtrtri, np.array(covariances, np.float64, order="C")
    for matrix in inverses.reshape(-1, *inverses.shape[-2:]):
        if not _factor(matrix):
            raise np.linalg.LinAlgError("a covariance is not positive definite")
        invert(matrix.T, overwrite_c=True)
    return inverses


def _factor(matrix: Array) -> bool:
    """Overwrite a row-major float64 matrix with its lower Cholesky factor. Returns whether it has one."""
    # LAPACK sees a row-major lower triangle as a column-major upper one, and needs no copy.
    return not _lapack().dpotrf(matrix.T, overwrite_a=True)[1]


@cache
def _lapack() -> Any:
    from scipy.linalg import lapack  # Slow to import, and the API process never factors.

    return lapack
