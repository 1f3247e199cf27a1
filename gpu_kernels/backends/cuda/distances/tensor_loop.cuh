// Euclidean distances on tensor cores, as |x|² + |y|² - 2 x·y with close pairs recomputed directly.
//
// A centred, scaled value is split into two fp16 values, high + low, which hold 22 bits of it. A tile of
// split rows is (steps, PARTS, TILE, 8): a step is 16 columns, and its parts are the high parts of the first
// and last 8, then the low ones. So a step is one flat copy, and ldmatrix meets no bank conflict.

#include "ptx.cuh"

constexpr int TILE = 128;
constexpr int THREADS = 256;
constexpr int TENSOR_BLOCKS = ARCHITECTURE >= 80 ? 2 : 1;  // per multiprocessor, as shared memory allows
constexpr int STEP = 16;
constexpr int PARTS = 4;
constexpr int PART_WIDTH = 8;
constexpr int PART_SIZE = TILE * PART_WIDTH;
constexpr int STEP_SIZE = PARTS * PART_SIZE;

__device__ __forceinline__ float not_a_number() { return __int_as_float(0x7FFFFFFF); }

template <typename T> struct SplitRows {
  const T* rows;
  const __half* split;
  const float* norms;
};

constexpr int STAGES = 3;
constexpr int MMA_ROWS = 16, MMA_COLUMNS = 8;
constexpr int WARP_ROWS = 32, WARP_COLUMNS = 64;
constexpr int MMAS_DOWN = WARP_ROWS / MMA_ROWS, MMAS_ACROSS = WARP_COLUMNS / MMA_COLUMNS;
constexpr int COLUMNS_PER_LANE = WARP_COLUMNS / WARP;
using WarpDots = float[MMAS_DOWN][MMAS_ACROSS][4];
using DotRows = float[MMA_ROWS][WARP_COLUMNS + 8];

union alignas(16) TensorMemory {
  __half stages[STAGES][2][STEP_SIZE];        // left and right
  DotRows dots[THREADS / WARP];               // each warp's, turned from fragments into rows
  float row_sums[TILE / WARP_COLUMNS][TILE];  // by the warps that share a row
};

__device__ __forceinline__ void start_copy(const __half* left, const __half* right, int step, int n_steps,
                                           TensorMemory& memory) {
  if (step < n_steps) {
#pragma unroll
    for (int round = 0; round < STEP_SIZE / (THREADS * PART_WIDTH); round++) {
      const int at = (round * THREADS + threadIdx.x) * PART_WIDTH;
      cp_async16(&memory.stages[step % STAGES][0][at], left + step * STEP_SIZE + at);
      cp_async16(&memory.stages[step % STAGES][1][at], right + step * STEP_SIZE + at);
    }
  }
  cp_async_commit();  // Even when empty, so that every wait counts alike.
}

// `left` and `right` point at the warp's first rows in part 0 of a step.
__device__ __forceinline__ void multiply_step(const __half* left, const __half* right, WarpDots& dots) {
  const int lane = lane_index();
  u32 high[MMAS_DOWN][4], low[MMAS_DOWN][4];
#pragma unroll
  for (int i = 0; i < MMAS_DOWN; i++) {
    const __half* row = left + lane / MMA_ROWS * PART_SIZE + (i * MMA_ROWS + lane % MMA_ROWS) * PART_WIDTH;
    ldmatrix_x4(high[i], row);
    ldmatrix_x4(low[i], row + 2 * PART_SIZE);
  }
#pragma unroll
  for (int j = 0; j < MMAS_ACROSS; j++) {
    u32 parts[PARTS];
    const int part = lane / MMA_COLUMNS, row = j * MMA_COLUMNS + lane % MMA_COLUMNS;
    ldmatrix_x4(parts, right + part * PART_SIZE + row * PART_WIDTH);
#pragma unroll
    for (int i = 0; i < MMAS_DOWN; i++) {
      // Tensor cores truncate, so each step is summed from zero and added outside them.
      float sums[4] = {};
      mma_m16n8k16(sums, low[i], parts[0], parts[1]);
      mma_m16n8k16(sums, high[i], parts[2], parts[3]);
      mma_m16n8k16(sums, high[i], parts[0], parts[1]);
#pragma unroll
      for (int entry = 0; entry < 4; entry++) dots[i][j][entry] += sums[entry];
    }
  }
}

// Where a warp's pairs start within the tile.
__device__ __forceinline__ int warp_row() { return warp_index() / (TILE / WARP_COLUMNS) * WARP_ROWS; }
__device__ __forceinline__ int warp_column() { return warp_index() % (TILE / WARP_COLUMNS) * WARP_COLUMNS; }

// Adds the dot products of two tiles to `dots`. The whole block calls this, and needs a barrier before it
// puts `memory` to another use.
__device__ __forceinline__ void multiply_tiles(const __half* left, int left_tile, const __half* right,
                                               int right_tile, int d, TensorMemory& memory, WarpDots& dots) {
  const int n_steps = ceil_div(d, STEP);
  left += i64(left_tile) * n_steps * STEP_SIZE;
  right += i64(right_tile) * n_steps * STEP_SIZE;
  for (int step = 0; step < STAGES - 1; step++) start_copy(left, right, step, n_steps, memory);
  for (int step = 0; step < n_steps; step++) {
    cp_async_wait<STAGES - 2>();
    __syncthreads();  // This step has landed, and the previous one's stage is free.
    start_copy(left, right, step + STAGES - 1, n_steps, memory);
    const auto& stage = memory.stages[step % STAGES];
    multiply_step(stage[0] + warp_row() * PART_WIDTH, stage[1] + warp_column() * PART_WIDTH, dots);
  }
}

// The distance of a pair that is too close for dot products. The whole warp calls this.
template <typename T>
__device__ __forceinline__ float measure_directly(const T* left_row, const T* right_row, int d, bool root) {
  float sum = 0;
#pragma unroll 4
  for (int feature = lane_index(); feature < d; feature += WARP) {
    const float gap = widen(left_row[feature]) - widen(right_row[feature]);
    sum = fmaf(gap, gap, sum);
  }
  sum = warp_reduce(sum, Sum());
  return root ? sqrtf(sum) : sum;
}
