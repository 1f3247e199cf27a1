"""What DBSCAN's and HDBSCAN's answers must not depend on, and what the suggested eps must find."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from gpu_kernels import InputError, Matrix, Metric, open_cpu
from gpu_kernels.algorithms.dbscan import DbscanOptions, dbscan, predict_dbscan
from gpu_kernels.algorithms.hdbscan import HdbscanOptions, hdbscan
from gpu_kernels.precomputed import precomputed
from tests.numerics.reference import same_partition

EUCLIDEAN = Metric()
each_seed = pytest.mark.parametrize("seed", range(3))
# A tiny memory budget changes only the searches, and takes long over so many of them.
unchunked = pytest.mark.parametrize("backend", ["cpu", "cuda"], indirect=True)


def assert_same_labels(labels, expected):
    np.testing.assert_array_equal(labels < 0, np.asarray(expected) < 0)
    assert same_partition(labels, expected)


def three_groups(seed, n=120, d=2):
    classes = np.arange(n) % 3
    return np.random.default_rng(seed).normal(size=(n, d)) + 12 * np.eye(3, d)[classes], classes


def grid_rows(seed, n=70):
    """Whole numbers, with many copies and many more ties."""
    return np.random.default_rng(seed).integers(11, size=(n, 2)).astype(float)


def textbook_hdbscan(between, min_size, min_samples):
    """Campello's definition on the whole graph: all edges of one weight are removed together."""
    cores = np.sort(between)[:, min_samples - 1]
    weights = np.maximum(between, np.maximum.outer(cores, cores))

    def follow(rows, birth):
        """The best clusters among `rows`, and their stability."""
        members, stability, parts = rows, 0.0, [rows]
        while len(parts) == 1:
            inner = weights[np.ix_(parts[0], parts[0])]
            height = next(h for h in np.unique(inner)[::-1] if connected_components(inner < h)[0] > 1)
            members, sets = parts[0], connected_components(inner < height)[1]
            parts = [members[sets == name] for name in np.flatnonzero(np.bincount(sets) >= min_size)]
            density = 1 / height if height else np.inf
            stability += (density - birth) * (len(members) - (len(parts[0]) if len(parts) == 1 else 0))
        below = [follow(part, density) for part in parts]
        total = sum(score for _, score in below)
        if birth > 0 and stability >= total * (1 - 1e-12):
            return [rows], stability
        return [cluster for clusters, _ in below for cluster in clusters], total

    labels = np.full(len(between), -1)
    for label, rows in enumerate(follow(np.arange(len(between)), 0)[0]):
        labels[rows] = label
    return labels


def test_hdbscan_gives_identical_rows_one_label(backend):
    rows = np.array([[2, 5, 2, 1, 3, 2, 1, 4, 3, 3]], float).T
    labels = hdbscan(Matrix(rows, backend), HdbscanOptions(3)).labels
    assert_same_labels(labels, [0, -1, 0, -1, 1, 0, -1, -1, 1, 1])
    assert_same_labels(labels, textbook_hdbscan(cdist(rows, rows), 3, 3))


@unchunked
@each_seed
@pytest.mark.parametrize(("min_size", "min_samples"), [(2, 1), (3, 3), (5, 2), (4, 6)])
def test_hdbscan_cuts_tied_edges_together(backend, seed, min_size, min_samples):
    rows = grid_rows(seed)
    expected = textbook_hdbscan(cdist(rows, rows), min_size, min_samples)
    order = np.random.default_rng(seed).permutation(len(rows))
    # Tenths tie only to rounding.
    for changed in rows, rows * 0.1 + [100, -7], rows * 1e-30, rows * 3e30, rows + np.array([1e12, 0]):
        fit = hdbscan(Matrix(changed[order], backend), HdbscanOptions(min_size, min_samples))
        assert_same_labels(fit.labels, expected[order])


@unchunked
@pytest.mark.parametrize("name", ["seuclidean", "mahalanobis", "cityblock", "hamming", "cosine"])
@pytest.mark.parametrize(("d", "dtype"), [(3, "float64"), (14, "float32")])
def test_row_order_never_matters_to_hdbscan(backend, name, d, dtype):
    rng = np.random.default_rng(d)
    rows = (rng.integers(1, 3 if d > 3 else 7, size=(90, d))).astype(dtype)
    order = rng.permutation(len(rows))
    labels, shuffled = (
        hdbscan(Matrix(x, backend), HdbscanOptions(3, metric=Metric(name))).labels
        for x in (rows, rows[order])
    )
    assert_same_labels(shuffled, labels[order])


