"""What the defaults of LVQ, kNN and the SVM must not depend on."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_diabetes
from sklearn.neighbors import NearestCentroid
from sklearn.svm import SVC

from gpu_kernels import KnnOptions, Matrix, knn, open_cpu, predict_knn
from gpu_kernels.algorithms.lvq import LvqOptions, lvq
from gpu_kernels.algorithms.svm import SvmOptions, predict_svm, svm

OFFSETS = np.array([5e5, -4e6, 0])
each_seed = pytest.mark.parametrize("seed", [0, 1])


def labelled(seed, n=90, n_classes=3, gap=1.5):
    """Classes that overlap. The values are multiples of 2⁻²⁰, so that an offset adds no rounding."""
    rng = np.random.default_rng(seed)
    classes = rng.permutation(n) % n_classes
    rows = gap * rng.normal(size=(n_classes, 3))[classes] + rng.normal(size=(n, 3))
    return np.round(rows * 2**20) / 2**20, classes


def changed(change, rows):
    """The changed rows, and for each the row that it came from."""
    same = np.arange(len(rows))
    if change == "order":
        return rows[order := np.random.default_rng(9).permutation(len(rows))], order
    return {"offset": rows + OFFSETS, "small": rows * 1e-9, "large": rows * 1e9}[change], same


def with_fill_value(rows, classes, fill, count=1):
    extra = rows[:count].copy()
    extra[:, 1] = fill
    return np.vstack([rows, extra]), np.append(classes, classes[:count])


def assert_beats_the_class_means(rows, classes, fit):
    centers = fit.model.centers
    assert (rows.min(axis=0) <= centers).all()
    assert (centers <= rows.max(axis=0)).all()
    predictions = fit.model.center_classes[cdist(rows, centers).argmin(axis=1)]
    np.testing.assert_array_equal(fit.predictions, predictions)
    assert np.mean(predictions == classes) >= NearestCentroid().fit(rows, classes).score(rows, classes)
    assert not fit.diverged


def diabetes_quartiles():
    rows, target = load_diabetes(return_X_y=True)
    return rows, np.digitize(target, np.quantile(target, [0.25, 0.5, 0.75]))


@pytest.mark.parametrize("k", [None, 9])
def test_lvq_stays_among_the_diabetes_rows(backend, k):
    rows, classes = diabetes_quartiles()
    fit = lvq(Matrix(rows, backend), LvqOptions(classes, k))
    assert_beats_the_class_means(rows, classes, fit)
    assert set(fit.predictions) == {0, 1, 2, 3}


def test_lvq_at_a_stated_rate_says_that_it_diverged():
    rows, classes = diabetes_quartiles()
    assert lvq(Matrix(rows, open_cpu()), LvqOptions(classes, learning_rate=0.03)).diverged
    rows, classes = labelled(0, gap=4)
    assert not lvq(Matrix(rows, open_cpu()), LvqOptions(classes, learning_rate=0.03)).diverged


@pytest.mark.parametrize("seed", range(20))
def test_lvq_beats_the_class_means_for_any_overlap_and_k(seed):
    rng = np.random.default_rng(seed)
    rows, classes = labelled(seed, rng.choice([40, 400, 4_000]), n_classes := 2 + seed % 5, seed % 4 / 3)
    k = n_classes + rng.choice([0, 1, 5, 30])
    fit = lvq(Matrix(rows, open_cpu()), LvqOptions(classes, k, seed=seed))
    assert_beats_the_class_means(rows, classes, fit)
    assert len(np.unique(fit.model.centers, axis=0)) == k


@pytest.mark.parametrize("change", ["order", "offset", "small", "large"])
@pytest.mark.parametrize("k", [None, 5])
def test_lvq_ignores_order_offset_and_scale(backend, change, k):
    rows, classes = labelled(0)
    others, sources = changed(change, rows)
    fit = lvq(Matrix(rows, backend), LvqOptions(classes, k, epochs=4))
    found = lvq(Matrix(others, backend), LvqOptions(classes[sources], k, epochs=4))
    np.testing.assert_array_equal(found.labels, fit.labels[sources])


@each_seed
@pytest.mark.parametrize("change", [-9999, 1e20, "duplicates", "one less"])
def test_lvq_hardly_moves_with_a_fill_value_or_other_counts_of_rows(backend, seed, change):
    rows, classes = labelled(seed, 150, gap=2.5)
    if isinstance(change, str):
        kept = np.tile(np.arange(150), 2) if change == "duplicates" else np.arange(1, 150)
        others = rows[kept], classes[kept]
    else:
        others = with_fill_value(rows, classes, change)
    models = (
        lvq(Matrix(table, backend), LvqOptions(known, epochs=4)).model
        for table, known in [(rows, classes), others]
    )
    before, after = (model.center_classes[cdist(rows, model.centers).argmin(axis=1)] for model in models)
    assert np.mean(before == after) > 0.95


def test_lvq_gives_a_prototype_to_a_small_far_group():
    rows, classes = labelled(0, 200, 2, gap=4)
    rows[:8] += 1e3 * (1 + classes[:8, None]) * [1, -1, 0]
    fit = lvq(Matrix(rows, open_cpu()), LvqOptions(classes, 4))
    np.testing.assert_array_equal(fit.predictions[:8], classes[:8])


def decisions(backend, rows, classes, kernel):
    fit = svm(Matrix(rows, backend), SvmOptions(classes, kernel, tol=1e-7))
    assert fit.converged
    return fit.decision_values


@pytest.mark.parametrize(
    ("kernel", "change"),
    [
        *((kernel, change) for kernel in ("rbf", "poly") for change in ("order", "offset", "small", "large")),
        *(("linear", change) for change in ("order", "offset")),  # Its C has the units of the rows.
    ],
)
def test_the_svm_ignores_order_offset_and_scale(backend, kernel, change):
    rows, classes = labelled(0)
    others, sources = changed(change, rows)
    expected = decisions(backend, rows, classes, kernel)[sources]
    np.testing.assert_allclose(decisions(backend, others, classes[sources], kernel), expected, atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize(("fill", "count"), [(-9999, 1), (1e20, 1), (-999, 8)])
def test_fill_values_change_neither_gamma_nor_the_other_rows(backend, kernel, fill, count):
    rows, classes = labelled(1, 150)
    table, known = with_fill_value(rows, classes, fill, count)
    fit = svm(Matrix(table, backend), SvmOptions(known, kernel))
    assert fit.converged
    assert fit.model.gamma == pytest.approx(1 / rows.var(axis=0).sum())
    centered = rows - rows.mean(axis=0)
    expected = SVC(kernel=kernel, coef0=1).fit(centered, classes).predict(centered)
    assert np.mean(fit.predictions[:150] == expected) > 0.95
    np.testing.assert_array_equal(predict_svm(Matrix(table, backend), fit.model).predictions, fit.predictions)


@pytest.mark.parametrize("kind", ["normal", "exponential", "sparse", "rare ones", "far classes"])
@pytest.mark.parametrize("kept", [np.arange(200), np.arange(199), np.arange(400) // 2], ids=len)
def test_gamma_counts_every_row_of_ordinary_data(kind, kept):
    rng, classes = np.random.default_rng(0), np.arange(200) % 2
    rows = {
        "normal": rng.normal(size=(200, 3)),
        "exponential": rng.exponential(size=(200, 3)),
        "sparse": rng.exponential(size=(200, 3)) * (rng.random((200, 3)) < 0.03),
        "rare ones": 1.0 * (rng.random((200, 3)) < 0.02),
        "far classes": rng.normal(size=(200, 3)) + 1e3 * classes[:, None],
    }[kind][kept]
    gamma = svm(Matrix(rows, open_cpu()), SvmOptions(classes[kept])).model.gamma
    assert gamma == pytest.approx(1 / rows.var(axis=0).sum())


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_duplicated_rows_only_double_the_svms_c(backend, kernel):
    rows, classes = labelled(2, 50)
    twice = decisions(backend, np.tile(rows, (2, 1)), np.tile(classes, 2), kernel)
    once = svm(Matrix(rows, backend), SvmOptions(classes, kernel, C=2, tol=1e-7))
    np.testing.assert_allclose(twice[:50], once.decision_values, atol=1e-4)


def shared_vote(square, classes, k):
    kth = np.sort(square)[:, [k - 1]]
    is_near, is_tied = square < kth, square == kth
    left = k - is_near.sum(axis=1, keepdims=True)
    votes = is_near * is_tied.sum(axis=1, keepdims=True) + is_tied * left
    return (votes @ np.eye(classes.max() + 1, dtype=int)[classes]).argmax(axis=1)


@pytest.mark.parametrize("change", ["order", "offset", "small", "large"])
@pytest.mark.parametrize(("k", "step"), [(1, 1), (5, 3), (5, 2**-20)])
def test_knn_ignores_order_offset_and_scale_even_with_ties(backend, change, k, step):
    rows, classes = labelled(0)
    rows = np.round(rows / step) * step
    others, sources = changed(change, rows)
    found = knn(Matrix(others, backend), KnnOptions(classes[sources], k))
    np.testing.assert_array_equal(found, shared_vote(cdist(rows, rows), classes, k)[sources])


def test_knn_hears_all_copies_in_a_table_sorted_by_class(backend):
    data, classes, new = Matrix(np.ones((100, 2)), backend), 1 * (np.arange(100) >= 10), np.zeros((2, 2))
    assert predict_knn(data, KnnOptions(classes), new).tolist() == [1, 1]
    assert predict_knn(data, KnnOptions(classes, share_ties=False), new).tolist() == [0, 0]


@each_seed
def test_knn_ignores_a_fill_value_and_counts_duplicates(backend, seed):
    rows, classes = labelled(seed)
    expected = shared_vote(cdist(rows, rows), classes, 5)
    for (table, known), k in [
        (with_fill_value(rows, classes, 1e20), 5),
        ((np.tile(rows, (2, 1)), np.tile(classes, 2)), 10),
    ]:
        np.testing.assert_array_equal(
            predict_knn(Matrix(table, backend), KnnOptions(known, k), rows), expected
        )
