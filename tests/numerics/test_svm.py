import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from gpu_kernels import InputError, Matrix, open_cpu
from gpu_kernels.algorithms import svm_dual
from gpu_kernels.algorithms.svm import SvmModel, SvmOptions, predict_svm, svm
from gpu_kernels.common import no_progress
from gpu_kernels.interface.svm import SvmKernel
from tests.emulator import Order
from tests.numerics.reference import DTYPES, blobs

KERNELS = [SvmKernel("linear"), SvmKernel("rbf", 0.02), SvmKernel("poly", 0.1, 5)]
each_kernel_name = pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])


def labelled(n, d, n_classes=2, seed=0, dtype="float64"):
    """Classes that overlap."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(n_classes, size=n)
    return (rng.normal(size=(n_classes, d))[classes] + rng.normal(size=(n, d))).astype(dtype), classes


def kernel_between(rows, others, name, gamma, degree):
    rows, others = rows.astype(float), others.astype(float)
    if name == "rbf":
        return np.exp(-gamma * cdist(rows, others, "sqeuclidean"))
    return (gamma * rows @ others.T) ** degree


def assert_optimal(rows, classes, options, fit):
    """The optimality conditions of two classes, from the model's numbers alone."""
    model, signs, alphas = fit.model, 2 * classes - 1, np.zeros(len(rows))
    by_class = fit.support_rows[np.argsort(classes[fit.support_rows], kind="stable")]
    alphas[by_class] = model.weights[:, 0] * signs[by_class]
    if len(model.origin):
        rows = np.c_[rows - model.origin, np.full(len(rows), model.gamma**-0.5)]
    values = kernel_between(rows, rows, model.kernel, model.gamma, model.degree) @ (alphas * signs) + model.b
    assert fit.converged
    assert 0 <= alphas.min() <= alphas.max() <= options.C
    assert abs(alphas @ signs) <= 1e-10 * alphas.sum()
    assert (signs * values)[alphas < options.C].min(initial=np.inf) > 1 - 1.1 * options.tol
    assert (signs * values)[alphas > 0].max() < 1 + 1.1 * options.tol
    np.testing.assert_allclose(fit.decision_values, values, atol=0.1 * options.tol)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_kernel_values_match_the_formula(backend, kernel, dtype):
    rows, vectors = np.abs(blobs(131, 19, 3, dtype=dtype)), np.abs(blobs(70, 19, 3, seed=1))
    weights, block = np.random.default_rng(0).random((70, 3)), np.arange(0, 131, 2)
    machine = backend.load(rows).svm()
    expected = kernel_between(rows[block], rows[block], *kernel)
    np.testing.assert_allclose(machine.gram(kernel, block), expected, rtol=1e-12)
    found = machine.weighted_sums(kernel, vectors, weights, no_progress)
    np.testing.assert_allclose(found, kernel_between(rows, vectors, *kernel) @ weights, rtol=1e-12)


@pytest.mark.parametrize(
    ("kernel", "gamma"), [("linear", None), ("rbf", None), ("poly", None), ("rbf", 0.3), ("poly", 0.1)]
)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_matches_scikit_learn(backend, kernel, gamma, n_classes):
    rows, classes = labelled(170, 5, n_classes)
    rows, new, classes = rows[:130] + 0.5, rows[130:], 3 * classes[:130] + 1
    fit = svm(Matrix(rows, backend), SvmOptions(classes, kernel, gamma=gamma, tol=1e-7))
    # The default gamma is scikit-learn's on centred columns.
    origin = rows.mean(axis=0) if kernel != "linear" and not gamma else 0
    peer = SVC(kernel=kernel, gamma=gamma or "scale", coef0=0 if gamma else 1, tol=1e-7)
    peer.set_params(decision_function_shape="ovo").fit(rows - origin, classes)
    assert fit.converged
    np.testing.assert_array_equal(fit.support_rows, np.sort(peer.support_))
    np.testing.assert_array_equal(fit.model.n_support, peer.n_support_)
    # LIBSVM keeps its kernel values in float32.
    np.testing.assert_allclose(fit.model.b, peer.intercept_, atol=1e-3)
    np.testing.assert_allclose(fit.model.weights, peer.dual_coef_.T, atol=1e-3)
    if kernel == "linear":
        np.testing.assert_allclose(fit.model.w, peer.coef_, atol=1e-3)
    for queries, found in [
        (rows - origin, fit),
        (new - origin, predict_svm(Matrix(new, backend), fit.model)),
    ]:
        np.testing.assert_allclose(found.decision_values, peer.decision_function(queries), atol=1e-3)
        np.testing.assert_array_equal(found.predictions, peer.predict(queries))


