// The work per centre: moving it, and reporting on a pass.

#include "fixed_point_sums.cuh"

constexpr int THREADS = 128;
constexpr int N_REPORTED = 5;

struct Centers {
  double* proposals;  // (centres, d)
  double* centers;    // (centres, d)
  double* targets;    // what rows are compared with: `centers` itself, or those scaled to unit length
  double* shifts;     // (centres,) the squared length of each target's last update
};

// move_centers: adopt the proposals, or with `averaging` the means from `cluster_sums`.
//
// Contract  Block (b, r) serves THREADS / 32 centres of runs[r]. `shifts` is null unless this is an update.
//           An empty cluster has no mean, and stays. So does a zero proposal where targets are unit vectors.
// Tile      A warp per centre.
// Numerics  float64, in a fixed order.
// Bound     One pass over the cluster sums and the centres.
__global__ void __launch_bounds__(THREADS)
move_centers(Centers state, RunSlots runs, FixedPointSums cluster_sums, bool averaging) {
  const RunSlot run = runs[blockIdx.y];
  const int label = blockIdx.x * (THREADS / WARP) + warp_index();
  if (label >= run.k) return;
  const int center = run.first_center + label;
  const i64 first = i64(center) * cluster_sums.d;

  double squares = 0;
  for (int column = lane_index(); column < cluster_sums.d; column += WARP) {
    double& proposal = state.proposals[first + column];
    if (averaging) proposal = cluster_sums.mean(center, column);
    squares = fma(proposal, proposal, squares);
  }
  const bool normalizes = state.targets != state.centers;
  const double length = normalizes ? sqrt(warp_reduce(squares, Sum())) : 1;

  const bool stays = length == 0 || (averaging && cluster_sums.cells[cluster_sums.size_cell(center)] == 0);
  double shift = 0;
  for (int column = lane_index(); column < cluster_sums.d && !stays; column += WARP) {
    const double proposal = state.proposals[first + column];
    const double target = normalizes ? proposal / length : proposal;
    const double step = target - state.targets[first + column];
    shift = fma(step, step, shift);
    state.centers[first + column] = proposal;
    state.targets[first + column] = target;
  }
  shift = warp_reduce(shift, Sum());
  if (state.shifts && lane_index() == 0) state.shifts[center] = shift;
}

// report_pass: gather the few numbers that the host reads after a pass.
//
// Contract  Block r writes reports[r]: the counters of runs[r], which it resets, its count of empty
//           clusters, and its total shift.
// Tile      A block per run.
// Numerics  float64, in a fixed order.
// Bound     Launch latency.
__global__ void __launch_bounds__(THREADS)
report_pass(const double* __restrict__ shifts, RunSlots runs, FixedPointSums cluster_sums,
            double* __restrict__ reports) {
  const RunSlot run = runs[blockIdx.x];
  int n_empty = 0;
  double shift = 0;
  for (int center = run.first_center + threadIdx.x; center < run.first_center + run.k; center += THREADS) {
    n_empty += cluster_sums.cells[cluster_sums.size_cell(center)] == 0;
    shift += shifts[center];
  }
  n_empty = block_reduce(n_empty, Sum());
  shift = block_reduce(shift, Sum());
  if (threadIdx.x > 0) return;

  double* const report = reports + blockIdx.x * N_REPORTED;
  for (int counter = 0; counter < N_COUNTERS; counter++) {
    u64& cell = cluster_sums.cells[cluster_sums.counter_cell(run, Counter(counter))];
    report[counter] = double(cell);
    cell = 0;
  }
  report[N_COUNTERS] = n_empty;
  report[N_COUNTERS + 1] = shift;
}
