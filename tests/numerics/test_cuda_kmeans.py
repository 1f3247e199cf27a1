"""The CUDA k-means steppers against a direct float64 Lloyd, on every route and chunking."""

import math
from fractions import Fraction

import numpy as np
import pytest

from gpu_kernels.backends.cuda.kmeans import start_lloyd
from gpu_kernels.backends.cuda.kmeans.routes import Route
from gpu_kernels.backends.cuda.kmeans.tensor import WIDE
from gpu_kernels.interface.kmeans import CenterRule
from gpu_kernels.metrics import Reduction
from tests.emulator import HOPPER, PASCAL, TURING, Order

MEAN, DIRECTION, MEDIAN = CenterRule.MEAN, CenterRule.DIRECTION, CenterRule.MEDIAN
DTYPES = [np.float16, np.float32, np.float64]
every_route = pytest.mark.parametrize("route", Route, ids=lambda route: route.name)
both_screens = pytest.mark.parametrize("route", [Route.FUSED, Route.TENSOR], ids=lambda route: route.name)


@pytest.fixture
def start(make_cuda):
    """Returns `start(rows, starts, route, rule, **backend_options)`, which opens a stepper."""

    def start(rows, starts, route, rule=MEAN, **options):
        backend = make_cuda(hardware=HOPPER, **options)
        hardware = backend.gpu.hardware
        if route in (Route.TENSOR, Route.WIDE_TENSOR) and not hardware.has_tensor_cores:
            pytest.skip("this card has no tensor cores")
        if route is Route.WIDE_TENSOR and hardware.shared_memory_limit < WIDE.shared_bytes:
            pytest.skip("this card has too little shared memory")
        return start_lloyd(backend.load(rows), rule, [np.array(start, np.float64) for start in starts], route)

    return start


def blobs(n, d, k, dtype=np.float32, spread=1.0):
    """Overlapping clusters of unequal size."""
    rng = np.random.default_rng(n + d)
    members = rng.choice(k, n, p=rng.dirichlet(np.full(k, 3.0)))
    return (spread * rng.normal(size=(k, d))[members] + rng.normal(size=(n, d))).astype(dtype)


def all_costs(rows, centers, reduction=Reduction.SQUARES):
    measure = np.square if reduction is Reduction.SQUARES else np.abs
    return np.column_stack([measure(rows.astype(np.float64) - center).sum(axis=1) for center in centers])


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def labels_of(lloyd, run=0):
    return lloyd.labels(run, np.arange(len(lloyd.sizes(run)), dtype=np.int32))


def check_steps(lloyd, rows, centers, rule=MEAN, n_steps=3):
    """Follow run 0 with NumPy, and compare all that it reports."""
    rows, centers = rows.astype(np.float64), np.array(centers, np.float64)
    aim = unit if rule is DIRECTION else np.asarray
    locate = np.median if rule is MEDIAN else np.mean
    labels, shift = np.full(len(rows), -1), 0
    for _ in range(n_steps):
        costs = all_costs(rows, aim(centers), rule.reduction)
        before, labels = labels, costs.argmin(axis=1)
        sizes = np.bincount(labels, minlength=len(centers))
        [step] = lloyd.assign([0])
        np.testing.assert_array_equal(labels_of(lloyd), labels)
        np.testing.assert_array_equal(lloyd.sizes(0), sizes)
        assert step == ((labels != before).sum(), (sizes == 0).sum(), pytest.approx(shift, 1e-9, 1e-25))
        np.testing.assert_allclose(lloyd.costs(0), costs.min(axis=1), rtol=1e-12, atol=1e-28)
        assert lloyd.objective(0) == pytest.approx(costs.min(axis=1).sum(), rel=1e-12)
        if step.n_empty:
            return
        lloyd.update([0])
        expected = np.array([locate(rows[labels == label], axis=0) for label in range(len(centers))])
        np.testing.assert_allclose(lloyd.centers(0), expected, rtol=1e-13, atol=1e-14)
        shift, centers = np.square(aim(lloyd.centers(0)) - aim(centers)).sum(), lloyd.centers(0)


