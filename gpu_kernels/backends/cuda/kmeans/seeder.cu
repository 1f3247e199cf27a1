// Greedy k-means++. One centre takes three launches: `sample_candidates`, `weigh_candidates` and `keep_best`.
//
// The stored costs lag one centre behind. The next pass adds the newest centre while it weighs the
// next candidates, so a centre costs one read of the rows. R is float unless that could lose the costs.

#include "batch.cuh"

constexpr int THREADS = 256;  // and the rows of a tile
constexpr int COLUMNS = 16;   // of a tile
constexpr int TRIALS_PER_BLOCK = 11;
constexpr int SLOTS = TRIALS_PER_BLOCK + 1;  // Slot 0 is the newest centre.
constexpr int SLOTS_PER_LOAD = 4;

// Per multiprocessor. Left to choose, the compiler aims higher and spills.
template <typename R> constexpr int LEAST_BLOCKS = sizeof(R) == sizeof(float) ? 3 : 1;

template <typename R> struct Seeding {
  R* costs;             // (runs, n), without the newest centre; NaN before there is any other
  R* newest;            // (runs, d)
  R* candidates;          // (runs, trials, d)
  i64* candidate_rows;  // (runs, trials)
  double* sums;         // (runs, n_blocks): each block of rows' costs, with the newest centre
  double* trial_sums;   // (runs, trials, n_blocks): the same, if the candidate were added too
  i64 n;
  int n_runs;
  int n_trials;
  int n_blocks;
  int block_rows;  // a multiple of THREADS
};

template <typename R> struct alignas(16) Stage {
  R points[COLUMNS][SLOTS];
  R rows[THREADS][COLUMNS + 1];  // The odd pitch spreads a column over the banks.
};

// Gives thread t the reduced distances between row `first_row + t` and `newest`, then each of `n_candidates`
// candidates. Differences are taken before anything is rounded, so offsets cost no digits. The whole block
// calls it.
template <int REDUCTION, typename R>
__device__ __forceinline__ void reduce_tile(RowView rows, int first_row, const R* newest, const R* candidates,
                                          int n_candidates, Stage<R>& stage, R (&distances)[SLOTS]) {
  constexpr int LINES = THREADS / COLUMNS;
  const int line = threadIdx.x / COLUMNS, place = threadIdx.x % COLUMNS;
#pragma unroll
  for (int slot = 0; slot < SLOTS; slot++) distances[slot] = 0;

  for (int first_column = 0; first_column < rows.d; first_column += COLUMNS) {
    const int column = first_column + place;
    __syncthreads();  // The last stage has been read.
    if (column < rows.d) {
      rows.with_row(0, [&](auto values) {
#pragma unroll
        for (int i = 0; i < THREADS; i += LINES) {
          const int row = min(first_row + line + i, rows.n - 1);
          stage.rows[line + i][place] = R(widen(values[i64(row) * rows.d + column]));
        }
      });
      const R* const point = line > 0 && line <= n_candidates ? candidates + i64(line - 1) * rows.d : newest;
      if (line < SLOTS) stage.points[place][line] = point[column];
    }
    __syncthreads();

    const int n_columns = min(rows.d - first_column, COLUMNS);
#pragma unroll
    for (int first_slot = 0; first_slot < SLOTS; first_slot += SLOTS_PER_LOAD) {
      if (first_slot > n_candidates) break;
#pragma unroll 4
      for (int i = 0; i < n_columns; i++) {
        const R value = stage.rows[threadIdx.x][i];
        const Pack<R, SLOTS_PER_LOAD> points = load_pack<SLOTS_PER_LOAD>(&stage.points[i][first_slot]);
#pragma unroll
        for (int j = 0; j < SLOTS_PER_LOAD; j++) {
          const R gap = value - points[j];
          R& sum = distances[first_slot + j];
          sum = REDUCTION == SQUARES ? fma(gap, gap, sum) : sum + fabs(gap);
        }
      }
    }
  }
}

