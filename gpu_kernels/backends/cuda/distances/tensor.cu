// Split rows for the tensor loop, and store the distances that it gives.

#include "output.cuh"
#include "tensor_loop.cuh"

// split_rows: lay rows out for store_euclidean.
//
// Contract  rows (n, d), row-major, with |row - center| * scale <= 2^14 in every column. Writes whole tiles
//           of `split`, zeros past the edges, and of their squared `norms`, NaN past the last row. The grid
//           covers whole tiles.
// Tile      16 lanes per row.
// Numerics  Centres in float64. A value is kept to 2^-22 relatively, or 2^-25 absolutely.
// Bound     One read and one write, negligible beside the pairs.
template <typename T>
__global__ void __launch_bounds__(THREADS)
split_rows(const T* __restrict__ rows, int n, int d, const double* __restrict__ center, double scale,
           __half* __restrict__ split, float* __restrict__ norms) {
  const int row = blockIdx.x * (THREADS / STEP) + threadIdx.x / STEP;
  const int place = threadIdx.x % STEP;
  const int n_steps = ceil_div(d, STEP);
  __half* high = split + i64(row / TILE) * n_steps * STEP_SIZE + row % TILE * PART_WIDTH;
  high += place / PART_WIDTH * PART_SIZE + place % PART_WIDTH;
  double norm = 0;
  for (int step = 0; step < n_steps; step++, high += STEP_SIZE) {
    const int column = step * STEP + place;
    const bool exists = row < n && column < d;
    const double value = exists ? (widen(rows[i64(row) * d + column]) - center[column]) * scale : 0;
    const __half rounded = __double2half(value);
    high[0] = rounded;
    high[2 * PART_SIZE] = __double2half(value - widen(rounded));
    norm += value * value;
  }
  norm = warp_reduce<STEP>(norm, Sum());
  if (place == 0) norms[row] = row < n ? float(norm) : not_a_number();
}

__device__ __forceinline__ void fragments_to_rows(const float (&fragments)[MMAS_ACROSS][4], DotRows& rows) {
  const int row = threadIdx.x % WARP / 4, column = threadIdx.x % 4 * 2;
  __syncwarp();  // The previous rows have been read.
#pragma unroll
  for (int j = 0; j < MMAS_ACROSS; j++) {
    store_pack<2>(&rows[row][j * MMA_COLUMNS + column], {{fragments[j][0], fragments[j][1]}});
    store_pack<2>(&rows[row + 8][j * MMA_COLUMNS + column], {{fragments[j][2], fragments[j][3]}});
  }
  __syncwarp();
}

// Bit r of a lane's `close_rows` marks the pair (first_row + r, first_column + lane). The warp measures each,
// and the lane overwrites what it stored.
template <typename T>
__device__ __forceinline__ void store_close_pairs(const T* left, const T* right, int d, bool root,
                                                  const Output& out, int first_row, int first_column,
                                                  u32 close_rows) {
  const int lane = lane_index();
  while (const u32 lanes = __ballot_sync(ALL_LANES, close_rows != 0)) {
    const int owner = __ffs(lanes) - 1;
    const int row = first_row + __ffs(__shfl_sync(ALL_LANES, close_rows, owner)) - 1;
    const int column = first_column + owner;
    const float distance = measure_directly(left + i64(row) * d, right + i64(column) * d, d, root);
    if (lane == owner) {
      *out.locate(out.narrow, row, column).at = distance;
      close_rows &= close_rows - 1;
    }
  }
}

// store_euclidean: distances, or their squares, between split rows.
//
// Contract  Both sides were split with one centre and scale, and `unscale` is 1 / scale. Block (x, y) takes
//           right tile x and left tile y. Writes `out.narrow`. Needs sm_75.
// Tile      128 x 128 pairs; 8 warps hold 32 x 64 each; three stages of 16 columns; 48 KiB of shared memory.
//           A warp writes 32 consecutive distances at a time, past the cache.
// Numerics  A pair is close if its square is at most close_ratio (|x|² + |y|² + d), and is then measured
//           directly: so copies are at exactly 0. tensor.py derives the ratio.
// Bound     The write of 4 bytes per pair, up to about 128 columns; then three mma per 16 columns.
template <typename T>
__global__ void __launch_bounds__(THREADS, TENSOR_BLOCKS)
store_euclidean(SplitRows<T> left, SplitRows<T> right, int d, float close_ratio, float unscale, bool root,
                Output out) {
  __shared__ TensorMemory memory;
  if (out.skips_tile(blockIdx.y * TILE, blockIdx.x * TILE, TILE)) return;
  const int warp = warp_index(), lane = lane_index();
  WarpDots dots = {};
  multiply_tiles(left.split, blockIdx.y, right.split, blockIdx.x, d, memory, dots);

  const int first_row = blockIdx.y * TILE + warp_row(), first_column = blockIdx.x * TILE + warp_column();
  const float lanes_row_norm = left.norms[first_row + lane];
  float column_norms[COLUMNS_PER_LANE];
  int n_stored_rows[COLUMNS_PER_LANE];
  u32 close_rows[COLUMNS_PER_LANE] = {};
#pragma unroll
  for (int j = 0; j < COLUMNS_PER_LANE; j++) {
    const int column = first_column + j * WARP + lane;
    column_norms[j] = right.norms[column];
    n_stored_rows[j] = out.n_stored_rows(column) - first_row;
  }
  __syncthreads();  // The rows of dots overwrite the stages.

  const float close_floor = close_ratio * d;
  Cursor<float> cursor = out.locate(out.narrow, first_row, first_column + lane);
#pragma unroll
  for (int i = 0; i < MMAS_DOWN; i++) {
    fragments_to_rows(dots[i], memory.dots[warp]);
#pragma unroll
    for (int row = i * MMA_ROWS; row < (i + 1) * MMA_ROWS; row++) {
      const float row_norm = __shfl_sync(ALL_LANES, lanes_row_norm, row);
#pragma unroll
      for (int j = 0; j < COLUMNS_PER_LANE; j++) {
        const float norms = row_norm + column_norms[j];
        const float square = fmaf(-2.0f, memory.dots[warp][row - i * MMA_ROWS][j * WARP + lane], norms);
        const float distance = square * (root ? rsqrtf(square) : unscale) * unscale;
        if (row < n_stored_rows[j]) __stcs(cursor.at + j * WARP, distance);
        if (square <= fmaf(close_ratio, norms, close_floor)) close_rows[j] |= 1u << row;
      }
      cursor.next_row();
    }
  }
#pragma unroll
  for (int j = 0; j < COLUMNS_PER_LANE; j++) {
    if (n_stored_rows[j] < WARP_ROWS) close_rows[j] &= (1u << max(n_stored_rows[j], 0)) - 1;
    store_close_pairs(left.rows, right.rows, d, root, out, first_row, first_column + j * WARP, close_rows[j]);
  }
}
