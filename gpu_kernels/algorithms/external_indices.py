"""External validity: how far a partition agrees with known classes. No rows are read, only labels."""

import math

import numpy as np

from gpu_kernels.algorithms.clusters import UndefinedIndexError
from gpu_kernels.common import Array


class ContingencyTable:
    """Only its occupied cells are kept, so memory is linear in n.

    Pairs are counted as Python integers, whose products cannot overflow.
    """

    def __init__(self, labels: Array, classes: Array) -> None:
        if len(labels) < 2:
            message = f"This score needs two rows with both a cluster and a class; there are {len(labels)}."
            raise UndefinedIndexError(message)
        labels, classes = _compact(labels), _compact(classes)
        cluster_sizes, class_sizes = np.bincount(labels), np.bincount(classes)
        cell_sizes = np.unique(labels * len(class_sizes) + classes, return_counts=True)[1]
        self.cluster_sizes, self.class_sizes, self.cell_sizes = cluster_sizes, class_sizes, cell_sizes
        # Pairs of rows that are together in both, in a cluster, and in a class; then all pairs.
        self.in_both, self.in_cluster, self.in_class = map(_pairs, (cell_sizes, cluster_sizes, class_sizes))
        self.n_pairs = math.comb(len(labels), 2)

    def jaccard(self) -> float:
        in_either = self.in_cluster + self.in_class - self.in_both
        return _ratio(self.in_both, in_either, "No two rows share a cluster or a class.")

    def fowlkes_mallows(self) -> float:
        reason = f"No two rows share a {'class' if self.in_cluster else 'cluster'}."
        return math.sqrt(_ratio(self.in_both**2, self.in_cluster * self.in_class, reason))

    def rand(self) -> float:
        in_one_only = self.in_cluster + self.in_class - 2 * self.in_both
        return (self.n_pairs - in_one_only) / self.n_pairs

    def adjusted_rand(self) -> float:
        """(index − expected) / (maximum − expected), with both parts multiplied by twice the pairs."""
        expected = 2 * self.in_cluster * self.in_class
        maximum = (self.in_cluster + self.in_class) * self.n_pairs
        reason = (
            "The clusters and the classes are both one group, or both single rows, so chance does as well."
        )
        return _ratio(2 * self.in_both * self.n_pairs - expected, maximum - expected, reason)

    def nmi(self) -> float:
        """The mutual information over the arithmetic mean of the two entropies."""
        entropies = _entropy(self.cluster_sizes) + _entropy(self.class_sizes)
        mutual = entropies - _entropy(self.cell_sizes)
        return min(max(_ratio(2 * mutual, entropies, "There is only one cluster and one class."), 0.0), 1.0)


def _compact(codes: Array) -> Array:
    """int64 codes below n, so that two of them make one key. Gaps are harmless, and save a sort."""
    return codes.astype(np.int64) if codes.max() < len(codes) else np.unique(codes, return_inverse=True)[1]


def _pairs(sizes: Array) -> int:
    return int((sizes * (sizes - 1) // 2).sum())


def _entropy(sizes: Array) -> float:
    sizes, n_rows = sizes[sizes > 0], sizes.sum()
    return float((sizes * np.log1p((n_rows - sizes) / sizes)).sum() / n_rows)


def _ratio(numerator: float, denominator: float, reason: str) -> float:
    if denominator == 0:
        raise UndefinedIndexError(reason)
    return numerator / denominator
