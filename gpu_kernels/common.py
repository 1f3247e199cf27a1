"""Names that every layer of the numerics shares."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# Called with a stage's name and the fraction of it that is done. It may raise to cancel the work.
Progress: TypeAlias = Callable[[str, float], None]


def no_progress(stage: str, fraction: float) -> None:
    """The default `Progress`: nobody is listening."""


class InputError(ValueError):
    """The data or the options admit no answer. The message is written for the user."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def row_blocks(rows: Array, cells: int = 1 << 17) -> list[slice]:
    """Cut `rows` into slices of about `cells` values, so that NumPy's temporaries stay in cache."""
    height = max(1, cells // max(1, rows.shape[1]))
    return [slice(start, start + height) for start in range(0, len(rows), height)]


def require_finite(rows: Array) -> None:
    """Raise an `InputError` that names the first NaN or infinity, if there is one."""
    for block in row_blocks(rows):
        finite = np.isfinite(rows[block])
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            value = rows[block][row, column]
            raise InputError("not_finite", f"Row {block.start + row}, column {column} holds {value}.")
