"""The vote of k nearest neighbours, where several rows may be tied for the last places."""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.jit import compiled

# Distances within this share of each other are tied. Equal gaps between decimals differ in their last bits.
_TIE_TOLERANCE = 1e-10


@compiled
def count_votes(
    rows: Array, distances: Array, kth_distances: Array, classes: Array, k: int, n_classes: int
) -> tuple[Array, Array]:
    """Each list's winning class, the lowest of equals; and whether tied rows beyond the list could change it.

    Lists hold k rows or more, the farthest first. The tied rows share the votes that the nearer ones leave.
    """
    winners, is_open = np.empty(len(rows), np.int64), np.empty(len(rows), np.bool_)
    near, tied = np.zeros(n_classes, np.int64), np.zeros(n_classes, np.int64)
    for query in range(len(rows)):
        low, high = kth_distances[query] * (1 - _TIE_TOLERANCE), kth_distances[query] * (1 + _TIE_TOLERANCE)
        n_near = n_tied = 0
        for place in range(rows.shape[1]):
            code, is_near = classes[rows[query, place]], distances[query, place] < low
            is_tied = (distances[query, place] <= high) & ~is_near
            near[code] += is_near
            tied[code] += is_tied
            n_near, n_tied = n_near + is_near, n_tied + is_tied
        most, winner, sure = -1, 0, 0
        for place in range(rows.shape[1]):
            code = classes[rows[query, place]]
            votes = near[code] * n_tied + tied[code] * (k - n_near)  # in units of 1 / n_tied, to be exact
            if votes > most or (votes == most and code < winner):
                most, winner, sure = votes, code, near[code]
            near[code] = tied[code] = 0
        winners[query], is_open[query] = winner, distances[query, 0] <= high and 2 * sure <= k
    return winners, is_open
