"""Which rounds run in one compiled loop, on the calling thread."""

from typing import cast

import numpy as np

from gpu_kernels.backends.cpu.jit import inlined
from gpu_kernels.host.merge_order import merges_left_inline, pending_round_inline
from gpu_kernels.interface.hierarchy import MergePlan

ZERO = cast(int, np.int64(0))  # Given a literal, Numba would compile a kernel a second time.
SCAN_NS_PER_CLUSTER = 4.0
# The loop then returns, so that progress is reported and a cancel takes effect.
LOOP_NS = 10e6
_MOST_ROUND_NS = 150e3  # A longer round gains from threads.
_FEWEST_SHARED_QUERIES = 5  # Fewer make a single task.


@inlined
def is_short_round(plan: MergePlan, query_ns: float) -> bool:
    """Whether a round is pending, and is too short to share among threads."""
    n_queries = len(pending_round_inline(plan)[1])
    is_short = n_queries < _FEWEST_SHARED_QUERIES or n_queries * query_ns < _MOST_ROUND_NS
    return is_short and merges_left_inline(plan) > 0
