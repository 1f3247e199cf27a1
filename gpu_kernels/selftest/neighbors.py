"""Checks of the neighbour searches, on the tree's route and on the sweep's."""

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.algorithms.dbscan import DbscanOptions, dbscan
from gpu_kernels.algorithms.hdbscan import HdbscanOptions, hdbscan
from gpu_kernels.algorithms.knn import KnnOptions, knn
from gpu_kernels.algorithms.neighbors import neighbors_of
from gpu_kernels.algorithms.spanning_tree import boruvka, spanning_tree
from gpu_kernels.common import no_progress
from gpu_kernels.interface import Backend
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric
from gpu_kernels.selftest.tools import Check, gaps_between, require_close, sample_rows

_MIN_SAMPLES = 4


def _check_neighbors(backend: Backend, n_features: int, dtype: DTypeLike) -> None:
    from scipy.sparse.csgraph import connected_components, minimum_spanning_tree  # slow to import

    rows = sample_rows(100, n_features, dtype)
    data, between = Matrix(rows, backend), np.linalg.norm(gaps_between(rows, rows), axis=2)
    cores = np.sort(between)[:, _MIN_SAMPLES - 1]
    require_close(
        backend, "core distances", hdbscan(data, HdbscanOptions(_MIN_SAMPLES)).core_distances, cores
    )
    weights = np.sort(minimum_spanning_tree(between).data)
    require_close(backend, "spanning tree", spanning_tree(data, Metric()).weights, weights)
    edges = boruvka(neighbors_of(data, Metric()), np.zeros(len(rows)), no_progress)  # as on a large table
    require_close(backend, "spanning tree by searches", edges.weights, weights)

    classes = np.arange(len(rows)) % 2
    votes = classes[np.argsort(between)[:, :3]].sum(axis=1)
    require_close(backend, "nearest neighbours' votes", knn(data, KnnOptions(classes, 3)), votes // 2)
    tied = knn(Matrix(rows[[0, 0, 0, 1, 1, 1]], backend), KnnOptions(np.array([0, 1, 1, 1, 0, 0]), 1))
    require_close(backend, "tied neighbours' votes", tied, np.array([1, 1, 1, 0, 0, 0]))

    eps = cores.mean()
    fit, core = dbscan(data, DbscanOptions(eps, _MIN_SAMPLES)), cores <= eps
    require_close(backend, "core rows", fit.core, core)
    sets, labels = connected_components(between[core][:, core] <= eps)[1], fit.labels[core]
    require_close(backend, "DBSCAN", labels[:, None] == labels, sets[:, None] == sets)


CHECKS: dict[str, Check] = {
    "neighbours": lambda backend: _check_neighbors(backend, 3, np.float64),
    "wide neighbours": lambda backend: _check_neighbors(backend, 20, np.float32),
}