def outcome(lloyd, runs, n_steps=3):
    """All that each of `runs` gives after a few steps, in a form that compares bit for bit."""
    lloyd.assign(runs)
    for _ in range(n_steps):
        lloyd.update(runs)
        steps = lloyd.assign(runs)
    return [
        (step, lloyd.centers(run).tobytes(), labels_of(lloyd, run).tobytes(), lloyd.objective(run))
        for run, step in zip(runs, steps, strict=True)
    ]


@every_route
@pytest.mark.parametrize(
    ("n", "d", "k", "dtype"),
    [
        (1, 1, 1, np.float32),
        (1301, 1, 3, np.float64),
        (1100, 7, 17, np.float16),
        (515, 33, 5, np.float32),
        (261, 200, 9, np.float64),
    ],
)
def test_steps_match_float64(start, route, n, d, k, dtype):
    rows = blobs(n, d, k, dtype)
    check_steps(start(rows, [rows[:k]], route), rows, rows[:k])


@pytest.mark.parametrize("route", [Route.GENERAL, Route.TENSOR, Route.WIDE_TENSOR], ids=str)
@pytest.mark.parametrize(("n", "d", "k"), [(650, 3, 530), (300, 100, 261), (270, 210, 259)])
def test_many_tiles_of_centers(start, route, n, d, k):
    rows = blobs(n, d, 20)
    check_steps(start(rows, [rows[:k]], route), rows, rows[:k], n_steps=2)


@every_route
def test_directions(start, route):
    rows = unit(blobs(700, 19, 6))
    check_steps(start(rows, [3 * rows[:6]], route, DIRECTION), rows, 3 * rows[:6], DIRECTION)


def test_a_center_with_a_zero_mean_or_no_rows_stays(start):
    rows, centers = np.array([[0.0, 1], [0, -1], [-1, 0]]), [[1, 0], [-1, 0], [2, 0]]
    lloyd = start(rows, [centers], None, DIRECTION)
    lloyd.assign([0])
    lloyd.update([0])
    assert lloyd.centers(0).tolist() == centers


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("n", "d", "k"), [(901, 5, 4), (130, 261, 3)])
def test_medians(start, dtype, n, d, k):
    rows = blobs(n, d, k, dtype)
    rows[:, 0] = np.round(rows[:, 0])  # Repeats, and zeros of both signs.
    check_steps(start(rows, [rows[:k]], None, MEDIAN), rows, rows[:k], MEDIAN, n_steps=2)


def test_binary_rows_tie_to_the_lowest_center(start):
    rows = (blobs(500, 12, 5) > 0).astype(np.float16)
    centers = np.unique(rows, axis=0)[::50]
    lloyd = start(rows, [centers], None, MEDIAN)
    check_steps(lloyd, rows, centers, MEDIAN)
    assert lloyd.reports[0].n_rechecked > 0


@pytest.mark.parametrize("rule", CenterRule)
def test_no_route_order_chunking_or_batch_changes_a_bit(start, rule):
    rows = blobs(700, 18, 8)
    starts = [rows[:5], rows[10:29], rows[40:42]]
    alone = [outcome(start(rows, [centers], Route.FUSED, rule), [0], 2)[0] for centers in starts]
    routes = [Route.FUSED, Route.GENERAL] if rule is MEDIAN else Route
    # Resident; resident without room for the screen's copy; streamed.
    budgets = [None, int(1.9 * rows.nbytes), 1]
    for turn, route in enumerate(routes):
        for order in Order:
            lloyd = start(rows, starts, route, rule, order=order, memory_budget=budgets[(turn + order) % 3])
            assert outcome(lloyd, [2, 0, 1], 2) == [alone[2], alone[0], alone[1]]


@both_screens
def test_a_run_that_is_left_out_is_left_alone(start, route):
    rows = blobs(400, 6, 5)
    lloyd = start(rows, [rows[:4], rows[4:9]], route)
    first = outcome(lloyd, [0, 1], 1)[0]
    outcome(lloyd, [1])
    assert (lloyd.centers(0).tobytes(), labels_of(lloyd).tobytes(), lloyd.objective(0)) == first[1:]


