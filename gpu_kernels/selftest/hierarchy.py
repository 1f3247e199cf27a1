"""Checks of the trees and the cophenetic correlation."""

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.algorithms.cophenetic import cophenetic
from gpu_kernels.algorithms.diana import DianaOptions, diana
from gpu_kernels.algorithms.linkage import LinkageOptions, linkage
from gpu_kernels.common import Array
from gpu_kernels.interface import Backend
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric
from gpu_kernels.selftest.tools import Check, gaps_between, require_close, sample_rows

_N_ROWS = 70
_N_PAIRS = 140  # enough that the CPU shortens its matrix


def _sides(tree: Array) -> list[tuple[list[int], list[int]]]:
    """The rows under each link's two children."""
    members, sides = [[row] for row in range(_N_ROWS)], []
    for left, right in tree[:, :2].astype(int):
        sides.append((members[left], members[right]))
        members.append(members[left] + members[right])
    return sides


def _check_ward(backend: Backend) -> None:
    rows = sample_rows(_N_ROWS, 3, np.float64)
    tree = linkage(Matrix(rows, backend), LinkageOptions("ward"))
    gaps = [np.linalg.norm(rows[a].mean(axis=0) - rows[b].mean(axis=0)) for a, b in _sides(tree)]
    weights = [2 * len(a) * len(b) / len(a + b) for a, b in _sides(tree)]
    require_close(backend, "Ward tree", tree[:, 2], np.sqrt(weights) * gaps)
    closest = np.linalg.norm(gaps_between(rows, rows), axis=2)[np.triu_indices(_N_ROWS, 1)].min()
    require_close(backend, "first Ward link", tree[0, 2], closest)


def _check_matrix_trees(backend: Backend, dtype: DTypeLike) -> None:
    data = Matrix(sample_rows(_N_ROWS, 3, dtype), backend)
    between = np.linalg.norm(gaps_between(data.rows, data.rows), axis=2)
    tree = linkage(data, LinkageOptions("average"))
    crossing = [between[np.ix_(a, b)].ravel() for a, b in _sides(tree)]
    require_close(backend, "average tree", tree[:, 2], [pairs.mean() for pairs in crossing])

    heights = tree[:, 2].repeat([len(pairs) for pairs in crossing])
    expected = np.corrcoef(np.concatenate(crossing), heights)[0, 1]
    require_close(backend, "cophenetic correlation", cophenetic(data, Metric(), tree).value or 0, expected)

    tree = diana(data, DianaOptions()).linkage
    diameters = [between[np.ix_(a + b, a + b)].max() for a, b in _sides(tree)]
    require_close(backend, "divisive tree", tree[:, 2], diameters)

    gaps = 1 + np.arange(_N_PAIRS) / 256
    pairs = np.outer(gaps, [0, 1]) + 8 * np.arange(_N_PAIRS)[:, None]
    tree = linkage(Matrix(pairs.reshape(-1, 1).astype(dtype), backend), LinkageOptions("average"))
    require_close(backend, "tree of distant pairs", tree[:_N_PAIRS, 2], gaps)


CHECKS: dict[str, Check] = {
    "Ward linkage": _check_ward,
    "matrix trees": lambda backend: _check_matrix_trees(backend, np.float64),
    "float32 matrix trees": lambda backend: _check_matrix_trees(backend, np.float32),
}
