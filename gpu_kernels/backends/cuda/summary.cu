// summarize_columns: each column's range and moments, over each block of rows.
//
// Contract  rows (n, d), row-major, which may hold NaN and infinity. Block (b, t) covers `block_rows` rows
//           and the t-th tile of `tile_width` <= THREADS columns. Writes partials (blocks, N_STATISTICS, d).
// Tile      Consecutive threads read consecutive values: THREADS / tile_width rows at a time.
// Numerics  float64 sums about the block's first row, so an offset costs no digits and a constant column
//           sums to exactly 0. Fixed order.
// Bound     One read of the rows.

#include "common.cuh"

constexpr int THREADS = 256;
constexpr int N_STATISTICS = 5;
enum Statistic { LOW, HIGH, SMALLEST, OFFSETS, SQUARED_OFFSETS };

template <typename T> __device__ __forceinline__ double exact_double(T value) { return widen(value); }

// Kernels are compiled to flush float denormals, yet the summary is how the caller learns of tiny values.
__device__ __forceinline__ double exact_double(float value) {
  constexpr int EXPONENT_BITS = 0x7F800000, FRACTION_BITS = 0x007FFFFF;
  constexpr double LEAST_FLOAT = 0x1p-149;
  const int bits = __float_as_int(value);
  if (bits & EXPONENT_BITS) return value;
  return (bits & FRACTION_BITS) * (bits < 0 ? -LEAST_FLOAT : LEAST_FLOAT);
}

template <typename T>
__global__ void __launch_bounds__(THREADS)
summarize_columns(const T* __restrict__ rows, int n, int d, int block_rows, int tile_width,
                  double* __restrict__ partials) {
  __shared__ double per_thread[N_STATISTICS][THREADS];
  const int thread = threadIdx.x;
  const int rows_at_once = THREADS / tile_width;
  const int row_lane = thread / tile_width;
  const int column = blockIdx.y * tile_width + thread % tile_width;
  const int first_row = blockIdx.x * block_rows;
  const int stop_row = min(n, first_row + block_rows);

  double low = infinity<double>(), high = -low, smallest = low, offsets = 0, squared_offsets = 0;
  if (column < d && row_lane < rows_at_once) {
    const double origin = exact_double(rows[i64(first_row) * d + column]);
#pragma unroll 4
    for (int row = first_row + row_lane; row < stop_row; row += rows_at_once) {
      const double value = exact_double(rows[i64(row) * d + column]);
      low = fmin(low, value);
      high = fmax(high, value);
      if (value != 0) smallest = fmin(smallest, fabs(value));
      offsets += value - origin;
      squared_offsets += (value - origin) * (value - origin);
    }
  }
  per_thread[LOW][thread] = low;
  per_thread[HIGH][thread] = high;
  per_thread[SMALLEST][thread] = smallest;
  per_thread[OFFSETS][thread] = offsets;
  per_thread[SQUARED_OFFSETS][thread] = squared_offsets;
  __syncthreads();

  if (column >= d || row_lane > 0) return;
  for (int lane = 1; lane < rows_at_once; lane++) {
    const int other = thread + lane * tile_width;
    low = fmin(low, per_thread[LOW][other]);
    high = fmax(high, per_thread[HIGH][other]);
    smallest = fmin(smallest, per_thread[SMALLEST][other]);
    offsets += per_thread[OFFSETS][other];
    squared_offsets += per_thread[SQUARED_OFFSETS][other];
  }
  double* out = partials + i64(blockIdx.x) * N_STATISTICS * d + column;
  out[i64(LOW) * d] = low;
  out[i64(HIGH) * d] = high;
  out[i64(SMALLEST) * d] = smallest;
  out[i64(OFFSETS) * d] = offsets;
  out[i64(SQUARED_OFFSETS) * d] = squared_offsets;
}
