"""Names that every layer of the numerics shares."""

from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# Called with a stage's name and the fraction of it that is done. It may raise to cancel the work.
Progress: TypeAlias = Callable[[str, float], None]

_CENTRAL_SAMPLE_ROWS = 64
_PADDING_BYTES_PER_COLUMN = 1024


def no_progress(stage: str, fraction: float) -> None:
    """The default `Progress`, which ignores the report."""


def progress_of_part(progress: Progress, start: int, total: int, count: int = 1) -> Progress:
    """For the parts `start` to `start + count` of `total` equal ones."""
    return lambda stage, fraction: progress(stage, (start + fraction * count) / total)


class InputError(ValueError):
    """The data or the options admit no answer. The message is written for the user."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def require_one_of(name: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise InputError("invalid_option", f"{name} is {value!r}; it must be one of {', '.join(choices)}.")


def require_at_least(name: str, value: float, least: float) -> None:
    if not value >= least:  # NaN fails this too.
        raise InputError("invalid_option", f"{name} is {value}; it must be at least {least}.")


def require_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, int | np.integer):
        raise InputError("invalid_option", f"{name} is {value!r}; it must be a whole number.")
    require_at_least(name, int(value), least)


def row_blocks(rows: Array, cells: int = 1 << 17) -> list[slice]:
    """Cut `rows` into slices of about `cells` values, so that NumPy's temporaries stay in cache."""
    height = max(1, cells // max(1, rows.shape[1]))
    return [slice(start, start + height) for start in range(0, len(rows), height)]


def sample_of(rows: Array) -> Array:
    """Some evenly spaced rows. Sampling them again changes nothing."""
    return rows[:: max(1, len(rows) // _CENTRAL_SAMPLE_ROWS)]


def central_row(rows: Array) -> Array:
    """Each column's median over a sample, as float64. Unlike a mean, it stays among the bulk of the rows."""
    columns = sample_of(rows).T.copy()  # Contiguous ones sort faster.
    columns.sort()
    return np.array(columns[:, columns.shape[1] // 2], np.float64)


def merged_mean(means: Array, counts: Array) -> Array:
    """The mean of some parts, along the first axis. `counts` broadcasts, and an empty part's mean is unread.

    It sums about the largest part's mean, so that the mean of equal values is that very value.
    """
    means = np.where(counts > 0, means, 0)
    origin = np.take_along_axis(means, counts.argmax(axis=0, keepdims=True), axis=0)[0]
    return np.asarray(origin + (counts / np.maximum(counts.sum(axis=0), 1) * (means - origin)).sum(axis=0))


def padding_bytes(n_features: int) -> int:
    """Backends pad their copies of the rows to whole tiles. That dominates with a few very wide rows."""
    return _PADDING_BYTES_PER_COLUMN * n_features


def require_finite(rows: Array) -> None:
    """Raise an `InputError` that names the first NaN or infinity, if there is one."""
    for block in row_blocks(rows):
        finite = np.isfinite(rows[block])
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            value = rows[block][row, column]
            raise InputError("not_finite", f"Row {block.start + row}, column {column} holds {value}.")
