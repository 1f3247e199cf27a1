"""Rows that repeat."""

import math

import numpy as np

from gpu_kernels.common import Array

_SAMPLE_FACTOR = 8


def first_copies(rows: Array) -> Array:
    """For each row, the lowest row that equals it."""
    from gpu_kernels.host.hashing import first_equals

    # Adding turns −0 into 0, so that equal rows have equal bits.
    rows = np.add(rows, 0, order="C", dtype=np.promote_types(rows.dtype, np.float32))
    return first_equals(rows.view(np.uint32))


def has_many_duplicates(rows: Array) -> bool:
    """A guess from a sample, in which some pair will repeat if a tenth of the rows are duplicates."""
    size = _SAMPLE_FACTOR * math.isqrt(len(rows))
    if size < len(rows) // _SAMPLE_FACTOR:
        rows = rows[np.random.default_rng(0).choice(len(rows), size, replace=False, shuffle=False)]
    return split_duplicates(rows) is not None


def split_duplicates(rows: Array) -> tuple[Array, Array, Array] | None:
    """The rows that repeat no earlier one, the duplicates, and the original of each. None if all differ."""
    originals = first_copies(rows)
    is_duplicate = originals < np.arange(len(rows))
    if not np.count_nonzero(is_duplicate):
        return None
    return np.flatnonzero(~is_duplicate), np.flatnonzero(is_duplicate), originals[is_duplicate]
