import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpu_kernels import InputError, Matrix, Metric, open_cpu
from gpu_kernels.algorithms.driver import Shape
from gpu_kernels.algorithms.kmedoids import KMedoidsOptions, kmedoids, predict_kmedoids
from gpu_kernels.interface import medoids as interface
from gpu_kernels.metrics import Reduction
from gpu_kernels.selftest.medoids import CHECKS
from tests.numerics.metric_cases import METRIC_CASES, metric_case
from tests.numerics.mixed_data import precomputed_case
from tests.numerics.reference import blobs, distances_between, tolerance


def fit_rows(backend, rows, k, metric="euclidean", **options):
    return kmedoids(Matrix(rows, backend), KMedoidsOptions(k, Metric(metric), **options))


def objectives_after_swaps(square, medoids):
    """(k, n), by relabelling every row for every swap."""
    others = (
        square[np.delete(medoids, leaver)].min(axis=0, initial=np.inf) for leaver in range(len(medoids))
    )
    return np.array([np.minimum(square, nearest).sum(axis=1) for nearest in others])


def pam_objective(square, k):
    medoids = []
    for _ in range(k):
        medoids.append(np.minimum(square, square[medoids].min(axis=0, initial=np.inf)).sum(axis=1).argmin())
    while True:
        objective, after = square[medoids].min(axis=0).sum(), objectives_after_swaps(square, medoids)
        if after.min() >= objective * (1 - 1e-12):
            return objective
        leaver, medoids[leaver] = np.unravel_index(after.argmin(), after.shape)


def assert_no_swap_helps(square, fit, rtol=1e-12):
    medoids = fit.medoid_rows
    own = square[medoids[fit.labels], np.arange(len(square))]
    np.testing.assert_allclose(own, square[medoids].min(axis=0), rtol=rtol, atol=1e-15)
    assert fit.objective == pytest.approx(own.sum(), rel=rtol)
    assert objectives_after_swaps(square, medoids).min() >= own.sum() * (1 - rtol)
    np.testing.assert_array_equal(fit.labels[medoids], np.arange(len(medoids)))
    np.testing.assert_array_equal(fit.sizes, np.bincount(fit.labels))


@pytest.mark.parametrize("case", METRIC_CASES)
def test_no_swap_helps_under_any_metric(backend, case):
    rows, metric, square = metric_case(case, 77)
    fit = kmedoids(Matrix(rows, backend), KMedoidsOptions(3, metric, np.arange(3)))
    assert_no_swap_helps(square, fit, tolerance(rows))
    np.testing.assert_array_equal(predict_kmedoids(Matrix(rows, backend), fit.model), fit.labels)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("k", [1, 2, 67])
def test_each_candidates_best_swap_is_the_direct_one(backend, k, dtype):
    rows, medoids, candidates = blobs(301, 3, 4, dtype=dtype), np.arange(k) * 3, np.arange(300, 160, -1)
    square = cdist(rows, rows)
    space = Matrix(rows, backend).points_for_pairs(Metric()).medoids(Metric().distance_kernel(3))
    nearest = space.nearest(medoids, lambda *_: None)
    swaps = space.best_swaps(nearest, candidates, lambda *_: None)
    after = objectives_after_swaps(square, medoids)[:, candidates]
    for found in (nearest.first.sum() + swaps.changes, after[swaps.removals, np.arange(len(candidates))]):
        np.testing.assert_allclose(found, after.min(axis=0), rtol=tolerance(rows))


@pytest.mark.parametrize("seed", range(12))
def test_small_data_does_at_least_as_well_as_pam(seed):
    rows, k = np.random.default_rng(seed).random((60 + 13 * seed, 3)), 4 + seed
    fit, square = fit_rows(open_cpu(), rows, k, init="sample", n_init=1), cdist(rows, rows)
    assert fit.objective <= pam_objective(square, k) * (1 + 1e-12)
    assert_no_swap_helps(square, fit)


