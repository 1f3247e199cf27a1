"""The vote of k nearest neighbours, where several rows are tied for the last places."""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.host.jit import compiled


@compiled
def shared_votes(classes: Array, is_near: Array, is_tied: Array, k: int, n_classes: int) -> Array:
    """Each list's winning class, the lowest of equals. The tied rows share the votes that the near leave."""
    winners, votes = np.empty(len(classes), np.int64), np.zeros(n_classes, np.int64)
    for query in range(len(classes)):
        # In units of 1 / the number of tied rows, so that the sums are exact.
        near_vote, tied_vote = is_tied[query].sum(), k - is_near[query].sum()
        for place, name in enumerate(classes[query]):
            votes[name] += near_vote * is_near[query, place] + tied_vote * is_tied[query, place]
        most = -1
        for name in classes[query]:
            if votes[name] > most or (votes[name] == most and name < winners[query]):
                most, winners[query] = votes[name], name
            votes[name] = 0
    return winners
