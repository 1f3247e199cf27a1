"""What the trees and their cuts must not depend on. Trees are compared by the height at which pairs join."""

from typing import get_args

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from gpu_kernels import InputError, Matrix, Metric, open_cpu
from gpu_kernels.algorithms.cophenetic import cophenetic
from gpu_kernels.algorithms.cuts import CountCut, HeightCut, InconsistencyCut, cut_tree, inconsistency
from gpu_kernels.algorithms.diana import DianaOptions, diana
from gpu_kernels.algorithms.linkage import LinkageOptions, linkage
from gpu_kernels.interface.hierarchy import Linkage
from tests.numerics.reference import blobs, same_partition

EUCLIDEAN = Metric()
pytestmark = pytest.mark.parametrize("backend", ["cpu", "cuda"], indirect=True)
each_method = pytest.mark.parametrize("method", [*get_args(Linkage), "diana"])
each_seed = pytest.mark.parametrize("seed", range(2))


def build(rows, backend, method):
    data = Matrix(rows, backend)
    return diana(data, DianaOptions()).linkage if method == "diana" else linkage(data, LinkageOptions(method))


def joins(tree):
    return squareform(hierarchy.cophenet(tree))


@each_seed
@each_method
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 2.0**22), (3e-40, 0), (7e40, 0)])
def test_order_offset_and_scale_change_only_the_units(backend, seed, method, scale, offset):
    rows = (blobs(40, 3, 3, seed) * 2**28).round() / 2**28  # so that the offset rounds nothing
    order = np.random.default_rng(seed).permutation(len(rows))
    expected = build(rows, open_cpu(), method) if method == "diana" else hierarchy.linkage(rows, method)
    changed = rows[order] * scale + [0, offset, 0]
    tree = build(changed, backend, method)
    np.testing.assert_allclose(joins(tree), scale * joins(expected)[np.ix_(order, order)], rtol=1e-11)

    height = expected[-6:-4, 2].mean()
    cuts = [CountCut(4), InconsistencyCut(0.9), InconsistencyCut(1.2, 3)]
    for cut, own in *zip(cuts, cuts, strict=True), (HeightCut(height), HeightCut(height * scale)):
        assert same_partition(cut_tree(tree, own).labels, cut_tree(expected, cut).labels[order])
    score = cophenetic(Matrix(changed, backend), EUCLIDEAN, tree).value
    assert score == pytest.approx(hierarchy.cophenet(expected, pdist(rows))[0], rel=1e-9)


@each_method
@pytest.mark.parametrize("value", [-9999, 1e30, 1e99])
@pytest.mark.parametrize("scale", [1, 1e-90])
def test_one_far_row_joins_last_and_changes_nothing_else(backend, method, value, scale):
    rows = blobs(40, 3, 3) * scale
    tree, expected = build(np.vstack([rows, [0, value, 0]]), backend, method), build(rows, backend, method)
    np.testing.assert_allclose(joins(tree)[:-1, :-1], joins(expected), rtol=1e-11)
    np.testing.assert_allclose(inconsistency(tree)[:-1], hierarchy.inconsistent(expected), rtol=1e-6)
    assert same_partition(cut_tree(tree, CountCut(4)).labels, [*cut_tree(expected, CountCut(3)).labels, -1])


@each_seed
@each_method
def test_copies_join_first(backend, seed, method):
    rows = blobs(30, 3, 3, seed)
    found = joins(build(np.vstack([rows, rows]), backend, method))
    assert not found.diagonal(30).any()
    if method != "diana":  # A row's mean distance to the others counts its copy, which moves close calls.
        factor = np.sqrt(2) if method == "ward" else 1
        np.testing.assert_allclose(
            found[:30, :30], factor * joins(hierarchy.linkage(rows, method)), rtol=1e-11
        )


@each_seed
@each_method
def test_clear_groups_outlast_one_row_more_or_less(backend, seed, method):
    classes = np.arange(41) % 3
    rows = np.random.default_rng(seed).normal(size=(41, 2)) + 30.0 * np.array([[0], [1], [3]])[classes]
    for n in 39, 40, 41:
        assert same_partition(cut_tree(build(rows[:n], backend, method), CountCut(3)).labels, classes[:n])


@each_seed
def test_single_linkage_does_not_depend_on_the_order_of_tied_rows(backend, seed):
    rng = np.random.default_rng(seed)
    rows, order = rng.integers(9, size=(50, 2)) * 1.0, rng.permutation(50)
    tree, expected = build(rows[order], backend, "single"), hierarchy.linkage(rows)
    np.testing.assert_array_equal(joins(tree), joins(expected)[np.ix_(order, order)])
    for k in range(2, 50):  # A cut by count either says that it splits a tie, or is the only one.
        cut = cut_tree(tree, CountCut(k))
        assert cut.splits_tie or same_partition(
            cut.labels, hierarchy.fcluster(expected, k, "maxclust")[order]
        )


def test_bad_options_are_refused(backend):
    data = Matrix(blobs(9, 2, 2), backend)
    tree = linkage(data, LinkageOptions("ward"))
    calls = [
        *(lambda name=name: linkage(data, LinkageOptions(name)) for name in ("Ward", "ward.D2", "", None, 3)),
        *(lambda k=k: CountCut(k) for k in (-1, 2.5, np.nan, np.inf)),
        *(lambda depth=depth: InconsistencyCut(1, depth) for depth in (-1, 2.5, np.nan)),
        lambda: inconsistency(tree, np.nan),
        lambda: cut_tree(tree, 3),
        lambda: cut_tree(tree * [1, 1, np.nan, 1], CountCut(2)),
        lambda: cophenetic(data, EUCLIDEAN, tree, max_rows=-1),
        lambda: cophenetic(data, EUCLIDEAN, tree, seed=-1),
    ]
    for call in calls:
        with pytest.raises(InputError):
            call()
