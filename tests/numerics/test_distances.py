from typing import get_args

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes

from gpu_kernels import DistancesOptions, InputError, Matrix, Metric, distances, open_cpu
from gpu_kernels.metrics import MetricName
from gpu_kernels.row_transforms import RowTransform, transform_rows
from tests.numerics.reference import DTYPES, blobs, distances_between, tolerance

METRICS = [Metric(name, 3) for name in get_args(MetricName)]
METRICS += [Metric("minkowski", p) for p in (0.5, 1, 2.5, np.inf)]
each_metric = pytest.mark.parametrize("metric", METRICS, ids=lambda metric: f"{metric.name}-{metric.p}")


def sample(n, d, metric, dtype, seed=0):
    rows = blobs(n, d, 3, seed)
    return (rows.round() // 2 if metric.name in ("hamming", "jaccard") else rows).astype(dtype)


def assert_matches(found, rows, others, metric):
    expected = distances_between(rows, rows if others is None else others, metric.name, metric.p)
    if others is None:
        expected = expected[np.triu_indices(len(rows), 1)]
    # SciPy's 1 − cos has an absolute error of its own.
    floor = 1e-15 if metric.name in ("cosine", "correlation", "spearman") else 0
    np.testing.assert_allclose(found, expected, rtol=tolerance(rows), atol=floor)


@each_metric
@pytest.mark.parametrize("dtype", DTYPES)
def test_condensed_matches_scipy(backend, metric, dtype):
    rows = sample(139, 7, metric, dtype)
    found = distances(Matrix(rows, backend), DistancesOptions(metric))
    assert found.dtype == ("float64" if dtype == "float64" or metric.p < 1 else "float32")
    assert_matches(found, rows, None, metric)


@each_metric
def test_rectangle_matches_scipy(backend, metric):
    rows, others = sample(37, 11, metric, "float64"), sample(70, 11, metric, "float64", seed=1)
    assert_matches(
        distances(Matrix(rows, backend), DistancesOptions(metric, against=others)), rows, others, metric
    )


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize(
    ("n", "d"), [(1, 2), (2, 2), (65, 2), (9, 5_003), pytest.param(3_001, 131, marks=pytest.mark.large)]
)
def test_any_shape(backend, n, d, name, dtype):
    rows = sample(n, d, Metric(name), dtype)
    assert_matches(distances(Matrix(rows, backend), DistancesOptions(Metric(name))), rows, None, Metric(name))


def test_the_two_sides_may_differ_in_dtype(backend):
    rows, others = blobs(20, 4, 2, dtype="float16"), blobs(9, 4, 2, seed=1)
    found = distances(Matrix(rows, backend), DistancesOptions(against=others))
    assert_matches(found, rows.astype(float), others, Metric())


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_float32_squares_neither_overflow_nor_vanish(backend, scale):
    rows = (blobs(30, 3, 2) * scale).astype(np.float32)
    assert_matches(distances(Matrix(rows, backend), DistancesOptions()), rows, None, Metric())


def test_a_large_p_does_not_overflow(backend):
    found = distances(Matrix([[0, 0], [3e9, 3e9]], backend), DistancesOptions(Metric("minkowski", 500.5)))
    np.testing.assert_allclose(found, [3e9 * 2 ** (1 / 500.5)], rtol=1e-12)


def test_jaccard_is_matlabs(backend):
    rows = [[1, 2, 0, 3], [1, 5, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]
    np.testing.assert_allclose(
        distances(Matrix(rows, backend), DistancesOptions(Metric("jaccard"))), [2 / 3, 1, 1, 1, 1, 0]
    )


def test_seuclidean_ignores_a_constant_column(backend):
    rows = blobs(20, 2, 2)
    found = distances(Matrix(np.c_[rows, np.full(20, 0.1)], backend), DistancesOptions(Metric("seuclidean")))
    assert_matches(found, rows, None, Metric("seuclidean"))


def test_fills_a_memory_mapped_file(backend, tmp_path):
    rows = blobs(50, 3, 2)
    out = np.lib.format.open_memmap(tmp_path / "d.npy", "w+", np.float64, (50 * 49 // 2,))
    distances(Matrix(rows, backend), DistancesOptions(out=out))
    assert_matches(np.load(tmp_path / "d.npy"), rows, None, Metric())


@pytest.mark.parametrize(
    ("rows", "name", "against", "message"),
    [
        ([[1, 2], [2, 4], [4, 8], [5, 10]], "mahalanobis", None, "invertible"),
        ([[1, 2]], "euclidean", [[1, 2, 3]], "2 and 3 columns"),
        (np.float32([[-3e38], [3e38]]), "euclidean", None, "too large for float32"),
    ],
)
def test_bad_input_names_its_cause(backend, rows, name, against, message):
    with pytest.raises(InputError, match=message):
        distances(Matrix(rows, backend), DistancesOptions(Metric(name), against=against))


@pytest.mark.parametrize("name", ["seuclidean", "mahalanobis"])
@pytest.mark.parametrize("outlier", [0, 17])
def test_a_fill_value_costs_the_other_rows_no_digits(backend, name, outlier):
    rows = blobs(40, 1, 2)
    rows[outlier] = 1e20
    expected = distances_between(rows, rows, name)[np.triu_indices(len(rows), 1)]
    np.testing.assert_allclose(
        distances(Matrix(rows, backend), DistancesOptions(Metric(name))), expected, rtol=1e-10
    )


def test_mahalanobis_finds_a_copy_in_another_table_at_zero(backend):
    rows = blobs(150, 67, 3)
    data = Matrix(rows, backend)
    for copied in ([7], [149, 3, 80]):
        found = distances(data, DistancesOptions(Metric("mahalanobis"), against=rows[copied]))
        assert not found[copied, range(len(copied))].any()


def test_mahalanobis_refuses_wide_rows_before_forming_their_covariance(backend):
    with pytest.raises(InputError, match="more rows than columns"):
        distances(Matrix(blobs(3, 1_000_000, 1), backend), DistancesOptions(Metric("mahalanobis")))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("n", [1, 9, 64, 333])
def test_a_square_measured_by_its_triangle_is_the_whole_one(n, dtype):
    rows, backend = blobs(n, 37, 1, dtype=dtype), open_cpu(3)
    points, core = backend.load(rows), Metric().distance_kernel(37)
    mirrored, whole = np.full((2, n, n), np.nan, dtype)
    points.pairwise(core, points, mirrored, lambda *_: None)
    points.pairwise(core, backend.load(rows.copy()), whole, lambda *_: None)
    np.testing.assert_array_equal(mirrored, whole)
    np.testing.assert_allclose(mirrored, distances_between(rows, rows, "euclidean"), rtol=tolerance(rows))


def test_a_dead_column_widens_float32_only_if_it_alone_tells_rows_apart(backend):
    rows = blobs(40, 5, 2, dtype="float32")
    rows[:, 2] *= np.float32(1e-33)
    rows[1] = rows[0]
    twin = rows[:1] * np.float32([1, 1, 2, 1, 1])
    for table, itemsize in [(rows, 4), (np.vstack([rows, twin]), 8)]:
        data, square = Matrix(table, backend), distances_between(table, table, "euclidean")
        assert data.points_for_pairs(Metric()).rows.itemsize == itemsize
        np.testing.assert_allclose(
            distances(data, DistancesOptions()), square[np.triu_indices(len(table), 1)], rtol=1e-5
        )
    found = distances(Matrix(rows, backend), DistancesOptions(against=twin))
    np.testing.assert_allclose(found, distances_between(rows, twin, "euclidean"), rtol=1e-5)


def shares(n=200, d=3):
    return np.random.default_rng(0).dirichlet([2] * d, n)


def significant(rows, digits):
    return np.array([[float(f"{value:.{digits}g}") for value in row] for row in rows])


CELSIUS = np.random.default_rng(0).normal(15, 8, 200).round(1)
ONLY_ROUNDING = {
    "ten rows": shares(10).round(3),
    "whole percent": (100 * shares(d=5)).round(),
    "halves of a percent": (200 * shares()).round() / 2,
    "float32": shares().round(4).astype(np.float32),
    "float16": shares().astype(np.float16),
    "four digits": significant(shares(), 4),
    "z-scores": (shares().round(3) - 0.31) / [0.171, 0.183, 0.177],
    "offset": shares().round(3) + 1e6,
    "beside other columns": np.c_[blobs(200, 4, 2), shares().round(2)],
    "another unit": np.c_[CELSIUS, (1.8 * CELSIUS + 32).round()],
}
NOISE = np.random.default_rng(1).normal(size=(200, 3))
THIN_BUT_REAL = {
    "a share left out": shares()[:, 1:].round(2),
    "measured apart": (shares() + 0.003 * NOISE).round(3),
    "unrounded": shares() + 1e-4 * NOISE,
    "ratings": (3 + NOISE[:, :1] + 0.3 * NOISE[::-1]).round().clip(1, 5),
    "a rare level left out": np.eye(4)[np.append(np.arange(199) % 3, 3), :3],
    "a row of fill values": np.vstack([NOISE.round(2), [-9999] * 3]),
    "breast cancer": load_breast_cancer().data[:200],
    "diabetes": load_diabetes(scaled=False).data[:200],
}


@pytest.mark.parametrize("name", ONLY_ROUNDING)
def test_mahalanobis_refuses_a_dimension_of_rounding_error(backend, name):
    with pytest.raises(InputError, match="apart from its rounding error"):
        distances(Matrix(ONLY_ROUNDING[name], backend), DistancesOptions(Metric("mahalanobis")))


@pytest.mark.parametrize("name", THIN_BUT_REAL)
def test_mahalanobis_keeps_a_thin_dimension_that_is_real(name):
    rows = THIN_BUT_REAL[name]
    expected = distances_between(rows, rows, "mahalanobis")[np.triu_indices(len(rows), 1)]
    np.testing.assert_allclose(
        distances(Matrix(rows, open_cpu()), DistancesOptions(Metric("mahalanobis"))), expected, rtol=1e-6
    )


def test_a_model_that_was_fitted_on_rounded_shares_still_measures():
    rows, new = np.split(shares().round(3), 2)
    found = distances(
        Matrix(rows, open_cpu(), basis=rows), DistancesOptions(Metric("mahalanobis"), against=new)
    )
    np.testing.assert_allclose(found, distances_between(rows, new, "mahalanobis"), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "p", "message"),
    [
        ("euclid", 2, "not one of"),
        ("minkowski", np.nan, "p is nan"),
        ("minkowski", -1, "p is -1"),
        ("gower", 2, "GowerEncoding"),
        ("precomputed", 2, "precomputed needs"),
    ],
)
def test_a_bad_metric_is_refused(name, p, message):
    with pytest.raises(InputError, match=message):
        distances(Matrix(np.eye(3), open_cpu()), DistancesOptions(Metric(name, p)))


def test_mahalanobis_refuses_many_rounded_shares_but_not_columns_that_move_step_for_step():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="rounding error"):
        transform_rows((100 * rng.dirichlet([2] * 30, 300)).round(), RowTransform.WHITE, float)
    ages = rng.integers(6, 18, 400)
    rows = np.column_stack([ages, ages - 5 - (rng.random(400) < 0.2), rng.normal(size=400)])
    np.testing.assert_allclose(
        np.cov(transform_rows(rows, RowTransform.WHITE, float).T), np.eye(3), atol=1e-9
    )
