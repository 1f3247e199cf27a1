import tracemalloc
from fractions import Fraction
from math import comb

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import metrics

from gpu_kernels import InputError, Matrix, Metric, open_cpu
from gpu_kernels.algorithms.driver import Shape
from gpu_kernels.algorithms.validity import (
    EXTERNAL_INDICES,
    INTERNAL_INDICES,
    EvaluateOptions,
    evaluate,
)
from gpu_kernels.backends.cpu.points import CpuPoints
from gpu_kernels.selftest.validity import CHECKS
from tests.numerics.metric_cases import METRIC_CASES, metric_case
from tests.numerics.reference import blobs, distances_between, tolerance

NEED_MEANS = {"davies_bouldin", "davies_bouldin_pairwise", "calinski_harabasz"}


def score_rows(rows, labels, metric="euclidean", backend=None, **options):
    data = Matrix(np.reshape(rows, (len(labels), -1)), backend or open_cpu())
    return evaluate(data, EvaluateOptions(np.asarray(labels), metric=Metric(metric), **options))


def agreement(labels, classes):
    return score_rows(np.zeros(len(labels)), labels, classes=np.asarray(classes), indices=EXTERNAL_INDICES)


def direct_davies_bouldin(rows, labels, metric):
    """Both kinds. Distances take their column statistics from `rows`."""
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    space = rows / np.linalg.norm(rows, axis=1, keepdims=True) if metric == "cosine" else rows
    means = np.array([space[cluster].mean(axis=0, dtype=float) for cluster in members])
    options = {"VI": np.linalg.inv(np.cov(rows.T))} if metric == "mahalanobis" else {}
    square, to_means = distances_between(rows, rows, metric), cdist(rows, means, metric, **options)
    gaps = cdist(means, means, metric, **options) + np.diag(np.full(len(means), np.inf))
    standard = np.array([to_means[cluster, j].mean() for j, cluster in enumerate(members)])
    pairwise = np.array([square[np.ix_(c, c)].sum() / max(len(c) * (len(c) - 1), 1) for c in members])
    return [((spreads[:, None] + spreads) / gaps).max(axis=1).mean() for spreads in (standard, pairwise)]


@pytest.mark.parametrize("case", METRIC_CASES)
def test_dunn_and_the_silhouette_under_any_metric(backend, case):
    rows, metric, square = metric_case(case, 139)
    labels = np.random.default_rng(0).integers(4, size=139)
    labels = labels[(square == 0).argmax(axis=0)]  # Copies stay together, or the gap would be 0.
    found = evaluate(
        Matrix(rows, backend), EvaluateOptions(labels, metric=metric, indices=["dunn", "silhouette"])
    )
    are_mates = labels[:, None] == labels
    dunn = square[~are_mates].min() / square[are_mates].max()
    assert found.scores["dunn"] == pytest.approx(dunn, rel=10 * tolerance(rows))
    widths = metrics.silhouette_samples(square, labels, metric="precomputed")
    np.testing.assert_allclose(found.silhouettes, widths, rtol=0, atol=2 * tolerance(rows))
    assert found.scores["silhouette"] == pytest.approx(widths.mean(), abs=2 * tolerance(rows))


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
@pytest.mark.parametrize(("n", "k"), [(203, 3), (150, 70)])
def test_indices_of_means_match_scikit_learn(backend, n, k, dtype):
    rows, labels = blobs(n, 5, 3, dtype=dtype), np.random.default_rng(0).integers(k, size=n) * 7
    scores = score_rows(rows, labels, backend=backend, indices=["davies_bouldin", "calinski_harabasz"]).scores
    rows = rows.astype(float)
    assert scores["davies_bouldin"] == pytest.approx(metrics.davies_bouldin_score(rows, labels), rel=1e-7)
    assert scores["calinski_harabasz"] == pytest.approx(
        metrics.calinski_harabasz_score(rows, labels), rel=1e-12
    )


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "cosine", "mahalanobis"])
def test_both_davies_bouldin_indices_use_the_metric(backend, metric):
    rows, labels = blobs(90, 4, 3), np.append(np.arange(89) % 5, 9)
    found = score_rows(rows, labels, metric, backend, indices=["davies_bouldin", "davies_bouldin_pairwise"])
    np.testing.assert_allclose(list(found.scores.values()), direct_davies_bouldin(rows, labels, metric), 1e-9)


