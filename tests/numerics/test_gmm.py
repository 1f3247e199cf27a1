import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

from gpu_kernels import GmmOptions, GmmStart, InputError, Matrix, gmm, open_cpu, predict_gmm
from tests.numerics.reference import blobs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

KINDS = ["full", "tied", "diag", "spherical"]


def unit_covariances(kind, k, d):
    shapes = {"full": np.tile(np.eye(d), (k, 1, 1)), "tied": np.eye(d), "diag": np.ones((k, d))}
    return shapes.get(kind, np.ones(k))


def fit_both(backend, rows, k, kind, **settings):
    means, unit = rows[:k].astype(float), unit_covariances(kind, k, rows.shape[1])
    options = GmmOptions(
        k, kind, GmmStart(means, None, unit), regularization=1e-2, probabilities=True, **settings
    )
    start = {"weights_init": np.full(k, 1 / k), "means_init": means, "precisions_init": unit}
    peer = GaussianMixture(k, covariance_type=kind, reg_covar=1e-2, init_params="random", **start, **settings)
    return gmm(Matrix(rows, backend), options), peer.fit(rows.astype(float))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n", "d", "k", "dtype"),
    [
        (97, 1, 2, "float64"),
        (403, 5, 3, "float32"),
        (250, 3, 5, "float16"),
        (611, 19, 2, "float64"),
        pytest.param(10_007, 37, 9, "float64", marks=pytest.mark.large),
        pytest.param(30_011, 16, 33, "float32", marks=pytest.mark.large),
    ],
)
def test_matches_scikit_learn_from_the_same_start(backend, kind, n, d, k, dtype):
    rows = blobs(n, d, k, seed=n, dtype=dtype, spread=1)
    fit, peer = fit_both(backend, rows, k, kind, max_iter=4, tol=0)
    rows, close = rows.astype(float), 1e-10 if dtype == "float64" else 1e-4
    assert (fit.n_iter, fit.converged) == (4, False)
    np.testing.assert_allclose(fit.model.weights, peer.weights_, rtol=close)
    np.testing.assert_allclose(fit.model.means, peer.means_, atol=close)
    np.testing.assert_allclose(fit.model.covariances, peer.covariances_, atol=close)
    np.testing.assert_allclose(fit.probabilities, peer.predict_proba(rows), atol=10 * close)
    scores = [peer.score(rows) * n, peer.bic(rows), peer.aic(rows)]
    np.testing.assert_allclose([fit.log_likelihood, fit.bic, fit.aic], scores, rtol=close / 10)
    np.testing.assert_allclose(fit.probabilities[np.arange(n), fit.labels], fit.probabilities.max(axis=1))


def test_stops_where_scikit_learn_does(backend):
    fit, peer = fit_both(backend, blobs(300, 2, 3), 3, "full")
    assert (fit.n_iter, fit.converged) == (peer.n_iter_, True)
    np.testing.assert_allclose(fit.model.means, peer.means_, atol=1e-9)


def test_the_default_start_is_the_kmeans_partition(backend):
    rows = blobs(300, 3, 3, spread=6)
    labels = KMeans(3, n_init=10, random_state=0).fit_predict(rows)
    model = gmm(Matrix(rows, backend), GmmOptions(3, n_init=1, max_iter=0, regularization=0)).model
    for cluster, component in zip(np.argsort(np.bincount(labels)), np.argsort(model.weights), strict=True):
        expected = np.cov(rows[labels == cluster].T, bias=True)
        np.testing.assert_allclose(model.covariances[component], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("init", "kind"), list(zip(["kmeans", "kmeans++", "sample", "uniform"], KINDS, strict=True))
)
def test_every_start_gives_a_fit_that_predicts_its_own_labels(backend, init, kind):
    data = Matrix(blobs(200, 3, 3, spread=4), backend)
    fit = gmm(data, GmmOptions(3, kind, init, n_init=2, max_iter=10))
    assert (np.diff(fit.sizes) <= 0).all()
    posteriors = predict_gmm(data, fit.model)
    np.testing.assert_array_equal(posteriors.labels, fit.labels)
    assert posteriors.log_likelihood == pytest.approx(fit.log_likelihood, rel=1e-12)
    assert fit.log_likelihood > gmm(data, GmmOptions(1, kind)).log_likelihood


def test_a_restart_that_spends_a_component_on_a_few_rows_does_not_win(backend):
    """Here the likeliest of the ten restarts has a component of four rows or fewer."""
    data = Matrix(blobs(58, 4, 3, seed=9), backend)
    assert gmm(data, GmmOptions(3, init="sample")).sizes.min() > 4


def test_the_default_ridge_follows_each_columns_unit(backend):
    rows, units = blobs(200, 3, 2), np.array([1e-9, 1, 1e9])
    plain, scaled = (
        gmm(Matrix(x, backend), GmmOptions(2, init=GmmStart(x[:2]), max_iter=5)) for x in (rows, rows * units)
    )
    np.testing.assert_allclose(scaled.model.covariances / np.outer(units, units), plain.model.covariances)


@pytest.mark.parametrize("kind", KINDS)
def test_a_constant_column_changes_no_label_and_collapses_nothing(backend, kind):
    rows = blobs(150, 2, 2, spread=8)
    plain = gmm(Matrix(rows, backend), GmmOptions(2, kind, n_init=1))
    padded = gmm(Matrix(np.c_[rows, np.full(150, 0.1)], backend), GmmOptions(2, kind, n_init=1))
    np.testing.assert_array_equal(padded.labels, plain.labels)
    assert padded.collapsed == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (GmmOptions(2, init=GmmStart(np.eye(2), weights=np.array([1, 0]))), "positive numbers"),
        (GmmOptions(2, init=GmmStart(np.eye(2), covariances=np.eye(2))), r"need \(2, 2, 2\)"),
        (
            GmmOptions(2, "tied", GmmStart(np.eye(2), covariances=np.array([[1, 2], [2, 1]]))),
            "positive definite",
        ),
        (GmmOptions(2, "tied", GmmStart(np.eye(2), covariances=np.array([[1, 0.5], [0, 1]]))), "symmetric"),
        (GmmOptions(3, regularization=0, n_init=2), "Raise regularization"),
    ],
)
def test_bad_input_names_its_cause(backend, options, message):
    with pytest.raises(InputError, match=message):
        gmm(Matrix([[0, 0], [1, 0], [5, 5]], backend), options)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("covariance", "diagonal"),
        ("init", "random"),
        ("init", np.eye(2)),
        ("n_init", 0),
        ("max_iter", -1),
        ("tol", -1e-3),
        ("tol", np.nan),
        ("regularization", -1e-6),
        ("regularization", np.inf),
        ("seed", -1),
    ],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(InputError, match=name):
        gmm(Matrix(blobs(20, 2, 2), open_cpu()), GmmOptions(2, **{name: value}))
