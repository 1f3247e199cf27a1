"""Stored trees: building, cutting and drawing them."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform

from gpu_kernels.algorithms.tree import linkage_from_edges


def test_edges_of_a_spanning_tree_give_scipys_single_linkage():
    between = pdist(np.random.default_rng(0).normal(size=(200, 3)))
    edges = minimum_spanning_tree(squareform(between)).tocoo()
    order = np.argsort(edges.data)
    tree = linkage_from_edges(edges.row[order], edges.col[order], edges.data[order])
    np.testing.assert_array_equal(tree, hierarchy.linkage(between, "single"))


@pytest.mark.parametrize(("second", "message"), [([1, 1], "cycle"), ([1, 3], "rows 0 to 2")])
def test_edges_that_make_no_tree_are_refused(second, message):
    with pytest.raises(ValueError, match=message):
        linkage_from_edges(np.zeros(2, int), np.array(second), np.ones(2))
