"""Prepare rows for the tile loop of tile_loop.cuh, whichever kernel runs it."""

from typing import Any

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div
from gpu_kernels.backends.cuda.distances.table import NO_TABLE, pack_records, record_bytes, resident_table
from gpu_kernels.backends.cuda.kernel import ROW_DTYPES, Source
from gpu_kernels.backends.cuda.rows import Chunk, DeviceRows
from gpu_kernels.metrics import DistanceKernel, Reduction

_SOURCE = Source(__file__, "panels.cu")
_WIDENINGS = [
    (np.float16, np.float32),
    (np.float32, np.float32),
    *((dtype, np.float64) for dtype in ROW_DTYPES),
]
_PACK = _SOURCE.kernel("pack_panel", _WIDENINGS)
_PACK_THREADS = _SOURCE.constant("THREADS")
TILE = _SOURCE.constant("TILE")

_LOOP = Source(__file__, "tile_loop.cuh")
_LOOP_THREADS = {np.float32: _LOOP.constant("FLOAT_THREADS"), np.float64: _LOOP.constant("DOUBLE_THREADS")}
# The rarer reductions always run in float64, which halves their variants.
_FLOAT32_REDUCTIONS = (Reduction.SQUARES, Reduction.ABSOLUTE, Reduction.LARGEST)
# Past this, the loop's bound on float32 rounding no longer holds to 1e-5.
_MAX_FLOAT32_COLUMNS = 4096
# Of one term, for pacing.py.
_FLOAT64_COST, _POWER_COST = 32, 1024

# The variants that every kernel on the tile loop declares.
LOOP_VARIANTS = [
    *((np.float32, reduction) for reduction in _FLOAT32_REDUCTIONS),
    *((np.float64, reduction) for reduction in Reduction),
]


class Panels:
    """The tile loop's variant for one table and distance kernel, and the packing of rows for it."""

    def __init__(self, points: DeviceRows, metric: DistanceKernel, *, always_wide: bool = False) -> None:
        self.gpu, self.n_features = points.gpu, points.n_features
        is_narrow = points.rows.itemsize < 8 and points.n_features <= _MAX_FLOAT32_COLUMNS and not always_wide
        self.dtype = np.float32 if is_narrow and metric.reduction in _FLOAT32_REDUCTIONS else np.float64
        self.variant = (self.dtype, metric.reduction)
        self.tile, self.threads = TILE, _LOOP_THREADS[self.dtype]
        self.term_cost = (
            _POWER_COST
            if metric.reduction is Reduction.POWERS
            else _FLOAT64_COST
            if self.dtype == np.float64
            else 1
        )
        self.bytes_per_row = points.n_features * np.dtype(self.dtype).itemsize
        columns = None if metric.columns is None else self.gpu.upload(metric.columns.settings)
        table = None if metric.table is None else resident_table(self.gpu, metric.table)
        # The `DistanceKernel` struct of reductions.cuh.
        self.metric = (metric.divisor, metric.p, metric.root, columns, table or NO_TABLE)
        self.settings: tuple[Any, ...] = (self.n_features, self.metric)
        self._streamed_table = None if table else metric.table
        if self._streamed_table:
            self.bytes_per_row += record_bytes(self._streamed_table)

    def pack(self, chunk: Chunk) -> DeviceArray:
        """Under LOOKUP a panel's values mean something only to `measure`, and only while it lives."""
        rows = chunk.rows
        if self._streamed_table:
            return pack_records(self.gpu, self._streamed_table, rows, TILE)
        panel = self.gpu.empty((ceil_div(len(rows), TILE), self.n_features, TILE), self.dtype)
        self.gpu.launch(_PACK[rows.dtype, self.dtype], len(panel), _PACK_THREADS, rows, *rows.shape, panel)
        return panel

    def n_tiles(self, packed: DeviceArray) -> int:
        return len(packed)