@pytest.mark.parametrize(("n", "k"), [(70_001, 3), (9_000, 2_500)])
def test_means_span_blocks_of_rows_and_of_clusters(n, k):
    rows, labels = blobs(n, 7, 3), np.random.default_rng(0).integers(k, size=n)
    scores = score_rows(rows, labels, indices=["davies_bouldin", "calinski_harabasz"]).scores
    assert scores["davies_bouldin"] == pytest.approx(metrics.davies_bouldin_score(rows, labels), rel=1e-7)
    assert scores["calinski_harabasz"] == pytest.approx(
        metrics.calinski_harabasz_score(rows, labels), rel=1e-10
    )


@pytest.mark.parametrize(("shift", "scale"), [(2.0**30, 1), (0, 1e-80), (0, 1e80)])
def test_shift_and_scale_change_nothing(shift, scale):
    rows, labels = np.round(blobs(64, 3, 4) * 64), np.arange(64) % 4
    assert score_rows(rows * scale + shift, labels).scores == pytest.approx(
        score_rows(rows, labels).scores, 1e-12
    )


def test_negative_labels_and_classes_are_left_out():
    rows, labels, classes = blobs(90, 2, 3), np.arange(90) % 5 - 2, np.arange(90) % 4 - 1
    used, known = labels >= 0, (labels >= 0) & (classes >= 0)
    found = score_rows(rows, labels, classes=classes)
    expected = score_rows(rows[used], labels[used]).scores | agreement(labels[known], classes[known]).scores
    assert found.scores == expected
    assert (found.n_rows, found.n_classified) == (used.sum(), known.sum())
    np.testing.assert_array_equal(np.isnan(found.silhouettes), ~used)


