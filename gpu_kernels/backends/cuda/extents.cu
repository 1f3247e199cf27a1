// find_extents: the tile loop, keeping the least distance between clusters and the greatest within one.
//
// Contract  left and right are panels of d columns, with a label for each row. Block (x, y) takes right tile
//           x and left tile y. `lead` is the left panel's first row minus the right's, a multiple of TILE;
//           blocks below the diagonal leave at once. `extents` holds the gap and the diameter so far, as
//           the bits of doubles, and starts as infinity and 0.
// Tile      See tile_loop.cuh. Each thread scans part of one column; a block makes at most two atomics.
// Numerics  A root keeps the order of distances, so only a block's extremes are finished. The bits of
//           non-negative doubles order as integers do, and an extreme is the same in any order.
// Bound     The tile loop's arithmetic, over one triangle.

#include "distances/tile_loop.cuh"
#include "extents.cuh"

template <typename R, int REDUCTION>
__global__ void __launch_bounds__(TILE_THREADS<R>, TILE_BLOCKS<R, REDUCTION>)
find_extents(const R* __restrict__ left, const int* __restrict__ left_labels, int n_left,
             const R* __restrict__ right, const int* __restrict__ right_labels, int n_right, i64 lead, int d,
             DistanceKernel metric, u64* extents) {
  __shared__ TileMemory<R> memory;
  const int first_row = blockIdx.y * TILE, first_column = blockIdx.x * TILE;
  if (first_column < first_row + lead) return;
  TileLoop<R, REDUCTION>::measure(left + i64(first_row) * d, right + i64(first_column) * d, d, metric,
                                  memory);

  R gap = infinity<R>(), diameter = 0;
  const int column = threadIdx.x % TILE;
  if (first_column + column < n_right) {
    const int label = right_labels[first_column + column];
    const int n_rows = min(TILE, n_left - first_row);
    for (int row = threadIdx.x / TILE; row < n_rows; row += TILE_THREADS<R> / TILE) {
      const R reduced = memory.reduced[row][column];
      if (left_labels[first_row + row] == label) {
        diameter = Max()(diameter, reduced);
      } else {
        gap = Min()(gap, reduced);
      }
    }
  }
  gap = block_reduce(gap, Min());
  diameter = block_reduce(diameter, Max());
  if (threadIdx.x == 0) record_extents(metric.finish(gap), metric.finish(diameter), extents);
}