@every_route
def test_the_recheck_settles_what_no_screen_can(start, route):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(40, 24))
    pairs = np.array([rng.choice(40, 2, replace=False) for _ in range(300)])
    shares = 0.5 + rng.choice([-1e-10, 1e-10], (300, 1))
    rows = shares * centers[pairs[:, 0]] + (1 - shares) * centers[pairs[:, 1]]
    nearest = all_costs(rows, centers).argmin(axis=1)
    in_float32 = all_costs(rows.astype(np.float32), centers.astype(np.float32)).argmin(axis=1)
    assert (in_float32 != nearest).sum() > 100

    lloyd = start(rows, [centers], route)
    lloyd.assign([0])
    np.testing.assert_array_equal(labels_of(lloyd), nearest)
    assert lloyd.reports[0].n_rechecked > 250


@both_screens
@pytest.mark.parametrize("d", [2, 16, 130])
def test_the_bound_holds_across_all_sizes_of_gap(start, route, d):
    """Values just short of rounding up all err the same way, which is the bound's worst case."""
    rng = np.random.default_rng(d)
    centers = np.repeat([[1 + 0.499 * 2.0**-10], [-1 - 0.501 * 2.0**-10]], d, axis=1)
    gaps = rng.choice([-1, 1], (600, 1)) * 10 ** rng.uniform(-11, 0, (600, 1))
    sideways = rng.normal(size=(600, d))
    rows = centers.mean(axis=0) + gaps + sideways - sideways.mean(axis=1, keepdims=True)
    rows = np.vstack([np.zeros((600, d)), rows])  # This puts the frame's origin at 0.
    lloyd = start(rows, [centers], route)
    lloyd.assign([0])
    np.testing.assert_array_equal(labels_of(lloyd)[600:], gaps[:, 0] < 0)
    assert 0 < lloyd.reports[0].n_rechecked < len(rows)


@pytest.mark.parametrize("route", [Route.TENSOR, Route.WIDE_TENSOR], ids=str)
def test_a_best_score_of_exactly_zero_keeps_its_center(start, route):
    """Cancellation gives one to a row in millions. Here a centre at the origin, with no slack, does."""
    rows, centers = np.zeros((3, 2)), [[9, 9], [0, 0], [-9, 9]]
    rows[0], rows[2] = -1, 1
    lloyd = start(rows, [centers], route)
    [state] = lloyd._search._states.values()
    lloyd._batch.gpu.fill_bytes(state.centers.norm_bounds[1], 0)
    lloyd.assign([0])
    assert labels_of(lloyd).tolist() == [1, 1, 1]


@every_route
def test_equal_centers_tie_to_the_lowest(start, route):
    rows = blobs(140, 4, 3)
    lloyd = start(rows, [np.tile(rows[:3], (50, 1))], route)
    assert lloyd.assign([0])[0].n_empty == 147
    np.testing.assert_array_equal(labels_of(lloyd), all_costs(rows, rows[:3]).argmin(axis=1))


def with_outlier(value, dtype):
    rows = blobs(300, 5, 3, dtype)
    rows[3] = value
    return rows


AWKWARD_ROWS = {
    "offset": np.float32(1e6) + np.array([[0, 20, 1, 22, 2, 21]], np.float32).T,
    "two offsets": np.add.outer([0, 10, 1, 11], [-1e6, 1e6]).astype(np.float32).reshape(-1, 1),
    "float64 offset": blobs(300, 5, 3, np.float64) + 1e12,
    "outlier": with_outlier(1e14, np.float32),
    "float64 outlier": with_outlier(-1e99, np.float64),
    "tiny": blobs(300, 5, 3, np.float64) * 1e-90,
    "huge": blobs(300, 5, 3, np.float64) * 1e90,
    "unlike columns": blobs(300, 5, 3) * np.float32([1e-30, 1e-9, 1, 1e4, 0]),
}


