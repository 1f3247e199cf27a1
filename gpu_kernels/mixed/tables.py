"""What both encodings take: a table of floats, and each column's kind."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpu_kernels.common import Array, InputError

ColumnKind: TypeAlias = Literal["interval", "ratio", "ordinal", "nominal", "binary", "asymmetric"]


def as_table(table: ArrayLike, n_columns: int) -> Array:
    table = np.asarray(table, np.float64)
    if table.ndim != 2 or table.size == 0:
        raise InputError("empty_data", f"Need a table with rows and columns, not shape {table.shape}.")
    if table.shape[1] != n_columns:
        raise InputError("width_mismatch", f"The table has {table.shape[1]} columns, not {n_columns}.")
    return table
