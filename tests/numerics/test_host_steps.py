"""The shortcuts among the drivers' serial steps, against the plain NumPy that they stand for."""

import numpy as np
import pytest

from gpu_kernels.algorithms.duplicates import first_copies, has_many_duplicates
from gpu_kernels.algorithms.numbering import number_by_size
from gpu_kernels.algorithms.ordering import ascending_order, least
from gpu_kernels.algorithms.svm_dual import worst_violators
from gpu_kernels.host.working_set import extremes


@pytest.mark.parametrize("n_levels", [1, 7, 500, 10**9])
def test_orders_settle_ties_as_a_stable_sort_does(n_levels):
    rng = np.random.default_rng(n_levels)
    values, tiebreaks = rng.integers(n_levels, size=1000) - 3.0, rng.permutation(1000)
    stable = np.argsort(values, kind="stable")
    np.testing.assert_array_equal(ascending_order(values), stable)
    np.testing.assert_array_equal(ascending_order(values, tiebreaks), np.lexsort((tiebreaks, values)))
    for count in (1, 61, 1000, 4096):
        np.testing.assert_array_equal(least(values, count), stable[:count])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("n_features", [1, 5, 40])
def test_first_copies_treat_both_zeros_alike(dtype, n_features):
    rows = np.random.default_rng(0).choice([-1.0, -0.0, 0.0, 2.0], (300, n_features)).astype(dtype)
    expected = (rows[:, None] == rows).all(axis=2).argmax(axis=1)
    np.testing.assert_array_equal(first_copies(rows), expected)


def test_sets_are_numbered_by_size_and_then_by_first_row():
    labels, sizes = number_by_size(np.array([9, -1, 2, 4, 4, 2, 4, 9], np.int32))
    assert (labels.tolist(), sizes.tolist()) == ([1, -1, 2, 0, 0, 2, 0, 1], [3, 2, 2])


@pytest.mark.parametrize("count", [1, 3, 7, 30, 400])
def test_the_worst_violators_are_those_that_a_sort_finds(count):
    rng = np.random.default_rng(count)
    weights, residuals = rng.choice([0, 0.5, 1], 400), rng.integers(-20, 20, 400) / 4
    low, high, is_barred = np.zeros(400), np.ones(400), rng.random(400) < 0.2
    assert extremes(weights, residuals, low, high) == (
        residuals[weights < high].max(),
        residuals[weights > low].min(),
    )
    for bounds, sign in ((high, 1.0), (low, -1.0)):
        ranked = np.argsort(-sign * residuals, kind="stable")
        expected = ranked[((weights != bounds) & ~is_barred)[ranked]][:count]
        assert sorted(worst_violators(weights, residuals, bounds, is_barred, sign, count)) == sorted(expected)


def test_a_sample_finds_copies_wherever_they_lie():
    rows = np.random.default_rng(0).random((50_000, 2))
    assert not has_many_duplicates(rows)
    assert has_many_duplicates(rows.repeat(2, axis=0))
    assert has_many_duplicates(np.tile(rows, (2, 1)))