@pytest.mark.parametrize(
    ("route", "rule"), [(Route.FUSED, MEAN), (Route.TENSOR, MEAN), (Route.FUSED, MEDIAN)]
)
@pytest.mark.parametrize("name", AWKWARD_ROWS)
def test_awkward_rows(start, route, rule, name):
    rows = AWKWARD_ROWS[name]
    check_steps(start(rows, [rows[:4]], route, rule), rows, rows[:4], rule, n_steps=2)


@pytest.mark.parametrize(
    ("route", "rule"), [(Route.FUSED, MEAN), (Route.TENSOR, MEAN), (Route.FUSED, MEDIAN)]
)
@pytest.mark.parametrize("far", [1e4, 1e9, 1e100])
def test_a_far_center_or_row_makes_no_other_call_close(start, route, rule, far):
    rows = with_outlier(1e12, np.float32)
    centers = np.vstack([np.full(5, -far), rows[:4]])
    lloyd = start(rows, [centers], route, rule)
    check_steps(lloyd, rows, centers, rule)
    assert lloyd.reports[0].n_rechecked < 10

    only_far = [np.full(5, far), np.full(5, -far / 2)]
    check_steps(start(rows, [only_far], route, rule), rows, only_far, rule, n_steps=1)


@both_screens
def test_a_departed_outlier_leaves_no_residue(start, route):
    rows = with_outlier(1e90, np.float64)
    rows[:, 1] = 0.1
    lloyd = start(rows, [[rows[0], np.full(5, -1e95)]], route)
    assert lloyd.assign([0])[0].n_empty == 1
    lloyd.replace_centers(0, rows[[0, 3]])
    assert lloyd.assign([0]) == [(1, 0, 0)]
    lloyd.update([0])
    exact = [float(sum(map(Fraction, column)) / len(column)) for column in np.delete(rows, 3, axis=0).T]
    assert lloyd.centers(0).tolist() == [exact, rows[3].tolist()]


@pytest.mark.parametrize("route", [Route.TENSOR, Route.WIDE_TENSOR], ids=str)
def test_settled_rows_are_skipped_and_close_calls_are_few(start, route):
    rows = blobs(1500, 32, 12)
    lloyd, plain = start(rows, [rows[:14]], route), start(rows, [rows[:14]], Route.GENERAL)
    reports = []
    for _ in range(12):
        assert lloyd.assign([0]) == plain.assign([0])
        reports += lloyd.reports
        lloyd.update([0])
        plain.update([0])
    assert lloyd.centers(0).tobytes() == plain.centers(0).tobytes()
    assert reports[0].n_skipped == 0
    assert reports[-1].n_skipped > len(rows) / 2
    assert max(report.n_rechecked for report in reports) < len(rows) / 20


@pytest.mark.parametrize("route", [Route.TENSOR, Route.WIDE_TENSOR], ids=str)
def test_a_few_fast_centers_spoil_only_the_bounds_of_rows_that_they_near(start, route):
    """The last centre leaps past the grid's spacing to its one row, and takes another from its neighbour."""
    grid = 100.0 * np.stack(np.meshgrid(np.arange(23), np.arange(23)), axis=-1).reshape(-1, 2)
    rows = np.vstack([grid - 1, grid + 1, [[-100, 0], [-150, 0]]])
    centers = np.vstack([grid, [[-290, 0]]])
    lloyd = start(rows, [centers], route)
    check_steps(lloyd, rows, centers, n_steps=2)
    assert lloyd.reports[0].n_moved == 1
    assert lloyd.reports[0].n_skipped > 0.9 * len(rows)


@pytest.mark.parametrize("route", [Route.TENSOR, Route.WIDE_TENSOR], ids=str)
def test_bounds_hold_with_many_centers_on_the_move(start, route):
    rows = blobs(2000, 2, 5, np.float64)
    centers = rows[np.argsort(rows[:, 0])[: 3 * 520 : 3]]  # All on one side, with far to go.
    lloyd, plain = start(rows, [centers], route), start(rows, [centers], Route.GENERAL)
    assert outcome(lloyd, [0], 6) == outcome(plain, [0], 6)
    assert lloyd.reports[0].n_moved > 0


