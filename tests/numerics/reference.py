"""Independent answers in float64, from SciPy and the textbook's formulas, and data to ask about."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

DTYPES = ["float64", "float32", "float16"]


def tolerance(rows):
    """The relative accuracy that is promised for rows of this dtype."""
    return 1e-12 if rows.dtype == np.float64 else 1e-5


def blobs(n, d, k, seed=0, dtype="float64", spread=2.0):
    """Overlapping clusters of unequal size and shape."""
    rng = np.random.default_rng(seed)
    members = rng.choice(k, n, p=rng.dirichlet(np.full(k, 4.0)))
    widths = rng.lognormal(0, 0.3, (k, d))
    return (spread * rng.normal(size=(k, d))[members] + widths[members] * rng.normal(size=(n, d))).astype(
        dtype
    )


def distances_between(rows, others, metric, p=2):
    rows, others = np.asarray(rows, float), np.asarray(others, float)
    if metric == "jaccard":  # MATLAB's, which compares the values and not just their presence
        differing = (rows[:, None] != others).sum(axis=2)
        return differing / np.maximum(((rows[:, None] != 0) | (others != 0)).sum(axis=2), 1)
    if metric == "spearman":
        return cdist(rankdata(rows, axis=1), rankdata(others, axis=1), "correlation")
    options = {
        "minkowski": lambda: {"p": p},
        "seuclidean": lambda: {"V": rows.var(axis=0, ddof=1)},
        "mahalanobis": lambda: {"VI": np.linalg.inv(np.atleast_2d(np.cov(rows.T)))},
    }.get(metric, dict)()
    return cdist(rows, others, metric.replace("chebychev", "chebyshev"), **options)


def kmeans_costs(rows, centers, metric):
    if metric == "hamming":  # A centre may hold 0.5, which is half a mismatch.
        return distances_between(rows, centers, "cityblock") / rows.shape[1]
    return distances_between(rows, centers, metric)


def lloyd(rows, centers, metric, n_updates):
    """Returns centres, labels and objective. Empty clusters restart from the farthest rows."""
    rows = rows.astype(float)
    if metric == "correlation":
        rows = rows - rows.mean(axis=1, keepdims=True)
    if metric in ("cosine", "correlation"):
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    middle = np.median if metric in ("cityblock", "hamming") else np.mean
    centers = np.array(centers, float)
    while True:
        costs = kmeans_costs(rows, centers, metric)
        labels, own = costs.argmin(axis=1), costs.min(axis=1)
        if len(empty := np.setdiff1d(np.arange(len(centers)), labels)):
            centers[empty] = rows[np.argsort(-own)[: len(empty)]]
        elif n_updates:
            centers = np.array([middle(rows[labels == cluster], axis=0) for cluster in range(len(centers))])
            n_updates -= 1
        else:
            return centers, labels, own.sum()


def assert_nearest(rows, fit):
    """The labels, sizes and objective belong to the returned centres."""
    costs = kmeans_costs(rows, fit.model.centers, fit.model.metric)
    own = costs[np.arange(len(rows)), fit.labels]
    # SciPy's 1 − cos has an absolute error of its own.
    floor = 1e-15 if fit.model.metric in ("cosine", "correlation") else 0
    np.testing.assert_allclose(own, costs.min(axis=1), rtol=tolerance(rows), atol=floor)
    np.testing.assert_allclose(fit.objective, own.sum(), rtol=tolerance(rows), atol=floor * len(rows))
    np.testing.assert_array_equal(fit.sizes, np.bincount(fit.labels, minlength=len(fit.model.centers)))
    assert fit.sizes.min() > 0


def same_partition(labels, others):
    pairs = set(zip(labels.tolist(), np.asarray(others).tolist(), strict=True))
    return len(pairs) == len(set(labels.tolist())) == len(set(np.asarray(others).tolist()))
