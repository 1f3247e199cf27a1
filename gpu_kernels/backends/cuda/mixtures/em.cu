// The fused EM pass, and the sum of its blocks.

#include "e_step.cuh"
#include "m_step.cuh"
#include "rows.cuh"

// Blocks per multiprocessor: 168 registers a thread in float, and 255 in double.
// sm_120 needs more registers than that in float, and has no shared memory for a third block anyway.
constexpr int FLOAT_BLOCKS = 3;
constexpr int DOUBLE_BLOCKS = 2;

template <typename R> struct Mixture {
  const R* whiteners;  // WhitenerBlock or DiagonalGroup records
  const R* log_scales;
  const R* origins;    // Null if no moments are wanted.
  int k;
  bool hard;
};

template <typename R> struct Tiling {
  R* workspaces;       // One per block, or null to use shared memory.
  i64 workspace_size;
  int block_rows;      // A multiple of SEGMENT, as is the next.
  int tile_rows;
  int n_groups;        // Groups of columns in the workspace.
};

template <typename R> struct Results {
  double* sums;        // (blocks, n_sums): the moments, if any, then the log-likelihood.
  i64 n_sums;
  int* labels;         // (n,), or null.
  R* probabilities;    // (n, k), or null.
};

// em_pass: log-likelihood, and moments or posteriors, in one read of the rows.
//
// Contract  rows are row-major, 16-byte aligned and no wider than R. BLOCK is the size of a whitener's
//           pieces, or 0 for diagonal whiteners. Any n, d and k. Block b takes `block_rows` rows and writes
//           all of sums[b]. Ties go to the lowest component. No atomics, so reruns match bit for bit.
// Tile      `tile_rows` rows at a time go through the E step and then the M step. Dynamic shared memory
//           holds two pieces per warp, then the workspace unless that is in global memory.
// Numerics  Subtracts the mean or origin before any product. Sums in R over at most a segment, then a tile;
//           in float64 from there on.
// Bound     Arithmetic: k d² / 2 multiply-adds per row, and as many again where no responsibility is
//           negligible. A lane holds 4 rows x BLOCK outputs, so one 16-byte load feeds 16 of them.
template <typename R, int BLOCK>
__global__ void __launch_bounds__(
    THREADS, sizeof(R) == sizeof(float) && ARCHITECTURE < 120 ? FLOAT_BLOCKS : DOUBLE_BLOCKS)
em_pass(RowView rows, Mixture<R> mixture, Tiling<R> tiling, Results<R> results) {
  constexpr bool DIAGONAL = BLOCK == 0;
  constexpr int BUFFER_SIZE = 2 * WARPS * BLOCK * (BLOCK + 2);
  const int k = mixture.k;
  Workspace<R> tile;
  tile.n_groups = tiling.n_groups;
  tile.stride = tiling.tile_rows + 1;
  tile.values = dynamic_shared<R>() + BUFFER_SIZE;
  if (tiling.workspaces) tile.values = tiling.workspaces + blockIdx.x * tiling.workspace_size;

  double* block_sums = results.sums + blockIdx.x * results.n_sums;
  for (i64 i = threadIdx.x; i < results.n_sums; i += THREADS) block_sums[i] = 0;

  const int stop = min(rows.n, int(blockIdx.x + 1) * tiling.block_rows);
  for (int first = blockIdx.x * tiling.block_rows; first < stop; first += tiling.tile_rows) {
    const int n_rows = min(tiling.tile_rows, stop - first);
    tile.n_segments = ceil_div(n_rows, SEGMENT);
    rows.with_row(first, [&](auto values) {
      if constexpr (sizeof(*values) <= sizeof(R)) load_tile(values, n_rows, rows.d, tile);
    });
    __syncthreads();

    if constexpr (DIAGONAL) {
      const auto* whiteners = reinterpret_cast<const DiagonalGroup<R>*>(mixture.whiteners);
      score_diagonal(whiteners, mixture.log_scales, k, rows.d, tile);
    } else {
      using Piece = WhitenerBlock<R, BLOCK>;
      const auto* whiteners = reinterpret_cast<const Piece*>(mixture.whiteners);
      score_full(whiteners, mixture.log_scales, k, rows.d, tile, dynamic_shared<Piece>());
    }
    __syncthreads();

    int* labels = results.labels ? results.labels + first : nullptr;
    // The barriers in this reduction also publish the responsibilities.
    const double log_likelihood = block_reduce(normalize(tile, n_rows, k, mixture.hard, labels), Sum());
    if (threadIdx.x == 0) block_sums[results.n_sums - 1] += log_likelihood;

    if (mixture.origins) {
      add_moments<DIAGONAL>(tile, n_rows, k, rows.d / GROUP + 1, mixture.origins, block_sums);
    }
    if (results.probabilities) {
      R* out = results.probabilities + i64(first) * k;
      for (int i = threadIdx.x; i < n_rows * k; i += THREADS) out[i] = tile.scores_of(i % k)[i / k];
    }
    __syncthreads();  // The next tile overwrites this one.
  }
}

