from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpu_kernels import InputError, Matrix, open_cpu
from gpu_kernels.algorithms.lvq import LvqModel, LvqOptions, lvq, predict_lvq
from tests.numerics.reference import DTYPES, blobs


def labelled(n, d, dtype="float64"):
    rows = blobs(n, d, 4, dtype=dtype)
    return rows, 2 * np.digitize(rows[:, 0], np.quantile(rows[:, 0], [0.1, 0.4])) + 1


def textbook(rows, classes, starts, rate, sequence):
    rows = rows.astype(float)
    centers = rows[starts]
    for row in sequence:
        nearest = cdist(rows[[row]], centers).argmin()
        step = rate * (rows[row] - centers[nearest])
        centers[nearest] += step if classes[starts[nearest]] == classes[row] else -step
    return centers


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("order", ["file", [5, 5, 130, 0, 77]])
def test_matches_the_textbook(backend, monkeypatch, dtype, order):
    monkeypatch.setattr("gpu_kernels.algorithms.lvq._BATCH_CELLS", 100)
    (rows, classes), starts = labelled(131, 3, dtype), list(range(3, 131, 7))
    fit = lvq(Matrix(rows, backend), LvqOptions(classes, None, starts, 0.1, epochs=3, order=order))
    expected = textbook(rows, classes, starts, 0.1, 3 * list(range(131) if order == "file" else order))
    np.testing.assert_allclose(fit.model.centers, expected, rtol=1e-12)
    np.testing.assert_array_equal(fit.labels, cdist(rows, expected).argmin(axis=1))
    np.testing.assert_array_equal(fit.predictions, classes[starts][fit.labels])


def test_each_shuffled_epoch_is_a_new_order_of_all_rows():
    (rows, classes), starts = labelled(50, 2), [0, 1, 2, 3]
    rng, order, sequence = np.random.default_rng(5), np.arange(50), []
    for _ in range(2):
        rng.shuffle(order)
        sequence += list(order)
    fit = lvq(Matrix(rows, open_cpu()), LvqOptions(classes, init=starts, epochs=2, seed=5))
    np.testing.assert_allclose(fit.model.centers, textbook(rows, classes, starts, 0.03, sequence), rtol=1e-12)


@pytest.mark.parametrize(("k", "shares"), [(None, [1, 1, 1]), (10, [1, 3, 6]), (200, [20, 60, 120])])
def test_prototypes_are_shared_by_class_size(k, shares):
    rows, classes = labelled(200, 2)
    model = lvq(Matrix(rows, open_cpu()), LvqOptions(classes, k, learning_rate=0.03, epochs=0)).model
    starts = cdist(model.centers, rows).argmin(axis=1)
    assert len(set(starts)) == len(starts)
    np.testing.assert_array_equal(model.center_classes, classes[starts])
    assert np.unique(model.center_classes, return_counts=True)[1].tolist() == shares


@pytest.mark.parametrize("epochs", [0, 20])
def test_a_stored_model_labels_the_rows_alike(backend, tmp_path, epochs):
    rows, classes = labelled(200, 2)
    data = Matrix(rows.round(), backend)  # Without training, many rows are tied.
    fit = lvq(data, LvqOptions(classes, 9, learning_rate=0.03, epochs=epochs))
    np.savez(tmp_path / "model.npz", **vars(fit.model))
    with np.load(tmp_path / "model.npz", allow_pickle=False) as arrays:
        found = predict_lvq(data, LvqModel(**arrays))
    np.testing.assert_array_equal(found.labels, fit.labels)
    np.testing.assert_array_equal(found.predictions, fit.predictions)
    assert np.bincount(fit.labels, minlength=9).tolist() == list(fit.sizes) == sorted(fit.sizes)[::-1]


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_default_fit_may_have_more_prototypes_than_distinct_rows(backend, dtype):
    rows, classes = np.array([[0], [0], [0], [1], [5], [5]], dtype), [0, 0, 0, 0, 1, 1]
    fit = lvq(Matrix(rows, backend), LvqOptions(classes, 6))
    assert (fit.predictions.tolist(), fit.sizes.tolist()) == (classes, [3, 2, 1, 0, 0, 0])


def test_one_row_one_column_one_class(backend):
    assert lvq(Matrix([[3]], backend), LvqOptions([7])).predictions.tolist() == [7]
    assert lvq(Matrix([[3], [4]], backend), LvqOptions([7, 7], 2)).sizes.tolist() == [1, 1]
    fit = lvq(Matrix([[3], [4]], backend), LvqOptions([7, 2], init=[0], epochs=1))
    assert (fit.predictions.tolist(), fit.unrepresented.tolist()) == ([7, 7], [2])


@pytest.mark.parametrize(
    ("options_for", "message"),
    [
        (partial(LvqOptions, k=0), "k is 0"),
        (partial(LvqOptions, k=1), "each of the 2 classes"),
        (partial(LvqOptions, k=4), "number of rows, 3"),
        (partial(LvqOptions, k=2, init=[0]), "the start has 1 rows"),
        (partial(LvqOptions, init=[]), "init must list"),
        (partial(LvqOptions, init=[3]), "init must list row numbers from 0 to 2"),
        (partial(LvqOptions, order=[-1]), "order must list"),
        (partial(LvqOptions, order="random"), "give shuffle, file"),
        (partial(LvqOptions, learning_rate=0), "learning_rate is 0"),
        (partial(LvqOptions, learning_rate=np.nan), "learning_rate is nan"),
        (partial(LvqOptions, epochs=-1), "epochs is -1"),
        (partial(LvqOptions, epochs=np.nan), "epochs is nan"),
        (partial(LvqOptions, k=2.5), "k is 2.5"),
        (partial(LvqOptions, seed=-1), "seed is -1"),
        (partial(LvqOptions, init="random"), "init must list"),
        (partial(LvqOptions, init=[0], learning_rate=0.5, epochs=5_000), "pushed the prototypes away"),
    ],
)
def test_bad_input_names_its_cause(options_for, message):
    with pytest.raises(InputError, match=message):
        lvq(Matrix([[0], [1], [3]], open_cpu()), options_for([0, 1, 1]))


def test_progress_can_cancel():
    with pytest.raises(ZeroDivisionError):
        lvq(Matrix([[0], [1]], open_cpu()), LvqOptions([0, 1], epochs=10**12), lambda *_: 1 / 0)
