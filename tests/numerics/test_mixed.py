import pickle

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import silhouette_samples

from gpu_kernels import DistancesOptions, InputError, Matrix, Metric, SilhouetteOptions, distances, silhouette
from gpu_kernels.mixed import GowerEncoding, NoSharedColumnError, VdmEncoding
from tests.numerics.mixed_data import KINDS, gower_between, gower_case, mixed_table

NAN = np.nan


def gower(backend, table, kinds, weights=None):
    encoding = GowerEncoding.fit(table, kinds, weights)
    return distances(Matrix(encoding.encode(table), backend), DistancesOptions(encoding.metric))


def stored_and_loaded(encoding, folder):
    np.savez(folder / "encoding.npz", **vars(encoding))
    with np.load(folder / "encoding.npz", allow_pickle=False) as arrays:
        return type(encoding)(**arrays)


@pytest.mark.parametrize("repeats", [1, 3])
def test_gower_matches_the_formula(backend, repeats):
    table = np.hstack([mixed_table(131, seed) for seed in range(repeats)])
    table[7] = table[100]
    weights = np.random.default_rng(0).random(table.shape[1]) * 7
    weights[4] = 0
    expected = squareform(gower_between(table, table, KINDS * repeats, weights))
    np.testing.assert_allclose(gower(backend, table, KINDS * repeats, weights), expected, rtol=1e-12)


def test_gower_skips_a_missing_cell(backend):
    table = [[20, 0, NAN, 1], [30, 0, 4, 0], [60, 1, 5, 0]]
    found = gower(backend, table, ["interval", "nominal", "interval", "binary"])
    assert found[0] == pytest.approx(1.25 / 3, rel=1e-14)


def test_rows_of_asymmetric_zeros_are_alike(backend):
    found = gower(backend, [[0, 0, NAN], [0, 0, 0], [1, 0, 1]], ["asymmetric"] * 3)
    np.testing.assert_array_equal(found, [0, 1, 1])


def test_a_constant_column_counts_and_an_empty_one_does_not(backend):
    assert gower(backend, [[0, 0.1, NAN], [1e-12, 0.1, NAN]], ["interval"] * 3) == pytest.approx([0.5])
    assert gower(backend, [[3.0]], ["interval"]).shape == (0,)


def test_a_stored_encoding_measures_new_rows(backend, tmp_path):
    table, new = mixed_table(40), mixed_table(70, seed=1)
    new[0, :4] = 2e6, -50, 1, 99
    encoding = stored_and_loaded(GowerEncoding.fit(table, KINDS), tmp_path)
    rows = encoding.encode(table)
    found = distances(
        Matrix(rows, backend), DistancesOptions(encoding.metric, against=encoding.encode(new, against=rows))
    )
    np.testing.assert_allclose(found, gower_between(table, new, KINDS), rtol=1e-12)


def test_silhouette_under_gower(backend):
    rows, metric, square = gower_case(150)
    labels = np.random.default_rng(0).integers(4, size=150)
    expected = silhouette_samples(square, labels, metric="precomputed")
    np.testing.assert_allclose(
        silhouette(Matrix(rows, backend), SilhouetteOptions(labels, metric)), expected, atol=1e-12
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_first_pair_with_no_shared_column_is_reported(seed, monkeypatch):
    monkeypatch.setattr("gpu_kernels.mixed.gower._PATTERNS_PER_BLOCK", 7)
    is_known = np.random.default_rng(seed).random((60, 11)) < 0.55 + seed / 40
    table = np.where(is_known, 1.0, NAN)
    encoding = GowerEncoding.fit(table, ["nominal"] * 11)
    disjoint = np.argwhere(np.triu(~(is_known @ is_known.T), 1))
    if not len(disjoint):
        assert np.isfinite(encoding.encode(table)).all()
        return
    with pytest.raises(NoSharedColumnError, match="Rows {} and {} ".format(*disjoint[0])) as caught:
        encoding.encode(table)
    error = pickle.loads(pickle.dumps(caught.value))  # as between a worker and the API
    assert [error.row, error.other_row] == disjoint[0].tolist()


def test_new_rows_must_share_a_column_with_the_fitted_rows_alone():
    encoding = GowerEncoding.fit([[1, 2], [NAN, 3]], ["interval"] * 2)
    rows, new = encoding.encode([[1, 2], [NAN, 3]]), [[NAN, 1], [1, NAN]]
    assert encoding.encode(new, against=rows[:1]).shape == (2, 2)
    with pytest.raises(NoSharedColumnError, match="Rows 1 and 1 "):
        encoding.encode(new, against=rows)


@pytest.mark.parametrize(
    ("table", "kinds", "weights", "message"),
    [
        ([[NAN], [1]], ["interval"], None, "Rows 0 and 1 have no column"),
        ([[1, 1], [1, NAN]], ["interval"] * 2, [0, 1], "Rows 0 and 1 have no column"),
        ([[1], [np.inf]], ["interval"], None, "Row 1, column 0 holds inf"),
        ([[1, 0], [1, 2]], ["interval", "asymmetric"], None, "Row 1, column 1 holds 2"),
        ([[1]], ["interval"], [0], "at least one positive"),
        ([[1]], ["interval"], [NAN], "finite"),
        ([[1]], ["date"], None, "'date' is not one of"),
        ([[1, 2]], ["interval"], None, "2 columns, not 1"),
        ([[0], [1e-300]], ["interval"], None, "Rescale"),
        (np.empty((0, 1)), ["interval"], None, "rows and columns"),
    ],
)
def test_bad_input_names_its_cause(table, kinds, weights, message):
    with pytest.raises(InputError, match=message):
        GowerEncoding.fit(table, kinds, weights).encode(table)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_minkovdm_matches_the_formula(backend, p):
    table = mixed_table(45, missing=0)
    classes = np.random.default_rng(1).choice([2, 5, 9], 45)
    powers = pdist(table[:, :3], "minkowski", p=p) ** p
    for values in table[:, 3:].T:
        for label in (2, 5, 9):
            shares = [[np.mean(classes[values == value] == label)] for value in values]
            powers += pdist(shares) ** p
    encoding = VdmEncoding.fit(table, KINDS, classes)
    found = distances(Matrix(encoding.encode(table), backend), DistancesOptions(encoding.metric(p)))
    np.testing.assert_allclose(found, powers ** (1 / p), rtol=1e-12)


def test_an_unseen_level_gets_the_overall_class_shares(tmp_path):
    fitted = VdmEncoding.fit([[1, 7], [1, 8], [3, 9], [3, 9]], ["nominal", "interval"], [0, 1, 1, 1])
    found = stored_and_loaded(fitted, tmp_path).encode([[level, 5] for level in range(5)])
    unseen = [0.25, 0.75, 5]
    np.testing.assert_array_equal(found, [unseen, [0.5, 0.5, 5], unseen, [0, 1, 5], unseen])


def test_a_metric_says_what_it_allows_without_data():
    euclidean = [Metric(), Metric("seuclidean"), Metric("mahalanobis"), Metric("minkowski", 2)]
    other = [Metric("sqeuclidean"), Metric("cosine"), Metric("minkowski", 3), Metric("hamming")]
    fitted = [Metric("gower"), Metric("precomputed")]
    metrics = euclidean + other + fitted
    assert [metric for metric in metrics if metric.is_euclidean] == euclidean
    assert [metric for metric in metrics if not metric.has_coordinates] == fitted
