"""Rows on the device: their summary, chunks and residency."""

import numpy as np
import pytest

from tests.emulator import Order


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (1001, 3), (530, 300)])
def test_summary_is_exact_in_every_order_and_chunking(make_cuda, dtype, shape):
    rows = (np.random.default_rng(0).normal(size=shape) + 100).astype(dtype)
    rows[:, 0] = 0.1
    wide = rows.astype(np.float64)
    summary = make_cuda().load(rows).summary

    np.testing.assert_array_equal(summary.low, wide.min(axis=0))
    np.testing.assert_array_equal(summary.high, wide.max(axis=0))
    np.testing.assert_array_equal(summary.smallest, np.abs(wide).min(axis=0))
    np.testing.assert_allclose(summary.mean, wide.mean(axis=0), rtol=1e-13)
    np.testing.assert_allclose(summary.variance[1:], wide.var(axis=0)[1:], rtol=1e-12)
    assert summary.variance[0] == 0
    for order in Order:
        np.testing.assert_array_equal(make_cuda(order, memory_budget=1).load(rows).summary, summary)


def test_summary_sees_denormals_zeros_and_non_finite_values(make_cuda):
    rows = np.array([[-1e-42, 0, 1, 1], [1, 0, np.nan, np.inf]], np.float32)
    summary = make_cuda().load(rows).summary
    assert summary.smallest[:2].tolist() == [-float(rows[0, 0]), np.inf]
    assert np.isfinite(summary.mean).tolist() == [True, True, False, False]


def test_streamed_chunks_hold_whole_blocks_and_all_the_rows(make_cuda):
    rows = np.arange(3000.0).reshape(1000, 3)
    backend = make_cuda(memory_budget=10_000)
    points = backend.load(rows)
    chunks = [(chunk.start, backend.gpu.download(chunk.rows)) for chunk in points.chunks(64)]

    assert len(chunks) > 1
    assert all(start % 64 == 0 for start, _ in chunks)
    np.testing.assert_array_equal(np.concatenate([values for _, values in chunks]), rows)
    assert points.nbytes == 0


def test_chunks_stay_long_when_a_job_has_spent_the_budget(make_cuda):
    backend = make_cuda(memory_budget=1 << 20)
    state = backend.gpu.empty(2 << 20, np.uint8)
    chunk = next(backend.load(np.ones((10_000, 1))).chunks(64))
    assert state.nbytes / 200 < chunk.rows.nbytes < state.nbytes / 100


def test_the_stalest_table_gives_way_and_can_return(make_cuda):
    rows = np.ones((1000, 1))
    backend = make_cuda(memory_budget=3 * rows.nbytes)
    tables = first, second, third = [backend.load(rows * scale) for scale in (1, 2, 3)]
    for points in (first, second, first, third):
        points.resident()
    assert [points.nbytes for points in tables] == [rows.nbytes, 0, rows.nbytes]

    assert backend.load(np.ones((10_000, 1))).resident() is None
    assert first.nbytes == third.nbytes == rows.nbytes, "nothing is dropped for a table that cannot fit"
    np.testing.assert_array_equal(backend.gpu.download(second.resident()), rows * 2)


def test_memory_is_released_with_the_table(make_cuda):
    backend = make_cuda()
    points = backend.load(np.ones((100, 2)))
    points.resident()
    assert backend.gpu.bytes_in_use == points.nbytes == 1600
    del points
    assert backend.gpu.bytes_in_use == 0
