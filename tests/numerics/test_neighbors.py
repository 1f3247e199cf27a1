"""The searches and the algorithms on them, against the full distance matrix and scikit-learn."""

import tracemalloc

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import squareform
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

from gpu_kernels import DistancesOptions, InputError, Matrix, Metric, distances, open_cpu
from gpu_kernels.algorithms.dbscan import DbscanOptions, dbscan, predict_dbscan
from gpu_kernels.algorithms.driver import Shape
from gpu_kernels.algorithms.hdbscan import HdbscanOptions, hdbscan
from gpu_kernels.algorithms.knn import KnnOptions, knn, predict_knn
from gpu_kernels.algorithms.spanning_tree import spanning_tree
from gpu_kernels.backends import searches
from gpu_kernels.backends.cpu import neighbors
from gpu_kernels.backends.cpu.neighbors import kd_tree
from gpu_kernels.backends.cuda.neighbors.sort import sort_runs
from gpu_kernels.interface import routes
from gpu_kernels.metrics import GowerColumns
from gpu_kernels.precomputed import precomputed
from gpu_kernels.selftest.neighbors import CHECKS
from tests.emulator import Order
from tests.numerics.nearest import nearest_rows
from tests.numerics.reference import DTYPES, blobs, distances_between, same_partition, tolerance

EUCLIDEAN = Metric()
# The tree under each of its folds, the screen, and the tile loop.
ROUTES = [(3, "euclidean"), (2, "cityblock"), (8, "chebychev"), (13, "euclidean"), (13, "cityblock")]
METRICS = [
    *((d, name, dtype) for d, name in [*ROUTES, (14, "chebychev")] for dtype in DTYPES),
    *((4, name, "float64") for name in ("sqeuclidean", "mahalanobis", "cosine", "minkowski")),
    *((70, name, "float32") for name in ("seuclidean", "correlation", "hamming", "jaccard")),
]


@pytest.fixture(autouse=True)
def as_on_large_tables(monkeypatch):
    monkeypatch.setattr(routes, "_MAX_SMALL_MATRIX_ROWS", 0)
    monkeypatch.setattr(neighbors, "_PAIRS_PER_COPIED_ROW", 1)
    monkeypatch.setattr(kd_tree, "_CACHED_VALUES", 500)


def kruskal(between):
    """Ties go to the edge between lower rows."""
    first, second = np.triu_indices(len(between), 1)
    trees, edges = np.arange(len(between)), []
    for edge in np.argsort(between[first, second], kind="stable"):
        i, j = first[edge], second[edge]
        if trees[i] != trees[j]:
            trees[trees == trees[i]] = trees[j]
            edges.append((i, j, between[i, j]))
    return np.array(edges).reshape(-1, 3).T


def assert_is_dbscan(fit, between, min_samples, rows):
    is_near = between <= fit.eps
    core = is_near.sum(axis=1) >= min_samples
    sets = connected_components(is_near[core][:, core])[1]
    by_value = np.lexsort(rows[core].T[::-1])
    nearest = by_value[between[:, core][:, by_value].argmin(axis=1)]
    expected = np.where(is_near[:, core].any(axis=1), sets[nearest], -1)
    np.testing.assert_array_equal(fit.core, core)
    assert_same_clusters(fit, expected)


def assert_same_clusters(fit, expected):
    np.testing.assert_array_equal(fit.labels < 0, expected < 0)
    assert same_partition(fit.labels, expected)
    np.testing.assert_array_equal(fit.sizes, np.bincount(fit.labels[fit.labels >= 0]))
    ranks = [(-size, np.argmax(fit.labels == label)) for label, size in enumerate(fit.sizes)]
    assert ranks == sorted(ranks)
    assert fit.n_noise == (expected < 0).sum()


@pytest.mark.parametrize(("d", "name", "dtype"), METRICS)
def test_nearest_rows_under_every_metric(backend, d, name, dtype):
    rows, others = np.split(blobs(170, d, 3, dtype=dtype), [137])
    if name in ("hamming", "jaccard"):
        rows, others = rows.round(), others.round()
    between = distances_between(rows, others, name, p=3).T
    found = nearest_rows(Matrix(rows, backend), others, Metric(name, 3), 6)
    expected = np.sort(between)[:, :6]
    for measured in (found.distances, np.take_along_axis(between, found.rows, axis=1)):
        np.testing.assert_allclose(measured, expected, rtol=tolerance(rows), atol=1e-15)


