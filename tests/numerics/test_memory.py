"""Peak memory on shapes and metrics where something other than the rows' copies could dominate."""

import tracemalloc

import numpy as np
import pytest

from gpu_kernels import (
    EvaluateOptions,
    GmmOptions,
    KMedoidsOptions,
    KnnOptions,
    LinkageOptions,
    LvqOptions,
    Matrix,
    Metric,
    SilhouetteScoreOptions,
    SvmOptions,
    cophenetic,
    evaluate,
    gmm,
    kmedoids,
    linkage,
    lvq,
    open_cpu,
    predict_knn,
    silhouette_score,
    svm,
)
from gpu_kernels.algorithms.cophenetic import cophenetic_cost
from gpu_kernels.algorithms.driver import Shape
from gpu_kernels.algorithms.pair_costs import points_cost
from tests.numerics.reference import blobs

SCALED = Metric("seuclidean")


def halves(data):
    return np.arange(data.n_rows) % 2


def narrow(n, d):
    return Shape(n, d, np.dtype(np.float32))


def with_options(driver, options_for):
    return lambda data: driver(
        data, options_for(data.n_rows)
    ), lambda n, d: options_for(n).cost(narrow(n, d)).memory


RUNS_AND_ESTIMATES = {
    "single": with_options(linkage, lambda n: LinkageOptions("single", SCALED)),
    "ward": with_options(linkage, lambda n: LinkageOptions("ward", SCALED)),
    "cophenetic": (
        lambda data: cophenetic(
            data, SCALED, linkage(Matrix(data.rows[:, :1], data.backend), LinkageOptions("ward", SCALED))
        ),
        lambda n, d: (points_cost(shape := narrow(n, d), SCALED) + cophenetic_cost(shape, SCALED)).memory,
    ),
    "kmedoids": (
        lambda data: kmedoids(data, KMedoidsOptions(2, SCALED, n_init=1)),
        lambda n, d: KMedoidsOptions(2, SCALED, n_init=1).cost(Shape(n, d, np.dtype(np.float32))).memory,
    ),
    "evaluate": with_options(evaluate, lambda n: EvaluateOptions(np.arange(n) % (n - 1), metric=SCALED)),
    "lvq": (
        lambda data: lvq(data, LvqOptions(halves(data), epochs=1)),
        lambda n, d: LvqOptions(np.arange(n) % 2, epochs=1).cost(Shape(n, d, np.dtype(np.float32))).memory,
    ),
    "svm": with_options(svm, lambda n: SvmOptions(np.arange(n) % 2)),
}


def peak_bytes(run, rows):
    run(Matrix(rows[:9, :70], open_cpu(2)))  # Compiling is not the job's memory.
    tracemalloc.start()
    try:
        run(Matrix(rows, open_cpu(2)))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", RUNS_AND_ESTIMATES)
@pytest.mark.parametrize("shape", [(3, 50_000), (300, 3_000)])
def test_the_estimate_covers_wide_rows(name, shape):
    run, estimate = RUNS_AND_ESTIMATES[name]
    assert peak_bytes(run, blobs(*shape, 2, dtype="float32")) <= estimate(*shape)


def test_a_sampled_silhouette_copies_only_its_sample():
    rows = blobs(200_000, 30, 2, dtype="float32")
    assert (
        peak_bytes(lambda data: silhouette_score(data, SilhouetteScoreOptions(halves(data), SCALED)), rows)
        < rows.nbytes / 2
    )


def test_a_diagonal_mixture_keeps_no_batch_of_wide_rows():
    rows, options = blobs(1_000, 2_000, 2), GmmOptions(2, "diag", "sample", n_init=1, max_iter=1)
    assert peak_bytes(lambda data: gmm(data, options), rows) < rows.nbytes


def test_the_estimate_of_knn_counts_both_tables():
    rows = blobs(20_000, 12, 6)
    peak = peak_bytes(
        lambda data: predict_knn(data, KnnOptions(halves(data), metric=SCALED), data.rows), rows
    )
    assert (
        peak
        <= KnnOptions(np.arange(len(rows)) % 2, metric=SCALED)
        .predict_cost(Shape(*rows.shape, rows.dtype), len(rows))
        .memory
    )
