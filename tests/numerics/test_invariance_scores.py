"""What the silhouette and the validity indices must not depend on."""

import sys

import numpy as np
import pytest
from sklearn import metrics

from gpu_kernels import (
    EvaluateOptions,
    InputError,
    Matrix,
    Metric,
    SilhouetteOptions,
    SilhouetteScoreOptions,
    evaluate,
    open_cpu,
    silhouette,
    silhouette_score,
)

SEEDS = [0, 1]


def groups(sizes, width=3, spread=0.2, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(sizes), width))[labels] + spread * rng.normal(
        size=(len(labels), width)
    ), labels


def scores(backend, rows, labels, name="euclidean", classes=None):
    data = Matrix(rows, backend)
    found = evaluate(data, EvaluateOptions(labels, metric=Metric(name), classes=classes)).scores
    return found | {"score": silhouette_score(data, SilhouetteScoreOptions(labels, Metric(name))).value}


def assert_matches_scikit_learn(found, rows, labels):
    assert found["silhouette"] == found["score"] == pytest.approx(metrics.silhouette_score(rows, labels))
    assert found["davies_bouldin"] == pytest.approx(metrics.davies_bouldin_score(rows, labels))
    assert found["calinski_harabasz"] == pytest.approx(metrics.calinski_harabasz_score(rows, labels))


@pytest.fixture
def small_samples(monkeypatch):
    """The sampled routes, at a size that the emulator can run."""
    module = sys.modules["gpu_kernels.algorithms.silhouette"]
    for name, value in {"SAMPLE_ROWS": 100, "_MIN_SCORED_ROWS": 40, "_USUAL_PAIRS": 0}.items():
        monkeypatch.setattr(module, name, value)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", ["euclidean", "cityblock", "cosine", "mahalanobis"])
def test_the_order_of_rows_and_the_numbers_of_clusters_change_nothing(backend, name, seed):
    rows, labels = groups([30, 12, 1, 20], seed=seed)
    order, classes = np.random.default_rng(seed).permutation(len(rows)), np.arange(len(rows)) % 3
    renumbered = np.array([7, 10**12, 0, 3])[labels]
    found = scores(backend, rows[order], renumbered[order], name, classes[order])
    assert found == pytest.approx(scores(backend, rows, labels, name, classes), rel=1e-9)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("scale", "offset"), [(1, [0, 1e8, -5e6]), (1e-30, 0), (1e30, 0)])
def test_a_columns_offset_and_the_overall_scale_change_nothing(backend, scale, offset, seed):
    rows, labels = groups([30, 12, 20], seed=seed)
    found = scores(backend, rows * scale + offset, labels)
    assert found == pytest.approx(scores(backend, rows, labels), rel=1e-6)
    assert_matches_scikit_learn(scores(backend, rows, labels), rows, labels)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_an_outlier_in_its_own_cluster_changes_no_other_width(backend, dtype, seed):
    rows, labels = groups([30, 12, 20], seed=seed)
    more = np.vstack([[1e9, 0, -9999], rows]).astype(dtype)
    found = silhouette(Matrix(more, backend), SilhouetteOptions(np.append(3, labels)))
    np.testing.assert_allclose(found, [0, *metrics.silhouette_samples(rows, labels)], atol=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_outlier_that_is_noise_changes_nothing(backend, seed):
    rows, labels = groups([30, 12, 20], seed=seed)
    found = scores(backend, np.vstack([[1e9, 0, -9999], rows]), np.append(-1, labels))
    assert found == pytest.approx(scores(backend, rows, labels))


@pytest.mark.parametrize("seed", SEEDS)
def test_duplicated_rows_change_only_what_counts_rows(backend, seed):
    rows, labels = groups([20, 9, 12], seed=seed)
    doubled = np.tile(rows, (2, 1)), np.tile(labels, 2)
    once, twice = scores(backend, rows, labels), scores(backend, *doubled)
    assert_matches_scikit_learn(twice, *doubled)
    assert [twice["dunn"], twice["davies_bouldin"]] == pytest.approx([once["dunn"], once["davies_bouldin"]])


@pytest.mark.usefixtures("small_samples")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_sample_of_many_small_clusters_is_measured_against_all_rows(backend, dtype):
    rows, labels = groups([4] * 100, width=16, spread=0.1)
    found = silhouette_score(Matrix(rows.astype(dtype) + 100, backend), SilhouetteScoreOptions(labels))
    assert found.n_rows <= 100
    assert found.value == pytest.approx(metrics.silhouette_score(rows, labels), abs=0.01)


@pytest.mark.usefixtures("small_samples")
def test_one_row_past_the_sample_makes_no_jump(backend):
    rows, labels = groups([3] * 33 + [2], width=8)
    found = silhouette_score(Matrix(rows, backend), SilhouetteScoreOptions(labels))
    assert found.value == pytest.approx(metrics.silhouette_score(rows, labels), abs=0.02)


@pytest.mark.parametrize("sizes", [[1667] * 3, [3] * 1667, [4001] + [2] * 500])
def test_there_is_no_jump_from_5000_to_5001_rows(sizes):
    rows, labels = groups(sizes, width=8)
    for n_rows in (5000, 5001):
        found = silhouette_score(
            Matrix(rows[:n_rows], open_cpu()), SilhouetteScoreOptions(labels[:n_rows])
        ).value
        assert found == pytest.approx(metrics.silhouette_score(rows[:n_rows], labels[:n_rows]), abs=1e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_sampled_score_survives_sorting_shifting_scaling_and_an_outlier(seed):
    rows, labels = groups([6000, 3000, 3] + [10] * 300, width=8, seed=seed)
    order, exact = np.argsort(labels), silhouette(Matrix(rows, open_cpu()), SilhouetteOptions(labels)).mean()
    for changed, its_labels in (
        (rows[order], labels[order]),
        (1e-9 * (rows + 1e6), labels),
        (np.vstack([rows, np.full(8, -9999)]), np.append(labels, 303)),
    ):
        found = silhouette_score(Matrix(changed, open_cpu()), SilhouetteScoreOptions(its_labels, seed=seed))
        assert found.value == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("labels", [[0, 1], [0.0, 1, 1], [[0], [1], [1]], ["a", "b", "b"], [-1, -1, -1]])
@pytest.mark.parametrize("driver", [silhouette, silhouette_score])
def test_bad_labels_are_refused(driver, labels):
    with pytest.raises(InputError):
        driver(Matrix(np.eye(3), open_cpu()), SilhouetteScoreOptions(np.array(labels)))


def test_bad_options_are_refused():
    data, labels = Matrix(np.eye(3), open_cpu()), np.array([0, 1, 1])
    for seed in (-1, 0.5):
        with pytest.raises(InputError, match="seed"):
            silhouette_score(data, SilhouetteScoreOptions(labels, seed=seed))
    for indices in ("dunn", ["silhouete"], ["rand"]):
        with pytest.raises(InputError):
            evaluate(data, EvaluateOptions(labels, indices=indices))
