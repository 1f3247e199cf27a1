"""Runs each family of kernels on small inputs, against plain NumPy.

A worker calls it before taking jobs: it proves the device, and compiles what a first job would wait for.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpu_kernels.algorithms.distances import distances
from gpu_kernels.algorithms.gmm import GmmOptions, gmm
from gpu_kernels.algorithms.kmeans import KMeansMetric, KMeansOptions, kmeans
from gpu_kernels.algorithms.silhouette import silhouette
from gpu_kernels.backends.interface import Backend
from gpu_kernels.common import Array
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric

_TOLERANCE = 1e-4


class SelfTestError(RuntimeError):
    """A backend gave a wrong answer."""


def _sample(n_rows: int, n_features: int, dtype: DTypeLike) -> Array:
    rng = np.random.default_rng(0)
    return (rng.normal(size=(n_rows, n_features)) + 3 * rng.integers(3, size=(n_rows, 1))).astype(dtype)


def _gaps(rows: Array, others: Array) -> Array:
    return np.asarray(rows.astype(np.float64)[:, None] - others)


def _require_close(backend: Backend, what: str, found: ArrayLike, expected: ArrayLike) -> None:
    if not np.allclose(found, expected, rtol=_TOLERANCE, atol=_TOLERANCE):
        raise SelfTestError(f"On {backend.name}, the self-test's {what} differs from NumPy's.")


def _check_kmeans(backend: Backend, rows: Array, k: int, metric: KMeansMetric = "sqeuclidean") -> None:
    fit = kmeans(Matrix(rows, backend), KMeansOptions(k, metric, n_init=1, tol=0))
    power, middle = (1, np.median) if metric == "cityblock" else (2, np.mean)
    costs = (np.abs(_gaps(rows, fit.model.centers)) ** power).sum(axis=2)
    centers = [middle(rows[fit.labels == cluster].astype(np.float64), axis=0) for cluster in range(k)]
    _require_close(backend, "k-means assignment", costs[np.arange(len(rows)), fit.labels], costs.min(axis=1))
    _require_close(backend, "k-means objective", fit.objective, costs.min(axis=1).sum())
    _require_close(backend, "k-means update", fit.model.centers, centers)


def _check_silhouette(backend: Backend, dtype: DTypeLike) -> None:
    rows, labels = _sample(90, 3, dtype), np.arange(90) % 2
    between = np.linalg.norm(_gaps(rows, rows), axis=2)
    are_mates = labels[:, None] == labels
    own, other = (between * are_mates).sum(axis=1) / 44, (between * ~are_mates).sum(axis=1) / 45
    found = silhouette(Matrix(rows, backend), labels, Metric())
    _require_close(backend, "silhouette", found, (other - own) / np.maximum(own, other))


def _check_mixtures(backend: Backend, dtype: DTypeLike) -> None:
    rows = _sample(150, 3, dtype)
    for options in (GmmOptions(2, "full", n_init=1), GmmOptions(2, "diag", n_init=1)):
        fit = gmm(Matrix(rows, backend), options)
        spreads = np.array([part if part.ndim == 2 else np.diag(part) for part in fit.model.covariances])
        gaps = _gaps(rows, fit.model.means)
        exponents = np.einsum("nki,kij,nkj->nk", gaps, np.linalg.inv(spreads), gaps)
        densities = np.exp(-exponents / 2) / np.sqrt(np.linalg.det(2 * np.pi * spreads))
        _require_close(backend, "likelihood", fit.log_likelihood, np.log(densities @ fit.model.weights).sum())
        _require_close(backend, "mixture mean", fit.model.weights @ fit.model.means, rows.mean(axis=0))


def _check_distances(backend: Backend, dtype: DTypeLike, metric: Metric) -> None:
    rows = _sample(70, 5, dtype)
    square = np.linalg.norm(_gaps(rows, rows), metric.p, axis=2)
    found = distances(Matrix(rows, backend), metric)
    _require_close(backend, "distance matrix", found, square[np.triu_indices(len(rows), 1)])


_CHECKS: dict[str, Callable[[Backend], None]] = {
    "k-means": lambda backend: _check_kmeans(backend, _sample(150, 4, np.float64), 3),
    "silhouette": lambda backend: _check_silhouette(backend, np.float64),
    "mixtures": lambda backend: _check_mixtures(backend, np.float64),
    "distances": lambda backend: _check_distances(backend, np.float64, Metric()),
    "float32 k-means": lambda backend: _check_kmeans(backend, _sample(150, 4, np.float32), 3),
    "wide k-means": lambda backend: _check_kmeans(backend, _sample(300, 96, np.float32), 70),
    "k-medians": lambda backend: _check_kmeans(backend, _sample(150, 4, np.float64), 3, "cityblock"),
    "float32 silhouette": lambda backend: _check_silhouette(backend, np.float32),
    "float32 mixtures": lambda backend: _check_mixtures(backend, np.float32),
    "float32 distances": lambda backend: _check_distances(backend, np.float32, Metric("minkowski", 3)),
}
STAGES = tuple(_CHECKS)  # What a first job most likely needs comes first.


def self_test(
    backend: Backend, report: Callable[[str], None] | None = None, stages: Sequence[str] = STAGES
) -> None:
    """Raise `SelfTestError` if `backend` disagrees with NumPy. `report` hears each stage's name first."""
    for stage in stages:
        if report:
            report(stage)
        _CHECKS[stage](backend)
