"""Indices past 2³¹. Each case takes up to 20 GB, so they run only when named: `pytest tests/large`."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from gpu_kernels import DistancesOptions, KMeansOptions, Matrix, distances, kmeans, open_cpu
from gpu_kernels.backends.cuda import find_devices, open_cuda

LAST = 50


@pytest.fixture(params=["cpu", "cuda", "cuda-capped"])
def backend(request):
    if request.param == "cpu":
        return open_cpu()
    if not find_devices().devices:
        pytest.skip("there is no GPU")
    return open_cuda(memory_limit=1 << 30 if request.param == "cuda-capped" else None)


@pytest.mark.parametrize(("n", "d"), [(46_341, 3), (46_342, 32), (65_537, 3), (65_537, 32)])
def test_the_last_condensed_distances_are_right(backend, n, d):
    rows = np.random.default_rng(n).normal(size=(n, d)).astype(np.float32)
    expected = pdist(rows[-LAST:].astype(np.float64))
    np.testing.assert_allclose(
        distances(Matrix(rows, backend), DistancesOptions())[-len(expected) :], expected, 1e-5
    )


@pytest.mark.parametrize("d", [64, 768])
def test_kmeans_reaches_the_last_of_over_two_billion_values(backend, d):
    n = 2**31 // d + 10 * LAST
    band = np.random.default_rng(d).normal(size=(4099, d)).astype(np.float16)
    rows = np.resize(band, (n, d))
    rows[-LAST:] += 20
    fit = kmeans(Matrix(rows, backend), KMeansOptions(2, init=rows[[0, -1]], max_iter=2))
    assert fit.sizes.tolist() == [n - LAST, LAST]
    assert fit.labels[-LAST:].all()
    np.testing.assert_allclose(fit.model.centers[1], rows[-LAST:].mean(axis=0, dtype=np.float64), 1e-5)