@pytest.mark.parametrize("seed", range(18))
def test_many_blocks_reach_the_optimum(monkeypatch, seed):
    monkeypatch.setattr(svm_dual, "_FIRST_BLOCK_ROWS", 32)
    rng = np.random.default_rng(seed)
    rows, classes = labelled(rng.integers(100, 900), rng.integers(1, 9), seed=seed, dtype=DTYPES[seed // 6])
    rows = rows.round() if seed % 2 else rows  # Copies, in both classes.
    options = SvmOptions(classes, ["linear", "rbf", "poly"][seed % 3], C=10.0 ** rng.integers(-2, 4))
    assert_optimal(rows, classes, options, svm(Matrix(rows, open_cpu()), options))


@pytest.mark.parametrize("kept_rows", [0, 90, 2_100])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_wide_rows_reach_the_optimum_however_many_kernel_values_fit(monkeypatch, kernel, kept_rows):
    monkeypatch.setattr("gpu_kernels.backends.cpu.svm.cache.CACHE_BYTES", kept_rows * 2_100 * 8)
    rows, classes = labelled(2_100, 101, dtype="float32")
    classes[::9] ^= 1
    assert_optimal(
        rows, classes, SvmOptions(classes, kernel), svm(Matrix(rows, open_cpu()), SvmOptions(classes, kernel))
    )


@pytest.mark.large
def test_a_large_fit_reaches_the_optimum(backend):
    rows, classes = labelled(4_001, 3)
    assert_optimal(rows, classes, SvmOptions(classes), svm(Matrix(rows, backend), SvmOptions(classes)))


@pytest.mark.parametrize("held", [[], [5, 70, 2], range(77)])
def test_a_block_from_kept_values_is_the_computed_one(held):
    rows, kernel, block = blobs(77, 515, 2), SvmKernel("rbf", 1e-4), np.arange(76, 1, -1)
    machine = open_cpu().load(rows).svm()
    computed = machine.gram(kernel, block)
    np.testing.assert_allclose(
        computed, np.exp(-1e-4 * cdist(rows[block], rows[block], "sqeuclidean")), rtol=1e-12
    )
    machine.own_sums(kernel, np.array(held, int), np.ones(len(held)), no_progress)
    np.testing.assert_array_equal(machine.gram(kernel, block), computed)


def test_threads_orders_and_memory_change_nothing(monkeypatch, make_cuda):
    monkeypatch.setattr(svm_dual, "_FIRST_BLOCK_ROWS", 96)
    devices = [make_cuda(order, budget) for order, budget in zip(Order, [None, 30_000, 1], strict=True)]
    for backends, n in [([open_cpu(1), open_cpu(5)], 2_000), (devices, 200)]:
        rows, classes = labelled(n, 3)
        fits = [svm(Matrix(rows, backend), SvmOptions(classes)) for backend in backends]
        assert_optimal(rows, classes, SvmOptions(classes), fits[0])
        assert len({fit.decision_values.tobytes() for fit in fits}) == 1


@pytest.mark.parametrize(("kernel", "penalty"), [("linear", 1), ("linear", 100), ("poly", 1e4)])
def test_unscaled_columns_reach_the_optimum(kernel, penalty):
    rows, classes = labelled(700, 4)
    rows, options = rows * [1, 1, 30, 1e3], SvmOptions(classes, kernel, penalty)
    assert_optimal(rows, classes, options, svm(Matrix(rows, open_cpu()), options))


@pytest.mark.parametrize(("scale", "penalty"), [(1e12, 1), (1, 1e30)])
def test_a_fit_past_float64_ends_and_says_so(scale, penalty):
    rows, classes = labelled(200, 3)
    fit = svm(Matrix(rows * [1, 1, scale], open_cpu()), SvmOptions(classes, "linear", penalty))
    assert not fit.converged
    assert np.isfinite(fit.decision_values).all()


def test_the_step_limit_ends_a_fit(monkeypatch):
    monkeypatch.setattr("gpu_kernels.algorithms.svm._MIN_STEP_LIMIT", 1)
    monkeypatch.setattr("gpu_kernels.algorithms.svm._STEPS_PER_ROW", 1)
    rows, classes = labelled(1_500, 2)
    assert not svm(Matrix(rows, open_cpu()), SvmOptions(classes, C=100)).converged


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_an_offset_changes_nothing(backend, kernel):
    rows, classes = labelled(90, 3)
    rows, options = (rows * 64).round() / 64, SvmOptions(classes, kernel, tol=1e-8)
    near, far = (svm(Matrix(rows + offset, backend), options) for offset in (0, 1e8))
    np.testing.assert_allclose(far.decision_values, near.decision_values, atol=1e-5)


@each_kernel_name
def test_two_rows_and_identical_rows(backend, kernel):
    fit = svm(Matrix([[1], [-1]], backend), SvmOptions([0, 1], kernel, C=10))
    np.testing.assert_allclose(fit.decision_values, [-1, 1], rtol=1e-12)
    for classes in ([0, 1, 1, 1], [0, 1, 0, 1], [0, 1, 2, 2]):
        data = Matrix(np.full((4, 2), 0.1), backend)
        fit = svm(data, SvmOptions(classes, kernel))
        assert fit.converged
        assert fit.predictions[0] == np.bincount(classes).argmax() or classes.count(0) == 2
        np.testing.assert_array_equal(predict_svm(data, fit.model).predictions, fit.predictions)


def test_a_stored_model_predicts_alike(backend, tmp_path):
    rows, classes = labelled(60, 2, 3)
    fit = svm(Matrix(rows, backend), SvmOptions(classes, "poly", gamma=0.3, degree=2))
    np.savez(tmp_path / "model.npz", **vars(fit.model))
    with np.load(tmp_path / "model.npz", allow_pickle=False) as arrays:
        model = SvmModel(**{name: array[()] for name, array in arrays.items()})
    found = predict_svm(Matrix(rows[7:8], backend), model)
    np.testing.assert_array_equal(found.decision_values, fit.decision_values[7:8])
    with pytest.raises(InputError, match="2 columns and the data 1"):
        predict_svm(Matrix(rows[:, :1], backend), model)
    with pytest.raises(InputError, match="poly kernel could pass"):
        predict_svm(Matrix(rows * 1e90, backend), model)


def test_progress_rises_and_can_cancel():
    rows, classes = labelled(1_500, 2, 3)
    heard = []
    svm(Matrix(rows, open_cpu()), SvmOptions(classes), lambda *news: heard.append(news))
    fractions = [fraction for stage, fraction in heard if stage == "train"]
    assert fractions == sorted(fractions)
    assert fractions[0] == 0 < 0.7 < fractions[-1] <= 1
    with pytest.raises(ZeroDivisionError):
        svm(Matrix(rows, open_cpu()), SvmOptions(classes), lambda *_: 1 / 0)


@pytest.mark.parametrize(
    ("rows", "classes", "changes", "message"),
    [
        (np.empty((0, 1)), [], {}, "rows and columns"),
        ([[1]], [0], {}, "class column has 1"),
        ([[1], [2]], [4, 4], {}, "class column has 1"),
        (np.ones((300, 1)), range(300), {}, "class column has 300"),
        ([[1], [2]], [0], {}, "each of 2 rows"),
        ([[1], [2]], [0, -2], {}, "counted from 0"),
        ([[1], [np.nan]], [0, 1], {}, "Row 1, column 0"),
        ([[1], [2]], [0, 1], {"C": 0}, "C is 0"),
        ([[1], [2]], [0, 1], {"gamma": np.nan}, "gamma is nan"),
        ([[1], [2]], [0, 1], {"degree": 0}, "degree is 0"),
        ([[1], [2]], [0, 1], {"degree": 2.5}, "degree is 2.5"),
        ([[1], [2]], [0, 1], {"tol": np.nan}, "tol is nan"),
        ([[1], [2]], [0, 1], {"kernel": "sigmoid"}, "kernel is 'sigmoid'"),
        ([[1], [1e9]], [0, 1], {"kernel": "poly", "gamma": 1, "degree": 9}, "lower gamma or degree"),
    ],
)
def test_bad_input_names_its_cause(rows, classes, changes, message):
    with pytest.raises(InputError, match=message):
        svm(Matrix(rows, open_cpu()), SvmOptions(classes, **changes))


@pytest.mark.parametrize("far", [1e10, 1e20])
def test_a_far_row_on_its_own_side_leaves_the_linear_fit_alone(backend, far):
    rows, classes = labelled(120, 2)
    peer = SVC(kernel="linear").fit(rows, classes)
    data = Matrix(np.vstack([rows, far * peer.coef_]), backend)
    fit = svm(data, SvmOptions(np.append(classes, 1), "linear"))
    assert fit.converged
    np.testing.assert_allclose(fit.decision_values[:-1], peer.decision_function(rows), atol=0.02)
