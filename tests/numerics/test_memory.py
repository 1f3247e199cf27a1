"""Peak memory on shapes and metrics where something other than the rows' copies could dominate."""

import tracemalloc

import numpy as np
import pytest

from gpu_kernels import (
    GmmOptions,
    KMedoidsOptions,
    LvqOptions,
    Matrix,
    Metric,
    SvmOptions,
    cophenetic,
    evaluate,
    gmm,
    kmedoids,
    knn,
    linkage,
    lvq,
    open_cpu,
    silhouette_score,
    svm,
)
from gpu_kernels.algorithms.cophenetic import cophenetic_bytes
from gpu_kernels.algorithms.kmedoids import kmedoids_bytes
from gpu_kernels.algorithms.knn import knn_bytes
from gpu_kernels.algorithms.linkage import linkage_bytes
from gpu_kernels.algorithms.lvq import lvq_bytes
from gpu_kernels.algorithms.svm import svm_bytes
from gpu_kernels.algorithms.validity import evaluate_bytes
from tests.numerics.reference import blobs

SCALED = Metric("seuclidean")


def halves(data):
    return np.arange(data.n_rows) % 2


RUNS_AND_ESTIMATES = {
    "single": (lambda data: linkage(data, SCALED, "single"), lambda n, d: linkage_bytes(n, d, "single")),
    "ward": (lambda data: linkage(data, SCALED, "ward"), lambda n, d: linkage_bytes(n, d, "ward")),
    "cophenetic": (
        lambda data: cophenetic(
            data, SCALED, linkage(Matrix(data.rows[:, :1], data.backend), SCALED, "ward")
        ),
        cophenetic_bytes,
    ),
    "kmedoids": (
        lambda data: kmedoids(data, SCALED, KMedoidsOptions(2, n_init=1)),
        lambda n, d: kmedoids_bytes(n, d, 2, np.float32, SCALED),
    ),
    "evaluate": (
        lambda data: evaluate(data, SCALED, np.arange(data.n_rows) % (data.n_rows - 1)),
        evaluate_bytes,
    ),
    "lvq": (lambda data: lvq(data, halves(data), LvqOptions(epochs=1)), lambda n, d: lvq_bytes(n, d, 2)),
    "svm": (lambda data: svm(data, halves(data), SvmOptions()), svm_bytes),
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
    assert peak_bytes(lambda data: silhouette_score(data, halves(data), SCALED), rows) < rows.nbytes / 2


def test_a_diagonal_mixture_keeps_no_batch_of_wide_rows():
    rows, options = blobs(1_000, 2_000, 2), GmmOptions(2, "diag", "sample", n_init=1, max_iter=1)
    assert peak_bytes(lambda data: gmm(data, options), rows) < rows.nbytes


def test_the_estimate_of_knn_counts_both_tables():
    rows = blobs(20_000, 12, 6)
    peak = peak_bytes(lambda data: knn(data, halves(data), SCALED, others=data.rows), rows)
    assert peak <= knn_bytes(*rows.shape, 5, n_others=len(rows))
