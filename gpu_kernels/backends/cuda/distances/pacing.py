"""Cut a trip of the tile loop over all pairs into launches of a fraction of a second.

A launch cannot be cancelled, and a card that drives a display may kill one that takes seconds.
"""

from collections.abc import Iterator

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div
from gpu_kernels.backends.cuda.distances.panels import TILE, Panels
from gpu_kernels.backends.cuda.gpu import Gpu
from gpu_kernels.backends.cuda.rows import Chunk, DeviceRows
from gpu_kernels.metrics import Fold

_TILES_PER_MULTIPROCESSOR = 16
# Costs count float32 terms: one pair and one column. They come from consumer cards' rates, not from timings.
_COST_PER_MULTIPROCESSOR = 1 << 34
_FLOAT64_COST, _POWER_COST = 32, 1024
_TERMS_TO_FINISH_A_PAIR = 16


def band_rows(gpu: Gpu) -> int:
    """The left rows of one launch: enough to fill the device several times."""
    return TILE * _TILES_PER_MULTIPROCESSOR * gpu.hardware.n_multiprocessors


def part_rows(panels: Panels, left: DeviceArray) -> int:
    """The right rows that one launch may set against the panel `left`, in whole tiles."""
    dtype, fold = panels.variant
    term_cost = _POWER_COST if fold is Fold.POWERS else _FLOAT64_COST if dtype == np.float64 else 1
    tile_cost = TILE**2 * (panels.n_features + _TERMS_TO_FINISH_A_PAIR) * term_cost
    n_left_tiles = ceil_div(len(left), panels.gpu.hardware.n_multiprocessors)
    return TILE * max(_COST_PER_MULTIPROCESSOR // (n_left_tiles * tile_cost), 1)


def left_bands(
    points: DeviceRows, panels: Panels, scratch_per_row: int = 0
) -> Iterator[tuple[Chunk, DeviceArray]]:
    """Each band of the rows, with its panel."""
    scratch_per_row += panels.bytes_per_row
    for band in points.chunks(TILE, scratch_per_row=scratch_per_row, max_rows=band_rows(points.gpu)):
        yield band, panels.pack(band)


def right_parts(
    points: DeviceRows, panels: Panels, left: DeviceArray, start: int = 0
) -> Iterator[tuple[Chunk, DeviceArray]]:
    """Each part of the rows from `start` on, with its panel, once the work before it is done.

    Without that wait, every launch would be queued before a cancel could be heard.
    """
    max_rows = part_rows(panels, left)
    for part in points.chunks(TILE, scratch_per_row=panels.bytes_per_row, start=start, max_rows=max_rows):
        points.gpu.synchronize()
        yield part, panels.pack(part)


def share_done(n_rows: int, band: Chunk, part: Chunk, *, triangle: bool) -> float:
    """The share of all pairs, or of the upper triangle, that comes before this band and part."""
    if not triangle:
        return (band.start * n_rows + len(band.rows) * part.start) / n_rows**2
    rows_done = band.start + len(band.rows) * (part.start - band.start) / (n_rows - band.start)
    return 1 - (1 - rows_done / n_rows) ** 2
