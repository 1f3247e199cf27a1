"""The minimum spanning tree, against Kruskal's algorithm on the full matrix."""

import numpy as np
import pytest

from gpu_kernels import Matrix, Metric, open_cpu
from gpu_kernels.algorithms.spanning_tree import spanning_tree
from tests.numerics.reference import blobs, distances_between


def kruskal(between):
    """Ties go to the edge between lower rows."""
    first, second = np.triu_indices(len(between), 1)
    trees, edges = np.arange(len(between)), []
    for edge in np.argsort(between[first, second], kind="stable"):
        i, j = first[edge], second[edge]
        if trees[i] != trees[j]:
            trees[trees == trees[i]] = trees[j]
            edges.append((i, j, between[i, j]))
    return np.array(edges).reshape(-1, 3).T


@pytest.mark.parametrize(("d", "metric"), [(3, "euclidean"), (11, "euclidean"), (11, "cityblock")])
@pytest.mark.parametrize("has_cores", [False, True])
def test_tied_edges_are_kruskals(d, metric, has_cores):
    rows = blobs(203, d, 4).round()
    between = distances_between(rows, rows, metric)
    cores = np.sort(between)[:, 4] * has_cores
    edges = spanning_tree(Matrix(rows, open_cpu()), Metric(metric), cores if has_cores else None)
    np.testing.assert_array_equal(edges, kruskal(np.maximum(between, np.maximum.outer(cores, cores))))
