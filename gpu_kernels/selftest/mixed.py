"""Checks of Gower's dissimilarity and of given matrices."""

import numpy as np

from gpu_kernels.algorithms.distances import distances
from gpu_kernels.backends.interface import Backend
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
    found = distances(Matrix(encoding.encode(table), backend), encoding.metric)
    require_close(backend, "Gower distance", found, np.nanmean(terms, axis=2)[np.triu_indices(len(table), 1)])


def _check_given_matrix(backend: Backend) -> None:
    given = np.random.default_rng(0).random(70 * 69 // 2)
    rows, metric = precomputed(given)
    require_close(backend, "given matrix", distances(Matrix(rows, backend), metric), given)


CHECKS: dict[str, Check] = {"Gower": _check_gower, "given distances": _check_given_matrix}
