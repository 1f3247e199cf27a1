// A panel is a run of rows laid out for the tile loop: (tiles, d, TILE), widened, the last tile padded with
// zeros. Any span of a tile's columns is then one flat, aligned copy, whatever n, d and the dtype were.

#include "common.cuh"

constexpr int TILE = 64;
