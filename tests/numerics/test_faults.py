"""Kinds of input that have broken other clustering tools."""

import numpy as np
import pytest

from gpu_kernels import (
    DistancesOptions,
    GmmOptions,
    GmmStart,
    InputError,
    KMeansOptions,
    Matrix,
    Metric,
    SilhouetteOptions,
    distances,
    gmm,
    kmeans,
    silhouette,
)
from tests.numerics.reference import assert_nearest, blobs, same_partition


def column(values, dtype=np.float32):
    return np.asarray(values, dtype).reshape(-1, 1)


def fit_kmeans(backend, rows, k, **options):
    return kmeans(Matrix(rows, backend), KMeansOptions(k, **options))


def fit_gmm(backend, rows, k, **options):
    return gmm(Matrix(rows, backend), GmmOptions(k, **options))


class TestNumerics:
    def test_an_offset_costs_no_digits(self, backend):
        assert fit_kmeans(backend, column(1e6 + np.array([0, 1, 2, 20, 21, 22])), 2).objective == 4

    @pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e6), ("float64", 1e14)])
    def test_two_offsets_that_centring_cannot_remove(self, backend, dtype, offset):
        rows = column(np.add.outer([-offset, offset], [0, 1, 10, 11]), dtype)
        assert fit_kmeans(backend, rows, 4).objective == 2

    @pytest.mark.parametrize("change", [lambda x: x + 2**14, lambda x: x * 2.0**-100, lambda x: x * 2.0**100])
    def test_shifting_or_scaling_keeps_the_partition(self, backend, change):
        rows = (np.round(blobs(200, 3, 4) * 64) / 64).astype(np.float32)
        plain, changed = (fit_kmeans(backend, x, 4, n_init=1) for x in (rows, change(rows)))
        np.testing.assert_array_equal(changed.labels, plain.labels)

    @pytest.mark.parametrize("name", ["euclidean", "cosine", "seuclidean", "minkowski"])
    def test_a_copy_is_at_distance_zero(self, backend, name):
        rows = blobs(64, 128, 2, dtype="float32")
        rows[1] = rows[0]
        found = distances(Matrix(rows, backend), DistancesOptions(Metric(name, 2.5)))
        assert found[0] == 0
        assert found[1:].min() > 0

    @pytest.mark.parametrize("count", [1_000, pytest.param(100_000, marks=pytest.mark.large)])
    def test_float16_sums_do_not_saturate(self, backend, count):
        fit = fit_kmeans(backend, column(np.repeat([1, 3], count), np.float16), 2, n_init=1)
        assert sorted(fit.model.centers.ravel()) == [1, 3]

    @pytest.mark.large
    def test_a_float32_objective_counts_past_2_to_the_24(self, backend):
        assert fit_kmeans(backend, column(np.tile(np.float32([-1, 1]), 2**24)), 1).objective == 2**25

    @pytest.mark.parametrize("outliers", [[1e13], [1e37], [3e60, 1.7e40, 1.1e20]])
    def test_departed_outliers_leave_no_residue(self, backend, outliers):
        small = blobs(200, 1, 1)
        rows = np.vstack([column(outliers, float), small])
        start = np.vstack([[0.0], 2.5 * column(outliers, float) + 1e-3])
        fit = fit_kmeans(backend, rows, len(start), init=start, tol=0)
        np.testing.assert_allclose(fit.model.centers[fit.labels[-1]], small.mean(), rtol=1e-13)
        assert_nearest(rows, fit)

    @pytest.mark.parametrize("dtype", ["float64", "float32"])
    def test_a_fill_value_does_not_blind_the_seeding(self, backend, dtype):
        truth = np.repeat(np.arange(5), [150, 40, 40, 40, 1])
        rows = blobs(len(truth), 2, 1) + column([0, 1e3, 2e3, 3e3, 9.97e36], float)[truth]
        fit = fit_kmeans(backend, rows.astype(dtype), 5, n_init=1)
        assert same_partition(fit.labels, truth)

    def test_an_offset_variance_survives(self, backend):
        fit = fit_gmm(backend, column(30000 + np.tile([0, 1], 500)), 1, covariance="diag", n_init=1)
        np.testing.assert_allclose(fit.model.covariances, 0.25 * (1 + 1e-6), rtol=1e-7)

    @pytest.mark.parametrize("dtype", ["float64", "float32"])
    def test_a_far_start_mean_costs_the_covariance_no_digits(self, backend, dtype):
        rows = blobs(200, 2, 1, dtype=dtype)
        fit = fit_gmm(backend, rows, 1, init=GmmStart(np.full((1, 2), 1e9)), max_iter=1, regularization=0)
        np.testing.assert_allclose(fit.model.covariances[0], np.cov(rows.T, bias=True), atol=1e-5)

    @pytest.mark.parametrize("scale", [1, 1e6])
    def test_identical_rows_collapse_one_component(self, backend, scale):
        rows = np.vstack([np.full((100, 2), 30.1), blobs(150, 2, 1)]) * scale
        fit = fit_gmm(backend, rows, 2, n_init=2)
        assert fit.sizes.tolist() == [150, 100]
        assert fit.collapsed == [1]

    @pytest.mark.parametrize("dtype", ["float64", "float32"])
    @pytest.mark.parametrize("scale", [1, 1e6])
    def test_a_dependent_column_collapses_every_component(self, backend, scale, dtype):
        rows = blobs(200, 2, 2, spread=6)
        fit = fit_gmm(backend, (np.c_[rows, rows.sum(axis=1)] * scale).astype(dtype), 2, n_init=2)
        assert np.isfinite(fit.log_likelihood)
        assert fit.collapsed == [0, 1]

    def test_one_bad_restart_fails_nothing(self, backend):
        rows = np.vstack([blobs(40, 1, 2, spread=5), [[14.0]]])
        options = {"init": "sample", "regularization": 0, "tol": 1e-6}

        def fails(seed):
            try:
                fit_gmm(backend, rows, 3, n_init=1, seed=seed, **options)
            except InputError:
                return True
            return False

        seed = next(seed for seed in range(20) if fails(seed))
        assert np.isfinite(fit_gmm(backend, rows, 3, n_init=6, seed=seed, **options).log_likelihood)


