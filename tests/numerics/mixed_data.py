"""Rows under the fitted metrics, each with its square matrix by the textbook's formula, for any test."""

import numpy as np
from scipy.spatial.distance import squareform

from gpu_kernels.mixed import GowerEncoding
from gpu_kernels.precomputed import precomputed

KINDS = ["interval", "ratio", "ordinal", "nominal", "binary", "asymmetric", "asymmetric"]


def mixed_table(n, seed=0, missing=0.15):
    """Columns of `KINDS`. The first is complete, so every pair has a distance."""
    rng = np.random.default_rng(seed)
    numbers = [1e6 + rng.normal(size=n), rng.normal(size=n), rng.integers(1, 4, n) / 4]
    table = np.column_stack([*numbers, rng.integers(5, size=n), rng.integers(2, size=(n, 3))])
    table[:, 1:][rng.random((n, len(KINDS) - 1)) < missing] = np.nan
    return table


def gower_between(table, others, kinds, weights=None):
    """The ranges come from `table`."""
    sums, usable_weight = np.zeros((2, len(table), len(others)))
    for column, kind in enumerate(kinds):
        x, y = table[:, column, None], others[:, column]
        if kind in ("interval", "ratio"):
            term = np.abs(x - y) / (np.nanmax(x) - np.nanmin(x))
        else:
            term = np.abs(x - y) if kind == "ordinal" else x != y
        usable = ~np.isnan(x + y) & ~((kind == "asymmetric") & (x == 0) & (y == 0))
        weight = 1 if weights is None else weights[column]
        sums += weight * np.where(usable, term, 0)
        usable_weight += weight * usable
    return sums / usable_weight


def gower_case(n, seed=0):
    """Returns rows, metric and the square matrix."""
    table = mixed_table(n, seed)
    encoding = GowerEncoding.fit(table, KINDS)
    return encoding.encode(table), encoding.metric, gower_between(table, table, KINDS)


def precomputed_case(n, seed=0, dtype="float64", condensed=True):
    """Returns rows, metric and the square matrix, which breaks the triangle inequality."""
    values = np.random.default_rng(seed).random(n * (n - 1) // 2).astype(dtype)
    square = squareform(values)
    return *precomputed(values if condensed else square), square.astype(float)
