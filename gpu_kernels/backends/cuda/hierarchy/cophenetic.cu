// sum_cophenetic: the tile loop, with each row's distances to later rows set against the tree's heights.
//
// Contract  See `Hierarchy.cophenetic_sums`. left and right are panels that begin at rows `first_row` and
//           `first_column`, both multiples of TILE. Launches for one left panel must take the right panels in
//           order, from `first_row` on: `state` (N_STATES, n_left) carries over, and starts as zeros.
// Tile      See tile_loop.cuh. One block per left tile walks the right tiles from its own on. A thread
//           follows one row, and carries the greatest link that it has crossed.
// Numerics  Sums are float64, in order of column.
// Bound     The tile loop's arithmetic over one triangle, and seven float64 operations a pair.

#include "distances/tile_loop.cuh"

enum State { SUM_D, SUM_H, SUM_DD, SUM_HH, SUM_DH, LINK_PLUS_ONE, HEIGHT };
constexpr int N_STATES = 7;

template <typename R, int REDUCTION>
__global__ void __launch_bounds__(TILE_THREADS<R>, TILE_BLOCKS<R, REDUCTION>)
sum_cophenetic(const R* __restrict__ left, int n_left, int first_row, const R* __restrict__ right,
               int n_right, int first_column, int d, DistanceKernel metric, const int* __restrict__ links,
               const double* __restrict__ heights, double origin, double scale, double* __restrict__ state) {
  __shared__ TileMemory<R> memory;
  const int row = blockIdx.x * TILE + threadIdx.x;
  const int own_tile = first_row + int(blockIdx.x) * TILE - first_column;
  for (int tile = max(own_tile, 0); tile < n_right; tile += TILE) {
    TileLoop<R, REDUCTION>::measure(left + i64(blockIdx.x) * TILE * d, right + i64(tile) * d, d, metric,
                                    memory);
    if (threadIdx.x < TILE && row < n_left) {
      // Kept in memory between tiles, since the tile loop needs the registers.
      double own[N_STATES];
#pragma unroll
      for (int i = 0; i < N_STATES; i++) own[i] = state[i64(i) * n_left + row];
      int link = int(own[LINK_PLUS_ONE]) - 1;
      const int first_later = tile == own_tile ? threadIdx.x + 1 : 0;
#pragma unroll 1
      for (int column = first_later; column < min(TILE, n_right - tile); column++) {
        const int other = first_column + tile + column;
        if (links[other] > link) {
          link = links[other];
          own[HEIGHT] = heights[other];
        }
        const double distance = (metric.finish(memory.reduced[threadIdx.x][column]) - origin) * scale;
        own[SUM_D] += distance;
        own[SUM_H] += own[HEIGHT];
        own[SUM_DD] += distance * distance;
        own[SUM_HH] += own[HEIGHT] * own[HEIGHT];
        own[SUM_DH] += distance * own[HEIGHT];
      }
      own[LINK_PLUS_ONE] = link + 1;
#pragma unroll
      for (int i = 0; i < N_STATES; i++) state[i64(i) * n_left + row] = own[i];
    }
    __syncthreads();  // The next tile's stages overwrite these results.
  }
}