@pytest.mark.parametrize(("d", "name"), ROUTES)
def test_ties_go_to_the_lowest_rows(backend, d, name):
    rows = (blobs(203, d, 4) / 2).round()
    between, data = distances_between(rows, rows, name), Matrix(rows, backend)
    found = nearest_rows(data, None, Metric(name), 40)
    np.testing.assert_array_equal(found.rows, np.argsort(between, kind="stable")[:, :40])
    np.testing.assert_array_equal(spanning_tree(data, Metric(name)), kruskal(between))
    cores = np.sort(between)[:, 4]
    reachability = np.maximum(between, np.maximum.outer(cores, cores))
    np.testing.assert_array_equal(spanning_tree(data, Metric(name), cores), kruskal(reachability))
    assert_is_dbscan(
        dbscan(data, DbscanOptions(np.sort(cores)[130], 5, metric=Metric(name))), between, 5, rows
    )


@pytest.mark.parametrize("seed", range(30))
def test_random_shapes_on_the_cpu(seed, monkeypatch):
    monkeypatch.setattr(searches, "BATCH_CELLS", 500)
    rng = np.random.default_rng(seed)
    name = ROUTES[seed % len(ROUTES)][1]
    rows = 1e6 + blobs(rng.integers(20, 500), rng.integers(1, 21), 6, seed, spread=rng.uniform(1, 9))
    rows = rows.round() if seed % 2 else rows
    between, data = distances_between(rows, rows, name), Matrix(rows, open_cpu(1 + seed % 3))
    edges, expected = spanning_tree(data, Metric(name)), kruskal(between)
    np.testing.assert_allclose(edges, expected, rtol=1e-12)
    min_samples = int(rng.integers(1, 12))
    eps = np.median(np.sort(between)[:, min_samples]) * (1 + 1e-9)
    assert_is_dbscan(
        dbscan(data, DbscanOptions(eps, min_samples, metric=Metric(name))), between, min_samples, rows
    )


