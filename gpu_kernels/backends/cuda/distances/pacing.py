"""Cut a trip of the tile loop over all pairs into launches of a fraction of a second.

A launch cannot be cancelled, and a card that drives a display may kill one that takes seconds.
"""

from collections.abc import Iterator
from typing import Any, Protocol, TypeVar

from gpu_kernels.backends.cuda.arrays import ceil_div
from gpu_kernels.backends.cuda.distances.panels import TILE
from gpu_kernels.backends.cuda.gpu import Gpu
from gpu_kernels.backends.cuda.rows import Chunk, DeviceRows

_TILES_PER_MULTIPROCESSOR = 16
# Costs count float32 terms: one pair and one column. They come from consumer cards' rates, not from timings.
_COST_PER_MULTIPROCESSOR = 1 << 34
_TERMS_TO_FINISH_A_PAIR = 16

Packed = TypeVar("Packed")


class Packer(Protocol[Packed]):
    """Lays rows out in tiles for a loop over pairs: `Panels` or `TensorRoute`."""

    gpu: Gpu
    n_features: int
    tile: int
    threads: int
    bytes_per_row: int
    term_cost: int
    settings: tuple[Any, ...]  # what the loop's kernels take after the rows

    def pack(self, chunk: Chunk) -> Packed: ...

    def n_tiles(self, packed: Packed) -> int: ...


def band_rows(gpu: Gpu) -> int:
    """The left rows of one launch: enough to fill the device several times."""
    return TILE * _TILES_PER_MULTIPROCESSOR * gpu.hardware.n_multiprocessors


def part_rows(packer: Packer[Packed], left: Packed) -> int:
    """The right rows that one launch may set against the panel `left`, in whole tiles."""
    tile_cost = packer.tile**2 * (packer.n_features + _TERMS_TO_FINISH_A_PAIR) * packer.term_cost
    n_left_tiles = ceil_div(packer.n_tiles(left), packer.gpu.hardware.n_multiprocessors)
    return packer.tile * max(_COST_PER_MULTIPROCESSOR // (n_left_tiles * tile_cost), 1)


def left_bands(
    points: DeviceRows, packer: Packer[Packed], scratch_per_row: int = 0
) -> Iterator[tuple[Chunk, Packed]]:
    """Each band of the rows, with its panel."""
    scratch_per_row += packer.bytes_per_row
    for band in points.chunks(packer.tile, scratch_per_row=scratch_per_row, max_rows=band_rows(points.gpu)):
        yield band, packer.pack(band)


def right_parts(
    points: DeviceRows, packer: Packer[Packed], left: Packed, start: int = 0
) -> Iterator[tuple[Chunk, Packed]]:
    """Each part of the rows from `start` on, with its panel, once the work before it is done.

    Without that wait, every launch would be queued before a cancel could take effect.
    """
    max_rows = part_rows(packer, left)
    for part in points.chunks(
        packer.tile, scratch_per_row=packer.bytes_per_row, start=start, max_rows=max_rows
    ):
        points.gpu.synchronize()
        yield part, packer.pack(part)


def share_done(n_rows: int, band: Chunk, part: Chunk, *, triangle: bool) -> float:
    """The share of all pairs, or of the upper triangle, that comes before this band and part."""
    if not triangle:
        return (band.start * n_rows + len(band.rows) * part.start) / n_rows**2
    rows_done = band.start + len(band.rows) * (part.start - band.start) / (n_rows - band.start)
    return 1 - (1 - rows_done / n_rows) ** 2
