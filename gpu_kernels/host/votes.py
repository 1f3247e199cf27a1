"""The vote of k nearest neighbours, where several rows may be tied for the last places."""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.jit import compiled

# Distances within this share of each other are tied. Equal gaps between decimals differ in their last bits.
_TIE_TOLERANCE = 1e-10


@compiled
def count_votes(votes: Array, distances: Array, k: int, n_classes: int) -> tuple[Array, Array]:
    """Each list's winning class, the lowest of equals; and whether tied rows beyond the list could change it.

    A list starts with its farthest row and ends with its k nearest. The rows tied for the kth place share the
    votes that the nearer ones leave.
    """
    (n_lists, length), counts = votes.shape, np.zeros(n_classes, np.int64)
    winners, is_open = np.empty(n_lists, np.int64), np.zeros(n_lists, np.bool_)
    for query in range(n_lists):
        winners[query], n_others = votes[query, 0], 0
        for place in range(1, length):
            n_others += votes[query, place] != votes[query, 0]
        kth = 0.0
        for place in range(length - k, length):
            kth = max(kth, distances[query, place])
        low, high, n_near, n_tied = kth * (1 - _TIE_TOLERANCE), kth * (1 + _TIE_TOLERANCE), 0, 0
        for place in range(length):
            n_near += distances[query, place] < low
            n_tied += low <= distances[query, place] <= high
        n_sure = n_near
        if n_others:  # Most votes are unanimous.
            for place in range(length):  # In units of 1 / n_tied, so that the sums are exact.
                distance = distances[query, place]
                counts[votes[query, place]] += n_tied if distance < low else (k - n_near) * (distance <= high)
            most = -1
            for place in range(length):
                code = votes[query, place]
                if counts[code] > most or (counts[code] == most and code < winners[query]):
                    most, winners[query] = counts[code], code
                counts[code] = 0
            for place in range(length):
                n_sure -= (distances[query, place] < low) & (votes[query, place] != winners[query])
        is_open[query] = distances[query, 0] <= high and 2 * n_sure <= k
    return winners, is_open