@unchunked
@each_seed
@pytest.mark.parametrize(
    "cluster",
    [
        pytest.param(lambda data, scale: hdbscan(data, HdbscanOptions(15)), id="hdbscan"),
        pytest.param(lambda data, scale: dbscan(data, DbscanOptions(2.5 * scale)), id="given eps"),
        pytest.param(lambda data, scale: dbscan(data, DbscanOptions()), id="suggested eps"),
        pytest.param(lambda data, scale: dbscan(data, DbscanOptions(None, 8)), id="suggested eps for 8"),
    ],
)
def test_clear_groups_are_found_whatever_is_done_to_the_table(backend, seed, cluster):
    def labels_of(rows, scale=1):
        return cluster(Matrix(rows * scale, backend), scale).labels

    rows, classes = three_groups(seed)
    labels, order = labels_of(rows), np.random.default_rng(seed).permutation(len(rows))
    assert adjusted_rand_score(classes, labels) > 0.95
    assert_same_labels(labels_of(rows[order]), labels[order])
    assert_same_labels(labels_of(rows + np.array([5e6, 0])), labels)
    for scale in 1e-40, 7e40:
        assert_same_labels(labels_of(rows, scale), labels)

    for extra in [1e12, 0], [rows[0, 0], -9999]:
        found = labels_of(np.vstack([rows, extra]))
        assert found[-1] == -1
        assert adjusted_rand_score(classes, found[:-1]) > 0.95
    assert adjusted_rand_score(classes[1:], labels_of(rows[1:])) > 0.95
    once, again = np.split(labels_of(np.vstack([rows, rows])), 2)
    np.testing.assert_array_equal(once, again)
    assert adjusted_rand_score(classes, once) > 0.95


@pytest.mark.parametrize("d", [1, 13])
def test_a_border_row_between_two_clusters_joins_the_first_by_value(backend, d):
    rows = np.zeros((9, d))
    rows[:, -1] = [-4, -4, -3, -2, 0, 2, 3, 4, 4]
    expected = np.array([0, 0, 0, 0, 0, 1, 1, 1, 1])
    for order in np.arange(9), np.arange(9)[::-1], np.random.default_rng(0).permutation(9):
        data = Matrix(rows[order], backend)
        fit = dbscan(data, DbscanOptions(2, 4))
        assert_same_labels(fit.labels, expected[order])
        model = data, fit.labels, fit.core, fit.eps
        np.testing.assert_array_equal(predict_dbscan(*model, data.rows, EUCLIDEAN), fit.labels)
        lowest = np.flatnonzero(abs(data.rows[:, -1]) == 2)[0]
        assert predict_dbscan(*model, rows[4:5], EUCLIDEAN, ties_by_value=False) == fit.labels[lowest]


@unchunked
@each_seed
@pytest.mark.parametrize(("eps", "min_samples"), [(1, 4), (1.5, 6), (2, 10), (None, 3), (None, 5), (None, 7)])
def test_row_order_never_matters_to_dbscan(backend, seed, eps, min_samples):
    rows = grid_rows(seed)
    order = np.random.default_rng(seed).permutation(len(rows))
    fit, other = (
        dbscan(Matrix(x, backend), DbscanOptions(eps, min_samples)) for x in (rows, rows[order] - 1e9)
    )
    assert other.eps == pytest.approx(fit.eps, rel=1e-12)
    assert_same_labels(other.labels, fit.labels[order])
    peer = DBSCAN(fit.eps, min_samples=min_samples).fit(rows)
    assert_same_labels(fit.labels[fit.core], peer.labels_[peer.core_sample_indices_])
    np.testing.assert_array_equal(fit.labels < 0, peer.labels_ < 0)


def linked_rings(rng):
    angles, classes = rng.uniform(0, 2 * np.pi, 1000), np.arange(1000) % 2
    rows = np.column_stack([np.cos(angles) + classes, np.sin(angles)[:, None] * np.eye(2)[classes]])
    return rows + 0.05 * rng.normal(size=rows.shape), classes


def touching_discs(rng):
    """Evenly spaced rows, as in the flame data, with a gap of under two spacings."""
    rows = np.indices((30, 16)).reshape(2, -1).T - [14.5, 7.5]
    rows = rows[np.hypot(abs(rows[:, 0]) - 7.4, rows[:, 1]) < 7]
    rows[:, 0] += 0.4 * np.sign(rows[:, 0])
    return rows + rng.uniform(-0.15, 0.15, rows.shape), rows[:, 0] > 0


def dense_and_sparse(rng):
    classes = np.repeat(np.arange(5), [1000, 1000, 80, 80, 80])
    centers = np.array([[0, 0], [30, 0], [200, 0], [200, 60], [260, 30]])
    return centers[classes] + rng.normal(size=(len(classes), 2)) * np.where(classes < 2, 1, 5)[
        :, None
    ], classes


def groups_in_noise(rng, d=2):
    rows, classes = three_groups(rng, 600, d)
    return np.vstack([rows, rng.uniform(-15, 27, (100, d))]), np.append(classes, [-1] * 100)


def small_groups(rng):
    classes = np.arange(60) // 3
    return 10.0 * np.column_stack(divmod(classes, 5)) + rng.uniform(size=(60, 2)), classes


SHAPES = {
    "linked rings": linked_rings,
    "touching discs": touching_discs,
    "moons": lambda rng: make_moons(400, noise=0.05, random_state=rng.integers(99)),
    "circles": lambda rng: make_circles(800, noise=0.04, factor=0.5, random_state=rng.integers(99)),
    "dense and sparse": dense_and_sparse,
    "noise": groups_in_noise,
    "wide noise": lambda rng: groups_in_noise(rng, 20),
}


