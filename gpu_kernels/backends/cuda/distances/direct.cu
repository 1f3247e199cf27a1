// store_distances: the tile loop, with every distance written out.
//
// Contract  left and right are panels of d columns. Block (x, y) takes right tile x and left tile y, and
//           leaves at once if a condensed result has none of its pairs.
// Tile      See tile_loop.cuh. A warp writes 32 consecutive distances at a time, past the cache.
// Numerics  See tile_loop.cuh.
// Bound     The write, up to about 16 columns; beyond that, the tile loop's arithmetic.

#include "output.cuh"
#include "tile_loop.cuh"

// Each thread walks down part of one column.
template <typename R, typename V>
__device__ __forceinline__ void store_tile(const TileMemory<R>& memory, const DistanceKernel& metric,
                                           const Output& out, V* values, int first_row, int first_column) {
  constexpr int ROWS_PER_THREAD = TILE * TILE / TILE_THREADS<R>;
  const int column = threadIdx.x % TILE;
  const int start = threadIdx.x / TILE * ROWS_PER_THREAD;
  const int stop = min(start + ROWS_PER_THREAD, out.n_stored_rows(first_column + column) - first_row);
  Cursor<V> cursor = out.locate(values, first_row + start, first_column + column);
#pragma unroll 2
  for (int row = start; row < stop; row++, cursor.next_row()) {
    __stcs(cursor.at, V(metric.finish(memory.reduced[row][column])));
  }
}

template <typename R, int REDUCTION>
__global__ void __launch_bounds__(TILE_THREADS<R>, TILE_BLOCKS<R, REDUCTION>)
store_distances(const R* __restrict__ left, const R* __restrict__ right, int d, DistanceKernel metric,
                Output out) {
  __shared__ TileMemory<R> memory;
  const int first_row = blockIdx.y * TILE, first_column = blockIdx.x * TILE;
  if (out.skips_tile(first_row, first_column, TILE)) return;
  TileLoop<R, REDUCTION>::measure(left + i64(first_row) * d, right + i64(first_column) * d, d, metric,
                                  memory);
  if (sizeof(R) == sizeof(double) && out.wide) {
    store_tile(memory, metric, out, out.wide, first_row, first_column);
  } else {
    store_tile(memory, metric, out, out.narrow, first_row, first_column);
  }
}
