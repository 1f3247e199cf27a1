"""Checks of Dunn's index and of sums for a few rows. The rest run on kernels that `core.py` checks."""

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.algorithms.clusters import SortedClusters
from gpu_kernels.algorithms.validity import EvaluateOptions, evaluate
from gpu_kernels.common import no_progress
from gpu_kernels.interface import Backend
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric
from gpu_kernels.selftest.tools import Check, gaps_between, require_close, sample_rows


def _check_dunn(backend: Backend, dtype: DTypeLike) -> None:
    rows = sample_rows(90, 3, dtype)
    labels = (rows[:, 0] > np.median(rows[:, 0])).astype(np.int32)
    between, are_mates = np.linalg.norm(gaps_between(rows, rows), axis=2), labels[:, None] == labels
    found = evaluate(Matrix(rows, backend), EvaluateOptions(labels, indices=["dunn"])).scores["dunn"]
    require_close(backend, "Dunn index", found or 0, between[~are_mates].min() / between[are_mates].max())


def _check_sums_of_a_few_rows(backend: Backend, dtype: DTypeLike) -> None:
    rows, numbers = sample_rows(90, 3, dtype), np.arange(90)
    between = np.linalg.norm(gaps_between(rows[:5], rows), axis=2)
    clusters = SortedClusters(Matrix(rows, backend), numbers, numbers // 45, Metric(), no_progress)
    expected = between[:, :45].sum(axis=1), between[:, 45:].mean(axis=1)
    require_close(backend, "sampled silhouette", np.array(clusters.distance_sums_at(numbers[:5])), expected)


CHECKS: dict[str, Check] = {
    "sampled silhouette": lambda backend: _check_sums_of_a_few_rows(backend, np.float64),
    "float32 sampled silhouette": lambda backend: _check_sums_of_a_few_rows(backend, np.float32),
    "Dunn index": lambda backend: _check_dunn(backend, np.float64),
    "float32 Dunn index": lambda backend: _check_dunn(backend, np.float32),
}
