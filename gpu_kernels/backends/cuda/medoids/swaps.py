"""Each candidate's best swap, for as many candidates at a time as a block of distances holds."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div
from gpu_kernels.backends.cuda.distances.direct import DirectRoute
from gpu_kernels.backends.cuda.distances.output import MAX_LEFT_ROWS, OutputLayout
from gpu_kernels.backends.cuda.distances.panels import TILE
from gpu_kernels.backends.cuda.gpu import Gpu
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.medoids.blocks import DISTANCE_DTYPES, MAX_BLOCK_BYTES, pack_chosen
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.common import Array, Progress
from gpu_kernels.interface.medoids import Swaps, TwoNearest

_SOURCE = Source(__file__, "swaps.cu")
_SUM_PIECES = _SOURCE.kernel("sum_pieces", DISTANCE_DTYPES)
_CHOOSE_REMOVALS = _SOURCE.kernel("choose_removals")
_THREADS = _SOURCE.constant("THREADS")
_MAX_PIECE_ROWS = 256


class Pieces(NamedTuple):
    """The struct of swaps.cu."""

    rows: DeviceArray
    first: DeviceArray
    margin: DeviceArray
    starts: DeviceArray
    clusters: DeviceArray
    n_pieces: int


def cut_into_pieces(gpu: Gpu, nearest: TwoNearest) -> Pieces:
    """The cuts follow from the labels alone, so the sums do not depend on the free memory."""
    # NumPy sorts narrow integers by radix.
    rows = np.argsort(nearest.labels.astype(np.min_scalar_type(nearest.k)), kind="stable")
    cluster_ends = np.cumsum(np.bincount(nearest.labels))
    starts = np.union1d(np.arange(0, len(rows), _MAX_PIECE_ROWS), cluster_ends)
    clusters = np.append(nearest.labels[rows[starts[:-1]]], np.int32(-1))
    first, margin = nearest.first[rows], (nearest.second - nearest.first)[rows]
    arrays = rows, first, margin, starts, clusters
    return Pieces._make([*map(gpu.upload, arrays), len(starts) - 1])


def best_swaps(
    points: DeviceRows, route: DirectRoute, pieces: Pieces, candidates: Array, progress: Progress
) -> Swaps:
    """See `Medoids.best_swaps`."""
    gpu = points.gpu
    changes, removals = gpu.empty(len(candidates), np.float64), gpu.empty(len(candidates), np.int32)
    bytes_per_candidate = (
        points.n_rows * np.dtype(route.dtype).itemsize + 2 * 8 * pieces.n_pieces + route.bytes_per_row
    )
    width = max(min(gpu.scratch_budget(), MAX_BLOCK_BYTES) // bytes_per_candidate // TILE, 1) * TILE
    for start in range(0, len(candidates), width):
        if start:
            gpu.synchronize()  # Otherwise every block would be queued before a cancel could take effect.
        progress("swap", start / len(candidates))
        part = slice(start, start + width)
        _weigh(points, route, pieces, candidates[part], changes[part], removals[part])
    return Swaps(gpu.download(changes), gpu.download(removals))


def _weigh(
    points: DeviceRows,
    route: DirectRoute,
    pieces: Pieces,
    candidates: Array,
    changes: DeviceArray,
    removals: DeviceArray,
) -> None:
    gpu, width = points.gpu, len(candidates)
    chosen, panel = pack_chosen(points, route, candidates)
    block, layout = gpu.empty((points.n_rows, width), route.dtype), OutputLayout(width, condensed=False)
    for chunk in points.chunks(TILE, scratch_per_row=route.bytes_per_row, max_rows=MAX_LEFT_ROWS):
        route.store(route.pack(chunk), panel, layout.output(block[chunk.start : chunk.stop], chunk, chosen))

    sums, n_groups = gpu.empty((2, pieces.n_pieces, width), np.float64), ceil_div(width, _THREADS)
    gains, losses = sums[0], sums[1]
    grid = pieces.n_pieces, n_groups
    gpu.launch(_SUM_PIECES[route.dtype], grid, _THREADS, block, width, pieces, gains, losses)
    gpu.launch(_CHOOSE_REMOVALS, n_groups, _THREADS, gains, losses, width, pieces, changes, removals)
