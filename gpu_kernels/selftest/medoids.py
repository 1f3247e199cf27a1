"""Checks of k-medoids."""

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.algorithms.kmedoids import KMedoidsOptions, kmedoids
from gpu_kernels.interface import Backend
from gpu_kernels.matrix import Matrix
from gpu_kernels.selftest.tools import Check, gaps_between, require_close, sample_rows


def _check_kmedoids(backend: Backend, dtype: DTypeLike) -> None:
    rows = sample_rows(70, 3, dtype)
    between = np.linalg.norm(gaps_between(rows, rows), axis=2)
    fit = kmedoids(Matrix(rows, backend), KMedoidsOptions(2, init=np.arange(2)))
    own = between[fit.medoid_rows[fit.labels], np.arange(len(rows))]
    after_best_swap = min(np.minimum(between, between[kept]).sum(axis=1).min() for kept in fit.medoid_rows)
    require_close(backend, "k-medoids assignment", own, between[fit.medoid_rows].min(axis=0))
    require_close(backend, "k-medoids objective", fit.objective, after_best_swap)
    small = kmedoids(Matrix(rows, backend), KMedoidsOptions(16, init=np.arange(16)))
    require_close(backend, "small clusters", small.objective, between[small.medoid_rows].min(axis=0).sum())


CHECKS: dict[str, Check] = {
    "k-medoids": lambda backend: _check_kmedoids(backend, np.float64),
    "float32 k-medoids": lambda backend: _check_kmedoids(backend, np.float32),
}
