"""The passes of a Gaussian mixture's EM."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from gpu_kernels.common import Array


@dataclass(frozen=True)
class Gaussians:
    """A mixture, in float64 and in the form that an E step uses.

    log(weight × density) of component j at x is `log_scales[j]` − |z|² / 2, where z is
    `whiteners[j]` @ (x − `means[j]`), or their elementwise product for diagonal whiteners.
    """

    log_scales: Array  # (k,)
    means: Array  # (k, d)
    whiteners: Array  # (k, d, d), lower triangular; or (k, d), diagonal


class Moments(NamedTuple):
    """Sums over all rows, in float64, with r a row's responsibility and y = x − the component's origin."""

    log_likelihood: float
    mass: Array  # Σ r, (k,)
    first: Array  # Σ r y, (k, d)
    second: Array  # Σ r y yᵀ, symmetric (k, d, d); for diagonal whiteners Σ r y², (k, d)


class Posteriors(NamedTuple):
    log_likelihood: float
    labels: Array  # the likeliest component, ties to the lowest, int32 (n,)
    probabilities: Array | None  # (n, k); float64 for float64 rows, otherwise float32


class Em(Protocol):
    """Fused E and M passes over the rows. The responsibilities are never stored."""

    def moments(self, gaussians: Gaussians, origins: Array, *, hard: bool = False) -> Moments:
        """Sum about `origins` (k, d). With `hard`, each row counts wholly for its likeliest component.

        The caller may overwrite the result.
        """

    def posteriors(self, gaussians: Gaussians, *, probabilities: bool = False) -> Posteriors: ...
