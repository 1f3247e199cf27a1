"""What distances and the default fit of k-medoids must not depend on."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, squareform

from gpu_kernels import DistancesOptions, Matrix, Metric, distances, open_cpu
from gpu_kernels.algorithms.kmedoids import KMedoidsOptions, kmedoids
from tests.numerics.reference import blobs, distances_between, same_partition

N = 60
ORDER = np.random.default_rng(9).permutation(N)
OFFSETS = np.array([5e5, -4e6, 0])
# How each metric's distances grow with the rows' scale.
POWERS = {"euclidean": 1, "sqeuclidean": 2, "cityblock": 1, "chebychev": 1, "minkowski": 1}
SCALE_FREE = ["seuclidean", "mahalanobis", "cosine", "correlation", "spearman", "hamming", "jaccard"]


def table(seed):
    """Multiples of 2⁻²⁰, so that an offset adds no rounding."""
    return np.round(blobs(N, 3, 3, seed, spread=4) * 2**20) / 2**20


def square(backend, rows, name):
    return squareform(distances(Matrix(rows, backend), DistancesOptions(Metric(name, 3))))


@pytest.mark.parametrize("name", [*POWERS, *SCALE_FREE])
def test_distances_ignore_order_and_follow_the_scale(backend, name):
    rows = table(0)
    expected = distances_between(rows[ORDER], rows[ORDER], name, 3)
    for scale in (1e-30, 1e30):
        found = square(backend, scale * rows[ORDER], name) / scale ** POWERS.get(name, 0)
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("name", [*POWERS, "seuclidean", "mahalanobis", "hamming"])
def test_distances_ignore_an_offset(backend, name):
    rows = table(1)
    expected = distances_between(rows, rows, name, 3)
    np.testing.assert_allclose(square(backend, rows + OFFSETS, name), expected, rtol=1e-11)


@pytest.mark.parametrize("name", [*POWERS, *SCALE_FREE[2:]])
def test_a_pair_ignores_fill_values_and_copies_among_the_other_rows(backend, name):
    rows = table(2)
    found = square(backend, np.vstack([[1, 1e20, 2], rows, rows[:9]]), name)[1 : N + 1, 1 : N + 1]
    np.testing.assert_allclose(found, distances_between(rows, rows, name, 3), rtol=1e-9, atol=1e-14)


def fit(backend, rows, k=3, name="euclidean", **options):
    return kmedoids(Matrix(rows, backend), KMedoidsOptions(k, Metric(name), **options))


def best_three(square):
    """By trying every three rows."""
    costs = np.array([np.minimum(np.minimum(square, row)[:, None], square).sum(axis=2) for row in square])
    return np.array(np.unravel_index(costs.argmin(), costs.shape))


@pytest.mark.parametrize(("seed", "name"), [(0, "euclidean"), (1, "mahalanobis")])
@pytest.mark.parametrize("change", ["order", "offset", "small", "large", "duplicates"])
def test_medoids_ignore_order_offset_scale_and_duplicates(backend, seed, name, change):
    rows = table(seed)
    sources = {"order": ORDER, "duplicates": np.tile(np.arange(N), 2)}.get(change, np.arange(N))
    others = rows[sources] * {"small": 1e-9, "large": 1e9}.get(change, 1) + OFFSETS * (change == "offset")
    expected = best_three(distances_between(rows, rows, name))
    assert set(sources[fit(backend, others, name=name).medoid_rows]) == set(expected)


@pytest.mark.parametrize("fill", [-9999, 1e20])
def test_a_fill_value_takes_one_medoid_and_moves_no_other(backend, fill):
    rows = table(3)
    found = fit(backend, np.vstack([rows, [0, fill, 0]]), 4)
    assert set(found.medoid_rows) == {N, *best_three(cdist(rows, rows))}


@pytest.mark.parametrize("seed", range(3))
def test_one_row_less_keeps_the_clusters(backend, seed):
    rng = np.random.default_rng(seed)
    classes = rng.integers(3, size=N)
    rows = 9 * np.eye(3)[classes] + rng.normal(size=(N, 3))
    assert same_partition(fit(backend, rows[1:]).labels, classes[1:])


@pytest.mark.parametrize("seed", range(3))
def test_one_run_past_ten_thousand_rows_is_as_good_as_ten(seed):
    rows = blobs(10_001, 2, 30, spread=20)
    rows = rows[np.random.default_rng(seed).permutation(len(rows))]
    restarted = fit(open_cpu(), rows[1:], 30, seed=seed, n_init=10).medoid_rows + 1
    objective = cdist(rows, rows[restarted]).min(axis=1).sum()
    assert fit(open_cpu(), rows, 30, seed=seed).objective < 1.005 * objective
