// name_sets: the root of each member of a finished union-find.
//
// Contract  parents (n,), negative for a row in no set. Writes all of roots (n,), keeping the negatives.
// Tile      A thread per row.
// Numerics  Integers only.
// Bound     A few scattered reads per row.

#include "union_find.cuh"

constexpr int THREADS = 256;

__global__ void __launch_bounds__(THREADS) name_sets(int* parents, int n, int* __restrict__ roots) {
  const i64 row = i64(blockIdx.x) * THREADS + threadIdx.x;
  if (row < n) roots[row] = parents[row] < 0 ? parents[row] : find_root(parents, row);
}
