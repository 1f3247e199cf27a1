// sum_pieces, choose_removals: FasterPAM's swap costs, as `Medoids.best_swaps` defines them.
//
// Contract  distances is (rows, n_candidates). The rows are listed by cluster, and the list is cut into
//           pieces that each lie in one cluster; every cluster has one. `sum_pieces` fills gains and losses,
//           both (pieces, n_candidates), and `choose_removals` turns them into each candidate's best swap.
//           Ties go to the lowest medoid.
// Tile      One thread per candidate, so a warp reads 32 consecutive distances and shares all else. Block
//           (x, y) of `sum_pieces` takes piece x.
// Numerics  Float64 sums of non-negative terms, in the list's order. No atomics.
// Bound     One read of the distances; on consumer cards, the float64 arithmetic.

#include "common.cuh"

constexpr int THREADS = 128;

struct Pieces {
  const i64* rows;       // row numbers, by cluster
  const double* first;   // in that order: the distance to the nearest medoid
  const double* margin;  // and how much farther the second is
  const i64* starts;     // (count + 1) places in the list
  const int* clusters;   // (count + 1), ending in -1
  int count;
};

template <typename R>
__global__ void __launch_bounds__(THREADS)
sum_pieces(const R* __restrict__ distances, int n_candidates, Pieces pieces, double* __restrict__ gains,
           double* __restrict__ losses) {
  const int piece = blockIdx.x, candidate = blockIdx.y * THREADS + threadIdx.x;
  if (candidate >= n_candidates) return;
  double gain = 0, loss = 0;
  const i64 stop = pieces.starts[piece + 1];
#pragma unroll 4
  for (i64 place = pieces.starts[piece]; place < stop; place++) {
    const double excess = distances[pieces.rows[place] * n_candidates + candidate] - pieces.first[place];
    gain -= Min()(excess, 0.0);
    loss += Min()(Max()(excess, 0.0), pieces.margin[place]);
  }
  gains[i64(piece) * n_candidates + candidate] = gain;
  losses[i64(piece) * n_candidates + candidate] = loss;
}

__global__ void __launch_bounds__(THREADS)
choose_removals(const double* __restrict__ gains, const double* __restrict__ losses, int n_candidates,
               Pieces pieces, double* __restrict__ changes, int* __restrict__ removals) {
  const int candidate = blockIdx.x * THREADS + threadIdx.x;
  if (candidate >= n_candidates) return;
  double gain = 0, loss = 0, least_loss = infinity<double>();
  int removal = 0;
#pragma unroll 4
  for (int piece = 0; piece < pieces.count; piece++) {
    gain += gains[i64(piece) * n_candidates + candidate];
    loss += losses[i64(piece) * n_candidates + candidate];
    const int cluster = pieces.clusters[piece];
    if (cluster == pieces.clusters[piece + 1]) continue;
    if (loss < least_loss) {
      least_loss = loss;
      removal = cluster;
    }
    loss = 0;
  }
  changes[candidate] = least_loss - gain;
  removals[candidate] = removal;
}
