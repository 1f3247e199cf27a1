"""What is particular to the CPU backend: its bounds, threads, vector widths and index arithmetic."""

import os
import platform
import subprocess
import sys
import threading
import tracemalloc
import weakref
from functools import partial

import numba
import numpy as np
import pytest
import scipy.linalg  # noqa: F401  Its own BLAS must be loaded before it can be limited.
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from gpu_kernels import (
    DistancesOptions,
    GmmOptions,
    KMeansOptions,
    Matrix,
    Metric,
    distances,
    gmm,
    kmeans,
    open_cpu,
)
from gpu_kernels.backends.cpu import elementary, simd
from gpu_kernels.backends.cpu.kmeans import lloyd, search
from gpu_kernels.backends.cpu.mixtures import expectation
from gpu_kernels.backends.cpu.pairs import condensed_index
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.compile_cache import cache_dir
from gpu_kernels.interface.kmeans import CenterRule
from gpu_kernels.interface.mixtures import Gaussians
from tests.numerics.reference import assert_nearest, blobs


def awkward_rows(seed):
    """Plain, on a grid (many ties), far from the origin, or in two far groups."""
    rng = np.random.default_rng(seed)
    rows = blobs(int(rng.integers(500, 4000)), int(rng.integers(1, 24)), 10, seed)
    sides = rng.choice([-1e7, 1e7], (len(rows), 1))
    return [rows, (rows * 8).round(), rows + 1e9, rows + sides][seed % 4]