def test_bounds_are_dropped_when_the_shifts_do_not_cover_the_move(start):
    rows = blobs(500, 8, 6)
    lloyd = start(rows, [rows[:6]], Route.TENSOR)
    lloyd.assign([0])
    lloyd.update([0])
    lloyd.update([0])
    for _ in range(2):
        lloyd.assign([0])
        np.testing.assert_array_equal(labels_of(lloyd), all_costs(rows, lloyd.centers(0)).argmin(axis=1))
        lloyd.replace_centers(0, rows[6:12])


@pytest.mark.parametrize(
    ("hardware", "d", "k", "rule", "expected"),
    [
        (HOPPER, 8, 16, MEAN, Route.FUSED),
        (HOPPER, 3, 4096, MEAN, Route.GENERAL),
        (HOPPER, 128, 1024, MEAN, Route.TENSOR),
        (HOPPER, 768, 130, DIRECTION, Route.WIDE_TENSOR),
        (TURING, 768, 130, MEAN, Route.TENSOR),
        (PASCAL, 128, 1024, MEAN, Route.GENERAL),
        (HOPPER, 128, 1024, MEDIAN, Route.FUSED),
    ],
)
def test_the_route_follows_from_shape_and_card(make_cuda, hardware, d, k, rule, expected):
    backend = make_cuda(hardware=hardware)
    if backend.gpu.hardware != hardware:
        pytest.skip("this card is less able")
    rows = blobs(5, d, 1)
    lloyd = backend.load(rows).lloyd(rule, [np.resize(rows, (k, d)).astype(np.float64)])
    assert lloyd.route is expected
    assert lloyd.assign([0]) == [(5, k - 5, 0)]


@pytest.mark.parametrize(
    ("route", "rule"), [(Route.FUSED, MEAN), (Route.TENSOR, MEAN), (Route.FUSED, MEDIAN)]
)
def test_a_step_reads_back_once_and_the_copy_is_kept(make_cuda, route, rule):
    backend, rows = make_cuda(), blobs(300, 4, 3)
    points = backend.load(rows)
    starts = [rows[:3].astype(np.float64), rows[3:8].astype(np.float64)]
    lloyd = start_lloyd(points, rule, starts, route if backend.gpu.hardware.has_tensor_cores else None)
    before = backend.gpu.n_downloads
    lloyd.assign([0, 1])
    lloyd.update([0, 1])
    assert backend.gpu.n_downloads == before + 1
    del lloyd
    assert backend.gpu.bytes_in_use == points.nbytes > rows.nbytes


def greedy_seeds(rows, reduction, first_row, draws):
    chosen, costs = [first_row], all_costs(rows, rows[[first_row]], reduction)[:, 0]
    for trials in draws:
        candidates = np.searchsorted(np.cumsum(costs), trials * costs.sum(), side="right")
        left = np.minimum(costs[:, None], all_costs(rows, rows[candidates], reduction))
        best = left.sum(axis=0).argmin()
        chosen.append(candidates[best])
        costs = left[:, best]
    return chosen


def seed(backend, rows, reduction, first_rows, draws):
    """`draws` is (runs, centres, trials)."""
    seeder = backend.load(rows).seeder(reduction, np.array(first_rows), 1 + draws.shape[1])
    before = backend.gpu.n_downloads
    for center in range(draws.shape[1]):
        seeder.add_center(np.ascontiguousarray(draws[:, center]))
    assert backend.gpu.n_downloads == before
    return seeder.chosen_rows().tolist()


