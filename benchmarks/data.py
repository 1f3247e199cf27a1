"""Test data that does not flatter pruning."""

import numpy as np


def overlapping_clusters(n, d, k, dtype="float64", seed=0):
    """k Gaussians of unequal weight, each stretched along its own few axes, with a little round noise.

    Their means lie about as far apart as their rows do, and the later columns tell them apart less.
    """
    rng = np.random.default_rng(seed)
    n_axes = min(d, 32)
    separation = np.linspace(1, d, d) ** -0.25
    separation *= max(1, 4 / np.sqrt(d)) * np.sqrt(d) / np.linalg.norm(separation)
    rows = rng.standard_normal((n, d), dtype=np.float32).astype(np.promote_types(dtype, "f4"), copy=False)
    rows *= 0.3
    sizes = rng.multinomial(n, rng.dirichlet([2.0] * k))
    for members in np.split(rng.permutation(n), np.cumsum(sizes)[:-1]):
        lengths = rng.lognormal(sigma=0.5, size=(n_axes, 1)) / np.sqrt(n_axes)
        axes, mean = lengths * rng.standard_normal((n_axes, d)), separation * rng.standard_normal(d)
        rows[members] += mean + rng.standard_normal((len(members), n_axes)) @ axes
    return rows.astype(dtype, copy=False)
