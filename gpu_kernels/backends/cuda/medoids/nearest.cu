// two_nearest: each row's nearest medoid, and its distances to the nearest two.
//
// Contract  distances is (k, n_rows). Ties go to the lowest medoid. With one medoid, `second` is infinity.
// Tile      One thread per row; a warp reads 32 consecutive distances at a time.
// Numerics  Comparisons only.
// Bound     One read of the distances.

#include "common.cuh"

constexpr int THREADS = 256;

template <typename R>
__global__ void __launch_bounds__(THREADS)
two_nearest(const R* __restrict__ distances, int k, int n_rows, int* __restrict__ labels,
            double* __restrict__ first, double* __restrict__ second) {
  const int row = blockIdx.x * THREADS + threadIdx.x;
  if (row >= n_rows) return;
  R nearest = infinity<R>(), next = infinity<R>();
  int label = 0;
#pragma unroll 4
  for (int medoid = 0; medoid < k; medoid++) {
    const R distance = distances[i64(medoid) * n_rows + row];
    if (distance < nearest) label = medoid;
    next = Min()(next, Max()(nearest, distance));
    nearest = Min()(nearest, distance);
  }
  labels[row] = label;
  first[row] = nearest;
  second[row] = next;
}
