// find_euclidean_extents: find_extents of extents.cu, on the tensor loop.
//
// Contract  As store_euclidean in distances/tensor.cu for the rows, and find_extents for the rest. Block
//           (x, y) takes left tile y, and every gridDim.x-th right tile from the diagonal on.
// Tile      See distances/tensor_pairs.cuh. A warp records its far pairs once, and each close pair by itself.
// Numerics  Each square is as store_euclidean's, and an extreme is the same in any order.
// Bound     About ten instructions per pair, and three mma per 16 columns, over one triangle.

#include "distances/tensor_pairs.cuh"
#include "extents.cuh"

template <typename T>
__global__ void __launch_bounds__(THREADS, TENSOR_BLOCKS)
find_euclidean_extents(SplitRows<T> left, const int* __restrict__ left_labels, int n_left, SplitRows<T> right,
                       const int* __restrict__ right_labels, int n_right, i64 lead, int d, float close_ratio,
                       float unscale, bool root, u64* extents) {
  __shared__ TensorMemory memory;
  const int lane = lane_index(), first_row = blockIdx.y * TILE;
  const int diagonal = int(min(max(first_row + lead, i64(0)), i64(n_right)));
  float least = infinity<float>(), greatest = 0;  // scaled squares

  for (int tile = diagonal + blockIdx.x * TILE; tile < n_right; tile += gridDim.x * TILE) {
    TensorPairs<T> pairs = {left, right, first_row, tile, d};
    // fminf and fmaxf pass over NaN, and so over padding and close pairs.
    pairs.measure(close_ratio, not_a_number(), memory, [](float square) { return square; });
    __syncthreads();  // The next tile overwrites the stages.

    int row_labels[LANE_ROWS];
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++) {
      row_labels[i] = left_labels[min(first_row + row_of(lane, i), n_left - 1)];
    }
#pragma unroll
    for (int j = 0; j < LANE_COLUMNS; j++) {
      const int label = right_labels[min(tile + column_of(lane, j), n_right - 1)];
#pragma unroll
      for (int i = 0; i < LANE_ROWS; i++) {
        if (row_labels[i] == label) {
          greatest = fmaxf(greatest, pairs.value(i, j));
        } else {
          least = fminf(least, pairs.value(i, j));
        }
      }
    }
    pairs.visit_close(TILE, root, [&](int row, int column, float distance) {
      if (lane > 0) return;
      const bool are_mates = left_labels[first_row + row] == right_labels[tile + column];
      record_extents(are_mates ? infinity<float>() : distance, are_mates ? distance : 0, extents);
    });
  }
  const auto finish = [&](float square) { return (root ? sqrtf(square) : square * unscale) * unscale; };
  const float gap = finish(warp_reduce(least, Min())), diameter = finish(warp_reduce(greatest, Max()));
  if (lane == 0) record_extents(gap, diameter, extents);
}
