// sum_euclidean_by_cluster: the tensor loop, with each row's distances summed over every cluster in turn.
//
// Contract  As store_euclidean in tensor.cu for the rows, and cluster_walk.cuh for the sums.
// Tile      See tensor_pairs.cuh. One block per left tile walks all the right tiles.
// Numerics  Each distance is as store_euclidean's. They are summed in float within a tile, and in float64
//           across tiles, in a fixed order.
// Bound     About ten instructions per pair, one more per cluster in the tile, and three mma per 16 columns.

#include "cluster_walk.cuh"
#include "tensor_pairs.cuh"

// The sum over the warp's columns from `start` to `stop`, for the row numbered as the lane is in its quad.
template <typename T>
__device__ __forceinline__ float sum_columns(TensorPairs<T>& pairs, int start, int stop, float unscale,
                                             bool root) {
  static_assert(LANE_ROWS == QUAD, "a row for each lane");
  const int lane = lane_index();
  float sums[LANE_ROWS] = {};
#pragma unroll
  for (int j = 0; j < LANE_COLUMNS; j++) {
    const bool counts = u32(column_of(lane, j) - start) < u32(stop - start);
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++) {
      if (counts) sums[i] += pairs.value(i, j);
    }
  }
  float sum = 0;
#pragma unroll
  for (int i = 0; i < LANE_ROWS; i++) {
    const float quads_sum = warp_reduce<QUAD>(sums[i], Sum());
    if (lane % QUAD == i) sum = quads_sum * unscale;
  }
  pairs.visit_close(stop, root, [&](int row, int, float distance) {
    if (row == row_of(lane, lane % QUAD)) sum += distance;
  });
  return sum;
}

template <typename T>
__global__ void __launch_bounds__(THREADS, TENSOR_BLOCKS)
sum_euclidean_by_cluster(SplitRows<T> left, SplitRows<T> right, int d, float close_ratio, float unscale,
                         bool root, WalkSpan span) {
  __shared__ TensorMemory memory;
  ClusterWalk<TILE> walk(span);
  for (int tile = 0; tile < span.n_right; tile += TILE) {
    TensorPairs<T> pairs = {left, right, int(blockIdx.x) * TILE, tile, d};
    pairs.measure(close_ratio, 0, memory, [&](float square) {
      return square * (root ? rsqrtf(square) : unscale);
    });
    walk.cross_tile(tile, [&](int start, int stop) {
      const float sum = sum_columns(pairs, start, stop, unscale, root);
      __syncthreads();  // The stages, or the previous sums, have been read.
      memory.row_sums[warp_column() / WARP_COLUMNS][row_of(lane_index(), lane_index() % QUAD)] = sum;
      __syncthreads();
      return memory.row_sums[0][threadIdx.x % TILE] + memory.row_sums[1][threadIdx.x % TILE];
    });
    __syncthreads();  // The next tile's stages overwrite the sums.
  }
  walk.pause();
}
