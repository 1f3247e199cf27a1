"""The routes and buffer sizes of the CPU's k-means and EM, which their estimates need too."""

import os

# Each block of rows has its own sums, so that their order does not depend on the threads.
_MAX_BLOCKS = 64
_MIN_LLOYD_BLOCK_ROWS, _MIN_ROWS_PER_SUM = 4096, 32
_MIN_EM_BLOCK_ROWS, _MIN_EM_BLOCKS, _EM_SUMS_BYTES = 1024, 8, 4 << 20
_DIAGONAL_BATCH_CELLS, _MAX_DIAGONAL_BATCH = 1 << 15, 256
# Elkan's bounds may take this much memory, or this share of the rows' if that is more.
_BOUNDS_BYTES, _BOUNDS_SHARE = 128 << 20, 1 / 8
_MAX_DEFAULT_THREADS = 64
# With few centres and wide rows, making the tiles costs about as much as this many direct passes.
_MAX_DIRECT_CENTERS, _DIRECT_PASSES = 4, 4
MEDIAN_BATCH_CELLS = 1 << 22


def default_threads() -> int:
    return min(len(os.sched_getaffinity(0)), _MAX_DEFAULT_THREADS)


def bounds_pay(n_rows: int, n_features: int, k: int) -> bool:
    """Whether skipping centres saves more than sorting the rows and keeping Elkan's bounds costs."""
    return k >= 12 and k * (n_features + 4) >= 800 and n_rows >= 4 * k


def tiles_pay(n_features: int, k: int, n_passes: int) -> bool:
    """Whether a run that has made `n_passes` should screen its costs rather than compute them directly."""
    return k > _MAX_DIRECT_CENTERS or n_features < 128 or n_passes >= _DIRECT_PASSES


def most_bounds_bytes(row_bytes: int) -> int:
    return max(_BOUNDS_BYTES, int(row_bytes * _BOUNDS_SHARE))


def count_lloyd_blocks(n_rows: int, k: int) -> int:
    return min(max(1, n_rows // max(_MIN_LLOYD_BLOCK_ROWS, _MIN_ROWS_PER_SUM * k)), _MAX_BLOCKS)


def count_em_blocks(n_rows: int, bytes_per_block: int) -> int:
    affordable = max(_MIN_EM_BLOCKS, _EM_SUMS_BYTES // bytes_per_block)
    return min(_MAX_BLOCKS, affordable, -(-n_rows // _MIN_EM_BLOCK_ROWS))


def em_batch_rows(n_rows: int, n_features: int, *, is_diagonal: bool) -> int:
    if is_diagonal:
        return min(_DIAGONAL_BATCH_CELLS // n_features + 1, _MAX_DIAGONAL_BATCH, n_rows)
    # Wide rows need long batches to pay for a trip over a component's d × d sums.
    return min(128 if n_features <= 32 else 1024, n_rows)
