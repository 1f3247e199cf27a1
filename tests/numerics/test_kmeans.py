import numpy as np
import pytest
from sklearn.cluster import KMeans

from gpu_kernels import InputError, KMeansOptions, Matrix, kmeans, predict_kmeans
from gpu_kernels.metrics import Reduction
from tests.numerics.reference import DTYPES, assert_nearest, blobs, kmeans_costs, lloyd, tolerance

LARGE = pytest.mark.large


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("n", "d", "k"),
    [
        (65, 1, 2),
        (333, 7, 5),
        (701, 37, 19),
        pytest.param(20_011, 3, 301, marks=LARGE),
        pytest.param(9_001, 130, 67, marks=LARGE),
    ],
)
def test_follows_the_textbook_step_for_step(backend, n, d, k, dtype):
    rows = blobs(n, d, k, seed=n, dtype=dtype)
    fit = kmeans(Matrix(rows, backend), KMeansOptions(k, init=rows[:k], max_iter=6, tol=0))
    centers, labels, objective = lloyd(rows, rows[:k], "sqeuclidean", 6)
    np.testing.assert_array_equal(fit.labels, labels)
    np.testing.assert_allclose(fit.model.centers, centers, rtol=0, atol=10 * tolerance(rows))
    assert fit.objective == pytest.approx(objective, rel=tolerance(rows))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("metric", ["cityblock", "cosine", "correlation", "hamming"])
@pytest.mark.parametrize(("n", "d", "k"), [(201, 9, 4), pytest.param(5_003, 40, 23, marks=LARGE)])
def test_other_metrics_follow_the_textbook(backend, metric, n, d, k, dtype):
    rows = blobs(n, d, k, seed=3, dtype=dtype)
    rows = (rows > 0).astype(dtype) if metric == "hamming" else rows
    start = np.random.default_rng(0).permutation(np.unique(rows, axis=0))[:k]
    fit = kmeans(Matrix(rows, backend), KMeansOptions(k, metric, start, max_iter=5, tol=0))
    centers, labels, objective = lloyd(rows, start, metric, 5)
    np.testing.assert_array_equal(fit.labels, labels)
    np.testing.assert_allclose(fit.model.centers, centers, rtol=0, atol=tolerance(rows))
    assert fit.objective == pytest.approx(objective, rel=tolerance(rows))


@pytest.mark.parametrize("tol", [0, 1e-4, 3e-2])
def test_stops_where_scikit_learn_does_with_tol_scaled_to_the_variance_within_clusters(backend, tol):
    rows = blobs(600, 4, 6, seed=1, spread=1)
    fit = kmeans(Matrix(rows, backend), KMeansOptions(6, init=rows[:6], tol=tol))
    share_within = fit.objective / rows.size / rows.var(axis=0).mean()
    peer = KMeans(6, init=rows[:6], n_init=1, tol=tol * share_within).fit(rows)
    assert fit.converged
    np.testing.assert_array_equal(fit.labels, peer.labels_)
    np.testing.assert_allclose(fit.model.centers, peer.cluster_centers_, atol=1e-12)


def test_max_iter_counts_updates(backend):
    rows = blobs(300, 3, 5, spread=1)
    fit = kmeans(Matrix(rows, backend), KMeansOptions(5, init=rows[:5], max_iter=1))
    assert (fit.n_iter, fit.converged) == (1, False)
    np.testing.assert_allclose(fit.model.centers, lloyd(rows, rows[:5], "sqeuclidean", 1)[0])


