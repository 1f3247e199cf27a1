"""Known classes, as the supervised algorithms take them."""

import numpy as np
from numpy.typing import ArrayLike

from gpu_kernels.common import Array, InputError


def checked_classes(classes: ArrayLike, n_rows: int) -> tuple[Array, Array]:
    """The distinct codes, ascending and int32, and each row's place among them."""
    classes = np.asarray(classes)
    is_well_formed = classes.shape == (n_rows,) and classes.dtype.kind in "iub"
    if not is_well_formed or classes.min() < 0 or classes.max() > np.iinfo(np.int32).max:
        raise InputError("invalid_classes", f"Need a class code, counted from 0, for each of {n_rows} rows.")
    codes, class_of_row = np.unique(classes, return_inverse=True)
    return codes.astype(np.int32), class_of_row
