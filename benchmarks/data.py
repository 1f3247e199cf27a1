"""The tables that are timed: generated ones that do not flatter pruning, awkward ones and real ones."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks import real_data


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


def distance_matrix(n):
    rows = overlapping_clusters(n, 10, 20)
    return cdist(rows, rows)


def _chain(n, d):
    """A line whose gaps keep growing, so that a tree can merge only one pair at a time."""
    return np.random.default_rng(0).permutation(np.outer(np.arange(n) ** 1.5, np.ones(d)))


def _grid(n, d):
    """Whole coordinates, so that nearly every distance is tied."""
    side = int(np.ceil(n ** (1 / d)))
    return np.random.default_rng(0).permutation(np.transpose(np.unravel_index(np.arange(n), (side,) * d)))


def _lattice(n, d):
    """Round groups that touch, ten to a side, as in Zhang, Ramakrishnan and Livny's first BIRCH set."""
    rng = np.random.default_rng(0)
    return rng.integers(10, size=(n, d)) + rng.normal(0, 0.25, (n, d))


def _binary(n, d):
    return overlapping_clusters(n, d, 20) > 0.5


_SOURCES = {
    "chain": _chain,
    "grid": _grid,
    "lattice": _lattice,
    "binary": _binary,
    "digits": lambda n, d: real_data.digits(),
    "pixels": lambda n, d: real_data.pixels(),
    "sentences": lambda n, d: real_data.sentence_embeddings(),
}


@dataclass(frozen=True)
class Table:
    n: int
    d: int
    dtype: str = "float64"
    source: str = ""  # overlapping clusters by default

    def rows(self, k=20):
        if not self.source:
            return overlapping_clusters(self.n, self.d, k, self.dtype)
        return np.ascontiguousarray(_SOURCES[self.source](self.n, self.d)[: self.n], self.dtype)

    @property
    def tag(self):
        return f"{self.source}-{self.n}x{self.d}-f{self.dtype[5:]}".lstrip("-")

    def __str__(self):
        return f"{self.source} {self.n:,} × {self.d:,} f{self.dtype[5:]}".lstrip()


def digits(dtype="float64"):
    return Table(1797, 64, dtype, "digits")


def pixels(n=273_280, dtype="float64"):
    return Table(n, 3, dtype, "pixels")


def sentences(n=real_data.N_SENTENCES):
    return Table(n, 384, "float32", "sentences")
