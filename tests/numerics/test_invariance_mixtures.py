"""What a mixture's default fit must not depend on, and the tables on which it must still be right."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from gpu_kernels import GmmModel, GmmOptions, Matrix, gmm, open_cpu, predict_gmm
from tests.numerics.reference import blobs, same_partition
from tests.numerics.test_sharded import sharded

# Streaming the rows changes no EM pass, as test_cuda_mixtures.py shows.
on_both = pytest.mark.parametrize("backend", ["cpu", "cuda"], indirect=True)
every_kind = pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
unit_free_kinds = pytest.mark.parametrize("kind", ["full", "tied", "diag"])

TRIANGLE = [[0, 0, 0], [12, 0, 0], [0, 12, 0]]
TOWNS = {
    "east": [[0, 0], [30, 0], [140_000, 0], [140_030, 0]],
    "north-east": [[0, 0], [30, 0], [99_000, 99_000], [99_000, 99_030]],
}


def groups(centers, n, deviation=1.0, seed=0):
    """Round clusters, interleaved, and each row's cluster."""
    centers, truth = np.array(centers, float), np.arange(n) % len(centers)
    return centers[truth] + np.random.default_rng(seed).normal(0, deviation, (n, centers.shape[1])), truth


def fit(backend, rows, k, kind="full", **options):
    # The emulator is slow, and one run is the harder case.
    options.setdefault("n_init", None if backend.name == "cpu" else 1)
    return gmm(Matrix(rows, backend), GmmOptions(k, kind, **options))


def assert_has_the_groups_variances(found, rows, truth):
    kind, covariances = found.model.covariance, found.model.covariances
    assert same_partition(found.labels, truth)
    expected = np.array([rows[found.labels == j].var(axis=0, dtype=float) for j in range(len(found.sizes))])
    if kind == "tied":
        expected = np.average(expected, axis=0, weights=found.sizes)
    variances = np.diagonal(covariances, axis1=-2, axis2=-1) if kind in ("full", "tied") else covariances
    expected = expected.mean(axis=1) if kind == "spherical" else expected
    np.testing.assert_allclose(variances, expected, rtol=1e-3, atol=1e-4)


@on_both
@every_kind
@pytest.mark.parametrize(("layout", "dtype"), [("east", "float64"), ("north-east", "float32")])
def test_close_stops_in_distant_towns(backend, kind, layout, dtype):
    rows, truth = groups(TOWNS[layout], 400, 3)
    found = fit(backend, rows := rows.astype(dtype), 4, kind)
    assert_has_the_groups_variances(found, rows, truth)
    assert found.collapsed == []


@on_both
@every_kind
@pytest.mark.parametrize(
    ("fill", "columns", "dtype"),
    [(99_999, [0], "float64"), (1e37, [0], "float32"), (-1e37, [0, 1], "float64")],
)
def test_a_fill_value_takes_one_component_and_leaves_the_others(backend, kind, fill, columns, dtype):
    rows, truth = groups(TRIANGLE, 300)
    rows[7, columns], truth[7] = fill, 3
    found = fit(backend, rows := rows.astype(dtype), 4, kind)
    assert_has_the_groups_variances(found, rows, truth)
    assert found.collapsed == ([] if kind == "tied" else [3])


@pytest.mark.parametrize("n", [3_000, 10_000, 10_001, 70_000])
def test_one_fill_value_among_many_rows(n):
    rows, truth = groups([[0, 0], [12, 0], [24, 0]], n)
    rows[7, 0], truth[7] = 99_999, 3
    assert_has_the_groups_variances(fit(open_cpu(), rows, 4), rows, truth)


@on_both
def test_a_component_that_spans_a_fill_row_still_has_a_covariance(backend):
    rows, _ = groups(TRIANGLE, 90)
    rows[7] = 1e37
    np.testing.assert_allclose(fit(backend, rows, 1).model.covariances[0], np.cov(rows.T, bias=True))