@each_seed
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("change", ["none", "outlier", "fill values", "duplicates", "twice"])
def test_the_suggested_eps_finds_the_shapes(seed, shape, change):
    rows, classes = SHAPES[shape](np.random.default_rng(seed))
    extra = {
        "none": rows[:0],
        "outlier": rows[:1] + 1e9,
        "fill values": np.column_stack([rows[::100, 1:], np.full(len(rows[::100]), -9999)]),
        "duplicates": np.repeat(rows[:1], 300, axis=0),
        "twice": rows,
    }[change]
    fit = dbscan(Matrix(np.vstack([rows, extra]), open_cpu()), DbscanOptions())
    assert adjusted_rand_score(classes, fit.labels[: len(rows)]) > 0.9
    assert fit.caveat in (None, "touching")


@pytest.mark.parametrize("min_samples", [1, 2, 3, 10, 20])
def test_the_suggested_eps_finds_moons_for_other_min_samples(min_samples):
    rows, classes = SHAPES["moons"](np.random.default_rng(0))
    fit = dbscan(Matrix(rows, open_cpu()), DbscanOptions(None, min_samples))
    assert adjusted_rand_score(classes, fit.labels) > 0.95


@pytest.mark.parametrize("min_samples", [2, 3])
def test_the_suggested_eps_keeps_small_groups_apart(min_samples):
    rows, classes = small_groups(np.random.default_rng(0))
    assert_same_labels(dbscan(Matrix(rows, open_cpu()), DbscanOptions(None, min_samples)).labels, classes)


def test_a_given_matrix_gets_its_tables_eps(backend):
    rows = three_groups(0, 60)[0]
    numbers, metric = precomputed(pdist(rows))
    expected = dbscan(Matrix(rows, open_cpu()), DbscanOptions()).eps
    assert dbscan(Matrix(numbers, backend), DbscanOptions(metric=metric)).eps == pytest.approx(
        expected, rel=1e-12
    )


@each_seed
@pytest.mark.parametrize("kind", ["normal", "uniform"])
@pytest.mark.parametrize("shape", [(60, 2), (500, 2), (500, 10)])
def test_rows_without_clusters_stay_together_and_are_said_to(seed, kind, shape):
    fit = dbscan(Matrix(getattr(np.random.default_rng(seed), kind)(size=shape), open_cpu()), DbscanOptions())
    assert fit.sizes[0] > 0.9 * shape[0]
    assert fit.caveat == "one_region"


def test_clusters_that_no_one_eps_finds_are_said_to_be():
    classes = np.arange(900) % 3
    spreads, centers = np.array([[1], [1], [100]]), np.array([[0, 0], [9, 0], [900, 0]])
    rows = centers[classes] + spreads[classes] * np.random.default_rng(0).normal(size=(900, 2))
    assert dbscan(Matrix(rows, open_cpu()), DbscanOptions()).caveat == "no_single_eps"


@pytest.mark.parametrize("n_distinct", [1, 2, 4, 30])
@pytest.mark.parametrize("n_single", [0, 1])
def test_repeated_rows_with_no_other_structure_are_the_clusters(backend, n_distinct, n_single):
    classes = np.append(np.arange(6 * n_distinct) % n_distinct, [-1] * n_single).astype(int)
    fit = dbscan(Matrix(np.random.default_rng(0).random((31, 2))[classes], backend), DbscanOptions())
    assert (fit.eps, fit.caveat) == (0, "duplicates")
    assert_same_labels(fit.labels, classes)


@each_seed
def test_copies_of_every_row_and_rounding_leave_the_groups(seed):
    rows, classes = three_groups(seed, 900)
    for changed in np.tile(rows, (6, 1)), rows.round():
        fit = dbscan(Matrix(changed, open_cpu()), DbscanOptions())
        assert adjusted_rand_score(classes, fit.labels[:900]) > 0.95


@pytest.mark.parametrize("bad", [-1, 0, 2.5, np.nan, np.inf])
@pytest.mark.parametrize(
    "call",
    [
        lambda data, count: dbscan(data, DbscanOptions(1.0, count)),
        lambda data, count: dbscan(data, DbscanOptions(None, count)),
        lambda data, count: hdbscan(data, HdbscanOptions(count)),
        lambda data, count: hdbscan(data, HdbscanOptions(count, 2)),
        lambda data, count: hdbscan(data, HdbscanOptions(2, count)),
    ],
)
def test_a_bad_count_is_refused(call, bad):
    with pytest.raises(InputError, match=f"min_.* is {bad}"):
        call(Matrix(np.eye(4), open_cpu()), bad)


@pytest.mark.parametrize("eps", [-1, np.nan, np.inf, "auto"])
def test_a_bad_eps_is_refused(eps):
    data = Matrix(np.eye(4), open_cpu())
    with pytest.raises(InputError, match="eps is"):
        dbscan(data, DbscanOptions(eps))
    with pytest.raises(InputError, match="eps is"):
        predict_dbscan(data, np.zeros(4, int), np.ones(4, bool), eps, data.rows, EUCLIDEAN)
