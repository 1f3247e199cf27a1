"""The drivers over shards, against the same drivers on one device, and against scikit-learn."""

import pickle

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

from gpu_kernels import (
    GmmOptions,
    GmmStart,
    InputError,
    KMeansOptions,
    Matrix,
    SilhouetteScoreOptions,
    gmm,
    kmeans,
    open_cpu,
    silhouette_score,
)
from gpu_kernels.sharded import Shard, ShardedMatrix, ShardTransport, split_rows


class LocalTransport(ShardTransport):
    """Everything is pickled on the way, as between processes."""

    def __init__(self, rows, backends):
        super().__init__(len(backends))
        self.shards, self.n_exchanges, self.n_bytes = [Shard() for _ in backends], 0, 0
        parts = np.split(rows, split_rows(len(rows), self.size)[1:-1])
        for shard, part, backend in zip(self.shards, parts, backends, strict=True):
            shard.hold(Matrix(part, backend))

    def ask_each(self, question, arguments):
        self.n_exchanges += 1
        question, arguments = self.carried((question, arguments))
        return self.carried(
            [question(shard, *own) for shard, own in zip(self.shards, arguments, strict=True)]
        )

    def carried(self, message):
        self.n_bytes += len(pickled := pickle.dumps(message))
        return pickle.loads(pickled)


def sharded(rows, backend, n_shards=3):
    return ShardedMatrix(LocalTransport(rows, [backend] * n_shards), backend)


