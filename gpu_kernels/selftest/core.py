"""Checks of k-means, the silhouette, mixtures and distance matrices."""

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.algorithms.distances import DistancesOptions, distances
from gpu_kernels.algorithms.gmm import GmmOptions, gmm
from gpu_kernels.algorithms.kmeans import KMeansMetric, KMeansOptions, kmeans
from gpu_kernels.algorithms.silhouette import SilhouetteOptions, silhouette
from gpu_kernels.common import Array
from gpu_kernels.interface import Backend
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric
from gpu_kernels.selftest.tools import Check, gaps_between, require_close, sample_rows


def _check_kmeans(backend: Backend, rows: Array, k: int, metric: KMeansMetric = "sqeuclidean") -> None:
    fit = kmeans(Matrix(rows, backend), KMeansOptions(k, metric, n_init=1, tol=0))
    power, middle = (1, np.median) if metric == "cityblock" else (2, np.mean)
    costs = (np.abs(gaps_between(rows, fit.model.centers)) ** power).sum(axis=2)
    centers = [middle(rows[fit.labels == cluster].astype(np.float64), axis=0) for cluster in range(k)]
    require_close(backend, "k-means assignment", costs[np.arange(len(rows)), fit.labels], costs.min(axis=1))
    require_close(backend, "k-means objective", fit.objective, costs.min(axis=1).sum())
    require_close(backend, "k-means update", fit.model.centers, centers)


def _check_packed_kmeans(backend: Backend) -> None:
    if backend.name == "cpu":  # Enough columns and centres for tiles of pairs and of bytes.
        _check_kmeans(backend, np.random.default_rng(0).normal(size=(100, 450)), 40)


def _check_silhouette(backend: Backend, dtype: DTypeLike) -> None:
    half = 200 if backend.name == "cpu" else 45  # Enough for the CPU to measure each pair only once.
    rows, labels = sample_rows(2 * half, 3, dtype), np.arange(2 * half) % 2
    between = np.linalg.norm(gaps_between(rows, rows), axis=2)
    are_mates = labels[:, None] == labels
    own, other = (between * are_mates).sum(axis=1) / (half - 1), (between * ~are_mates).sum(axis=1) / half
    found = silhouette(Matrix(rows, backend), SilhouetteOptions(labels))
    require_close(backend, "silhouette", found, (other - own) / np.maximum(own, other))


def _check_mixtures(backend: Backend, dtype: DTypeLike) -> None:
    rows = sample_rows(150, 3, dtype)
    for options in (GmmOptions(2, "full", n_init=1), GmmOptions(2, "diag", n_init=1)):
        fit = gmm(Matrix(rows, backend), options)
        spreads = np.array([part if part.ndim == 2 else np.diag(part) for part in fit.model.covariances])
        gaps = gaps_between(rows, fit.model.means)
        exponents = np.einsum("nki,kij,nkj->nk", gaps, np.linalg.inv(spreads), gaps)
        densities = np.exp(-exponents / 2) / np.sqrt(np.linalg.det(2 * np.pi * spreads))
        require_close(backend, "likelihood", fit.log_likelihood, np.log(densities @ fit.model.weights).sum())
        require_close(backend, "mixture mean", fit.model.weights @ fit.model.means, rows.mean(axis=0))


def _check_distances(backend: Backend, dtype: DTypeLike, metric: Metric) -> None:
    rows = sample_rows(70, 5, dtype)
    square = np.linalg.norm(gaps_between(rows, rows), metric.p, axis=2)
    found = distances(Matrix(rows, backend), DistancesOptions(metric))
    require_close(backend, "distance matrix", found, square[np.triu_indices(len(rows), 1)])


def _check_cosine(backend: Backend) -> None:
    rows = sample_rows(20, 5, np.float64)
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    found = distances(Matrix(rows, backend), DistancesOptions(Metric("cosine")))
    require_close(backend, "cosines", 1 - found, (units @ units.T)[np.triu_indices(len(rows), 1)])


CHECKS: dict[str, Check] = {
    "k-means": lambda backend: _check_kmeans(backend, sample_rows(150, 4, np.float64), 3),
    "silhouette": lambda backend: _check_silhouette(backend, np.float64),
    "mixtures": lambda backend: _check_mixtures(backend, np.float64),
    "distances": lambda backend: _check_distances(backend, np.float64, Metric()),
    "float32 k-means": lambda backend: _check_kmeans(backend, sample_rows(150, 4, np.float32), 3),
    "wide k-means": lambda backend: _check_kmeans(backend, sample_rows(300, 96, np.float32), 70),
    "packed k-means": _check_packed_kmeans,
    "k-means of few centres": lambda backend: _check_kmeans(backend, sample_rows(60, 130, np.float32), 2),
    "k-medians": lambda backend: _check_kmeans(backend, sample_rows(150, 4, np.float64), 3, "cityblock"),
    "cosine distances": _check_cosine,
    "float32 silhouette": lambda backend: _check_silhouette(backend, np.float32),
    "float32 mixtures": lambda backend: _check_mixtures(backend, np.float32),
    "float32 distances": lambda backend: _check_distances(backend, np.float32, Metric("minkowski", 3)),
}
