// start_sets, name_sets: the first and last steps of a union-find.
//
// Contract  parents (n,), -1 for a row in no set. `start_sets` writes all of it, making each member a set of
//           its own. `name_sets` writes all of roots (n,), keeping the negatives.
// Tile      A thread per row.
// Numerics  Integers only.
// Bound     A few scattered reads per row.

#include "union_find.cuh"

constexpr int THREADS = 256;

__global__ void __launch_bounds__(THREADS)
start_sets(const bool* __restrict__ is_member, int n, int* __restrict__ parents) {
  const i64 row = i64(blockIdx.x) * THREADS + threadIdx.x;
  if (row < n) parents[row] = is_member[row] ? row : -1;
}

__global__ void __launch_bounds__(THREADS) name_sets(int* parents, int n, int* __restrict__ roots) {
  const i64 row = i64(blockIdx.x) * THREADS + threadIdx.x;
  if (row < n) roots[row] = parents[row] < 0 ? parents[row] : find_root(parents, row);
}
