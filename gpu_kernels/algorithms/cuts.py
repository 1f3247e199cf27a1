"""Flat clusters from a stored tree (see `tree.py`): by count, by height or by inconsistency."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.numbering import number_by_size
from gpu_kernels.algorithms.tree import as_tree, has_inversions
from gpu_kernels.common import Array, InputError, Progress, no_progress, require_count

DEFAULT_DEPTH = 2
# Heights that agree this closely, relatively, differ only by rounding.
_TIE = 1e-12
_TOP_EXPONENT = 450
_BYTES_PER_ROW = 170


@dataclass(frozen=True)
class CountCut:
    """Undo the last k − 1 merges, which gives exactly k clusters."""

    k: int

    def __post_init__(self) -> None:
        if self.k < 1:
            raise InputError("invalid_k", f"k is {self.k}; it must be at least 1.")
        require_count("k", self.k, 1)


@dataclass(frozen=True)
class HeightCut:
    """A cluster is a largest subtree with no link above `height`."""

    height: float

    def __post_init__(self) -> None:
        _require_cutoff("height", self.height)


@dataclass(frozen=True)
class InconsistencyCut:
    """A cluster is a largest subtree with no link whose coefficient is above `inconsistency`."""

    inconsistency: float
    depth: int = DEFAULT_DEPTH

    def __post_init__(self) -> None:
        _require_cutoff("inconsistency", self.inconsistency)
        _require_depth(self.depth)


Cut: TypeAlias = CountCut | HeightCut | InconsistencyCut


@dataclass(frozen=True)
class TreeCut:
    labels: Array  # int32, by falling size; among equals, the cluster with the lowest row comes first
    sizes: Array
    splits_tie: bool  # a cut by count undid one link and kept another of the same height
    has_inversions: bool


def clusterdata_cut(cutoff: float) -> Cut:
    """Read a cutoff as MATLAB's `clusterdata` does."""
    if 0 < cutoff < 2:
        return InconsistencyCut(cutoff)
    if cutoff >= 2 and float(cutoff).is_integer():
        return CountCut(int(cutoff))
    raise InputError(
        "invalid_cutoff",
        f"The cutoff is {cutoff:g}. Give an inconsistency between 0 and 2, or a whole number of clusters "
        "from 2 up.",
    )


def cut_cost(n_rows: int, depth: int = DEFAULT_DEPTH) -> Cost:
    """Of a cut and the inconsistency coefficients, with the tree itself."""
    return Cost(_BYTES_PER_ROW * n_rows, work=n_rows * (3000 + 200 * min(depth, n_rows)), steps=10)


def cut_tree(tree: Array, cut: Cut, *, progress: Progress = no_progress) -> TreeCut:
    from gpu_kernels.host.trees import greatest_beneath, top_nodes

    tree = as_tree(tree)
    n_rows, heights, splits_tie = len(tree) + 1, tree[:, 2].copy(), False
    if isinstance(cut, CountCut):
        if cut.k > n_rows:
            raise InputError("too_few_rows", f"k is {cut.k}, but the tree has only {n_rows} rows.")
        n_joined = n_rows - cut.k
        is_joined = np.arange(len(tree)) < n_joined
        splits_tie = 1 < cut.k < n_rows and math.isclose(*heights[n_joined - 1 : n_joined + 1], rel_tol=_TIE)
    elif isinstance(cut, HeightCut):
        is_joined = greatest_beneath(tree, heights) <= cut.height
    elif isinstance(cut, InconsistencyCut):
        coefficients = inconsistency(tree, cut.depth, progress=progress)[:, 3].copy()
        is_joined = greatest_beneath(tree, coefficients) <= cut.inconsistency
    else:
        raise InputError("invalid_option", f"cut is {cut!r}; give a CountCut, HeightCut or InconsistencyCut.")
    return TreeCut(*number_by_size(top_nodes(tree, is_joined)), splits_tie, has_inversions(tree))


def inconsistency(tree: Array, depth: int = DEFAULT_DEPTH, *, progress: Progress = no_progress) -> Array:
    """For each link and those up to depth − 1 levels under it: mean height, deviation, count, coefficient.

    The coefficient is (height − mean) / deviation, or 0 where the heights are all the same.
    """
    from gpu_kernels.host.trees import height_moments

    _require_depth(depth)
    tree = as_tree(tree)
    # Keeps the squares in range, exactly, with most of the range left for links far below the highest.
    shift = _TOP_EXPONENT - math.frexp(tree[:, 2].max(initial=0))[1]
    heights = np.ldexp(tree[:, 2], shift)
    counts, mean_gaps, squares = height_moments(tree, heights, depth, progress).T
    deviations = np.sqrt(squares / np.maximum(counts - 1, 1))
    # Otherwise heights such as 0.1 and 0.3 − 0.2 would give a coefficient as large as any.
    deviations[deviations <= _TIE * heights] = 0
    coefficients = np.divide(0 - mean_gaps, deviations, np.zeros(len(tree)), where=deviations > 0)
    return np.column_stack([*np.ldexp([heights + mean_gaps, deviations], -shift), counts, coefficients])


def _require_cutoff(name: str, cutoff: float) -> None:
    if not cutoff >= 0:
        raise InputError("invalid_cutoff", f"The cut's {name} is {cutoff:g}; it must be at least 0.")


def _require_depth(depth: int) -> None:
    if depth < 1:
        raise InputError("invalid_depth", f"depth is {depth}; it must be at least 1.")
    require_count("depth", depth, 1)