@pytest.mark.parametrize("seed", range(20))
def test_small_tables_get_the_same_answers_from_a_matrix(seed, monkeypatch):
    (d, name), rng = ROUTES[seed % len(ROUTES)], np.random.default_rng(seed)
    rows = blobs(rng.integers(5, 300), d, 4, seed, dtype=DTYPES[seed % 3]).round(seed % 2 * 3)
    rows = (rows * 8).round() if seed % 2 else rows
    between, data = distances_between(rows, rows, name), Matrix(rows, open_cpu())
    searched = hdbscan(data, HdbscanOptions(5, metric=Metric(name)))
    eps = np.sort(np.sort(between)[:, 4])[len(rows) // 2]
    assert_is_dbscan(dbscan(data, DbscanOptions(eps, 5, metric=Metric(name))), between, 5, rows)
    monkeypatch.undo()
    monkeypatch.delattr(type(data.points()), "neighbors")
    np.testing.assert_array_equal(spanning_tree(data, Metric(name)), kruskal(between))
    fit, cores = hdbscan(data, HdbscanOptions(5, metric=Metric(name))), np.sort(between)[:, 4]
    np.testing.assert_array_equal(fit.core_distances, cores)
    np.testing.assert_array_equal(fit.labels, searched.labels)
    reachability = np.maximum(between, np.maximum.outer(cores, cores))
    np.testing.assert_array_equal(spanning_tree(data, Metric(name), cores), kruskal(reachability))


@pytest.mark.parametrize("order", Order)
@pytest.mark.parametrize("d", [2, 13])
def test_cuda_in_every_thread_order(make_cuda, order, d):
    rows = blobs(300, d, 5, spread=4)
    between, data = distances_between(rows, rows, "euclidean"), Matrix(rows, make_cuda(order))
    np.testing.assert_allclose(spanning_tree(data, EUCLIDEAN), kruskal(between), rtol=1e-12)
    assert_is_dbscan(dbscan(data, DbscanOptions(1.01 * np.median(np.sort(between)[:, 4]))), between, 5, rows)


@pytest.mark.parametrize(("n", "size"), [(9001, 16384), (9001, 4096), (300, 32)])
def test_cuda_sorts_each_run(make_cuda, n, size):
    gpu, keys = make_cuda().gpu, np.random.default_rng(0).integers(2**64, size=n, dtype=np.uint64)
    on_device = gpu.upload(keys)
    sort_runs(gpu, on_device, size)
    expected = np.concatenate([np.sort(keys[start : start + size]) for start in range(0, n, size)])
    np.testing.assert_array_equal(gpu.download(on_device), expected)


@pytest.mark.parametrize("name", ["gower", "precomputed"])
def test_metrics_without_a_triangle_inequality(backend, name):
    rng = np.random.default_rng(1)
    if name == "gower":
        rows = np.column_stack([rng.random((90, 2)), rng.integers(3, size=90)])
        metric = Metric("gower", columns=GowerColumns(np.tile([1.0, 1, -np.inf, 1], (3, 1))))
        between = squareform(distances(Matrix(rows, backend), DistancesOptions(metric)))
    else:
        between = squareform(rng.random(90 * 89 // 2) ** 3)
        rows, metric = precomputed(between)
    data = Matrix(rows, backend)
    np.testing.assert_array_equal(spanning_tree(data, metric), kruskal(between))
    np.testing.assert_array_equal(
        nearest_rows(data, rows[7:20], metric, 3).rows, np.argsort(between)[7:20, :3]
    )
    assert_is_dbscan(dbscan(data, DbscanOptions(None, 4, metric=metric)), between, 4, rows)


def test_the_screen_survives_distant_rows_and_queries():
    rows = blobs(300, 15, 3) + 1e9 * (np.arange(300) % 2)[:, None]
    others = np.vstack([rows[:9] + 0.01, np.full(15, 1e40)])
    found = nearest_rows(Matrix(rows, open_cpu()), others, EUCLIDEAN, 4)
    expected = np.sort(distances_between(others, rows, "euclidean"))[:, :4]
    np.testing.assert_allclose(found.distances, expected, rtol=1e-12)


@pytest.mark.parametrize("name", ["euclidean", "minkowski"])
def test_wide_copies_tie_to_the_lowest_rows(backend, name):
    rows = np.random.default_rng(0).integers(2, size=(330, 1)) * np.ones(13)
    expected = np.argsort(distances_between(rows, rows, "euclidean"), kind="stable")[:, :3]
    np.testing.assert_array_equal(
        nearest_rows(Matrix(rows, backend), None, Metric(name, 3), 3).rows, expected
    )


def test_dbscan_pairs_copies_of_a_row(backend):
    rows = np.random.default_rng(0).normal(size=(64, 128)).astype(np.float32)
    rows[1] = rows[0]
    assert dbscan(Matrix(rows, backend), DbscanOptions(1e-6, 2)).labels.tolist() == [0, 0] + [-1] * 62


@pytest.mark.parametrize("d", [1, 13])
@pytest.mark.parametrize("n", [400, pytest.param(10_000, marks=pytest.mark.large)])
def test_dbscan_follows_a_shuffled_line(backend, n, d):
    rows = np.zeros((n, d))
    rows[:, 0] = np.random.default_rng(0).permutation(n)
    fit = dbscan(Matrix(rows, backend), DbscanOptions(1.5, 3))
    assert (fit.sizes.tolist(), fit.core.sum()) == ([n], n - 2)


# In a tiny budget, every batch of these queries would rebuild hundreds of trees.
unchunked = pytest.mark.parametrize("backend", ["cpu", "cuda"], indirect=True)


@unchunked
@pytest.mark.large
def test_memory_does_not_grow_with_eps_or_min_samples(backend):
    data = Matrix(np.random.default_rng(0).random((200_000, 2)), backend)
    (
        hdbscan(Matrix(data.rows[:99], backend), HdbscanOptions()),
        dbscan(Matrix(data.rows[:99], backend), DbscanOptions(2)),
    )
    tracemalloc.start()
    fit = dbscan(data, DbscanOptions(2.0))
    dbscan_peak = tracemalloc.get_traced_memory()[1]
    hdbscan(data, HdbscanOptions(30))
    hdbscan_peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.sizes.tolist() == [200_000]
    assert dbscan_peak < DbscanOptions(2.0).cost(Shape.of(data)).memory < 100e6
    assert hdbscan_peak < HdbscanOptions(30).cost(Shape.of(data)).memory


@unchunked
@pytest.mark.large
def test_many_copies_of_few_rows(backend):
    rows = np.random.default_rng(0).integers(2, size=(200_000, 2)).astype(float)
    assert spanning_tree(Matrix(rows, backend), EUCLIDEAN).weights.sum() == 3
    assert len(dbscan(Matrix(rows, backend), DbscanOptions()).sizes) == 4


@pytest.mark.large
@pytest.mark.parametrize(("d", "eps"), [(2, 0.05), (14, 3.2), (24, 4.7)])
def test_larger_tables_on_any_number_of_threads(backend, d, eps):
    rows = blobs(9001, d, 9)
    fit, peer = dbscan(Matrix(rows, backend), DbscanOptions(eps, 6)), DBSCAN(eps, min_samples=6).fit(rows)
    np.testing.assert_array_equal(np.flatnonzero(fit.core), peer.core_sample_indices_)
    assert same_partition(fit.labels[fit.core], peer.labels_[fit.core])
    np.testing.assert_array_equal(fit.labels, dbscan(Matrix(rows, open_cpu(5)), DbscanOptions(eps, 6)).labels)
    fit = hdbscan(Matrix(rows, backend), HdbscanOptions(9))
    np.testing.assert_allclose(fit.core_distances, KDTree(rows).query(rows, [9])[0][:, 0], rtol=1e-12)
    np.testing.assert_array_equal(fit.labels, hdbscan(Matrix(rows, open_cpu(5)), HdbscanOptions(9)).labels)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_the_suggested_eps_parts_blobs_from_noise(scale):
    rng = np.random.default_rng(0)
    centers = np.repeat([[0, 0], [20, 0], [0, 20]], 300, axis=0)
    rows = scale * np.vstack([centers + rng.normal(size=(900, 2)), rng.uniform(-40, 60, (40, 2)), [1e9, 0]])
    fit = dbscan(Matrix(rows, open_cpu()), DbscanOptions())
    np.testing.assert_allclose(fit.k_distances, np.sort(KDTree(rows).query(rows, [5])[0][:, 0]), rtol=1e-12)
    assert len(fit.sizes) == 3
    assert fit.sizes.min() >= 290
    assert (fit.labels[900:] < 0).sum() >= 36


@pytest.mark.parametrize("name", ["euclidean", "seuclidean"])
def test_dbscan_places_new_rows(backend, name):
    rows, others = np.split(blobs(260, 2, 4, spread=5) * [1, 3], [200])
    data, between = Matrix(rows, backend), distances_between(rows, others, name).T
    fit = dbscan(data, DbscanOptions(metric=Metric(name)))
    to_cores = np.where(fit.core, between, np.inf)
    expected = np.where(to_cores.min(axis=1) <= fit.eps, fit.labels[to_cores.argmin(axis=1)], -1)
    assert len(set(expected)) > 2
    model = data, fit.labels, fit.core, fit.eps
    np.testing.assert_array_equal(predict_dbscan(*model, others, Metric(name)), expected)
    np.testing.assert_array_equal(predict_dbscan(*model, rows, Metric(name)), fit.labels)


@pytest.mark.parametrize(("d", "min_cluster_size", "min_samples"), [(1, 2, 1), (2, 5, 2), (14, 12, 2)])
def test_hdbscan_is_scikit_learns_where_no_edges_tie(backend, d, min_cluster_size, min_samples):
    rows = blobs(250, d, 6, seed=d, spread=3)
    fit = hdbscan(Matrix(rows, backend), HdbscanOptions(min_cluster_size, min_samples))
    assert len(fit.sizes) > 2
    assert_same_clusters(fit, HDBSCAN(min_cluster_size, min_samples, copy=True).fit_predict(rows))


@pytest.mark.parametrize("seed", range(5))
def test_hdbscan_differs_from_scikit_learns_only_at_ties(seed):
    rows = blobs(1500, 3, 7, seed, spread=5)
    fit, expected = (
        hdbscan(Matrix(rows, open_cpu()), HdbscanOptions(20)),
        HDBSCAN(20, copy=True).fit_predict(rows),
    )
    assert len(fit.sizes) == expected.max() + 1
    assert adjusted_rand_score(fit.labels, expected) > 0.98


@pytest.mark.parametrize(("d", "k"), [(2, 1), (3, 4), (20, 7)])
def test_knn_is_scikit_learns(backend, d, k):
    rows, others = np.split(blobs(220, d, 4), [150])
    classes = np.random.default_rng(0).choice([2, 3, 7, 9], 150)
    data, peer = Matrix(rows, backend), KNeighborsClassifier(k).fit(rows, classes)
    np.testing.assert_array_equal(knn(data, KnnOptions(classes, k)), peer.predict(rows))
    narrow = others.astype(np.float32)
    np.testing.assert_array_equal(predict_knn(data, KnnOptions(classes, k), narrow), peer.predict(narrow))


@pytest.mark.parametrize("d", [1, 13])
@pytest.mark.parametrize("n", [1, 2])
def test_the_smallest_tables(backend, n, d):
    data, classes = Matrix(np.eye(n, d), backend), np.arange(n)
    assert len(spanning_tree(data, EUCLIDEAN).weights) == n - 1
    assert knn(data, KnnOptions(classes, 1)).tolist() == classes.tolist()
    assert knn(data, KnnOptions(classes, n)).tolist() == [0] * n
    assert dbscan(data, DbscanOptions(None, n)).labels.tolist() == [0] * n
    assert dbscan(data, DbscanOptions(0.5, 1)).labels.tolist() == classes.tolist()
    assert dbscan(data, DbscanOptions(9, n + 1)).labels.tolist() == [-1] * n
    assert hdbscan(data, HdbscanOptions(2, n)).labels.tolist() == [-1] * n


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (lambda data: knn(data, KnnOptions(np.arange(3), 0)), "invalid_k"),
        (lambda data: knn(data, KnnOptions(np.arange(3), 4)), "invalid_k"),
        (lambda data: knn(data, KnnOptions(np.arange(2), 1)), "invalid_classes"),
        (lambda data: nearest_rows(data, np.ones((2, 2)), EUCLIDEAN), "width_mismatch"),
        (lambda data: nearest_rows(data, np.ones((0, 3)), EUCLIDEAN), "empty_data"),
        (lambda data: dbscan(data, DbscanOptions(np.nan)), "invalid_eps"),
        (lambda data: dbscan(data, DbscanOptions(1, 0)), "invalid_min_samples"),
        (lambda data: dbscan(data, DbscanOptions(None, 4)), "invalid_min_samples"),
        (lambda data: hdbscan(data, HdbscanOptions(1)), "invalid_min_cluster_size"),
        (lambda data: hdbscan(data, HdbscanOptions(4)), "invalid_min_cluster_size"),
        (lambda data: hdbscan(data, HdbscanOptions(2, 0)), "invalid_min_samples"),
    ],
)
def test_bad_options_are_named(call, code):
    with pytest.raises(InputError) as caught:
        call(Matrix(np.eye(3), open_cpu()))
    assert caught.value.code == code


@pytest.mark.parametrize("d", [2, 13])
@pytest.mark.parametrize(
    ("algorithm", "options"),
    [(dbscan, DbscanOptions()), (hdbscan, HdbscanOptions()), (spanning_tree, EUCLIDEAN)],
)
def test_progress_can_cancel(backend, algorithm, options, d):
    def cancel(stage, fraction):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        algorithm(Matrix(blobs(50, d, 2), backend), options, progress=cancel)


@pytest.mark.parametrize("name", CHECKS)
def test_the_self_test_passes(backend, name):
    CHECKS[name](backend)