class TestDegenerateData:
    @pytest.mark.parametrize("init", ["kmeans++", "sample", "uniform"])
    @pytest.mark.parametrize("fit", [fit_kmeans, fit_gmm])
    def test_too_few_distinct_rows(self, backend, fit, init):
        with pytest.raises(InputError, match="only 3 distinct rows"):
            fit(backend, np.repeat(blobs(3, 2, 3), 50, axis=0), 5, init=init)

    @pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock", "cosine", "correlation"])
    def test_as_many_clusters_as_distinct_rows(self, backend, metric):
        rows = np.repeat(blobs(4, 3, 3), 7, axis=0)
        fit = fit_kmeans(backend, rows, 4, metric=metric, init="sample", n_init=2)
        assert fit.sizes.tolist() == [7] * 4
        with pytest.raises(InputError, match="only 4 distinct rows"):
            fit_kmeans(backend, rows, 5, metric=metric)

    def test_equally_far_rows_refill_every_empty_cluster_at_once(self, backend):
        rows, reports = np.repeat(np.eye(30), 2, axis=0), []
        options = KMeansOptions(30, init=np.zeros((30, 30)), max_iter=0)
        fit = kmeans(Matrix(rows, backend), options, lambda *report: reports.append(report))
        assert fit.sizes.tolist() == [2] * 30
        assert len(reports) == 2  # the first pass, and one round of repair

    @pytest.mark.parametrize("far", [None, 1e9, 1e100])
    @pytest.mark.parametrize("tenth", [100, pytest.param(1_000, marks=pytest.mark.large)])
    def test_mostly_zeros_and_a_far_start(self, backend, tenth, far):
        truth = np.repeat([0, 1, 2], [9 * tenth, tenth // 2, tenth // 2])
        rows = (blobs(len(truth), 2, 1) + np.array([[0, 0], [40, 0], [0, 40]])[truth]) * (truth > 0)[:, None]
        init = "kmeans++" if far is None else np.array([[0, 0], [1, 0], [far, far]])
        fit = fit_kmeans(backend, rows.astype(np.float32), 3, init=init, n_init=1)
        assert same_partition(fit.labels, truth)
        assert_nearest(rows.astype(np.float32), fit)

    @pytest.mark.parametrize("dtype", ["float64", "float16"])
    @pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
    def test_a_value_that_is_not_finite_is_named(self, backend, value, dtype):
        rows = blobs(50, 3, 2, dtype=dtype)
        rows[17, 2] = value
        with pytest.raises(InputError, match="Row 17, column 2"):
            fit_kmeans(backend, rows, 2)

    @pytest.mark.parametrize(("metric", "value"), [("cosine", 0), ("correlation", 0.1)])
    def test_a_row_with_no_direction_is_named(self, backend, metric, value):
        rows = blobs(20, 3, 2)
        rows[4] = value
        with pytest.raises(InputError, match="Row 4"):
            fit_kmeans(backend, rows, 2, metric=metric)

    @pytest.mark.parametrize("fit", [fit_kmeans, fit_gmm])
    @pytest.mark.parametrize("n", [0, 1, 2])
    def test_edge_values_of_k_and_n(self, backend, fit, n):
        for k in (0, 1, n, n + 1):
            if 1 <= k <= n:
                assert fit(backend, column(range(n)), k, n_init=1).sizes.tolist() == [n // k] * k
            else:
                with pytest.raises(InputError, match="rows"):
                    fit(backend, column(range(n)), k)

    def test_a_singleton_scores_zero_and_one_cluster_has_no_score(self, backend):
        data = Matrix(column([0, 2, 12], float), backend)
        np.testing.assert_allclose(silhouette(data, SilhouetteOptions(np.array([0, 0, 7]))), [5 / 6, 0.8, 0])
        with pytest.raises(InputError, match="two clusters"):
            silhouette(data, SilhouetteOptions(np.zeros(3, int)))


@pytest.mark.large
class TestScale:
    def test_a_small_distant_group_is_found(self, backend):
        rows = np.random.default_rng(0).standard_normal((1_000_050, 2), np.float32)
        rows[500_000:500_050] += 1e4
        assert fit_kmeans(backend, rows, 2).sizes.tolist() == [1_000_000, 50]

    def test_the_silhouette_of_100_000_rows(self, backend):
        rows, labels = blobs(100_000, 2, 2, dtype="float32"), np.arange(100_000) % 2
        widths = silhouette(Matrix(rows, backend), SilhouetteOptions(labels))
        to_last = np.linalg.norm(rows.astype(float) - rows[-1], axis=1)
        own, other = to_last[1::2].sum() / 49_999, to_last[::2].mean()
        assert widths[-1] == pytest.approx((other - own) / max(own, other), abs=1e-6)
