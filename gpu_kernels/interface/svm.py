"""What a support vector machine asks of a backend: kernel values, in float64 whatever the rows' dtype."""

from typing import Literal, NamedTuple, Protocol, TypeAlias

from gpu_kernels.common import Array, Progress

KernelName: TypeAlias = Literal["linear", "rbf", "poly"]

# From this width on, a kernel value costs more to compute again than to keep. One `Svm` may keep this much.
CACHED_WIDTH = 64
CACHE_BYTES = 384 << 20


class SvmKernel(NamedTuple):
    """K(x, y) = exp(−gamma |x − y|²) under rbf, else (gamma x·y)^degree. Under linear both are 1."""

    name: KernelName
    gamma: float = 1.0
    degree: int = 1


class Svm(Protocol):
    """The caller sees to it that no kernel value overflows."""

    def gram(self, kernel: SvmKernel, block: Array) -> Array:
        """K between the rows numbered in `block`, at most a few thousand: (q, q), C-contiguous."""

    def weighted_sums(self, kernel: SvmKernel, vectors: Array, weights: Array, progress: Progress) -> Array:
        """K(rows, vectors) @ weights, without storing K. Both are float64: (m, d) and (m, t), m ≥ 1.

        The result is (n, t). A row's sums do not depend on the other rows.
        """

    def own_sums(self, kernel: SvmKernel, numbers: Array, weights: Array, progress: Progress) -> Array:
        """K(rows, rows[numbers]) @ weights, as (n,), for distinct `numbers`. It may keep kernel values."""
