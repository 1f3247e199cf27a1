"""Starting centres for k-means and mixtures. All randomness comes from one host generator."""

import math
from typing import Literal, TypeAlias

import numpy as np

from gpu_kernels.common import Array, InputError, Progress, require_count, require_finite
from gpu_kernels.interface import Points
from gpu_kernels.matrix import MAX_MAGNITUDE
from gpu_kernels.metrics import Reduction

StartMethod: TypeAlias = Literal["kmeans++", "sample", "uniform"]

MAX_RESTARTS = 10
_RESTART_WORK, _MAX_RESTARTED_ROWS = 4_000_000, 10_000


def affordable_restarts(pass_work: int) -> int:
    """As many as take a few milliseconds in a pass, given the multiply-adds of one run's pass."""
    return min(max(1, _RESTART_WORK // pass_work), MAX_RESTARTS)


def default_n_init(n_rows: int) -> int:
    """For a search that nothing refines."""
    return MAX_RESTARTS if n_rows <= _MAX_RESTARTED_ROWS else 1


def check_restarts(k: int, n_init: int | None, seed: int) -> None:
    if k < 1:
        raise InputError("invalid_k", f"k is {k}; it must lie between 1 and the number of rows.")
    require_count("k", k, 1)
    require_count("n_init", 1 if n_init is None else n_init, 1)
    require_count("seed", seed, 0)


def require_enough_rows(k: int, n_rows: int) -> None:
    if k > n_rows:
        raise InputError("invalid_k", f"k is {k}; it must lie between 1 and the number of rows, {n_rows}.")


def checked_centers(centers: Array, k: int, n_features: int) -> Array:
    """Return a user's start as float64, or say what is wrong with it."""
    centers = np.array(centers, np.float64, order="C")
    if centers.shape != (k, n_features):
        message = f"The start has shape {centers.shape}; it needs {k} centres of {n_features} columns."
        raise InputError("invalid_init", message)
    if not -MAX_MAGNITUDE <= centers.min() <= centers.max() <= MAX_MAGNITUDE:  # NaN fails this too.
        require_finite(centers)
        raise InputError("invalid_init", f"A start centre is past the limit of {MAX_MAGNITUDE:g}.")
    return centers


def draw_starts(
    points: Points,
    method: StartMethod,
    k: int,
    n_runs: int,
    reduction: Reduction,
    rng: np.random.Generator,
    progress: Progress,
) -> list[Array]:
    """Return `n_runs` float64 (k, d) arrays. Each run draws in turn, so batching changes nothing."""
    n_rows, n_features = points.rows.shape
    if method == "uniform":
        return [rng.uniform(points.summary.low, points.summary.high, (k, n_features)) for _ in range(n_runs)]
    if method == "sample":
        chosen = np.array([rng.choice(n_rows, k, replace=False) for _ in range(n_runs)])
    else:
        chosen = _kmeans_plus_plus(points, k, n_runs, reduction, rng, progress)
    return [points.rows[rows].astype(np.float64) for rows in chosen]


def count_trials(k: int) -> int:
    """The candidates for each centre of greedy k-means++."""
    return 2 + int(math.log(k))


def _kmeans_plus_plus(
    points: Points, k: int, n_runs: int, reduction: Reduction, rng: np.random.Generator, progress: Progress
) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007): the best of a few cost-weighted draws."""
    draws = rng.random((n_runs, k, count_trials(k)))
    seeder = points.seeder(reduction, (draws[:, 0, 0] * len(points.rows)).astype(np.int64), k)
    for center in range(1, k):
        progress("start", center / k)
        seeder.add_center(np.ascontiguousarray(draws[:, center]))
    return seeder.chosen_rows()
