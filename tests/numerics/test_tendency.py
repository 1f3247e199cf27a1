import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score, silhouette_score

from gpu_kernels import InputError, Matrix, Metric, open_cpu
from gpu_kernels.algorithms.null_model import NullModel, principal_coordinates
from gpu_kernels.algorithms.tendency import cluster_tendency, is_clear
from gpu_kernels.mixed import GowerEncoding
from gpu_kernels.precomputed import precomputed

METRICS = ["euclidean", "cosine", "cityblock", "seuclidean", "gower", "given"]


def has_clusters(rows, name="euclidean", k=2, backend=None, **options):
    if name == "given":
        rows, metric = precomputed(pdist(rows))
    elif name == "gower":
        encoding = GowerEncoding.fit(rows, ["interval"] * rows.shape[1])
        rows, metric = encoding.encode(rows), encoding.metric
    else:
        metric = Metric(name)
    return cluster_tendency(Matrix(rows, backend or open_cpu()), metric, k, **options).has_clusters


def topics(n_rows, width, gap):
    """As sentence embeddings: rows of length 1 with a common offset, whose noise outweighs their topic."""
    rng, labels = np.random.default_rng(0), np.arange(n_rows) % 5
    rows = gap * rng.normal(size=(5, width))[labels] + rng.normal(size=(n_rows, width)) + 0.5
    return rows / np.linalg.norm(rows, axis=1, keepdims=True), labels


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("shape", ["round", "stretched", "uniform"])
@pytest.mark.parametrize("width", [2, 80])
def test_one_cloud_has_no_clusters(name, shape, width):
    rng = np.random.default_rng(0)
    rows = (rng.uniform if shape == "uniform" else rng.normal)(size=(400, width))
    if shape == "stretched":
        rows = rows * np.geomspace(10, 1, width) @ np.linalg.qr(rng.normal(size=(width, width)))[0]
    assert not has_clusters(rows, name, others=[3, 4, 6])


@pytest.mark.parametrize("name", ["euclidean", "cosine", "given"])
def test_topics_are_clusters_though_their_silhouette_is_low(name):
    rows, labels = topics(1500, 384, 0.17)
    found = KMeans(5, n_init=5, random_state=0).fit_predict(rows)
    assert 0.8 < adjusted_rand_score(labels, found) < 0.95
    assert silhouette_score(rows, found) < 0.05
    assert has_clusters(rows, name, k=5)


def test_both_backends_tell_clusters_from_a_cloud(backend):
    rows = np.random.default_rng(0).normal(size=(60, 2))
    assert not has_clusters(rows, backend=backend)
    assert has_clusters(rows + 9 * (np.arange(60) % 2)[:, None], backend=backend)


@pytest.mark.parametrize("name", ["euclidean", "hamming", "jaccard"])
@pytest.mark.parametrize(("flipped", "expected"), [(0.5, False), (0.2, True)])
def test_binary_columns_are_judged_against_independent_ones(name, flipped, expected):
    rng = np.random.default_rng(0)
    rows = (rng.random((3, 30)) < 0.5)[np.arange(300) % 3] ^ (rng.random((300, 30)) < flipped)
    assert has_clusters(rows, name, k=3) == expected


@pytest.mark.parametrize(("width", "spread", "expected"), [(16, 0.2, True), (1, 9, False), (2, 9, False)])
def test_more_clusters_than_a_sample_holds_are_judged_by_their_own_score(width, spread, expected):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, width)).repeat(8, axis=0) + spread * rng.normal(size=(2400, width))
    score = silhouette_score(rows, KMeans(300, random_state=0).fit_predict(rows))
    assert has_clusters(rows, k=300, score=score) == expected


@pytest.mark.parametrize("distribution", ["normal", "uniform_axes", "uniform_columns"])
def test_a_reference_has_the_samples_means_and_covariances(distribution):
    rng = np.random.default_rng(0)
    rows = rng.exponential(size=(50, 4)) @ rng.normal(size=(4, 4))
    drawn = NullModel(rows, Metric()).draw(distribution, rng)
    np.testing.assert_allclose(drawn.mean(axis=0), rows.mean(axis=0))
    np.testing.assert_allclose(np.cov(drawn.T), np.cov(rows.T))