@pytest.mark.parametrize(("n", "d", "k"), [(1501, 2, 7), (907, 67, 5), (601, 3, 83)])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_many_batches_end_where_no_swap_helps(n, d, k, dtype):
    rows = blobs(n, d, 6, dtype=dtype)
    fit = fit_rows(open_cpu(), rows, k, init=np.arange(k))
    assert_no_swap_helps(cdist(rows, rows), fit, tolerance(rows))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_answer_is_the_same_from_tiles_and_on_any_threads(monkeypatch, dtype):
    rows = blobs(703, 71, 9, dtype=dtype)
    assert interface.stored_matrix_bytes(703, 71, rows.itemsize, Reduction.SQUARES, 11)
    stored = fit_rows(open_cpu(1), rows, 11, n_init=2)
    monkeypatch.setattr(interface, "_MAX_STORED_BYTES", 0)
    from_tiles = fit_rows(open_cpu(3), rows, 11, n_init=2)
    np.testing.assert_array_equal(stored.medoid_rows, from_tiles.medoid_rows)
    assert stored.objective == from_tiles.objective


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("k", [26, 150, 300])
def test_the_head_start_among_small_clusters_leaves_nothing_to_swap(k, dtype):
    rows = blobs(301, 3, 4, dtype=dtype)
    square, space = cdist(rows, rows), Matrix(rows, open_cpu()).points().medoids(Metric().distance_kernel(3))
    medoids = space.head_start(np.arange(k), lambda *_: None)
    assert len(set(medoids)) == k
    objective = square[medoids].min(axis=0).sum()
    assert objectives_after_swaps(square, medoids).min() >= objective * (1 - tolerance(rows))


def test_small_clusters_among_copies_and_a_far_row():
    rows = np.vstack([np.random.default_rng(0).integers(9, size=(200, 2)), [[1e15, 0]]])
    fit = fit_rows(open_cpu(), rows, 40, n_init=2)
    assert len(np.unique(rows[fit.medoid_rows], axis=0)) == 40
    assert_no_swap_helps(cdist(rows, rows), fit)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_square_matrix_is_read_in_place_to_the_same_answer(dtype):
    fits, peaks = [], []
    for condensed in (True, False):
        rows, metric, _ = precomputed_case(901, dtype=dtype, condensed=condensed)
        tracemalloc.start()
        fits.append(kmedoids(Matrix(rows, open_cpu(2)), KMedoidsOptions(5, metric, np.arange(5))))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    np.testing.assert_array_equal(fits[0].labels, fits[1].labels)
    assert fits[0].objective == fits[1].objective
    assert peaks[1] < metric.table.values.nbytes / 4 < peaks[0]


def test_the_answer_is_the_same_in_chunks(make_cuda):
    rows = blobs(150, 3, 5, dtype="float32")
    whole, chunked = (fit_rows(make_cuda(memory_budget=m), rows, 4, init=np.arange(4)) for m in (None, 2048))
    np.testing.assert_array_equal(whole.labels, chunked.labels)
    assert whole.objective == chunked.objective


def test_clusters_follow_a_given_start_and_otherwise_size(backend):
    rows = np.array([0, 1, 2, 50, 100, 101, 102, 103, 104.0])[:, None]
    np.testing.assert_array_equal(fit_rows(backend, rows, 3, n_init=1).medoid_rows, [6, 1, 3])
    np.testing.assert_array_equal(fit_rows(backend, rows, 3, init=np.array([3, 0, 8])).medoid_rows, [3, 1, 6])


def test_restarts_keep_the_best_run():
    rows = np.random.default_rng(0).random((2500, 2))
    objectives = [fit_rows(open_cpu(), rows, 25, n_init=n_init).objective for n_init in (1, 3, None)]
    assert objectives[0] >= objectives[1] >= objectives[2]
    assert objectives[0] > objectives[2]


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "mahalanobis", "correlation"])
def test_new_rows_join_their_nearest_medoid(metric):
    rows, new = blobs(200, 4, 3) * [1, 10, 100, 1], blobs(31, 4, 2, seed=1, dtype="float32") * 20
    fit = fit_rows(open_cpu(), rows, 5, metric)
    expected = distances_between(rows, new, metric)[fit.medoid_rows].argmin(axis=0)
    np.testing.assert_array_equal(predict_kmedoids(Matrix(new, open_cpu()), fit.model), expected)
    with pytest.raises(InputError, match="4 columns"):
        predict_kmedoids(Matrix(new[:, :3], open_cpu()), fit.model)