def sorted_blobs(n=240, d=3, dtype=np.float64):
    """Sorted by group, so that each shard lacks some clusters."""
    rng = np.random.default_rng(n)
    return (rng.normal(size=(n, d)) + 2.5 * rng.normal(size=(5, d))[np.arange(n) * 5 // n]).astype(dtype)


def assert_same_kmeans(rows, backend, options, n_shards=3):
    found, expected = (
        kmeans(sharded(rows, backend, n_shards), options),
        kmeans(Matrix(rows, backend), options),
    )
    np.testing.assert_array_equal(found.labels, expected.labels)
    np.testing.assert_allclose(found.model.centers, expected.model.centers, rtol=1e-12, atol=1e-14)
    assert (found.n_iter, found.converged) == (expected.n_iter, expected.converged)
    assert found.objective == pytest.approx(expected.objective, rel=1e-11)
    return found


@pytest.mark.parametrize(
    ("metric", "init", "dtype"),
    [
        ("sqeuclidean", "kmeans++", np.float64),
        ("sqeuclidean", "uniform", np.float16),
        ("cosine", "kmeans++", np.float32),
        ("correlation", "sample", np.float64),
    ],
)
def test_kmeans_is_the_unsharded_fit(backend, metric, init, dtype):
    assert_same_kmeans(sorted_blobs(dtype=dtype), backend, KMeansOptions(6, metric, init, n_init=2, seed=3))


@pytest.mark.parametrize("seed", range(6))
def test_many_rows_draw_the_same_start(seed):
    """Here float32 costs are coarser than one row's share, so shards must round as one device does."""
    rows = sorted_blobs(300_001, 4, np.float32) + np.float32(40) * (np.arange(300_001) > 10**5)[:, None]
    options = KMeansOptions(12, max_iter=seed, seed=seed)
    assert_same_kmeans(rows, open_cpu(), options, n_shards=2 + seed)


@pytest.mark.parametrize("metric", ["sqeuclidean", "correlation"])
def test_wide_rows_draw_the_same_start(metric):
    rows = np.random.default_rng(0).normal(size=(900, 500)).astype(np.float16)
    assert_same_kmeans(rows, open_cpu(), KMeansOptions(40, metric, n_init=2, max_iter=2))


def test_bounds_survive_the_merged_centers(backend):
    """Wide enough for the routes that skip rows whose centres have moved little."""
    rows = sorted_blobs(400, 64, np.float32)
    found = assert_same_kmeans(rows, backend, KMeansOptions(16, init=rows[::25], tol=0), n_shards=2)
    peer = KMeans(16, init=rows[::25].astype(float), tol=0).fit(rows.astype(float))
    np.testing.assert_array_equal(found.labels, peer.labels_)


def test_empty_clusters_take_the_farthest_rows_of_any_shard(backend):
    rows = sorted_blobs()
    start = np.vstack([rows[:2], np.full((3, 3), 1e9)])
    assert assert_same_kmeans(rows, backend, KMeansOptions(5, init=start)).sizes.all()


def test_repeated_rows_are_their_own_centers(backend):
    distinct = np.array([[0.1, 1e6 + 0.3], [0.7, 0.2], [-3.3, 0.9]])
    data = sharded(np.tile(distinct, (17, 1)), backend, 4)
    assert kmeans(data, KMeansOptions(3, n_init=1)).objective == 0
    with pytest.raises(InputError, match="only 3 distinct rows"):
        kmeans(data, KMeansOptions(5, n_init=1))


def test_one_row_each_and_opposite_directions(backend):
    rows = np.array([[1.0, 0], [-1, 0], [0, 1], [0, 2]])
    assert_same_kmeans(rows, backend, KMeansOptions(1, "cosine", n_init=1), n_shards=2)
    assert_same_kmeans(rows, backend, KMeansOptions(4, n_init=1), n_shards=4)
    with pytest.raises(InputError, match="5 shards cannot share 4 rows"):
        split_rows(4, 5)


@pytest.mark.parametrize(
    ("covariance", "init"),
    [("full", "kmeans"), ("tied", "sample"), ("diag", "kmeans++"), ("spherical", "uniform")],
)
def test_a_mixture_is_the_unsharded_fit(backend, covariance, init):
    rows = np.column_stack([sorted_blobs(150), np.full(150, 0.1)])
    options = GmmOptions(3, covariance, init, n_init=2, max_iter=6, probabilities=True, seed=1)
    found, expected = gmm(sharded(rows, backend), options), gmm(Matrix(rows, backend), options)
    np.testing.assert_array_equal(found.labels, expected.labels)
    np.testing.assert_allclose(found.model.covariances, expected.model.covariances, rtol=1e-9, atol=1e-13)
    np.testing.assert_allclose(found.probabilities[:], expected.probabilities, atol=1e-9)
    assert (found.n_iter, found.collapsed) == (expected.n_iter, expected.collapsed)
    assert found.bic == pytest.approx(expected.bic, rel=1e-11)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_mixture_on_unlike_devices_agrees_with_scikit_learn(make_cuda):
    rows = sorted_blobs()
    start = GmmStart(rows[::80], np.full(3, 1 / 3), np.array([np.eye(3)] * 3))
    data = ShardedMatrix(LocalTransport(rows, [make_cuda(), open_cpu()]), open_cpu())
    found = gmm(data, GmmOptions(3, init=start, max_iter=8, tol=0, regularization=1e-6))
    given = {"means_init": start.means, "weights_init": start.weights, "precisions_init": start.covariances}
    peer = GaussianMixture(3, max_iter=8, tol=0, **given).fit(rows)
    np.testing.assert_allclose(found.model.covariances, peer.covariances_, rtol=1e-8)
    assert found.bic == pytest.approx(peer.bic(rows), rel=1e-10)


def test_only_statistics_labels_and_a_sample_travel():
    rows, cpu = sorted_blobs(60_000, 32), open_cpu()
    data = ShardedMatrix(transport := LocalTransport(rows, [cpu] * 3), cpu)
    fit = kmeans(data, KMeansOptions(9, init=rows[:9], max_iter=30, tol=0))
    assert fit.n_iter == 30
    assert transport.n_exchanges < 1.5 * fit.n_iter
    assert silhouette_score(data, SilhouetteScoreOptions(fit.labels)) == silhouette_score(
        Matrix(rows, cpu), SilhouetteScoreOptions(fit.labels)
    )
    assert transport.n_bytes < rows.nbytes / 5
