import sys
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn import metrics

from gpu_kernels import (
    Matrix,
    Metric,
    SilhouetteOptions,
    SilhouetteScoreOptions,
    open_cpu,
    silhouette,
    silhouette_score,
)
from gpu_kernels.algorithms.clusters import SortedClusters
from gpu_kernels.algorithms.driver import Shape
from gpu_kernels.algorithms.silhouette import silhouette_widths
from gpu_kernels.common import no_progress
from gpu_kernels.precomputed import precomputed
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
    found = silhouette(Matrix(rows, backend), SilhouetteOptions(labels, Metric(name)))
    np.testing.assert_allclose(found, expected, rtol=0, atol=2 * tolerance(rows))


def test_rows_with_a_negative_label_are_left_out(backend):
    rows, labels = blobs(90, 2, 3), np.arange(90) % 4 - 1
    used, data = labels >= 0, Matrix(rows, backend)
    widths = silhouette(data, SilhouetteOptions(labels))
    assert np.isnan(widths[~used]).all()
    np.testing.assert_allclose(widths[used], metrics.silhouette_samples(rows[used], labels[used]), atol=1e-9)
    assert silhouette_score(data, SilhouetteScoreOptions(labels)) == pytest.approx(
        (widths[used].mean(), used.sum())
    )


def test_identical_rows_score_zero(backend):
    widths = silhouette(Matrix(np.ones((4, 2)), backend), SilhouetteOptions(np.array([0, 0, 1, 1])))
    np.testing.assert_array_equal(widths, 0)


@pytest.mark.large
@pytest.mark.parametrize("n_apart", [15_000, 3])
def test_the_sampled_score_is_close_and_misses_no_cluster(backend, n_apart):
    labels = (np.arange(40_000) < n_apart).astype(int)
    data = Matrix(blobs(40_000, 3, 2) + 9 * labels[:, None], backend)
    score = silhouette_score(data, SilhouetteScoreOptions(labels))
    assert score.n_rows == 5_000
    assert score.value == pytest.approx(silhouette(data, SilhouetteOptions(labels)).mean(), abs=0.02)


def exact_widths(rows, labels, name="euclidean"):
    square = distances_between(rows, rows, name)
    np.fill_diagonal(square, 0)
    return metrics.silhouette_samples(square, labels, metric="precomputed")


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "sizes", [[1, 450], [448, 64, 1], [1500, 3, 701], [1] * 70 + [900] + [2] * 40, [9] * 150, [32] * 71]
)
def test_pairs_that_serve_both_rows_give_one_answer_on_any_threads(sizes, dtype):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    rows = blobs(len(labels), 7, 3, dtype=dtype)
    alone, together = (
        silhouette(Matrix(rows, open_cpu(count)), SilhouetteOptions(labels)) for count in (1, 3)
    )
    np.testing.assert_allclose(alone, exact_widths(rows, labels), rtol=0, atol=tolerance(rows))
    np.testing.assert_array_equal(alone, together)


@pytest.mark.parametrize("name", ["cosine", "seuclidean"])
@pytest.mark.parametrize(("spread", "widest"), [(1, 4), (1e-6, 8)])
def test_transformed_float32_rows_are_widened_only_if_they_lie_close(name, spread, widest):
    rng, labels = np.random.default_rng(0), np.arange(120) % 4
    rows = np.float32(rng.normal(size=(2, 40))[labels // 2] + spread * rng.normal(size=(120, 40)))
    backend = open_cpu()
    with mock.patch.object(backend, "load", wraps=backend.load) as load:
        found = silhouette(Matrix(rows, backend), SilhouetteOptions(labels, Metric(name)))
    expected = silhouette(Matrix(rows.astype(float), backend), SilhouetteOptions(labels, Metric(name)))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)
    assert max(call.args[0].itemsize for call in load.call_args_list) == widest


@pytest.mark.parametrize("name", ["euclidean", "seuclidean"])
def test_kept_distances_are_measured_once_and_change_no_score(monkeypatch, name):
    module = sys.modules["gpu_kernels.algorithms.silhouette"]
    monkeypatch.setattr(module, "SAMPLE_ROWS", 300)
    monkeypatch.setattr(module, "distances", measure := mock.Mock(wraps=module.distances))
    data, kept, numbers = Matrix(blobs(2000, 9, 3), open_cpu()), module.DistanceCache(), np.arange(2000)
    rare, noisy = np.minimum(numbers, 3), numbers % 3 - 1
    for labels in (rare, numbers % 2, noisy, numbers % 4):
        found = silhouette_score(data, SilhouetteScoreOptions(labels, Metric(name), seed=4, cache=kept))
        assert found == pytest.approx(
            silhouette_score(data, SilhouetteScoreOptions(labels, Metric(name), seed=4)), abs=1e-13
        )
    assert measure.call_count == 1


def tight_groups(sizes, width=16):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(sizes), width))[labels] + 0.2 * rng.normal(size=(len(labels), width)), labels


