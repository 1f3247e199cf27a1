// sum_by_cluster: the tile loop, with each row's distances summed over every cluster in turn.
//
// Contract  left and right are panels of d columns. See cluster_walk.cuh.
// Tile      See tile_loop.cuh. One block per left tile walks all the right tiles; a thread sums one row.
// Numerics  Distances are summed in R within a tile, and in float64 across tiles, in order.
// Bound     The tile loop's arithmetic, over both triangles. Memory is linear in n.

#include "cluster_walk.cuh"
#include "tile_loop.cuh"

template <typename R, int REDUCTION>
__global__ void __launch_bounds__(TILE_THREADS<R>, TILE_BLOCKS<R, REDUCTION>)
sum_by_cluster(const R* __restrict__ left, const R* __restrict__ right, int d, DistanceKernel metric,
               WalkSpan span) {
  __shared__ TileMemory<R> memory;
  ClusterWalk<TILE> walk(span);
  for (int tile = 0; tile < span.n_right; tile += TILE) {
    TileLoop<R, REDUCTION>::measure(left + i64(blockIdx.x) * TILE * d, right + i64(tile) * d, d, metric,
                                    memory);
    if (threadIdx.x < TILE) {
      walk.cross_tile(tile, [&](int start, int stop) {
        R sum = 0;
#pragma unroll 2
        for (int column = start; column < stop; column++) {
          sum += metric.finish(memory.reduced[threadIdx.x][column]);
        }
        return sum;
      });
    }
    __syncthreads();  // The next tile's stages overwrite these results.
  }
  walk.pause();
}
