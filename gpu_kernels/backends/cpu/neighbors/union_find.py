"""Disjoint sets that threads share without locks.

A parent is always lower than its child, so a set's root ends as its lowest member in any order of work.
A stale parent is still an ancestor, so only the step that retires a root needs to be atomic.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from gpu_kernels.backends.cpu.jit import inlined, kernel
from gpu_kernels.common import Array


def _define_adopt(_: Any, parents: Any, root: Any, parent: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = context.make_array(parents)(context, builder, values[0]).data
        outcome = builder.cmpxchg(builder.gep(first, [values[1]]), values[1], values[2], "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(parents, types.int32, types.int32), generate


_adopt = intrinsic(_define_adopt)  # Gives `root` a parent and returns true, unless it has one by now.


@inlined
def find(parents: Array, member: int) -> int:
    """The member's root, which also becomes its parent."""
    root: int = parents[np.uint64(member)]
    if parents[np.uint64(root)] != root:
        while parents[root] != root:
            above = parents[parents[root]]
            parents[root], root = above, above
        parents[member] = root
    return root


@inlined
def unite(parents: Array, first: int, second: int) -> None:
    while True:
        first, second = find(parents, first), find(parents, second)
        if first == second or _adopt(parents, max(first, second), min(first, second)):
            return


@kernel
def flatten(parents: Array) -> None:
    """Point every member at its root. A negative entry is in no set."""
    for member in range(len(parents)):
        if parents[member] >= 0:
            parents[member] = parents[parents[member]]