@on_both
def test_strips_are_found_in_their_own_units(backend):
    rows = np.loadtxt(Path(__file__).parent / "inputs/strips.csv", delimiter=",", skiprows=1)
    found = fit(backend, rows, 2)
    assert same_partition(found.labels, np.arange(30) // 15)
    assert found.log_likelihood == pytest.approx(-129.3, abs=0.1)


@unit_free_kinds
@pytest.mark.parametrize(("k", "gap", "d", "n"), [(2, 5, 20, 1_000), (4, 6, 10, 2_000), (5, 4, 5, 12_000)])
def test_one_column_separates_the_clusters_beside_noise(kind, k, gap, d, n):
    """Z-scores would hide them. scikit-learn finds them while all the columns have one unit."""
    rows, _ = groups(np.outer(np.arange(k) * gap, np.eye(d)[0]), n)
    units = np.geomspace(1e-3, 1e3, d)  # Their product is 1, so the likelihood stays.
    peer = GaussianMixture(k, covariance_type=kind, n_init=3, random_state=0).fit(rows)
    assert fit(open_cpu(), rows * units, k, kind).log_likelihood / n > peer.score(rows) - 2e-3


@on_both
@every_kind
@pytest.mark.parametrize("seed", range(2))
def test_units_and_offsets_change_no_label(backend, kind, seed):
    """The clusters overlap and k is too large, so another start would end elsewhere."""
    rows, rng = blobs(150, 3, 3, seed), np.random.default_rng(seed)
    units = 10 ** rng.uniform(-30, 30, 1 if kind == "spherical" else 3) * np.ones(3)
    plain, changed = (fit(backend, x, 4, kind) for x in (rows, (rows + rng.normal(0, 1e4, 3)) * units))
    np.testing.assert_array_equal(changed.labels, plain.labels)
    assert changed.log_likelihood + 150 * np.log(units).sum() == pytest.approx(plain.log_likelihood, rel=1e-7)


@on_both
@every_kind
@pytest.mark.parametrize("change", ["shuffled", "doubled", "one less", "one more"])
def test_the_rows_order_and_number_change_no_cluster(backend, kind, change):
    rows, truth = groups([[0, 0], [12, 0], [0, 12], [500, 0]], 120, seed=1)
    every = np.arange(120)
    taken = {
        "shuffled": np.random.default_rng(1).permutation(120),
        "doubled": np.tile(every, 2),
        "one less": every[1:],
        "one more": np.append(every, 5),
    }[change]
    assert_has_the_groups_variances(fit(backend, rows[taken], 4, kind), rows[taken], truth[taken])


@pytest.mark.parametrize("n", [10_000, 10_001])
@pytest.mark.parametrize("seed", range(3))
def test_every_cluster_of_a_grid_is_found_with_or_without_restarts(n, seed):
    centers = 6.0 * np.indices((6, 6)).reshape(2, -1).T
    rows, _ = groups(centers, n, seed=seed)
    means = fit(open_cpu(), rows * [1, 1e3], 36, seed=seed).model.means / [1, 1e3]
    assert np.linalg.norm(centers[:, None] - means, axis=2).min(axis=1).max() < 0.5


EXTRA_COLUMNS = {
    "constant": lambda rows, rng: np.full(len(rows), 0.1),
    "repeated": lambda rows, rng: rows[:, 0],
    "sum": lambda rows, rng: rows.sum(axis=1),
    "binary": lambda rows, rng: rng.integers(2, size=len(rows)),
    "ratings": lambda rows, rng: rng.integers(5, size=len(rows)),
    "cluster flag": lambda rows, rng: rows[:, 0] > 6,
    "rounded two ways": lambda rows, rng: rng.choice([0.3, 0.1 + 0.2, 0.7], len(rows)),
}


@on_both
@pytest.mark.parametrize(("kind", "dtype"), [("full", "float32"), ("tied", "float64"), ("diag", "float64")])
@pytest.mark.parametrize("extra", EXTRA_COLUMNS)
def test_a_degenerate_column_changes_no_cluster(backend, kind, dtype, extra):
    rows, truth = groups(TRIANGLE, 150)
    column = EXTRA_COLUMNS[extra](rows, np.random.default_rng(0))
    found = fit(backend, np.c_[rows, column].astype(dtype), 3, kind)
    assert same_partition(found.labels, truth)
    is_flat = extra == "cluster flag" or (extra in ("repeated", "sum") and kind != "diag")
    assert found.collapsed == ([0, 1, 2] if is_flat else [])


@pytest.mark.parametrize(
    ("kind", "extra"),
    [
        (kind, extra)
        for kind in ("full", "tied", "diag")
        for extra in EXTRA_COLUMNS
        # Diagonal components cannot follow dependent columns, so more of them do fit better.
        if kind != "diag" or extra not in ("repeated", "sum")
    ],
)
def test_bic_less_the_inflation_finds_k_beside_a_degenerate_column(kind, extra):
    rows, _ = groups(TRIANGLE, 300)
    rows = np.c_[rows, EXTRA_COLUMNS[extra](rows, np.random.default_rng(0))]
    fits = [fit(open_cpu(), rows, k, kind) for k in range(1, 7)]
    assert 1 + np.argmin([found.bic + 2 * found.inflation for found in fits]) == 3


@on_both
@pytest.mark.parametrize("fill", [0, 1e37])
def test_shards_scale_their_rows_as_one_device_does(backend, fill):
    rows, _ = groups(TOWNS["east"], 120, 3)
    rows[100, 1] = fill
    options = GmmOptions(5, n_init=3)
    found, expected = gmm(sharded(rows, backend), options), gmm(Matrix(rows, backend), options)
    np.testing.assert_array_equal(found.labels, expected.labels)
    np.testing.assert_allclose(found.model.covariances, expected.model.covariances, rtol=1e-7, atol=1e-9)


@on_both
def test_a_stored_model_predicts_by_its_parameters_alone(backend):
    rows = blobs(100, 2, 2)
    model = GmmModel("full", np.array([0.7, 0.3]), rows[:2], np.array([[[2, 1], [1, 2]], np.eye(2)]))
    parts = zip(model.weights, model.means, model.covariances, strict=True)
    logs = np.array([np.log(weight) + multivariate_normal(*rest).logpdf(rows) for weight, *rest in parts])
    found = predict_gmm(Matrix(rows, backend), model)
    np.testing.assert_array_equal(found.labels, logs.argmax(axis=0))
    assert found.log_likelihood == pytest.approx(logsumexp(logs, axis=0).sum(), rel=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_zero_inflated_columns_do_not_hide_clean_clusters(seed):
    angles, rng = np.arange(6) * np.pi / 3, np.random.default_rng(seed)
    rows, truth = groups(8 * np.column_stack([np.cos(angles), np.sin(angles)]), 900, seed=seed)
    amounts = rng.exponential(size=(900, 2)) * (rng.random((900, 2)) < 0.4)
    assert adjusted_rand_score(fit(open_cpu(), np.column_stack([rows, amounts]), 6).labels, truth) > 0.99