@pytest.mark.parametrize("bounds_bytes", [1 << 30, 1])
@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock"])
@pytest.mark.parametrize("seed", range(12))
def test_elkan_bounds_change_no_answer(monkeypatch, seed, metric, bounds_bytes):
    monkeypatch.setattr(search, "most_bounds_bytes", lambda row_bytes: max(bounds_bytes, row_bytes // 100))
    rows, fits = awkward_rows(seed), []
    for use_bounds in (False, True):
        monkeypatch.setattr(lloyd, "bounds_pay", lambda *_, answer=use_bounds: answer)
        options = KMeansOptions(3 + 3 * seed, metric, "uniform", n_init=1, max_iter=40, tol=0)
        fits.append(kmeans(Matrix(rows, open_cpu()), options))
    assert fits[0].model.centers.tobytes() == fits[1].model.centers.tobytes()
    np.testing.assert_array_equal(fits[0].labels, fits[1].labels)
    assert_nearest(rows, fits[1])


def test_elkan_bounds_rule_out_most_centres(monkeypatch):
    made, initial_bounds = [], search.initial_bounds
    monkeypatch.setattr(
        search, "initial_bounds", lambda *shape: made.append(initial_bounds(*shape)) or made[-1]
    )
    kmeans(Matrix(blobs(20_000, 16, 64), open_cpu()), KMeansOptions(64, refine=False))
    assert (made[-1].values > 0).mean() > 0.8


@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock", "cosine"])
@pytest.mark.parametrize(("k", "dtype"), [(1, "float64"), (2, "float16"), (3, "float32"), (7, "float64")])
def test_direct_passes_change_no_answer(monkeypatch, metric, k, dtype):
    rows, fits = np.random.default_rng(k).integers(1, 4, (700, 131)).astype(dtype), []
    for n_direct in (0, 2, 100):
        monkeypatch.setattr(lloyd, "tiles_pay", lambda d, k, n_passes, until=n_direct: n_passes >= until)
        fit = kmeans(Matrix(rows, open_cpu()), KMeansOptions(k, metric, "sample", n_init=2, max_iter=8))
        fits.append([fit.labels, fit.model.centers, fit.objective])
    np.testing.assert_equal(fits[1:], [fits[0]] * 2)


@pytest.mark.parametrize("rule", CenterRule)
@pytest.mark.parametrize("k", [4, 41])  # The second has bounds.
def test_a_run_is_the_same_alone_and_in_a_batch(rule, k):
    rows = blobs(9_001, 21, k, spread=1)
    points = Matrix(rows, open_cpu(3)).points()
    starts = list(rows[: 3 * k].reshape(3, k, -1))
    starts[1] = np.vstack([starts[1][1:], np.full(21, 1e90)])  # Too far for the screen, until it is replaced.

    def finish(starts, run):
        stepper, runs = points.lloyd(rule, starts), list(range(len(starts)))
        stepper.assign(runs)
        for each in runs:
            stepper.replace_centers(each, np.minimum(starts[each], rows.max(axis=0)))
        steps = []
        for _ in range(9):
            steps.append(stepper.assign(runs)[runs.index(run)])
            runs = [each for each in runs if each == run or len(steps) < 6]
            stepper.update([each for each in runs if stepper.sizes(each).all()])
        return steps, stepper.centers(run), stepper.labels(run, np.arange(k))

    for run, start in enumerate(starts):
        np.testing.assert_equal(finish(starts, run), finish([start], 0))


def test_restarts_hold_one_copy_of_the_rows_at_a_time():
    data = Matrix(blobs(20_000, 100, 5, dtype="float32"), open_cpu(2))
    options = KMeansOptions(20, n_init=3, max_iter=6)
    kmeans(data, options)  # Compiling takes memory too.
    tracemalloc.start()
    kmeans(data, options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 1 < peak / data.rows.nbytes < 1.5


def test_medians_of_zeros_and_ones_match_the_general_ones():
    rows = np.random.default_rng(0).integers(0, 2, (120, 9)).astype(float)
    binary, doubled = (
        kmeans(Matrix(scale * rows, open_cpu()), KMeansOptions(14, "cityblock")) for scale in (1, 2)
    )
    assert set(binary.model.centers.ravel()) == {0, 0.5, 1}
    np.testing.assert_array_equal(2 * binary.model.centers, doubled.model.centers)


@pytest.mark.parametrize(("gap", "form"), [(0, expectation.SHARED), (1e9, expectation.TRIANGULAR)])
def test_tied_components_share_their_whitening_only_while_it_keeps_its_digits(gap, form):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1500, 13)) + gap * (np.arange(1500) % 2)[:, None]
    whitener = np.tril(rng.uniform(0.1, 0.3, (13, 13)))
    gaussians = Gaussians(np.zeros(4), rows[:4], np.array([whitener] * 4))
    assert expectation.as_mixture(gaussians, keeps_ties=False).form == form
    shares = softmax(-(((rows[:, None] - rows[:4]) @ whitener.T) ** 2).sum(axis=2) / 2, axis=1)
    moments = Matrix(rows, open_cpu()).points().em().moments(gaussians, rows[:4])
    np.testing.assert_allclose(moments.mass, shares.sum(axis=0), rtol=1e-12)


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize(("n_items", "item_ns"), [(0, 1), (1, 1e9), (1000, 1), (1000, 1e4), (37, 1e9)])
def test_threads_do_every_item_once(count, n_items, item_ns):
    done = []
    Threads(count).run(lambda start, stop: done.extend(range(start, stop)), n_items, item_ns)
    assert sorted(done) == list(range(n_items))


def test_helpers_end_with_their_backend():
    threads, before = Threads(3), set(threading.enumerate())
    threads.run(lambda start, stop: None, 100, 1e6)
    helpers = set(threading.enumerate()) - before
    del threads
    for helper in helpers:
        helper.join(30)
    assert [helper.is_alive() for helper in helpers] == [False, False]


def test_the_thread_count_changes_no_bit():
    rows = np.random.default_rng(0).random((100_000, 8))
    answers = set()
    for threads in (1, 2, 7):
        data = Matrix(rows, open_cpu(threads))
        fit = kmeans(data, KMeansOptions(256, max_iter=15))
        mixture = gmm(data, GmmOptions(5, init="sample", max_iter=3))
        answers.add((fit.labels.tobytes(), fit.model.centers.tobytes(), mixture.model.covariances.tobytes()))
    assert len(answers) == 1


@pytest.mark.parametrize("n", [46_341, 46_342, 65_537, 200_000])
def test_condensed_indices_pass_2_to_the_31(n):
    count = n * (n - 1) // 2
    pairs = [(0, 1), (1, 2), (n - 3, n - 1), (n - 2, n - 1)]
    assert [condensed_index(n, *pair) for pair in pairs] == [0, n - 1, count - 2, count - 1]


def test_rows_past_2_to_the_31_cells_are_read():
    rows = np.zeros((2**21 + 3, 1024), np.float16)  # Untouched pages take no memory.
    rows[-1, -1] = 7
    summary = Matrix(rows, open_cpu()).points().summary
    assert (summary.high[-1], summary.high[:-1].max()) == (7, 0)


def test_every_float16_is_read_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = halves[np.isfinite(halves)]
    np.testing.assert_array_equal(Matrix(finite[None], open_cpu()).points().summary.high, finite)


@pytest.mark.parametrize(
    ("name", "values"), [("exp", np.linspace(-699, 699, 4096)), ("log", np.geomspace(1e-300, 1e300, 4096))]
)
def test_elementary_functions_match_numpy(name, values):
    function, found = getattr(elementary, name), np.empty_like(values)

    @numba.njit
    def apply(values, found):
        for start in range(0, len(values), 8):
            simd.store(found, start, function(simd.load(values, start, 8)))

    apply(values, found)
    np.testing.assert_allclose(found, getattr(np, name)(values), rtol=1e-15)


def test_an_error_on_any_thread_reaches_the_caller():
    def task(start, stop):
        if start <= 70 < stop:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        Threads(4).run(task, 100, item_ns=1e6)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(
    ("name", "features", "register_bytes"), [("haswell", "+avx,+avx2,+fma", 32), ("x86-64", "+sse2", 16)]
)
def test_narrower_vectors_pass_the_self_test_within_bounds(name, features, register_bytes):
    if register_bytes > simd.REGISTER_BYTES:
        pytest.skip("this processor cannot run that code")
    program = (
        "from gpu_kernels import open_cpu, selftest; from gpu_kernels.backends.cpu import simd;"
        "selftest.self_test(open_cpu()); print(simd.REGISTER_BYTES)"
    )
    environment = os.environ | {
        "NUMBA_CPU_NAME": name,
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_BOUNDSCHECK": "1",
        "XDG_CACHE_HOME": str(cache_dir("checked")),  # Numba's cache ignores that setting.
    }
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == str(register_bytes), done.stderr


def test_the_threads_of_blas_change_no_bit():
    rows, answers = blobs(900, 300, 2), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            data = Matrix(rows, open_cpu())
            fit = gmm(data, GmmOptions(2, n_init=1, max_iter=2))
            answers.append(
                [fit.model.gaussians().whiteners, distances(data, DistancesOptions(Metric("mahalanobis")))]
            )
    np.testing.assert_equal(*answers)


def test_a_helper_that_never_started_holds_no_array():
    threads, release, array = Threads(2), threading.Event(), np.zeros(4)
    threads._request(release.wait, 1)
    threads.run(partial(lambda array, start, stop: array[start:stop].fill(1), array), 4, 1e9)
    reference = weakref.ref(array)
    del array
    is_freed = reference() is None
    release.set()
    assert is_freed
