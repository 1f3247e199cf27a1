"""Which route work on pairs of rows takes. The backends and the cost estimates both read it here."""

from gpu_kernels.metrics import Reduction

KD_TREE_REDUCTIONS = (Reduction.SQUARES, Reduction.ABSOLUTE, Reduction.LARGEST)
MAX_FLOAT32_FEATURES = 4096  # Wider rows are measured in float64, to keep the sums accurate.

_ALWAYS_KD_TREE_FEATURES = 12
_MAX_SMALL_MATRIX_ROWS = 3000
# Where a k-d tree can search, a matrix wins only on this many rows, and more for each column.
_MATRIX_ROWS, _MATRIX_ROWS_PER_COLUMN = 400, 100


def max_kd_tree_features(n_rows: int) -> int:
    """On the CPU. The tree wins for one more column at 16,384 rows, and at each doubling."""
    return max(_ALWAYS_KD_TREE_FEATURES, n_rows.bit_length() - 2)


def uses_small_matrix(n_rows: int, n_features: int, reduction: Reduction) -> bool:
    """Whether the CPU finds a spanning tree sooner from all distances than from searches."""
    is_prunable = reduction in KD_TREE_REDUCTIONS
    most_rows = _MATRIX_ROWS + _MATRIX_ROWS_PER_COLUMN * n_features if is_prunable else n_rows
    return n_rows <= min(most_rows, _MAX_SMALL_MATRIX_ROWS)