// Walks along weights to the first at which their running sum passes a target.
struct PrefixSearch {
  double remaining;
  int reached;  // If rounding leaves the target unpassed, the last place with any weight.
  bool has_arrived;

  __device__ __forceinline__ void step(int place, double weight) {
    if (has_arrived || weight <= 0) return;
    reached = place;
    has_arrived = weight > remaining;
    if (!has_arrived) remaining -= weight;
  }

  // Continues among the parts of the place reached, the first of which is `first_part`.
  __device__ __forceinline__ void descend(int first_part) {
    *this = {has_arrived ? remaining : infinity<double>(), first_part, false};
  }
};

// sample_candidates: turn each draw into a row, with chance in proportion to its cost.
//
// Contract  Block (t, r) serves draws[r][t], if the row falls in this chunk, which starts at `first_block`.
//           Writes its candidate and row number. A row of cost 0 is drawn only if all are.
// Tile      Three levels: THREADS spans of blocks, the blocks of a span, the rows of a block.
// Numerics  float64 running sums, in a fixed order.
// Bound     Latency: one block of rows is measured again, with the newest centre alone.
template <typename R, int REDUCTION>
__global__ void __launch_bounds__(THREADS)
sample_candidates(RowView rows, int first_block, const double* __restrict__ draws, Seeding<R> seeding) {
  __shared__ Stage<R> stage;
  __shared__ double weights[THREADS];
  __shared__ PrefixSearch shared_search;
  const int run = blockIdx.y, trial = run * seeding.n_trials + blockIdx.x;
  const double* const sums = seeding.sums + i64(run) * seeding.n_blocks;

  const int span = ceil_div(seeding.n_blocks, THREADS);
  double span_sum = 0;
  for (int block = threadIdx.x * span; block < min(int(threadIdx.x + 1) * span, seeding.n_blocks); block++) {
    span_sum += sums[block];
  }
  weights[threadIdx.x] = span_sum;
  PrefixSearch search = {draws[trial] * block_reduce(span_sum, Sum()), 0, false};  // Only thread 0 walks.
  if (threadIdx.x == 0) {
    for (int i = 0; i < THREADS; i++) search.step(i, weights[i]);
    const int first = search.reached * span;
    search.descend(first);
    for (int i = first; i < min(first + span, seeding.n_blocks); i++) search.step(i, sums[i]);
    shared_search = search;
  }
  __syncthreads();
  const i64 block_start = i64(shared_search.reached - first_block) * seeding.block_rows;
  if (block_start < 0 || block_start >= rows.n) return;

  const i64 chunk_start = i64(first_block) * seeding.block_rows;
  const R* const costs = seeding.costs + run * seeding.n + chunk_start;
  const R* const newest = seeding.newest + i64(run) * rows.d;
  const int stop = min(int(block_start) + seeding.block_rows, rows.n);
  search.descend(int(block_start));
  for (int first_row = int(block_start); first_row < stop; first_row += THREADS) {
    R distances[SLOTS];
    reduce_tile<REDUCTION>(rows, first_row, newest, newest, 0, stage, distances);
    const int row = first_row + threadIdx.x;
    weights[threadIdx.x] = row < stop ? fmin(costs[row], distances[0]) : 0;
    __syncthreads();
    if (threadIdx.x == 0) {
      for (int i = 0; i < THREADS; i++) search.step(first_row + i, weights[i]);
      shared_search = search;
    }
    __syncthreads();
    if (shared_search.has_arrived) break;
  }

  rows.with_row(shared_search.reached, [&](auto values) {
    for (int column = threadIdx.x; column < rows.d; column += THREADS) {
      seeding.candidates[i64(trial) * rows.d + column] = R(widen(values[column]));
    }
  });
  if (threadIdx.x == 0) seeding.candidate_rows[trial] = chunk_start + shared_search.reached;
}

