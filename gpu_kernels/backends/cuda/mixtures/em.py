"""Launch the fused EM pass of em.cu."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div, real_dtype, round_up
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.mixtures import layouts
from gpu_kernels.backends.cuda.mixtures.layouts import DIAGONAL, GROUP
from gpu_kernels.backends.cuda.mixtures.precision import reveals_flatness, suits_float32
from gpu_kernels.backends.cuda.rows import Chunk, DeviceRows, as_rows
from gpu_kernels.common import Array
from gpu_kernels.interface.mixtures import Gaussians, Moments, Posteriors

_SMALL_BLOCK, _LARGE_BLOCK = 8, 16
_SOURCE = Source(__file__, "em.cu")
_EM_PASS = _SOURCE.kernel(
    "em_pass",
    [
        *((np.float32, block) for block in (DIAGONAL, _SMALL_BLOCK, _LARGE_BLOCK)),
        *((np.float64, block) for block in (DIAGONAL, _SMALL_BLOCK)),
    ],
)
_ADD_BLOCKS = _SOURCE.kernel("add_blocks")
_UNPACK = _SOURCE.kernel("unpack_moments")
_THREADS, _WARP, _SEGMENT = map(_SOURCE.constant, ["THREADS", "WARP", "SEGMENT"])

# Summation blocks may depend on the shape alone. This many, by item size, fill an H100 exactly once.
_H100_MULTIPROCESSORS = 132
_BLOCKS_WANTED = {
    4: _H100_MULTIPROCESSORS * _SOURCE.constant("FLOAT_BLOCKS"),
    8: _H100_MULTIPROCESSORS * _SOURCE.constant("DOUBLE_BLOCKS"),
}
_MAX_BLOCK_ROWS = 4096
_MAX_BLOCKS_PER_LAUNCH = math.lcm(*_BLOCKS_WANTED.values())
# A short tile suits shared memory. A tall one, in global memory, visits the block's sums less often.
_SHORT_TILE, _TALL_TILE = 256, 1024
_MAX_SHORT_TILE_BYTES = 64 << 10
_MAX_WORKSPACE_SIZE = 2**31 - 1
_STATIC_SHARED_BYTES = 2 << 10


class CudaEm:
    def __init__(self, points: DeviceRows) -> None:
        self.points = points

    def moments(self, gaussians: Gaussians, origins: Array, *, hard: bool = False) -> Moments:
        if suits_float32(self.points, gaussians, origins):
            moments = self._moments(np.float32, gaussians, origins, hard=hard)
            if not reveals_flatness(gaussians, moments):
                return moments
        return self._moments(np.float64, gaussians, origins, hard=hard)

    def posteriors(self, gaussians: Gaussians, *, probabilities: bool = False) -> Posteriors:
        gpu, n, k = self.points.gpu, self.points.n_rows, len(gaussians.means)
        dtype = np.float32 if suits_float32(self.points, gaussians) else np.float64
        em_pass = _Pass(self.points, dtype, gaussians)
        labels = np.empty(n, np.int32)
        table = np.empty((n, k), em_pass.dtype) if probabilities else None
        for chunk in em_pass.chunks(labels.itemsize + (0 if table is None else table[0].nbytes)):
            chunk_labels = gpu.empty(len(chunk.rows), labels.dtype)
            chunk_table = None if table is None else gpu.empty((len(chunk.rows), k), table.dtype)
            em_pass.run(chunk, chunk_labels, chunk_table)
            gpu.download(chunk_labels, labels[chunk.start : chunk.stop])
            if table is not None and chunk_table is not None:
                gpu.download(chunk_table, table[chunk.start : chunk.stop])
        if table is not None:
            table = table.astype(real_dtype(self.points.rows.dtype), copy=False)
        return Posteriors(em_pass.read(em_pass.totals)[1], labels, table)

    def _moments(self, dtype: DTypeLike, gaussians: Gaussians, origins: Array, *, hard: bool) -> Moments:
        em_pass = _Pass(self.points, dtype, gaussians, origins, hard=hard)
        for chunk in em_pass.chunks():
            em_pass.run(chunk)
        shifts = origins.astype(dtype) - origins
        if em_pass.block == DIAGONAL:
            totals, log_likelihood = em_pass.read(em_pass.totals)
            return layouts.read_diagonal_moments(totals, shifts, log_likelihood)
        gpu, (k, d) = self.points.gpu, origins.shape
        unpacked = gpu.empty(k * (d * d + d + 1) + 1, np.float64)
        n_blocks = ceil_div(unpacked.size, _THREADS)
        gpu.launch(_UNPACK, n_blocks, _THREADS, em_pass.totals, gpu.upload(shifts), k, d, unpacked)
        moments, log_likelihood = em_pass.read(unpacked)
        return layouts.read_full_moments(moments, k, d, log_likelihood)


class _Tiling(NamedTuple):
    """The struct of em.cu, less its pointer."""

    workspace_size: int
    block_rows: int
    tile_rows: int
    n_groups: int


class _Pass:
    """One pass over the rows with one mixture. It sums moments if it is given origins."""

    def __init__(
        self,
        points: DeviceRows,
        dtype: DTypeLike,
        gaussians: Gaussians,
        origins: Array | None = None,
        *,
        hard: bool = False,
    ) -> None:
        self.points, self.gpu = points, points.gpu
        k, d = gaussians.means.shape
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.block = DIAGONAL if gaussians.whiteners.ndim == 2 else _piece_size(d, self.dtype)
        self.tiling = _choose_tiling(points, k, self.block, self.dtype)

        self.shared_bytes = 2 * (_THREADS // _WARP) * self.block * (self.block + 2) * self.dtype.itemsize
        self.workspace_bytes = self.tiling.workspace_size * self.dtype.itemsize
        room = self.gpu.hardware.shared_memory_limit - _STATIC_SHARED_BYTES - self.shared_bytes
        self.works_in_shared = self.tiling.tile_rows == _SHORT_TILE and self.workspace_bytes <= room
        if self.works_in_shared:
            self.shared_bytes += self.workspace_bytes

        # The scales' common part would only round away the differences between them.
        self.common_log_scale = float(gaussians.log_scales.max())
        self.mixture = (*self._upload(gaussians, origins), k, hard)
        per_component = math.prod(layouts.patches_shape(d, diagonal=self.block == DIAGONAL))
        self.totals = self.gpu.zeros(1 if origins is None else k * per_component + 1, np.float64)

    def chunks(self, output_per_row: int = 0) -> Iterator[Chunk]:
        block_rows = self.tiling.block_rows
        per_block = self.totals.nbytes + (0 if self.works_in_shared else self.workspace_bytes)
        scratch_per_row = output_per_row + ceil_div(per_block, block_rows)
        max_rows = _MAX_BLOCKS_PER_LAUNCH * block_rows
        return self.points.chunks(block_rows, scratch_per_row=scratch_per_row, max_rows=max_rows)

    def run(self, chunk: Chunk, labels: DeviceArray | None = None, table: DeviceArray | None = None) -> None:
        gpu, rows, n_sums = self.gpu, chunk.rows, self.totals.size
        n_blocks = ceil_div(len(rows), self.tiling.block_rows)
        sums = gpu.empty((n_blocks, n_sums), np.float64)
        workspaces = (
            None if self.works_in_shared else gpu.empty((n_blocks, self.tiling.workspace_size), self.dtype)
        )
        gpu.launch(
            _EM_PASS[self.dtype, self.block],
            n_blocks,
            _THREADS,
            as_rows(rows),
            self.mixture,
            (workspaces, *self.tiling),
            (sums, n_sums, labels, table),
            shared_bytes=self.shared_bytes,
        )
        gpu.launch(_ADD_BLOCKS, ceil_div(n_sums, _THREADS), _THREADS, sums, n_blocks, n_sums, self.totals)

    def read(self, sums: DeviceArray) -> tuple[Array, float]:
        """The moments in `sums`, and the log-likelihood that ends it, in one read-back."""
        totals = self.gpu.download(sums)
        return totals[:-1], float(totals[-1]) + self.points.n_rows * self.common_log_scale

    def _upload(
        self, gaussians: Gaussians, origins: Array | None
    ) -> tuple[DeviceArray, DeviceArray, DeviceArray | None]:
        """The whiteners, log scales and origins, in one copy. Only the scales, last, can be unaligned."""
        records = layouts.whitener_records(gaussians, self.block, self.dtype).ravel()
        width = layouts.moment_groups(self.points.n_features) * GROUP
        flat_origins = np.empty(0) if origins is None else layouts.padded(origins, width).ravel()
        log_scales = gaussians.log_scales - self.common_log_scale
        packed = self.gpu.upload(np.concatenate([records, flat_origins, log_scales], dtype=self.dtype))
        return packed, packed[-len(log_scales) :], None if origins is None else packed[len(records) :]


def _piece_size(d: int, dtype: np.dtype[Any]) -> int:
    """Large pieces load less per product, but waste more on padding. float64 has no registers for them."""
    pads_little = round_up(d, _LARGE_BLOCK) - round_up(d, _SMALL_BLOCK) <= d // _SMALL_BLOCK
    return _LARGE_BLOCK if pads_little and dtype == np.float32 else _SMALL_BLOCK


def _choose_tiling(points: DeviceRows, k: int, block: int, dtype: np.dtype[Any]) -> _Tiling:
    d = points.n_features
    n_groups = max(layouts.moment_groups(d), round_up(d, block or GROUP) // GROUP)
    values_per_row = n_groups * GROUP + k
    block_rows = min(points.summation_block(_BLOCKS_WANTED[dtype.itemsize], _SEGMENT), _MAX_BLOCK_ROWS)
    is_small = _SHORT_TILE * values_per_row * dtype.itemsize <= _MAX_SHORT_TILE_BYTES
    tallest = (_MAX_WORKSPACE_SIZE // values_per_row - 1) // _SEGMENT * _SEGMENT
    tile_rows = _SHORT_TILE if is_small else min(_TALL_TILE, block_rows, tallest)
    if tile_rows <= 0:
        raise MemoryError(f"a mixture of {k} components in {d} columns is too large for the device")
    return _Tiling(round_up((tile_rows + 1) * values_per_row, GROUP), block_rows, tile_rows, n_groups)