@pytest.mark.parametrize("sizes", [[5] * 8000, [20_000] + [4] * 4000 + [1] * 4000, [100] * 400])
def test_the_sampled_score_of_many_or_unequal_clusters_is_close(sizes):
    rows, labels = tight_groups(sizes)
    data = Matrix(rows, open_cpu())
    exact = silhouette(data, SilhouetteOptions(labels)).mean()
    for seed in range(3):
        assert silhouette_score(data, SilhouetteScoreOptions(labels, seed=seed)).value == pytest.approx(
            exact, abs=0.015
        )


@pytest.mark.parametrize(("n_far", "value"), [(1, 2e4), (120, -999)])
@pytest.mark.parametrize("n_noise", [0, 500])
def test_the_sampled_score_is_close_with_far_rows_inside_a_cluster(n_far, value, n_noise):
    labels = np.arange(12_000) % 2
    rows = np.random.default_rng(0).normal(size=(12_000, 3)) + 5 * labels[:, None]
    rows[len(rows) - 2 * n_far :: 2, 0], labels[:n_noise] = value, -1
    data = Matrix(rows, open_cpu())
    exact = np.nanmean(silhouette(data, SilhouetteOptions(labels)))
    for seed in range(3):
        score = silhouette_score(data, SilhouetteScoreOptions(labels, seed=seed))
        assert score.value == pytest.approx(exact, abs=0.01)


def test_the_sampled_score_tells_100_clusters_from_99_and_101():
    rng, labels = np.random.default_rng(0), np.arange(60_000) % 100
    rows = np.column_stack(np.divmod(labels, 10)) + 0.2 * rng.normal(size=(60_000, 2))
    merged, split = (
        np.where(labels == 45, 44, labels),
        np.where((labels == 44) & (rows[:, 0] > 4), 100, labels),
    )
    data = Matrix(rows, open_cpu())
    exact = np.diff([silhouette(data, SilhouetteOptions(part)).mean() for part in (merged, labels, split)])
    for seed in range(5):
        found = [
            silhouette_score(data, SilhouetteScoreOptions(part, seed=seed)).value
            for part in (merged, labels, split)
        ]
        np.testing.assert_allclose(np.diff(found), exact, atol=0.5 * abs(exact).min())


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", ["euclidean", "cosine", "seuclidean", "cityblock", "given"])
def test_a_few_rows_against_all_match_scikit_learn(backend, monkeypatch, name, dtype):
    monkeypatch.setattr("gpu_kernels.algorithms.clusters.BLOCK_PAIRS", 9 * 37)
    rows, labels = tight_groups([60, 1, 2, 30, 7], width=5)
    rows, places = rows.astype(dtype), np.append(np.flatnonzero(labels == 1), np.arange(8) * 11)
    measured, metric = (rows, Metric(name)) if name != "given" else precomputed(pdist(rows))
    clusters = SortedClusters(Matrix(measured, backend), np.arange(100), labels, metric, no_progress)
    expected = exact_widths(rows, labels, name.replace("given", "euclidean"))[places]
    np.testing.assert_allclose(
        silhouette_widths(clusters, places), expected, rtol=0, atol=2 * tolerance(rows)
    )


@pytest.mark.parametrize("name", ["euclidean", "seuclidean"])
@pytest.mark.parametrize(
    ("size", "k", "width"), [(5, 8000, 16), (100, 150, 64), (50_000, 10, 2), (9, 99, 300)]
)
def test_the_estimate_covers_the_peak(name, size, k, width):
    rows, labels = tight_groups([size] * k, width)
    labels[0] = -1
    silhouette_score(
        Matrix(rows, open_cpu(2)), SilhouetteScoreOptions(labels, Metric(name))
    )  # Compiling is not the job's memory.
    tracemalloc.start()
    try:
        silhouette_score(Matrix(rows, open_cpu(2)), SilhouetteScoreOptions(labels, Metric(name)))
        assert (
            tracemalloc.get_traced_memory()[1]
            <= SilhouetteScoreOptions(labels, Metric(name)).cost(Shape(*rows.shape, rows.dtype)).memory
        )
    finally:
        tracemalloc.stop()
