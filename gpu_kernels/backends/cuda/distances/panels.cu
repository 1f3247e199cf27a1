// pack_panel: lay rows out as a panel.
//
// Contract  rows (n, d), row-major. Writes all of panel (ceil(n / TILE), d, TILE). One block per tile.
// Tile      TILE rows x 32 columns at a time, transposed in shared memory so that both sides coalesce.
// Numerics  Exact: R is at least as wide as T.
// Bound     One read and one write, negligible beside the pairs.

#include "panels.cuh"

constexpr int THREADS = 256;

template <typename T, typename R>
__global__ void __launch_bounds__(THREADS)
pack_panel(const T* __restrict__ rows, int n, int d, R* __restrict__ panel) {
  __shared__ R transposed[WARP][TILE + 1];
  const int first_row = blockIdx.x * TILE;
  R* tile = panel + i64(first_row) * d;
  for (int first_column = 0; first_column < d; first_column += WARP) {
    for (int i = threadIdx.x; i < TILE * WARP; i += THREADS) {
      const int row = first_row + i / WARP, column = first_column + i % WARP;
      transposed[i % WARP][i / WARP] = row < n && column < d ? R(widen(rows[i64(row) * d + column])) : R(0);
    }
    __syncthreads();
    for (int i = threadIdx.x; i < TILE * min(WARP, d - first_column); i += THREADS) {
      tile[i64(first_column) * TILE + i] = transposed[i / TILE][i % TILE];
    }
    __syncthreads();
  }
}
