"""Known classes, as the supervised algorithms take them."""

import numpy as np
from numpy.typing import ArrayLike

from gpu_kernels.common import Array, InputError

_MAX_CODE = np.iinfo(np.int32).max


def checked_classes(classes: ArrayLike, n_rows: int) -> tuple[Array, Array]:
    """The distinct codes, ascending and int32, and each row's place among them."""
    classes = np.asarray(classes)
    is_well_formed = classes.shape == (n_rows,) and classes.dtype.kind in "iub"
    if not is_well_formed or classes.min() < 0 or (highest := float(classes.max())) > _MAX_CODE:
        raise InputError("invalid_classes", f"Need a class code, counted from 0, for each of {n_rows} rows.")
    classes = classes.astype(np.intp, copy=False)
    codes = np.bincount(classes).nonzero()[0] if highest < n_rows else np.unique(classes)
    is_dense = len(codes) == highest + 1
    return codes.astype(np.int32), classes.copy() if is_dense else codes.searchsorted(classes)
