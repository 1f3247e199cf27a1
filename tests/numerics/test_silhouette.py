import numpy as np
import pytest
from sklearn import metrics

from gpu_kernels import Matrix, Metric, silhouette, silhouette_score
from tests.numerics.reference import blobs, distances_between, tolerance


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "name", ["euclidean", "sqeuclidean", "cityblock", "cosine", "mahalanobis", "chebychev"]
)
@pytest.mark.parametrize(("n", "k"), [(203, 3), (70, 40)])
def test_matches_scikit_learn(backend, name, n, k, dtype):
    rows, labels = blobs(n, 5, 3, dtype=dtype), np.random.default_rng(0).integers(k, size=n) * 7
    square = distances_between(rows, rows, name)
    np.fill_diagonal(square, 0)
    expected = metrics.silhouette_samples(square, labels, metric="precomputed")
    found = silhouette(Matrix(rows, backend), labels, Metric(name))
    np.testing.assert_allclose(found, expected, rtol=0, atol=2 * tolerance(rows))


def test_rows_with_a_negative_label_are_left_out(backend):
    rows, labels = blobs(90, 2, 3), np.arange(90) % 4 - 1
    used, data = labels >= 0, Matrix(rows, backend)
    widths = silhouette(data, labels, Metric())
    assert np.isnan(widths[~used]).all()
    np.testing.assert_allclose(widths[used], metrics.silhouette_samples(rows[used], labels[used]), atol=1e-9)
    assert silhouette_score(data, labels, Metric()) == pytest.approx((widths[used].mean(), used.sum()))


def test_identical_rows_score_zero(backend):
    widths = silhouette(Matrix(np.ones((4, 2)), backend), np.array([0, 0, 1, 1]), Metric())
    np.testing.assert_array_equal(widths, 0)


@pytest.mark.large
@pytest.mark.parametrize("n_apart", [15_000, 3])
def test_the_sampled_score_is_close_and_misses_no_cluster(backend, n_apart):
    labels = (np.arange(40_000) < n_apart).astype(int)
    data = Matrix(blobs(40_000, 3, 2) + 9 * labels[:, None], backend)
    score = silhouette_score(data, labels, Metric())
    assert 5_000 <= score.n_rows <= 5_002
    assert score.value == pytest.approx(silhouette(data, labels, Metric()).mean(), abs=0.03)
