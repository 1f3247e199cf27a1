"""The search that tries every centre, with one row in each lane. It suits few columns and few centres."""

import numpy as np

from gpu_kernels.backends.cpu.jit import inlined, kernel
from gpu_kernels.backends.cpu.kmeans.direct import label_rows
from gpu_kernels.backends.cpu.kmeans.screen import (
    TILE,
    Centers,
    Frame,
    Screen,
    Tiles,
    cost_ceiling,
    cost_floor,
    cost_of_score,
    strip_scores,
)
from gpu_kernels.backends.cpu.rows import Rows
from gpu_kernels.backends.cpu.simd import Vec, bits, first_lane, full, load, maximum, minimum, store, where
from gpu_kernels.backends.cpu.strip import STRIP
from gpu_kernels.common import Array


class DenseSearch:
    def __init__(self, screen: Screen, centers: Centers, labels: Array) -> None:
        """`labels` is padded to whole tiles."""
        self._threads = screen.threads
        self._arguments = screen.rows, screen.frame, screen.tiles, centers, labels
        self._n_tiles = len(screen.tiles.norms)
        self._tile_ns = len(centers.exact) * (screen.rows.n_features + 4)

    def label(self) -> None:
        self._threads.run(
            lambda start, stop: _label(start, stop, *self._arguments), self._n_tiles, self._tile_ns
        )


@kernel
def _label(
    start: int, stop: int, rows: Rows, frame: Frame, tiles: Tiles, centers: Centers, labels: Array
) -> None:
    for tile in range(start, stop):
        infinity = full(np.inf, TILE, np.float32)
        ranking = infinity, infinity, full(0, TILE, np.int32)
        for center in range(0, len(centers.values), STRIP):
            a, b, c, d = strip_scores(frame, centers, center, tiles.values[tile])
            ranking = _rank(ranking, a, center)
            ranking = _rank(ranking, b, center + 1)
            ranking = _rank(ranking, c, center + 2)
            ranking = _rank(ranking, d, center + 3)
        best, second, winners = ranking
        store(labels, tile * TILE, winners)

        norms = load(tiles.norms, (tile, 0), TILE)
        ceiling = cost_ceiling(frame, cost_of_score(frame, best, norms), norms)
        close_calls = bits(cost_floor(frame, cost_of_score(frame, second, norms), norms) <= ceiling)
        while close_calls:
            row = tile * TILE + first_lane(close_calls)
            label_rows(row, min(row + 1, rows.n_rows), rows, centers.exact, frame.squares, labels)
            close_calls &= close_calls - 1


@inlined
def _rank(ranking: tuple[Vec, Vec, Vec], scores: Vec, center: int) -> tuple[Vec, Vec, Vec]:
    """Fold one centre into each row's best score, second-best score and winner."""
    best, second, winners = ranking
    return (
        minimum(scores, best),
        minimum(second, maximum(scores, best)),
        where(scores < best, center, winners),
    )
