"""Orders that settle their ties, at the speed of NumPy's unstable sort: several times its stable one's."""

import numpy as np

from gpu_kernels.common import Array


def ascending_order(values: Array, tiebreaks: Array | None = None) -> Array:
    """The order of `values`. Equals go by `tiebreaks`, which are distinct, or else by position."""
    order = values.argsort()
    ascending = values[order]
    repeats = ascending[1:] == ascending[:-1]
    if not np.count_nonzero(repeats):
        return order
    is_tied = np.concatenate([[False], repeats, [False]])
    places = np.flatnonzero(is_tied[1:] | is_tied[:-1])
    tied = order[places]
    keys = tied if tiebreaks is None else tiebreaks[tied]
    # Number the runs of equals and rank the keys, and a plain sort of integers does the rest.
    by_key, runs = np.argsort(keys), np.cumsum(~is_tied[places])
    order[places] = tied[by_key[np.sort(runs[by_key] << 32 | np.arange(len(tied))) & 0xFFFFFFFF]]
    return order


def least(values: Array, count: int) -> Array:
    """`ascending_order(values)[:count]`, without sorting the rest."""
    if count >= len(values):
        return ascending_order(values)
    contenders = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return contenders[ascending_order(values[contenders])[:count]]