@pytest.mark.parametrize("covariance", [np.array([2e8, 1, 1]), np.diag([2e8, 1, 1])])
@pytest.mark.parametrize("gap", [0, 10])
def test_a_mixtures_covariance_takes_out_the_units(covariance, gap):
    rows = np.random.default_rng(0).normal(size=(300, 3)) + gap * np.eye(3, k=1)[np.arange(300) % 3]
    assert has_clusters(rows * [1.5e4, 1, 1], k=3, covariance=covariance) == (gap > 0)


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_cluster_counts(seed):
    rows, labels = np.random.default_rng(0).normal(size=(20_000, 10)), np.repeat([1, 0], [100, 19_900])
    rows[:100, 0] += 14
    assert has_clusters(rows, labels=labels, seed=seed)


@pytest.mark.parametrize("size", [2, 20, 100])
def test_the_tail_of_a_cloud_is_no_rare_cluster(size):
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    assert not has_clusters(rows, labels=(rows[:, 0] >= np.sort(rows[:, 0])[-size]).astype(int))


@pytest.mark.parametrize("name", ["euclidean", "given"])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (make_moons(600, noise=0.04, random_state=1)[0], True),
        (make_circles(600, noise=0.03, factor=0.4, random_state=1)[0], True),
        (np.random.default_rng(0).random((600, 1)), False),
    ],
)
def test_single_linkage_passes_only_with_a_real_gap(name, rows, expected):
    labels = fcluster(linkage(rows, "single"), 2, "maxclust") - 1
    assert has_clusters(rows, name, labels=labels) == expected


@pytest.mark.parametrize("name", ["euclidean", "given"])
@pytest.mark.parametrize("copies", [2, 30])
@pytest.mark.parametrize("gap", [0, 3])
def test_copies_of_every_row_change_nothing(name, copies, gap):
    rows = np.random.default_rng(0).normal(size=(100, 10)) + gap * (np.arange(100) % 2)[:, None]
    assert has_clusters(np.tile(rows, (copies, 1)), name, k=6, others=[2, 4]) == (gap > 0)


def test_whole_numbers_are_judged_against_whole_numbers():
    rng, options = np.random.default_rng(0), {"k": 10, "others": range(2, 11)}
    noise = rng.normal(size=(500, 2))
    for rows in rng.integers(1, 6, (500, 2)), noise.round(), (1.5 * noise).round():
        assert not has_clusters(rows, **options)
    ratings = (0.6 * noise + 2 + 2 * (np.arange(500) % 2)[:, None]).round().clip(1, 5)
    assert has_clusters(ratings, **options)


@pytest.mark.parametrize("name", ["euclidean", "gower", "given"])
def test_an_outlier_is_no_cluster(name):
    rows = np.random.default_rng(0).normal(size=(500, 3))
    rows[0, 0] = 30
    assert not has_clusters(rows, name, k=6, others=range(2, 7))
    assert not is_clear(0.92, [499, 1], Metric(), 3)


def test_principal_coordinates_keep_euclidean_distances():
    rows = np.random.default_rng(0).normal(size=(30, 3))
    square = np.linalg.norm(rows[:, None] - rows, axis=2)
    np.testing.assert_allclose(pdist(principal_coordinates(square)), pdist(rows))


@pytest.mark.parametrize("name", ["euclidean", "gower", "given"])
@pytest.mark.parametrize("rows", [np.ones((9, 2)), np.eye(2), np.array([[0.0], [1], [3]])])
def test_degenerate_rows_have_no_clusters(name, rows):
    assert not has_clusters(rows, name)


@pytest.mark.parametrize("options", [{"k": 1}, {"k": 2.5}, {"seed": -1}])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        has_clusters(np.eye(5), **options)
