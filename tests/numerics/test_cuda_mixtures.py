"""The CUDA EM pass against float64 formulas. test_gmm.py has the fits common to all backends."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from gpu_kernels import GmmOptions, Matrix, gmm
from gpu_kernels.backends.cuda.mixtures import em
from gpu_kernels.interface.mixtures import Gaussians
from tests.emulator import HOPPER, PASCAL, TURING, Order

# Widths on both sides of a group and of a piece, few and many patches, and workspaces of both kinds.
SHAPES = [
    (1, 1, 1),
    (300, 3, 2),
    (257, 8, 5),
    (390, 16, 9),
    (200, 21, 3),
    (150, 47, 2),
    (140, 130, 2),
    (270, 4, 70),
]


def overlapping_mixture(n, d, k, dtype, *, diagonal, offset=0.0):
    rng = np.random.default_rng(0)
    means = offset + rng.normal(size=(k, d)) * 2 / np.sqrt(d)
    rows = (means[rng.integers(k, size=n)] + rng.normal(size=(n, d))).astype(dtype)
    whiteners = rng.uniform(0.9, 1.1, (k, d))
    if not diagonal:
        whiteners = whiteners[:, None] * np.eye(d) + np.tril(rng.normal(size=(k, d, d)), -1) / d
    return rows, Gaussians(rng.normal(size=k) - 50, means, whiteners)


def expected_posteriors(rows, gaussians):
    gaps = rows.astype(np.float64)[:, None] - gaussians.means
    whiten = "kj,nkj->nkj" if gaussians.whiteners.ndim == 2 else "kij,nkj->nki"
    scores = gaussians.log_scales - (np.einsum(whiten, gaussians.whiteners, gaps) ** 2).sum(axis=2) / 2
    totals = logsumexp(scores, axis=1, keepdims=True)
    return totals.sum(), np.exp(scores - totals)


def assert_moments_match(found, rows, gaussians, origins, tolerance, *, hard=False):
    log_likelihood, weights = expected_posteriors(rows, gaussians)
    if hard:
        weights = np.eye(len(origins))[weights.argmax(axis=1)]
    gaps = rows.astype(np.float64)[:, None] - origins
    square = "nk,nki,nki->ki" if gaussians.whiteners.ndim == 2 else "nk,nki,nkj->kij"
    expected = (
        weights.sum(axis=0),
        np.einsum("nk,nki->ki", weights, gaps),
        np.einsum(square, weights, gaps, gaps),
    )
    assert found.log_likelihood == pytest.approx(log_likelihood, rel=tolerance)
    for sums, expected_sums in zip(found[1:], expected, strict=True):
        np.testing.assert_allclose(sums, expected_sums, rtol=0, atol=tolerance * np.abs(expected_sums).max())


def assert_identical(found, expected):
    for part, expected_part in zip(found, expected, strict=True):
        np.testing.assert_array_equal(part, expected_part)


def working_types(backend):
    return {variant.template_arguments[0] for variant in backend.gpu.launched if variant.name == "em_pass"}


@pytest.mark.parametrize("diagonal", [False, True], ids=["full", "diagonal"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_pass_is_exact_in_every_order_and_chunking(make_cuda, shape, dtype, diagonal):
    rows, gaussians = overlapping_mixture(*shape, dtype, diagonal=diagonal)
    origins, tolerance = gaussians.means + 0.3, 1e-12 if dtype == np.float64 else 1e-5
    backend = make_cuda()
    stepper = backend.load(rows).em()
    moments, posteriors = (
        stepper.moments(gaussians, origins),
        stepper.posteriors(gaussians, probabilities=True),
    )

    assert working_types(backend) == {"double" if dtype == np.float64 else "float"}
    assert_moments_match(moments, rows, gaussians, origins, tolerance)
    if not diagonal:
        np.testing.assert_array_equal(moments.second, moments.second.swapaxes(1, 2))
    probabilities = expected_posteriors(rows, gaussians)[1]
    assert posteriors.log_likelihood == moments.log_likelihood
    assert posteriors.probabilities.dtype == np.promote_types(dtype, np.float32)
    np.testing.assert_allclose(posteriors.probabilities, probabilities, rtol=0, atol=3 * tolerance)
    np.testing.assert_array_equal(posteriors.labels, probabilities.argmax(axis=1))
    for order, budget, hardware in zip(Order, [None, 1, 60_000], [HOPPER, PASCAL, TURING], strict=True):
        again = make_cuda(order, budget, hardware).load(rows).em()
        assert_identical(again.moments(gaussians, origins), moments)
        assert_identical(again.posteriors(gaussians, probabilities=True), posteriors)


@pytest.mark.parametrize("order", Order)
@pytest.mark.parametrize("diagonal", [False, True], ids=["full", "diagonal"])
@pytest.mark.parametrize(("d", "k"), [(5, 3), (33, 35)], ids=["short tiles", "tall tiles"])
def test_blocks_of_several_tiles(make_cuda, monkeypatch, d, k, diagonal, order):
    monkeypatch.setattr(em, "_BLOCKS_WANTED", {4: 2})  # Gives a small table the blocks of a large one.
    monkeypatch.setattr(em, "_TALL_TILE", 384)
    rows, gaussians = overlapping_mixture(1100, d, k, np.float32, diagonal=diagonal)
    stepper = make_cuda(order).load(rows).em()

    assert_moments_match(stepper.moments(gaussians, gaussians.means), rows, gaussians, gaussians.means, 1e-5)
    probabilities = stepper.posteriors(gaussians, probabilities=True).probabilities
    np.testing.assert_allclose(probabilities, expected_posteriors(rows, gaussians)[1], rtol=0, atol=3e-5)


@pytest.mark.parametrize("diagonal", [False, True], ids=["full", "diagonal"])
@pytest.mark.parametrize("hard", [False, True], ids=["soft", "hard"])
def test_an_offset_costs_float32_no_digits(make_cuda, diagonal, hard):
    rows, gaussians = overlapping_mixture(500, 6, 4, np.float32, diagonal=diagonal, offset=1e6)
    backend = make_cuda()
    moments = backend.load(rows).em().moments(gaussians, gaussians.means, hard=hard)
    assert working_types(backend) == {"float"}
    assert_moments_match(moments, rows, gaussians, gaussians.means, 1e-5, hard=hard)


@pytest.mark.parametrize("diagonal", [False, True], ids=["full", "diagonal"])
@pytest.mark.parametrize(("distance", "working_type"), [(1e9, "float"), (1e90, "double")])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_distant_component_gets_nothing(make_cuda, dtype, distance, working_type, diagonal):
    rows, gaussians = overlapping_mixture(200, 3, 3, dtype, diagonal=diagonal)
    gaussians.means[1] = distance
    backend = make_cuda()
    stepper = backend.load(rows).em()
    moments = stepper.moments(gaussians, gaussians.means)

    assert working_types(backend) == {working_type}
    assert moments.mass[1] == 0
    assert_moments_match(moments, rows, gaussians, gaussians.means, 1e-5)
    assert stepper.posteriors(gaussians, probabilities=True).probabilities.dtype == np.float32


def test_a_column_too_small_to_square_in_float32_keeps_its_variance(make_cuda):
    rows = (np.random.default_rng(1).normal(size=(100, 2)) * [1, 1e-25]).astype(np.float32)
    origins = np.zeros((1, 2))
    moments = make_cuda().load(rows).em().moments(Gaussians(np.zeros(1), origins, np.ones((1, 2))), origins)
    np.testing.assert_allclose(moments.second[0], (rows.astype(np.float64) ** 2).sum(axis=0), rtol=1e-5)


@pytest.mark.parametrize("init", ["kmeans", "sample"])
def test_dependent_float32_columns_fit_as_float64_ones_do(make_cuda, init):
    rng = np.random.default_rng(2)
    rows = np.column_stack([rng.normal(size=500), np.eye(6)[rng.integers(6, size=500)] * 0.7]).astype(
        np.float32
    )
    options = GmmOptions(1, init=init, n_init=1)
    narrow, wide = (
        gmm(Matrix(rows.astype(dtype), make_cuda()), options) for dtype in (np.float32, np.float64)
    )
    assert (narrow.n_iter, narrow.collapsed) == (wide.n_iter, [0])
    assert narrow.log_likelihood == pytest.approx(wide.log_likelihood, rel=1e-9)


def test_independent_float32_columns_stay_in_float32(make_cuda):
    rows, _ = overlapping_mixture(400, 5, 3, np.float32, diagonal=False)
    rows[:, 0] = 7
    backend = make_cuda()
    gmm(Matrix(rows, backend), GmmOptions(3, n_init=1))
    assert working_types(backend) == {"float"}


def test_ties_go_to_the_lowest_component(make_cuda):
    rows, gaussians = overlapping_mixture(150, 5, 1, np.float32, diagonal=False)
    copies = Gaussians(*(np.repeat(part, 7, axis=0) for part in vars(gaussians).values()))
    stepper = make_cuda().load(rows).em()
    assert (stepper.posteriors(copies).labels == 0).all()
    later = replace(copies, log_scales=np.array([0.0, 0, 1, 1, 1, 0, 1]))
    assert stepper.moments(later, later.means, hard=True).mass.tolist() == [0, 0, 150, 0, 0, 0, 0]


@pytest.mark.parametrize("memory_budget", [None, 1])
def test_a_step_reads_back_once(make_cuda, memory_budget):
    rows, gaussians = overlapping_mixture(600, 4, 3, np.float64, diagonal=False)
    backend = make_cuda(memory_budget=memory_budget)
    backend.load(rows).em().moments(gaussians, gaussians.means)
    assert backend.gpu.n_downloads == 1


@pytest.mark.large
@pytest.mark.parametrize("shape", [(300_007, 16, 9), (3_500_001, 2, 3), (110_003, 61, 4)], ids=str)
def test_a_pass_over_many_blocks(make_cuda, shape):
    rows, gaussians = overlapping_mixture(*shape, np.float32, diagonal=False)
    moments = make_cuda().load(rows).em().moments(gaussians, gaussians.means + 0.3)
    assert_moments_match(moments, rows, gaussians, gaussians.means + 0.3, 1e-5)
    streamed = make_cuda(memory_budget=rows.nbytes).load(rows).em()
    assert_identical(streamed.moments(gaussians, gaussians.means + 0.3), moments)
