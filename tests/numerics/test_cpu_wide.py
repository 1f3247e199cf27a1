"""The CPU's routes for wide rows: packed screens, narrowed distances and normalised float16 rows."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpu_kernels import (
    DistancesOptions,
    InputError,
    KMeansOptions,
    Matrix,
    Metric,
    distances,
    kmeans,
    open_cpu,
)
from gpu_kernels.backends.cpu import screen, simd
from gpu_kernels.backends.cpu.kmeans import matrix_seeder, wide_seeder
from gpu_kernels.backends.cpu.packing import PAIR_LENGTH, PAIRS, PLAIN
from gpu_kernels.interface.kmeans import CenterRule
from gpu_kernels.metrics import Reduction
from gpu_kernels.row_transforms import transform_rows
from tests.numerics.nearest import nearest_rows
from tests.numerics.reference import assert_nearest, blobs, distances_between, lloyd

needs_packing = pytest.mark.skipif(not simd.HAS_PAIR_PRODUCTS, reason="this processor packs no rows")


@pytest.fixture
def always_packed(monkeypatch):
    monkeypatch.setattr(screen, "has_clumps", lambda *_: False)
    monkeypatch.setattr(wide_seeder, "_LEAST_CENTER_CELLS", 0)
    monkeypatch.setattr(matrix_seeder, "_BAND_CELLS", 12_000)


def awkward_rows(kind):
    rng = np.random.default_rng(kind)
    rows = blobs(701, 97 + 5 * kind, 9, kind, spread=0.5)
    is_first = np.arange(len(rows))[:, None] == 0
    return [
        rows.astype(np.float16),
        (rows > 0).astype(np.float32),  # ties
        rows + rng.choice([-1e7, 1e7], (len(rows), 1)),
        rows * (rng.random(rows.shape) < 0.02),  # Some rows have one value, and some none.
        np.where(is_first, 1e37, rows),
        rows * np.geomspace(1e-30, 1e30, len(rows))[:, None],
        rows[rng.integers(40, size=len(rows))] * 1e-90,  # copies
    ][kind]


@pytest.mark.parametrize("kind", range(7))
def test_packed_kmeans_is_lloyds(always_packed, kind):
    rows = awkward_rows(kind)
    fit = kmeans(Matrix(rows, open_cpu()), KMeansOptions(13, n_init=1, max_iter=8))
    assert_nearest(rows, fit)


@pytest.mark.parametrize("kind", range(7))
@pytest.mark.parametrize("has_few_rows", [False, True], ids=["packed", "matrix"])
def test_seeding_is_greedy_kmeans_plus_plus(always_packed, has_few_rows, kind):
    rows, draws = awkward_rows(kind), np.random.default_rng(0).random((20, 2, 5))
    rows = np.tile(rows[:101], 3) if has_few_rows else rows
    assert matrix_seeder.matrix_pays(*rows.shape) == has_few_rows
    between, expected = cdist(rows, rows, "sqeuclidean"), [[7], [100]]
    seeder = Matrix(rows, open_cpu()).points().seeder(Reduction.SQUARES, np.array([7, 100]), 21)
    for round_draws in draws:
        seeder.add_center(round_draws)
        for chosen, run_draws, found in zip(expected, round_draws, seeder.chosen_rows()[:, -1], strict=True):
            costs = between[chosen].min(axis=0)
            candidates = np.searchsorted(np.cumsum(costs), run_draws * costs.sum(), side="right")
            totals = np.minimum(costs, between[candidates]).sum(axis=1)
            assert found in candidates[totals <= totals.min() * (1 + 1e-12)]
            chosen.append(found)


@pytest.mark.parametrize(
    ("n", "repeats", "metric"), [(300, 1, "sqeuclidean"), (150, 3, "cityblock"), (150, 3, "cosine")]
)
def test_seeding_draws_the_start_that_cuda_does(always_packed, make_cuda, n, repeats, metric):
    rows, options = np.tile(awkward_rows(0)[:n], repeats), KMeansOptions(9, metric, n_init=2, max_iter=0)
    on_cpu, on_cuda = (kmeans(Matrix(rows, backend), options) for backend in (open_cpu(), make_cuda()))
    np.testing.assert_array_equal(on_cpu.model.centers, on_cuda.model.centers)


@pytest.mark.parametrize("kind", range(7))
def test_packed_searches_find_the_nearest_rows(always_packed, kind):
    rows = awkward_rows(kind)
    others = np.vstack([rows[:50], 2 * rows[50:99]])
    found = nearest_rows(Matrix(rows, open_cpu()), others, Metric(), 4)
    np.testing.assert_allclose(found.distances, np.sort(cdist(others, rows))[:, :4], rtol=1e-12)


def test_the_bound_holds_when_every_value_rounds_the_same_way(always_packed):
    """The query's packed image is as short as can be, which makes its own copy look far away."""
    query = np.full(400, 1599.49)
    query[0] = np.sqrt(PAIR_LENGTH**2 - query[1:] @ query[1:])
    rows = np.zeros((200, 400))
    rows[0], rows[-1] = query + 1e-3, query  # The first row sets a tight bound before the last is screened.
    assert nearest_rows(Matrix(rows, open_cpu()), query[None], Metric()).rows[0, 0] == 199


