"""float16 rows under cosine or correlation, normalised as they are read: a copy would be twice their size."""

import numpy as np

from gpu_kernels.backends.cpu.jit import kernel
from gpu_kernels.backends.cpu.rows import CHUNK, RowView, read, view_rows
from gpu_kernels.backends.cpu.simd import fma, full, lane_numbers, total, where
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array, row_blocks
from gpu_kernels.row_transforms import RowTransform, require_defined


class UnitRows:
    """It stands in for the float32 array that `transform_rows` would return. Kernels read `view`."""

    dtype, itemsize = np.dtype(np.float32), 4

    def __init__(self, fp16_rows: Array, row_transform: RowTransform, threads: Threads) -> None:
        self._fp16_rows, self.shape, self.size = fp16_rows, fp16_rows.shape, fp16_rows.size
        plain, centers = view_rows(fp16_rows), row_transform is RowTransform.CENTERED_UNIT
        moves = np.empty((len(fp16_rows), 2))
        threads.run(
            lambda start, stop: _measure(start, stop, plain, centers, moves),
            len(fp16_rows),
            10 + self.shape[1],
        )
        if not np.isfinite(moves).all():
            require_defined(fp16_rows, row_transform)
        self.view, self.nbytes = plain._replace(moves=moves), moves.nbytes

    def __len__(self) -> int:
        return len(self._fp16_rows)

    def __getitem__(self, index: int | slice | Array) -> Array:
        moves = self.view.moves[index]
        return np.asarray((self._fp16_rows[index] - moves[..., :1]) * moves[..., 1:], np.float32)

    def take(self, rows: Array, axis: int) -> Array:
        assert axis == 0
        return self[rows]

    def __array__(self, *args: object, **options: object) -> Array:
        whole = np.empty(self.shape, np.float32)
        for block in row_blocks(whole):
            whole[block] = self[block]
        return whole


@kernel
def _measure(start: int, stop: int, rows: RowView, centers: bool, moves: Array) -> None:
    """float64 has the range and the digits to sum float16 plainly."""
    for row in range(start, stop):
        sums = squares = full(0, CHUNK, np.float64)
        for column in range(0, rows.n_features if centers else 0, CHUNK):
            sums += read(rows, row, column)
        mean = total(sums) / rows.n_features
        for column in range(0, rows.n_features, CHUNK):
            gaps = where(lane_numbers(CHUNK) < rows.n_features - column, read(rows, row, column) - mean, 0)
            squares = fma(gaps, gaps, squares)
        moves[row, 0], moves[row, 1] = mean, 1 / np.sqrt(total(squares))
