"""The CUDA distance kernels' own routes and edges. test_distances.py has the cases common to all backends."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform

from gpu_kernels import EvaluateOptions, Matrix, Metric, cophenetic, evaluate
from gpu_kernels.backends.cuda.distances import pacing, pairwise_on_device
from gpu_kernels.backends.cuda.distances.direct import DirectRoute
from gpu_kernels.backends.cuda.distances.output import OutputLayout
from gpu_kernels.backends.cuda.distances.tensor import TensorRoute
from gpu_kernels.common import no_progress
from tests.emulator import PASCAL, Order

EUCLIDEAN = Metric().distance_kernel(1)
SCIPY_METRICS = {
    Metric("euclidean"): {"metric": "euclidean"},
    Metric("sqeuclidean"): {"metric": "sqeuclidean"},
    Metric("cityblock"): {"metric": "cityblock"},
    Metric("chebychev"): {"metric": "chebyshev"},
    Metric("minkowski", 3): {"metric": "minkowski", "p": 3},
    Metric("minkowski", 1.5): {"metric": "minkowski", "p": 1.5},
    Metric("hamming"): {"metric": "hamming"},
    Metric("jaccard"): None,
}
DTYPES = [np.float16, np.float32, np.float64]


def name_of(metric):
    return f"{metric.name}-{metric.p}"


def tolerance(dtype):
    return 1e-12 if dtype == np.float64 else 1e-5


def expected_distances(metric, left, right):
    left, right = left.astype(np.float64), right.astype(np.float64)
    if metric.name != "jaccard":
        return cdist(left, right, **SCIPY_METRICS[metric])
    occupied = ((left[:, None] != 0) | (right != 0)).sum(axis=2)
    return (left[:, None] != right).sum(axis=2) / np.maximum(occupied, 1)


def sparse_rows(n, d, dtype, seed=0):
    """Rows with many zeros and ties, two rows of zeros, and a copy of a row."""
    rng = np.random.default_rng(seed)
    rows = np.where(rng.random((n, d)) < 0.5, rng.integers(2, size=(n, d)), rng.normal(size=(n, d)))
    rows[:2], rows[-1] = 0, rows[2]
    return rows.astype(dtype)


def stored(backend, rows, distance_kernel, other=None, progress=no_progress):
    n = len(rows)
    shape = n * (n - 1) // 2 if other is None else (n, len(other))
    out = np.full(shape, np.nan, np.promote_types(rows.dtype, np.float32))
    backend.load(rows).pairwise(
        distance_kernel, None if other is None else backend.load(other), out, progress
    )
    return out


def used_tensor_cores(backend):
    return any(variant.name == "store_euclidean" for variant in backend.gpu.launched)


def other_settings(make_cuda):
    """Backends in all three orders: resident, resident with small scratch, and streamed."""
    return [make_cuda(order, budget) for order, budget in zip(Order, [None, 150_000, 1], strict=True)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", SCIPY_METRICS, ids=name_of)
def test_direct_route_is_exact_in_every_order_and_chunking(make_cuda, metric, dtype):
    rows, other = sparse_rows(131, 19, dtype), sparse_rows(70, 19, dtype, seed=1)
    distance_kernel = metric.distance_kernel(19)
    triangle, rectangle = (
        stored(make_cuda(), rows, distance_kernel),
        stored(make_cuda(), rows, distance_kernel, other),
    )

    expected = squareform(expected_distances(metric, rows, rows))
    np.testing.assert_allclose(triangle, expected, rtol=tolerance(dtype))
    np.testing.assert_allclose(rectangle, expected_distances(metric, rows, other), rtol=tolerance(dtype))
    for backend in other_settings(make_cuda):
        np.testing.assert_array_equal(stored(backend, rows, distance_kernel), triangle)
        np.testing.assert_array_equal(stored(backend, rows, distance_kernel, other), rectangle)


@pytest.mark.parametrize("n_features", [1, 64, 65, 4096, 4097])
def test_float32_sums_of_equal_terms_do_not_drift(make_cuda, n_features):
    rows = np.repeat(np.float32([[0], [0.1], [0.7], [1.3]]), n_features, axis=1)
    for metric in (Metric("sqeuclidean"), Metric("cityblock")):
        found = stored(make_cuda(hardware=PASCAL), rows, metric.distance_kernel(n_features))
        np.testing.assert_allclose(found, pdist(rows.astype(np.float64), metric.name), rtol=5e-6)


def test_a_large_power_neither_overflows_nor_underflows(make_cuda):
    rows = np.array([[0, 0], [1e90, 1e90], [1e-90, 1e-90]])
    found = stored(make_cuda(), rows, Metric("minkowski", 500).distance_kernel(2))
    np.testing.assert_allclose(found, np.array([1e90, 1e-90, 1e90]) * 2 ** (1 / 500), rtol=1e-12)


def test_float64_rows_can_be_stored_as_float32(make_cuda):
    rows, out = sparse_rows(70, 3, np.float64), np.empty(70 * 69 // 2, np.float32)
    make_cuda().load(rows).pairwise(EUCLIDEAN, None, out, no_progress)
    np.testing.assert_allclose(out, pdist(rows), rtol=1e-7)


def rows_with_close_pairs(n, d, dtype, offset, scale):
    """Scattered rows, then copies of some of them moved by ever smaller steps, down to none."""
    rng = np.random.default_rng(2)
    rows = rng.normal(size=(n, d))
    steps = np.append(np.geomspace(1, 1e-5, 23), 0)[:, None]
    rows[-24:] = rows[:24] + steps * rng.normal(size=(24, d))
    return ((rows + offset) * scale).astype(dtype)


@pytest.mark.parametrize("metric", [Metric("euclidean"), Metric("sqeuclidean")], ids=name_of)
@pytest.mark.parametrize(
    ("n_features", "dtype", "offset", "scale"),
    [
        (37, np.float32, 1e4, 1),
        (128, np.float32, 0, 1e13),
        (50, np.float32, 100, 1e-12),
        (49, np.float16, 3, 1),
    ],
)
def test_tensor_route_is_exact_in_every_order_and_chunking(
    make_cuda, metric, n_features, dtype, offset, scale
):
    rows = rows_with_close_pairs(203, n_features, dtype, offset, scale)
    left, right, distance_kernel = rows[:70], rows[70:], metric.distance_kernel(n_features)
    triangle, rectangle = (
        stored(make_cuda(), rows, distance_kernel),
        stored(make_cuda(), left, distance_kernel, right),
    )

    assert (triangle == 0).any()
    np.testing.assert_allclose(triangle, pdist(rows.astype(np.float64), metric.name), rtol=1e-5)
    np.testing.assert_allclose(rectangle, expected_distances(metric, left, right), rtol=1e-5)
    for backend in other_settings(make_cuda):
        np.testing.assert_array_equal(stored(backend, rows, distance_kernel), triangle)
        np.testing.assert_array_equal(stored(backend, left, distance_kernel, right), rectangle)
        assert used_tensor_cores(backend) == backend.gpu.hardware.has_tensor_cores


def test_tensor_route_survives_rows_that_its_sample_missed(make_cuda):
    rows = np.random.default_rng(3).normal(size=(200, 40)).astype(np.float32)
    rows[1], rows[4] = 1e12, -1e12  # They set the scale, so every other row underflows in half precision.
    backend = make_cuda()
    found = stored(backend, rows, EUCLIDEAN)
    assert used_tensor_cores(backend) == backend.gpu.hardware.has_tensor_cores
    np.testing.assert_allclose(found, pdist(rows.astype(np.float64)), rtol=1e-5)


@pytest.mark.parametrize(("separation", "hardware"), [(1000, None), (0, PASCAL)])
def test_tight_clusters_and_old_cards_take_the_direct_route(make_cuda, separation, hardware):
    rng = np.random.default_rng(4)
    rows = (rng.normal(size=(100, 40)) + separation * rng.integers(2, size=(100, 1))).astype(np.float32)
    backend = make_cuda(hardware=hardware)
    np.testing.assert_allclose(stored(backend, rows, EUCLIDEAN), pdist(rows.astype(np.float64)), rtol=1e-5)
    assert not used_tensor_cores(backend)


@pytest.mark.parametrize("n", [46_341, 46_342, 65_537, 100_003])
@pytest.mark.parametrize("use_tensor_cores", [False, True])
def test_the_last_entries_of_a_huge_triangle(make_cuda, n, use_tensor_cores):
    backend, n_last = make_cuda(), 150
    if use_tensor_cores and not backend.gpu.hardware.has_tensor_cores:
        pytest.skip("this card has no tensor cores")
    rows = np.random.default_rng(5).normal(size=(n, 2)).astype(np.float32)
    points, layout = backend.load(rows), OutputLayout(n, condensed=True)
    route = TensorRoute(points, points, EUCLIDEAN) if use_tensor_cores else DirectRoute(points, EUCLIDEAN)
    last = points.chunk(n - n_last, n)
    band = backend.gpu.empty(n_last * (n_last - 1) // 2, np.float32)
    route.store(route.pack(last), route.pack(last), layout.output(band, last, last))

    assert layout.row_start(n - n_last) + band.size == layout.row_start(n) == n * (n - 1) // 2
    np.testing.assert_allclose(
        backend.gpu.download(band), pdist(rows[-n_last:].astype(np.float64)), rtol=1e-5
    )


def test_bands_report_progress_and_can_be_cancelled(make_cuda):
    rows, fractions = sparse_rows(300, 2, np.float32), []

    def cancel_past_half(stage, fraction):
        fractions.append(fraction)
        if fraction > 0.5:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        stored(make_cuda(memory_budget=1), rows, EUCLIDEAN, progress=cancel_past_half)
    assert fractions[0] == 0 < fractions[1] < fractions[2] < 1


@pytest.mark.parametrize("memory_budget", [None, 1])
def test_a_result_can_stay_on_the_device(make_cuda, memory_budget):
    rows, backend = sparse_rows(150, 5, np.float32), make_cuda(memory_budget=memory_budget)
    out = pairwise_on_device(backend.load(rows), EUCLIDEAN, None, np.float32)
    assert backend.gpu.n_downloads == 0
    np.testing.assert_allclose(backend.gpu.download(out), pdist(rows.astype(np.float64)), rtol=1e-5)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", SCIPY_METRICS, ids=name_of)
def test_cluster_sums_are_exact_in_every_order_and_chunking(make_cuda, metric, dtype):
    # Clusters end before, on and after a tile's edge, and one spans a whole tile.
    starts = np.array([0, 1, 63, 64, 66, 200, 203])
    rows, sizes = sparse_rows(203, 18, dtype), np.diff(starts)
    found = make_cuda().load(rows).cluster_distances(metric.distance_kernel(18), starts, no_progress)

    sums = np.add.reduceat(expected_distances(metric, rows, rows), starts[:-1], axis=1)
    is_own = np.repeat(np.eye(len(sizes), dtype=bool), sizes, axis=0)
    expected = sums[is_own], np.where(is_own, np.inf, sums / sizes).min(axis=1)
    np.testing.assert_allclose(found, expected, rtol=tolerance(dtype))
    for backend in other_settings(make_cuda):
        again = backend.load(rows).cluster_distances(metric.distance_kernel(18), starts, no_progress)
        np.testing.assert_array_equal(again, found)


@pytest.mark.parametrize("metric", [Metric("euclidean"), Metric("sqeuclidean")], ids=name_of)
@pytest.mark.parametrize(("dtype", "offset", "scale"), [(np.float32, 1e4, 1e-9), (np.float16, 3, 1)])
@pytest.mark.parametrize("starts", [[0, 1, 127, 128, 130, 389, 391], [0, 250, 391]], ids=["near", "far"])
def test_tensor_reductions_are_exact_in_every_order_and_chunking(
    make_cuda, metric, dtype, offset, scale, starts
):
    # The first case parts close pairs; in the second they stay together, and a far pair sets the gap.
    rows, distance_kernel, starts = (
        rows_with_close_pairs(391, 37, dtype, offset, scale),
        metric.distance_kernel(37),
        np.array(starts),
    )
    rows = rows[np.r_[0, 2:391, 1]] if len(starts) > 3 else np.roll(rows, 24, axis=0)
    labels = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))

    def reduce(backend):
        points = backend.load(rows)
        sums = points.cluster_distances(distance_kernel, starts, no_progress)
        extents = points.extents(distance_kernel).gap_and_diameter(labels, no_progress)
        launched = {variant.name for variant in backend.gpu.launched}
        on_tensor_cores = {"sum_euclidean_by_cluster", "find_euclidean_extents"} <= launched
        assert on_tensor_cores == backend.gpu.hardware.has_tensor_cores
        return np.concatenate([*sums, extents])

    between, are_mates = expected_distances(metric, rows, rows), labels[:, None] == labels
    sums, is_own = np.add.reduceat(between, starts[:-1], axis=1), are_mates[:, starts[:-1]]
    nearest = np.where(is_own, np.inf, sums / np.diff(starts)).min(axis=1)
    expected = [*sums[is_own], *nearest, between[~are_mates].min(), between[are_mates].max()]
    found = reduce(make_cuda())
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    for backend in other_settings(make_cuda):
        np.testing.assert_array_equal(reduce(backend), found)


@pytest.mark.parametrize("reduction", ["silhouette", "dunn", "cophenetic"])
def test_a_band_of_costly_pairs_takes_several_launches(make_cuda, monkeypatch, reduction):
    rows, labels = sparse_rows(200, 3, np.float64), np.arange(200) % 3
    tree = hierarchy.linkage(rows)

    def run(progress):
        data = Matrix(rows, make_cuda())
        if reduction == "cophenetic":
            return cophenetic(data, Metric(), tree, progress=progress).value
        return evaluate(data, EvaluateOptions(labels, indices=[reduction]), progress).scores

    whole, parted = [], []
    expected = run(lambda stage, fraction: whole.append(fraction))
    monkeypatch.setattr(pacing, "_COST_PER_MULTIPROCESSOR", 1)
    assert run(lambda stage, fraction: parted.append(fraction)) == expected
    assert len(set(parted)) == len(set(whole)) + 3
    assert 0 <= min(parted) < max(parted) <= 1


@pytest.mark.large
@pytest.mark.parametrize("metric", [Metric("euclidean"), Metric("cityblock")], ids=name_of)
def test_a_result_of_several_full_bands(make_cuda, metric):
    rows = rows_with_close_pairs(12_007, 128, np.float32, offset=10, scale=1)
    found = stored(make_cuda(), rows, metric.distance_kernel(128))
    np.testing.assert_allclose(found, pdist(rows.astype(np.float64), metric.name), rtol=1e-5)