@pytest.mark.parametrize("reduction", [Reduction.SQUARES, Reduction.ABSOLUTE])
@pytest.mark.parametrize(
    ("rows", "n_trials"),
    [
        (blobs(1101, 3, 5, np.float16), 3),
        (blobs(530, 37, 5) + np.float32(1e6), 5),
        (blobs(700, 16, 5, np.float64) * 1e90, 13),
        (blobs(300, 2, 5) * np.float32([1e-30, 0]) + np.float32([0, 1]), 2),
    ],
    ids=["float16", "offset", "huge", "tiny"],
)
def test_seeding_matches_float64_in_every_order_and_chunking(make_cuda, reduction, rows, n_trials):
    first_rows, draws = [0, len(rows) - 1], np.random.default_rng(0).random((2, 4, n_trials))
    expected = [greedy_seeds(rows, reduction, *run) for run in zip(first_rows, draws, strict=True)]
    for order, budget in zip(Order, [None, 1, None], strict=True):
        assert seed(make_cuda(order, budget), rows, reduction, first_rows, draws) == expected


def test_seeding_with_blocks_of_several_tiles(make_cuda, monkeypatch):
    monkeypatch.setattr("gpu_kernels.interface.kmeans._MAX_SEEDING_BLOCKS", 3)
    rows, draws = blobs(1900, 4, 5), np.random.default_rng(0).random((1, 6, 3))
    expected = [greedy_seeds(rows, Reduction.SQUARES, 7, draws[0])]
    assert seed(make_cuda(memory_budget=1), rows, Reduction.SQUARES, [7], draws) == expected


@pytest.mark.parametrize("draw", [0, math.nextafter(1, 0)])
def test_seeding_repeats_a_row_only_when_none_is_left(make_cuda, draw):
    rows = np.zeros((900, 2), np.float32)
    rows[300], rows[601] = 0.1, 0.7
    [chosen] = seed(make_cuda(), rows, Reduction.SQUARES, [5], np.full((1, 3, 2), draw, np.float64))
    assert sorted(chosen[:3]) == [5, 300, 601]
    assert 0 <= chosen[3] < len(rows)


@pytest.mark.large
@pytest.mark.parametrize(
    ("n", "d", "k", "rule"),
    [
        (3_000_017, 8, 16, MEAN),
        (200_003, 128, 1021, MEAN),
        (20_011, 768, 4093, MEAN),
        (100_003, 70, 300, DIRECTION),
        (500_009, 9, 7, MEDIAN),
    ],
)
def test_large_steps(make_cuda, n, d, k, rule):
    backends = make_cuda(), make_cuda(memory_budget=n * d * 2)
    rows = blobs(n, d, k, spread=0.7)
    starts = [rows[:k].astype(np.float64)]
    lloyd, streamed = (backend.load(rows).lloyd(rule, starts) for backend in backends)
    general = start_lloyd(backends[0].load(rows), rule, starts, Route.GENERAL)
    assert outcome(lloyd, [0], 5) == outcome(streamed, [0], 5) == outcome(general, [0], 5)
    targets = unit(lloyd.centers(0)) if rule is DIRECTION else lloyd.centers(0)
    sample = slice(None, None, n // 1000)
    nearest = all_costs(rows[sample], targets, rule.reduction).argmin(axis=1)
    np.testing.assert_array_equal(labels_of(lloyd)[sample], nearest)


@pytest.mark.large
def test_large_seeding(make_cuda):
    backends = make_cuda(), make_cuda(memory_budget=1 << 24)
    rows, draws = blobs(3_000_017, 5, 9, np.float64), np.random.default_rng(0).random((1, 5, 4))
    expected = [greedy_seeds(rows, Reduction.SQUARES, 0, draws[0])]
    assert [seed(backend, rows, Reduction.SQUARES, [0], draws) for backend in backends] == [
        expected,
        expected,
    ]


@pytest.mark.large
@pytest.mark.parametrize("route", [Route.FUSED, Route.TENSOR], ids=str)
def test_offsets_past_two_to_the_31(make_cuda, start, route):
    make_cuda()  # Skips before the rows are made.
    n, d = (1 << 25) + 1001, 64
    rows = np.ones((n, d), np.float16)
    rows[-1000:] = 3
    lloyd = start(rows, [np.repeat([[0], [5]], d, axis=1)], route)
    lloyd.assign([0])
    lloyd.update([0])
    assert lloyd.sizes(0).tolist() == [n - 1000, 1000]
    assert lloyd.centers(0)[:, -1].tolist() == [1, 3]
    assert lloyd.objective(0) == 0
