"""What the self-test's checks share."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpu_kernels.common import Array
from gpu_kernels.interface import Backend

Check = Callable[[Backend], None]

_TOLERANCE = 1e-4


class SelfTestError(RuntimeError):
    """A backend gave a wrong answer."""


def sample_rows(n_rows: int, n_features: int, dtype: DTypeLike) -> Array:
    rng = np.random.default_rng(0)
    return (rng.normal(size=(n_rows, n_features)) + 3 * rng.integers(3, size=(n_rows, 1))).astype(dtype)


def gaps_between(rows: Array, others: Array) -> Array:
    return np.asarray(rows.astype(np.float64)[:, None] - others)


def require_close(backend: Backend, what: str, found: ArrayLike, expected: ArrayLike) -> None:
    if not np.allclose(found, expected, rtol=_TOLERANCE, atol=_TOLERANCE):
        raise SelfTestError(f"On {backend.name}, the self-test's {what} differs from NumPy's.")