@pytest.mark.parametrize(("n", "k", "step"), [(50, 3, 1), (400, 90, 10**12), (1_000_000, 5_000, 1)])
def test_external_indices_match_scikit_learn(n, k, step):
    rng = np.random.default_rng(k)
    labels = rng.integers(k, size=n)
    classes = np.where(rng.random(n) < 0.6, labels // 2, rng.integers(k, size=n))
    (_, only_clusters), (only_classes, both) = metrics.pair_confusion_matrix(classes, labels)
    expected = {
        "jaccard": both / (both + only_clusters + only_classes),
        "fowlkes_mallows": metrics.fowlkes_mallows_score(classes, labels),
        "rand": metrics.rand_score(classes, labels),
        "adjusted_rand": metrics.adjusted_rand_score(classes, labels),
        "nmi": metrics.normalized_mutual_info_score(classes, labels),
    }
    assert agreement(labels * step, classes.astype(np.int16)).scores == pytest.approx(expected, rel=1e-10)


def test_millions_of_rows_overflow_nothing():
    n = 4_000_000
    scores = agreement(np.arange(n, dtype=np.int32) % 2, np.arange(n, dtype=np.int32) % 4).scores
    in_cluster, in_class = 2 * comb(n // 2, 2), 4 * comb(n // 4, 2)
    chance = Fraction(in_cluster * in_class, comb(n, 2))
    adjusted = (in_class - chance) / (Fraction(in_cluster + in_class, 2) - chance)
    assert scores["adjusted_rand"] == pytest.approx(float(adjusted), rel=1e-14)
    assert scores["fowlkes_mallows"] == pytest.approx((in_class / in_cluster) ** 0.5, rel=1e-14)
    assert scores["nmi"] == pytest.approx(2 / 3)


def assert_undefined(found, names, reason):
    assert {name for name, score in found.scores.items() if score is None} == set(found.reasons) == set(names)
    assert all(reason in text for text in found.reasons.values())


@pytest.mark.parametrize("labels", [[0], [4, 4], [0, -1, 0], [-1, -1]])
def test_fewer_than_two_clusters_have_no_internal_index(backend, labels):
    found = score_rows(np.arange(len(labels)), labels, backend=backend)
    assert_undefined(found, INTERNAL_INDICES, "two clusters")
    assert found.silhouettes is None


@pytest.mark.parametrize(("rows", "labels"), [([0, 1], [0, 1]), ([0.1] * 3 + [0.7] * 7, [0] * 3 + [1] * 7)])
def test_clusters_of_one_point_have_no_diameter_or_variance(backend, rows, labels):
    found = score_rows(rows, labels, backend=backend)
    assert_undefined(found, ["dunn", "calinski_harabasz"], "cluster")
    assert found.scores["davies_bouldin"] == found.scores["davies_bouldin_pairwise"] == 0


def test_equal_or_cancelled_means_have_no_davies_bouldin():
    both = ["davies_bouldin", "davies_bouldin_pairwise"]
    assert_undefined(score_rows([-1, 1, -2, 2], [0, 0, 1, 1]), both, "distance of 0")
    assert_undefined(score_rows([[1, 0], [-1, 0], [1, 1], [1, 2]], [0, 0, 1, 1], "cosine"), both, "cancel")
    assert_undefined(score_rows([[1, 0], [0, 0], [1, 1], [1, 2]], [0, 0, 1, 1], "hamming"), both, "hamming")


@pytest.mark.parametrize("case", ["gower-float64", "precomputed-float32"])
def test_rows_without_coordinates_have_no_means(case):
    rows, metric, _ = metric_case(case, 20)
    assert_undefined(
        evaluate(Matrix(rows, open_cpu()), EvaluateOptions(np.arange(20) % 2, metric=metric)),
        NEED_MEANS,
        "means",
    )


def test_trivial_partitions_leave_some_external_indices_undefined():
    assert_undefined(agreement([0, 0, 0], [1, 1, 1]), ["adjusted_rand", "nmi"], "one")
    assert_undefined(agreement([0, 1, 2], [2, 1, 0]), ["jaccard", "fowlkes_mallows", "adjusted_rand"], "rows")
    assert_undefined(agreement([0, 1], [0, -1]), EXTERNAL_INDICES, "two rows")
    assert set(agreement([0, 0, 1, 2], [5, 5, 3, 1]).scores.values()) == {1}


@pytest.mark.parametrize(("indices", "n_passes"), [(None, 1), (["dunn", "davies_bouldin"], 0)])
def test_distances_are_summed_once_and_only_if_needed(monkeypatch, indices, n_passes):
    passes, original = [], CpuPoints.cluster_distances
    monkeypatch.setattr(CpuPoints, "cluster_distances", lambda *given: passes.append(1) or original(*given))
    found = score_rows(blobs(40, 2, 2), np.arange(40) % 2, indices=indices)
    assert list(found.scores) == list(indices or INTERNAL_INDICES)
    assert len(passes) == n_passes


def test_bad_input_is_an_error_and_not_a_missing_score():
    with pytest.raises(InputError, match="rand needs known classes"):
        score_rows([0, 1, 2], [0, 0, 1], indices=["rand"])
    with pytest.raises(InputError, match="gap is not an index"):
        score_rows([0, 1, 2], [0, 0, 1], indices=["gap"])
    with pytest.raises(InputError, match="classes must be 3 integers"):
        score_rows([0, 1, 2], [0, 0, 1], classes=np.array([0, 1]))
    with pytest.raises(InputError, match="Row 0, column 0 holds nan"):
        score_rows([np.nan, 1, 2], [1, 0, 0])


@pytest.mark.parametrize("k", [3, 6_000])
def test_the_memory_estimate_covers_the_peak(k):
    rows, labels = blobs(12_000, 9, 3, dtype="float32"), np.arange(12_000) % k
    score_rows(rows[:9], np.arange(9) % 2, "cosine")  # Compiling is not the job's memory.
    tracemalloc.start()
    score_rows(rows, labels, "cosine", classes=labels[::-1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    options = EvaluateOptions(labels, labels[::-1], metric=Metric("cosine"))
    assert peak <= options.cost(Shape(*rows.shape, rows.dtype)).memory < 12_000**2


@pytest.mark.parametrize("stage", CHECKS)
def test_the_self_test_passes(backend, stage):
    assert CHECKS[stage](backend) is None
