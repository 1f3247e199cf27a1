"""The estimates of k-means, mixtures, k-medoids, LVQ and sweeps, against those jobs run in process."""

import numpy as np
import pytest

from gpu_kernels import GmmOptions, Metric
from gpu_kernels.algorithms.driver import Shape
from gpu_kernels.algorithms.silhouette import silhouette_score_cost
from tests.service.test_pairwise_job_costs import (
    ALLOWANCE,
    CLASSES,
    FILE_HEADERS,
    THREADS,
    UNCOUNTED,
    admitted,
    peak_and_disk,
)

pytestmark = pytest.mark.slow

QUICK = {"n_init": 2, "max_iter": 6}
ZSCORE = {"standardize": "zscore"}
PREDICT = {"then": {"algorithm": "predict"}}

JOBS = [
    ((1_000_000, 2), "float32", "kmeans", {"k": 3}),
    ((600_000, 8), "float64", "kmeans", {"k": 5, **ZSCORE}),
    ((100_000, 128), "float16", "kmeans", {"k": 6}),
    ((30_000, 256), "float32", "kmeans", {"k": 80, "refine": False, **QUICK}),
    ((30_000, 256), "float32", "kmeans", {"k": 8, "metric": "cosine"}),
    ((200_000, 4), "float32", "kmeans", {"k": 400, "init": "sample", "refine": False, **QUICK}),
    ((300, 20_000), "float32", "kmeans", {"k": 40, "refine": False, **QUICK}),
    ((300, 20_000), "float64", "kmeans", {"k": 2, **ZSCORE}),
    ((200_000, 30), "float32", "kmeans", {"k": 2, "metric": "cityblock", **QUICK}),
    ((200_000, 30), "float32", "kmeans", {"k": 3, "transpose": True}),
    ((60_000, 200), "float32", "kmeans", {"k": 3, **PREDICT}),
    ((60_000, 200), "float16", "kmeans", {"k": 9, **PREDICT}),
    ((4_000, 160), "float32", "kmeans", {"k": [2, 3, 4, 5], "refine": False, **QUICK}),
    ((400_000, 4), "float32", "kmeans", {"k": [2, 3], "refine": False, **QUICK}),
    ((3_000, 192), "float32", "gmm", {"k": 24, "max_iter": 2}),
    ((1_000, 400), "float64", "gmm", {"k": 6, "covariance": "tied", **QUICK}),
    ((500_000, 3), "float64", "gmm", {"k": 3, "max_iter": 2, **ZSCORE}),
    ((40_000, 200), "float16", "gmm", {"k": 10, "covariance": "diag", "max_iter": 2}),
    ((40_000, 200), "float32", "gmm", {"k": 3, "covariance": "spherical", "init": "sample", **QUICK}),
    ((200, 10_000), "float32", "gmm", {"k": 5, "covariance": "diag", **QUICK}),
    ((200_000, 2), "float32", "gmm", {"k": 40, "init": "sample", "max_iter": 1, "probabilities": True}),
    ((1_000, 300), "float32", "gmm", {"k": 20, "max_iter": 1, **PREDICT}),
    ((3_000, 64), "float32", "kmedoids", {"k": 5, "n_init": 1}),
    ((2_000, 4), "float64", "kmedoids", {"k": 300, "n_init": 1, **ZSCORE}),
    ((8_000, 3), "float16", "kmedoids", {"k": 3, "n_init": 1}),
    ((200, 20_000), "float32", "kmedoids", {"k": 3, "n_init": 1}),
    ((800, 3_000), "float32", "kmedoids", {"k": 3, "n_init": 1, "metric": "seuclidean"}),
    ((800, 3_000), "float32", "kmedoids", {"k": 3, "n_init": 1, "metric": "cosine", **PREDICT}),
    ((2_000, 20), "float64", "kmedoids", {"k": 3, "n_init": 1, "metric": "gower"}),
    ((500_000, 4), "float32", "lvq", {"epochs": 1, **CLASSES}),
    ((40_000, 200), "float32", "lvq", {"k": 20, "epochs": 1, **CLASSES, **ZSCORE}),
    ((300, 20_000), "float64", "lvq", {"k": 40, "epochs": 1, "learning_rate": 0.01, **CLASSES}),
]


def name(value):
    return "-".join(f"{key}={part}" for key, part in value.items()) if isinstance(value, dict) else str(value)


@pytest.fixture(autouse=True)
def known_cores(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(THREADS))


@pytest.mark.parametrize(("shape", "dtype", "algorithm", "fields"), JOBS, ids=name)
def test_the_estimate_lies_between_the_peak_and_twice_it(tmp_path, shape, dtype, algorithm, fields):
    job = admitted(tmp_path, shape, dtype, algorithm, **fields)
    peak, disk = peak_and_disk(tmp_path, job)
    assert peak - UNCOUNTED <= job.estimate["memory_bytes"] <= 2 * peak + ALLOWANCE
    assert disk - FILE_HEADERS <= job.estimate["disk_bytes"]


def test_a_sweep_of_a_small_table_is_estimated_at_well_under_a_second(tmp_path):
    job = admitted(tmp_path, (150, 4), "float64", "kmeans", k=list(range(2, 21)))
    assert job.plan.spec.cost(job.selection, job.plan.sources).seconds < 0.6


def test_a_wide_mixture_that_needs_1_2_gib_is_estimated_within_twice_that():
    assert 1.2 <= GmmOptions(32).cost(Shape(5_000, 768, np.dtype("float32"))).memory / 2**30 <= 2.4


def test_scoring_an_unknown_number_of_clusters_does_not_assume_one_for_each_row():
    assert silhouette_score_cost(Shape(100_000, 5, np.dtype("float64")), Metric(), None).seconds < 0.1


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_a_mixtures_restarts_fall_gradually(covariance):
    counts = np.array([GmmOptions(3, covariance).n_runs(n_rows, 4) for n_rows in range(100, 20_000, 50)])
    assert (counts[0], counts[-1]) == (10, 1)
    assert set(np.diff(counts)) == {0, -1}
