"""A small table and its square matrix under each variant of the tile loop."""

import numpy as np

from gpu_kernels import Metric
from tests.numerics.mixed_data import gower_case, precomputed_case
from tests.numerics.reference import blobs, distances_between

METRIC_CASES = [
    *(
        f"{name}-{dtype}"
        for name in ("euclidean", "cityblock", "chebychev")
        for dtype in ("float64", "float32")
    ),
    "sqeuclidean-float16",
    *(f"{name}-float64" for name in ("minkowski", "cosine", "mahalanobis", "hamming", "jaccard", "gower")),
    "precomputed-float32",
]


def metric_case(case, n, seed=0):
    """Returns rows, metric and the square matrix."""
    name, dtype = case.split("-")
    if name == "gower":
        return gower_case(n, seed)
    if name == "precomputed":
        return precomputed_case(n, seed, dtype)
    rows = blobs(n, 5, 4, seed, dtype)
    if name in ("hamming", "jaccard"):
        rows = np.round(rows / 2)
    square = distances_between(rows, rows, name, p=3)
    np.fill_diagonal(square, 0)
    return rows, Metric(name, p=3), square