// add_blocks: add the blocks' sums to the totals.
//
// Contract  sums (n_blocks, n_sums); totals (n_sums,).
// Tile      One thread per total.
// Numerics  Strictly in the blocks' order, so it does not matter how many come in each launch.
// Bound     One read of the sums.
__global__ void __launch_bounds__(THREADS)
add_blocks(const double* __restrict__ sums, int n_blocks, i64 n_sums, double* __restrict__ totals) {
  const i64 i = i64(blockIdx.x) * THREADS + threadIdx.x;
  if (i >= n_sums) return;
  double total = totals[i];
#pragma unroll 16
  for (int block = 0; block < n_blocks; block++) total += sums[block * n_sums + i];
  totals[i] = total;
}

// unpack_moments: turn the patches of full moments into matrices, about the origins that were asked for.
//
// Contract  totals is as add_blocks leaves it, summed about origins that lie `shifts` (k, d) above the true
//           ones. Writes the second moments (k, d, d), then the first with the mass (k, d + 1), then the
//           log-likelihood.
// Tile      One thread per value.
// Numerics  float64. An entry and its mirror image take the same steps, so the matrices are symmetric.
// Bound     One write of the result.
__global__ void __launch_bounds__(THREADS)
unpack_moments(const double* __restrict__ totals, const double* __restrict__ shifts, int k, int d,
               double* __restrict__ out) {
  using FullPatch = Patch<double, false>;
  const i64 n_patches = FullPatch::count(d / GROUP + 1), per_component = FullPatch::SIZE * n_patches;
  const i64 n_second = i64(k) * d * d, n_moments = n_second + i64(k) * (d + 1);
  const i64 at = i64(blockIdx.x) * THREADS + threadIdx.x;
  if (at == n_moments) out[at] = totals[k * per_component];
  if (at >= n_moments) return;

  const bool is_second = at < n_second;
  const i64 component = is_second ? at / d / d : (at - n_second) / (d + 1);
  const int i = is_second ? at / d % d : d, j = is_second ? at % d : (at - n_second) % (d + 1);
  const int high = max(i, j), low = min(i, j);
  const auto sum = [&](int row, int column) {
    const int patch = FullPatch::count(row / GROUP) + column / GROUP;
    return totals[component * per_component + (row % GROUP * GROUP + column % GROUP) * n_patches + patch];
  };
  const auto shift = [&](int column) { return column < d ? shifts[component * d + column] : 0.0; };
  // Σ r (y + s)(y + s)ᵀ, where column d of y is 1.
  const double moved_first = sum(d, low) + shift(low) * sum(d, d);
  out[at] = sum(high, low) + (shift(high) * moved_first + shift(low) * sum(d, high));
}