// weigh_candidates: add the newest centre to the costs, and sum what each candidate would leave of them.
//
// Contract  Block b x runs + r serves block b of the chunk's rows for run r, so that the runs share one
//           read through L2. Serves TRIALS_PER_BLOCK trials from `first_trial` on.
// Tile      256 rows x 16 columns in shared memory; a thread holds one row's distances to all the slots.
// Numerics  Direct differences in R. Fixed order.
// Bound     One read of the rows, against 2 (trials + 1) instructions per value and run.
template <typename R, int REDUCTION>
__global__ void __launch_bounds__(THREADS, LEAST_BLOCKS<R>)
weigh_candidates(RowView rows, int first_block, int first_trial, Seeding<R> seeding) {
  __shared__ Stage<R> stage;
  const int run = blockIdx.x % seeding.n_runs, block = blockIdx.x / seeding.n_runs;
  const int trial = run * seeding.n_trials + first_trial;
  const int n_candidates = min(seeding.n_trials - first_trial, TRIALS_PER_BLOCK);
  R* const costs = seeding.costs + run * seeding.n + i64(first_block) * seeding.block_rows;
  const R* const newest = seeding.newest + i64(run) * rows.d;
  const R* const candidates = seeding.candidates + i64(trial) * rows.d;
  const int start = block * seeding.block_rows, stop = min(start + seeding.block_rows, rows.n);

  R sums[TRIALS_PER_BLOCK] = {};
  for (int first_row = start; first_row < stop; first_row += THREADS) {
    const int row = first_row + threadIdx.x;
    const R old_cost = row < stop ? costs[row] : 0;
    R distances[SLOTS];
    reduce_tile<REDUCTION>(rows, first_row, newest, candidates, n_candidates, stage, distances);
    const R cost = fmin(old_cost, distances[0]);
    if (cost != old_cost) costs[row] = cost;
#pragma unroll
    for (int i = 0; i < TRIALS_PER_BLOCK; i++) sums[i] += fmin(cost, distances[i + 1]);
  }

  // Each thread leaves its sums in its own line of the stage, and then a warp adds up each trial.
#pragma unroll
  for (int i = 0; i < TRIALS_PER_BLOCK; i++) stage.rows[threadIdx.x][i] = sums[i];
  __syncthreads();
  for (int i = warp_index(); i < n_candidates; i += THREADS / WARP) {
    R sum = 0;
    for (int line = lane_index(); line < THREADS; line += WARP) sum += stage.rows[line][i];
    sum = warp_reduce(sum, Sum());
    if (lane_index() == 0) seeding.trial_sums[i64(trial + i) * seeding.n_blocks + first_block + block] = sum;
  }
}

// keep_best: make the candidate that leaves the least total the newest centre, the first of equals.
//
// Contract  Block r serves run r, and writes the kept row's number to chosen[r].
// Tile      The block totals one trial at a time.
// Numerics  float64, in a fixed order.
// Bound     Latency.
template <typename R>
__global__ void __launch_bounds__(THREADS) keep_best(Seeding<R> seeding, int d, i64* __restrict__ chosen) {
  const int run = blockIdx.x;
  int best = run * seeding.n_trials;
  double least = infinity<double>();
  for (int trial = best; trial < (run + 1) * seeding.n_trials; trial++) {
    double total = 0;
#pragma unroll 8
    for (int block = threadIdx.x; block < seeding.n_blocks; block += THREADS) {
      total += seeding.trial_sums[i64(trial) * seeding.n_blocks + block];
    }
    total = block_reduce(total, Sum());
    if (total < least) {
      least = total;
      best = trial;
    }
  }
  const double* __restrict__ const best_sums = seeding.trial_sums + i64(best) * seeding.n_blocks;
  double* __restrict__ const sums = seeding.sums + i64(run) * seeding.n_blocks;
  for (int block = threadIdx.x; block < seeding.n_blocks; block += THREADS) sums[block] = best_sums[block];
  for (int column = threadIdx.x; column < d; column += THREADS) {
    seeding.newest[i64(run) * d + column] = seeding.candidates[i64(best) * d + column];
  }
  if (threadIdx.x == 0) chosen[run] = seeding.candidate_rows[best];
}