def test_a_grid_of_copies_gives_distinct_medoids(backend):
    rows = np.random.default_rng(0).integers(3, size=(200, 2)).astype(float)
    fit = fit_rows(backend, rows, 5, n_init=1)
    assert len(np.unique(fit.model.medoids, axis=0)) == 5
    assert_no_swap_helps(cdist(rows, rows), fit)
    np.testing.assert_array_equal(predict_kmedoids(Matrix(rows, backend), fit.model), fit.labels)


@pytest.mark.parametrize("init", ["kmeans++", "sample", np.arange(5)], ids=["plus", "sample", "given"])
def test_too_few_distinct_rows_are_counted(backend, init):
    with pytest.raises(InputError, match="only 3 distinct rows"):
        fit_rows(backend, np.repeat([[0.0], [1], [5]], 50, axis=0), 5, init=init)


def test_a_start_of_copies_still_finds_every_cluster(backend):
    fit = fit_rows(backend, np.repeat([[0.0], [1], [5]], 9, axis=0), 3, init=np.arange(3))
    assert (fit.objective, fit.sizes.tolist()) == (0, [9, 9, 9])


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_distant_clusters_and_scale_cost_no_digits(backend, scale):
    near = np.array([0, 1, 2, 3, 40.0])
    fit = fit_rows(backend, scale * np.concatenate([near, near + 2.0**50])[:, None], 2, init=np.array([4, 9]))
    np.testing.assert_array_equal(fit.medoid_rows, [2, 7])


@pytest.mark.parametrize("n", [0, 1, 2])
def test_edge_values_of_k_and_n(backend, n):
    rows = np.arange(n, dtype=float)[:, None]
    for k in {0, 1, n, n + 1}:
        if 1 <= k <= n:
            fit = fit_rows(backend, rows, k, n_init=1)
            assert (fit.objective, len(fit.sizes)) == (n - k, k)
        else:
            with pytest.raises(InputError, match="rows"):
                fit_rows(backend, rows, k)


@pytest.mark.parametrize(
    ("init", "message"),
    [
        ("uniform", "kmeans\\+\\+, sample or given rows"),
        ([1, 1], "2 different row numbers"),
        ([1, 2, 3], "2 different row numbers"),
        ([[0.0, 0], [1, 1]], "2 different row numbers"),
        ([0, 9], "row 9"),
        ([-1, 3], "row -1"),
    ],
)
def test_a_bad_start_is_named(init, message):
    with pytest.raises(InputError, match=message):
        fit_rows(open_cpu(), blobs(9, 2, 2), 2, init=init)


def test_progress_rises_and_can_cancel():
    data, heard = Matrix(blobs(900, 3, 4), open_cpu()), []
    kmedoids(data, KMedoidsOptions(4), lambda stage, fraction: heard.append(fraction))
    assert heard == sorted(heard)
    assert 0 == heard[0] < heard[len(heard) // 2] < heard[-1] == 1

    def cancel(stage, fraction):
        if fraction > 0.5:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        kmedoids(data, KMedoidsOptions(4), cancel)


@pytest.mark.parametrize(("n", "d", "k"), [(9000, 3, 5), (1500, 50, 5), (1200, 9, 400)])
def test_the_memory_estimate_covers_the_peak(n, d, k):
    rows = blobs(n, d, 5, dtype="float32")
    fit_rows(open_cpu(), rows[:50], 2, "cosine")  # Compiling is not the job's memory.
    tracemalloc.start()
    fit_rows(open_cpu(2), rows, k, "cosine", n_init=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (
        peak
        <= KMedoidsOptions(k, Metric("cosine"), n_init=2).cost(Shape(n, d, rows.dtype)).memory
        <= 2 * peak + 2**24
    )


@pytest.mark.parametrize("stage", CHECKS)
def test_the_self_test_passes(backend, stage):
    assert CHECKS[stage](backend) is None


@pytest.mark.parametrize(
    "bad", [{"k": 1.5}, {"k": np.nan}, {"n_init": np.nan}, {"n_init": 1.5}, {"seed": -1}, {"init": "random"}]
)
def test_a_bad_option_is_refused(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        fit_rows(open_cpu(), np.eye(3), **{"k": 2} | bad)
