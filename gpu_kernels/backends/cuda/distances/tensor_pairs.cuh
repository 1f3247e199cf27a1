// The tensor loop's results for sums and extremes, which keep them in the registers where mma left them.
//
// A quad of lanes shares four rows, 8 apart, and each of its lanes holds two of every 8 columns. Pairs are
// close as in store_euclidean. A pair with a row of padding is not close, and its square is NaN.

#include "tensor_loop.cuh"

constexpr int QUAD = 4, QUADS = WARP / QUAD;
constexpr int LANE_ROWS = WARP_ROWS / QUADS, LANE_COLUMNS = WARP_COLUMNS / QUAD;

// The place in the tile of a lane's row i and column j.
__device__ __forceinline__ int row_of(int lane, int i) { return warp_row() + lane / QUAD + i * QUADS; }
__device__ __forceinline__ int column_of(int lane, int j) {
  return warp_column() + lane % QUAD * 2 + j / 2 * MMA_COLUMNS + j % 2;
}

template <typename T> struct TensorPairs {
  const SplitRows<T>&left, &right;
  int first_row, first_column;
  int d;
  WarpDots values = {};
  u64 close = 0;  // Bit j * LANE_ROWS + i marks the pair (i, j).

  __device__ __forceinline__ float& value(int i, int j) { return values[i / 2][j / 2][i % 2 * 2 + j % 2]; }

  // Sets each value to convert(scaled square), or to `blank` if the pair is close. The whole block calls it.
  template <typename Convert>
  __device__ __forceinline__ void measure(float close_ratio, float blank, TensorMemory& memory,
                                          Convert convert) {
    multiply_tiles(left.split, first_row / TILE, right.split, first_column / TILE, d, memory, values);
    const int lane = lane_index();
    const float close_floor = close_ratio * d;
    float row_norms[LANE_ROWS];
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++) row_norms[i] = left.norms[first_row + row_of(lane, i)];
#pragma unroll
    for (int j = 0; j < LANE_COLUMNS; j++) {
      const float column_norm = right.norms[first_column + column_of(lane, j)];
#pragma unroll
      for (int i = 0; i < LANE_ROWS; i++) {
        const float norms = row_norms[i] + column_norm;
        const float square = fmaf(-2.0f, value(i, j), norms);
        const bool is_close = square <= fmaf(close_ratio, norms, close_floor);
        const float converted = convert(square);
        value(i, j) = is_close ? blank : converted;
        if (is_close) close |= u64(1) << (j * LANE_ROWS + i);
      }
    }
  }

  // Calls visit(row, column, distance) in all lanes, for each of the warp's close pairs that lies before
  // column `stop` and has not been visited yet. Rows and columns are counted within the tile.
  template <typename Visit>
  __device__ __forceinline__ void visit_close(int stop, bool root, Visit visit) {
    while (true) {
      const int next = __ffsll(close) - 1;
      const bool is_due = close != 0 && column_of(lane_index(), next / LANE_ROWS) < stop;
      const u32 lanes = __ballot_sync(ALL_LANES, is_due);
      if (lanes == 0) return;
      const int owner = __ffs(lanes) - 1, bit = __shfl_sync(ALL_LANES, next, owner);
      if (lane_index() == owner) close &= close - 1;
      const int row = row_of(owner, bit % LANE_ROWS), column = column_of(owner, bit / LANE_ROWS);
      const T* left_row = left.rows + i64(first_row + row) * d;
      visit(row, column, measure_directly(left_row, right.rows + i64(first_column + column) * d, d, root));
    }
  }
};
