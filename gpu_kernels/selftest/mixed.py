"""Checks of Gower's dissimilarity and of given matrices."""

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.algorithms.distances import DistancesOptions, distances
from gpu_kernels.common import no_progress
from gpu_kernels.interface import Backend
from gpu_kernels.matrix import Matrix
from gpu_kernels.mixed import GowerEncoding
from gpu_kernels.precomputed import precomputed
from gpu_kernels.selftest.tools import Check, gaps_between, require_close, sample_rows


def _check_gower(backend: Backend) -> None:
    table = sample_rows(70, 3, np.float64).round()
    table[::4, 1] = np.nan
    terms = np.abs(gaps_between(table, table))
    terms[..., 0] /= np.ptp(table[:, 0])
    terms[..., 1:] = np.sign(terms[..., 1:])
    encoding = GowerEncoding.fit(table, ["interval", "nominal", "nominal"])
    found = distances(Matrix(encoding.encode(table), backend), DistancesOptions(encoding.metric))
    require_close(backend, "Gower distance", found, np.nanmean(terms, axis=2)[np.triu_indices(len(table), 1)])


def _check_given_matrix(backend: Backend, dtype: DTypeLike) -> None:
    upper = np.triu(np.random.default_rng(0).random((70, 70)), 1).astype(dtype)
    rows, metric = precomputed(upper + upper.T)
    require_close(
        backend, "given matrix", distances(Matrix(rows, backend), DistancesOptions(metric)), upper[upper > 0]
    )
    own, _ = (
        Matrix(rows, backend)
        .points()
        .cluster_distances(metric.distance_kernel(1), np.array([0, 69, 70]), no_progress)
    )
    require_close(backend, "given matrix's sum", own.sum(), 2 * upper[:, :69].sum())


CHECKS: dict[str, Check] = {
    "Gower": _check_gower,
    "given distances": lambda backend: _check_given_matrix(backend, np.float64),
    "float32 given distances": lambda backend: _check_given_matrix(backend, np.float32),
}