@needs_packing
def test_a_fit_with_many_close_calls_goes_back_to_float32():
    rows = np.random.default_rng(0).normal(size=(4000, 900))
    stepper, packings = Matrix(rows, open_cpu()).points().lloyd(CenterRule.MEAN, [rows[:12]]), []
    for _ in range(6):
        stepper.assign([0])
        stepper.update([0])
        packings.append(stepper._screen.frame.packing)
    assert (packings[0], packings[-1]) == (PAIRS, PLAIN)
    np.testing.assert_allclose(stepper.centers(0), lloyd(rows, rows[:12], "sqeuclidean", 6)[0], atol=1e-14)


@pytest.mark.parametrize("metric", ["cosine", "spearman", "seuclidean", "euclidean"])
@pytest.mark.parametrize("is_condensed", [True, False])
def test_narrowed_distances_keep_the_digits_of_close_pairs(metric, is_condensed):
    rng = np.random.default_rng(0)
    rows = blobs(333, 67, 9, spread=0.3)
    rows[300:] = rows[:33] + rng.normal(size=(33, 67)) * np.geomspace(1e-9, 1, 33)[:, None]
    rows[:, 5] *= 1e-35 if metric == "euclidean" else 1  # Faint values have the rows widened.
    rows = rows.astype(np.float32)
    others = rows if is_condensed else rows[:40:-1]
    found = distances(
        Matrix(rows, open_cpu(2)), DistancesOptions(Metric(metric), against=None if is_condensed else others)
    )
    expected = distances_between(rows, others, metric)
    expected = expected[np.triu_indices(len(rows), 1)] if is_condensed else expected
    np.testing.assert_allclose(found, expected, rtol=3e-6, atol=1e-15 * (metric != "euclidean"))


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("d", [3, 101])
def test_float16_rows_are_normalised_as_a_copy_would_be(metric, d):
    rows, row_transform = blobs(500, d, 9, dtype="float16") + np.float16(3), Metric(metric).row_transform
    points, copy = (
        Matrix(rows, open_cpu()).points(row_transform),
        transform_rows(rows, row_transform, np.float32),
    )
    np.testing.assert_allclose(points.rows, copy, rtol=2e-7, atol=1e-15)
    np.testing.assert_array_equal(points.summary.high, np.max(points.rows[:], axis=0))
    assert_nearest(rows, kmeans(Matrix(rows, open_cpu()), KMeansOptions(9, metric, n_init=1)))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    ("metric", "value", "message"),
    [
        ("cosine", 0, "Row 2900 is all zeros"),
        ("correlation", 0.1, "Row 2900 has one value"),
        ("cosine", np.inf, "Row 2900, column 0 holds inf"),
        ("correlation", np.nan, "Row 2900, column 0 holds nan"),
    ],
)
def test_a_row_with_no_direction_is_named(dtype, metric, value, message):
    rows = blobs(3000, 99, 2, dtype=dtype)
    rows[2900] = value
    with pytest.raises(InputError, match=message):
        kmeans(Matrix(rows, open_cpu(2)), KMeansOptions(2, metric))


@needs_packing
@pytest.mark.parametrize("metric", ["sqeuclidean", "cosine", "correlation"])
def test_kmeans_on_float16_adds_one_narrow_copy(metric):
    rows = blobs(20_000, 400, 50, dtype="float16", spread=1)
    options = KMeansOptions(50, metric, max_iter=3)
    kmeans(Matrix(rows[:500], open_cpu(2)), options)  # Compiling takes memory too.
    tracemalloc.start()
    kmeans(Matrix(rows, open_cpu(2)), options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * rows.nbytes


@pytest.mark.parametrize(("dtype", "metric"), [("float32", "sqeuclidean"), ("float16", "cosine")])
def test_seeding_a_few_wide_rows_makes_no_float64_copy(dtype, metric):
    rows = np.random.default_rng(0).standard_normal((256, 30_000), np.float32).astype(dtype)
    options = KMeansOptions(2, metric, n_init=1, max_iter=0)
    kmeans(Matrix(rows[:, :300], open_cpu(2)), options)  # Compiling takes memory too.
    tracemalloc.start()
    kmeans(Matrix(rows, open_cpu(2)), options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * rows.size
