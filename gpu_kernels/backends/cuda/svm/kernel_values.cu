// store_kernel_values and add_weighted_values: the tile loop, with an SVM's kernel applied to each pair.
//
// Contract  All panels are float64, of d columns. REDUCTION is SQUARES for exp(−gamma × reduction), or
//           PRODUCTS for (gamma × reduction)^degree. store_kernel_values writes all of out (n, n); block (x,
//           y) takes tiles x and y. add_weighted_values adds K(rows, vectors) × weights (n_vectors, n_sums)
//           to sums (n_sums, n_rows); one block per tile of rows walks all the tiles of vectors.
// Tile      See tile_loop.cuh. Four threads share a row's sum, 16 vectors each.
// Numerics  float64. A row's sums are added in a fixed order, a tile of vectors at a time, so cutting the
//           vectors between tiles changes nothing.
// Bound     The tile loop's float64 arithmetic; below about 20 columns, exp's.

#include "../distances/tile_loop.cuh"

// A dot product is no distance, so its number lies outside ReductionNumber.
constexpr int PRODUCTS = 100;

template <> struct Reduction<double, PRODUCTS> {
  double sum = 0;
  __device__ __forceinline__ void add(double x, double y, double) { sum = fma(x, y, sum); }
  __device__ __forceinline__ double value(double) const { return sum; }
};

constexpr int THREADS = TILE_THREADS<double>;
constexpr int THREADS_PER_ROW = THREADS / TILE;

template <int REDUCTION>
__device__ __forceinline__ double kernel_value(double reduced, double gamma, int degree) {
  if (REDUCTION == SQUARES) return exp(-gamma * reduced);
  double power = 1;
  for (double base = gamma * reduced; degree; degree >>= 1, base *= base) {
    if (degree & 1) power *= base;
  }
  return power;
}

template <int REDUCTION>
__global__ void __launch_bounds__(THREADS, TILE_BLOCKS<double, REDUCTION>)
store_kernel_values(const double* __restrict__ rows, int n, int d, double gamma, int degree,
                    double* __restrict__ out) {
  __shared__ TileMemory<double> memory;
  const int first_row = blockIdx.y * TILE, first_column = blockIdx.x * TILE;
  TileLoop<double, REDUCTION>::measure(rows + i64(first_row) * d, rows + i64(first_column) * d, d, {},
                                       memory);
  for (int pair = threadIdx.x; pair < TILE * TILE; pair += THREADS) {
    const int row = first_row + pair / TILE, column = first_column + pair % TILE;
    const double reduced = memory.reduced[pair / TILE][pair % TILE];
    if (row < n && column < n) out[i64(row) * n + column] = kernel_value<REDUCTION>(reduced, gamma, degree);
  }
}

template <int REDUCTION>
__global__ void __launch_bounds__(THREADS, TILE_BLOCKS<double, REDUCTION>)
add_weighted_values(const double* __restrict__ rows, int n_rows, const double* __restrict__ vectors,
                    int n_vectors, int d, double gamma, int degree, const double* __restrict__ weights,
                    int n_sums, double* __restrict__ sums) {
  __shared__ TileMemory<double> memory;
  const int first_row = blockIdx.x * TILE;
  const int row = threadIdx.x / THREADS_PER_ROW, part = threadIdx.x % THREADS_PER_ROW;
  double* values = memory.reduced[row];
  for (int first = 0; first < n_vectors; first += TILE) {
    TileLoop<double, REDUCTION>::measure(rows + i64(first_row) * d, vectors + i64(first) * d, d, {}, memory);
    const int count = min(TILE, n_vectors - first);
    for (int vector = part; vector < count; vector += THREADS_PER_ROW) {
      values[vector] = kernel_value<REDUCTION>(values[vector], gamma, degree);
    }
    for (int column = 0; column < n_sums; column++) {
      double sum = 0;
      for (int vector = part; vector < count; vector += THREADS_PER_ROW) {
        sum = fma(values[vector], weights[i64(first + vector) * n_sums + column], sum);
      }
      sum = warp_reduce<THREADS_PER_ROW>(sum, Sum());
      if (part == 0 && first_row + row < n_rows) sums[i64(column) * n_rows + first_row + row] += sum;
    }
    __syncthreads();  // The next tile's stages overwrite these values.
  }
}
