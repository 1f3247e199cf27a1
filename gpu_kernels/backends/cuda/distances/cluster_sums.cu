// sum_by_cluster: the tile loop, with each row's distances summed over every cluster in turn.
//
// Contract  Rows are sorted by cluster: cluster c is starts[c] to starts[c + 1], and is not empty. left and
//           right are panels that begin at rows `first_row` and `first_column` of the table. The latter is
//           a multiple of TILE, and lies in `first_cluster`. Launches for one left panel must take the
//           right panels in order: `state` (3, n_left) carries the sums between them, and needs no setting.
// Tile      See tile_loop.cuh. One block per left tile walks all the right tiles; a thread sums one row.
// Numerics  Distances are summed in R within a tile, and in float64 across tiles, in order.
// Bound     The tile loop's arithmetic, over both triangles. Memory is linear in n.

#include "tile_loop.cuh"

// A row's sum to its own cluster, its least mean to another, and its sum so far to an unfinished one.
enum State { OWN_SUM, NEAREST_MEAN, OPEN_SUM };

template <typename R, int FOLD>
__global__ void __launch_bounds__(TILE_THREADS<R>, TILE_BLOCKS<R, FOLD>)
sum_by_cluster(const R* __restrict__ left, int n_left, i64 first_row, const R* __restrict__ right,
               int n_right, i64 first_column, int d, Core core, const i64* __restrict__ starts,
               int first_cluster, double* __restrict__ state) {
  __shared__ TileMemory<R> memory;
  const int row = blockIdx.x * TILE + threadIdx.x;
  const bool has_row = threadIdx.x < TILE && row < n_left;
  double* own_sum = state + i64(OWN_SUM) * n_left + row;
  double* nearest_mean = state + i64(NEAREST_MEAN) * n_left + row;
  double* open_sum = state + i64(OPEN_SUM) * n_left + row;
  const bool resumes = has_row && first_column > 0;
  double nearest = resumes ? *nearest_mean : infinity<double>();
  double sum = resumes ? *open_sum : 0;

  const i64* cluster = starts + first_cluster;
  for (int tile = 0; tile < n_right; tile += TILE) {
    TileLoop<R, FOLD>::measure(left + i64(blockIdx.x) * TILE * d, right + i64(tile) * d, d, core, memory);
    const int n_columns = has_row ? min(TILE, n_right - tile) : 0;
    for (int column = 0; column < n_columns;) {
      const i64 cluster_stop = cluster[1] - (first_column + tile);
      const int stop = int(min(cluster_stop, i64(n_columns)));
      R part = 0;
#pragma unroll 2
      for (; column < stop; column++) part += core.finish(memory.folded[threadIdx.x][column]);
      sum += part;
      if (stop < cluster_stop) break;

      if (cluster[0] <= first_row + row && first_row + row < cluster[1]) {
        *own_sum = sum;
      } else {
        nearest = fmin(nearest, sum / double(cluster[1] - cluster[0]));
      }
      sum = 0;
      cluster++;
    }
    __syncthreads();  // The next tile's stages overwrite these results.
  }
  if (has_row) {
    *nearest_mean = nearest;
    *open_sum = sum;
  }
}