@pytest.mark.parametrize("seed", range(12))
def test_any_fit_is_consistent_and_numbered_by_falling_size(backend, seed):
    rng = np.random.default_rng(seed)
    n, d, k = rng.integers(30, 250), rng.integers(3, 20), int(rng.integers(1, 9))
    metric = ["sqeuclidean", "cityblock", "cosine", "correlation"][seed % 4]
    init = ["kmeans++", "sample", "uniform"][seed % 3]
    rows = blobs(n, d, 4, seed, DTYPES[seed // 4])
    data = Matrix(rows, backend)
    fit = kmeans(data, KMeansOptions(k, metric, init, n_init=2, max_iter=8, seed=seed))
    assert_nearest(rows, fit)
    assert (np.diff(fit.sizes) <= 0).all()
    np.testing.assert_array_equal(predict_kmeans(data, fit.model), fit.labels)


def test_restarts_keep_the_best_run(backend):
    data = Matrix(blobs(150, 2, 9, spread=4), backend)
    options = [KMeansOptions(9, init="sample", n_init=n, refine=False) for n in (1, 3, 18)]
    objectives = [kmeans(data, own).objective for own in options]
    assert objectives[0] >= objectives[1] >= objectives[2]
    assert objectives[0] > objectives[2]


def test_the_seed_decides_the_answer(backend):
    rows = blobs(200, 3, 8, spread=1)
    first, again, other = (
        kmeans(Matrix(rows, backend), KMeansOptions(8, n_init=1, max_iter=3, seed=seed)) for seed in (5, 5, 6)
    )
    assert first.model.centers.tobytes() == again.model.centers.tobytes()
    assert first.objective != other.objective


@pytest.mark.parametrize(
    ("reduction", "metric"), [(Reduction.SQUARES, "sqeuclidean"), (Reduction.ABSOLUTE, "cityblock")]
)
def test_seeding_follows_greedy_kmeans_plus_plus(backend, reduction, metric):
    rows, draws = blobs(411, 5, 6), np.random.default_rng(0).random((6, 2, 5))
    expected = [[7], [400]]
    seeder = Matrix(rows, backend).points().seeder(reduction, np.array([7, 400]), 7)
    for round_draws in draws:
        seeder.add_center(round_draws)
        for chosen, run_draws in zip(expected, round_draws, strict=True):
            costs = kmeans_costs(rows, rows[chosen], metric).min(axis=1)
            nominees = np.searchsorted(np.cumsum(costs), run_draws * costs.sum(), side="right")
            totals = np.minimum(costs[:, None], kmeans_costs(rows, rows[nominees], metric)).sum(axis=0)
            chosen.append(nominees[totals.argmin()])
    np.testing.assert_array_equal(seeder.chosen_rows(), expected)


@pytest.mark.parametrize("d", [2, 50])
def test_near_ties_are_settled_in_float64_and_true_ties_go_to_the_lowest(backend, d):
    rng = np.random.default_rng(0)
    centers = np.zeros((2, d))
    centers[:, 0] = -1, 1
    rows = rng.normal(size=(300, d))
    rows[:, 0] = rng.choice([-1e-9, 0, 1e-9], 300)
    fit = kmeans(Matrix(rows, backend), KMeansOptions(2, init=centers, max_iter=0))
    np.testing.assert_array_equal(fit.labels, rows[:, 0] > 0)


@pytest.mark.parametrize("seed", range(3))
def test_prediction_settles_ties_as_the_fit_did(backend, seed):
    data = Matrix(np.random.default_rng(seed).integers(2, size=(120, 6)), backend)
    fit = kmeans(data, KMeansOptions(5, "hamming", n_init=1, seed=seed))
    np.testing.assert_array_equal(predict_kmeans(data, fit.model), fit.labels)


def test_predicts_fewer_new_rows_than_there_are_centres(backend):
    rows = blobs(203, 6, 5)
    model = kmeans(Matrix(rows[3:], backend), KMeansOptions(5, "cosine", n_init=1)).model
    expected = kmeans_costs(rows[:3], model.centers, "cosine").argmin(axis=1)
    np.testing.assert_array_equal(predict_kmeans(Matrix(rows[:3], backend), model), expected)


def test_opposite_rows_leave_a_cosine_centre_defined(backend):
    fit = kmeans(Matrix([[1.0, 0], [-1, 0]], backend), KMeansOptions(1, "cosine"))
    assert fit.objective == pytest.approx(2)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([[0, 1], [2, 1]], KMeansOptions(2, "hamming"), "0 and 1, not 2"),
        ([[0, 1], [2, 1]], KMeansOptions(2, init=np.ones((2, 3))), "2 centres of 2 columns"),
        ([[0, 1], [2, 1]], KMeansOptions(1, "cosine", np.zeros((1, 2))), "start centres"),
        ([[0, 1], [2, 1e200]], KMeansOptions(2), "limit is 1e"),
        ([[0], [1e-200]], KMeansOptions(2), "limit is 1e"),
    ],
)
def test_bad_input_names_its_cause(backend, rows, options, message):
    with pytest.raises(InputError, match=message):
        kmeans(Matrix(rows, backend), options)


@pytest.mark.parametrize(
    "option", [{"init": "random"}, {"metric": "l2"}, {"max_iter": -1}, {"n_init": 0}, {"tol": np.nan}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=f"^{next(iter(option))} is "):
        KMeansOptions(2, **option)


@pytest.mark.parametrize("last_stage", ["start", "refine", "iterate"])
def test_progress_can_cancel(backend, last_stage):
    def cancel(stage, fraction):
        if stage == last_stage:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kmeans(Matrix(blobs(100, 2, 3, spread=1), backend), KMeansOptions(9), cancel)
