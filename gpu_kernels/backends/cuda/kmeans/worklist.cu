// The first and last steps of the tensor-core route: which rows to search, and what becomes of them.

#include "fp16.cuh"
#include "moves.cuh"
#include "worklist.cuh"

constexpr int THREADS = 256;
constexpr int BLOCK_ROWS = 1024;  // of `list_unsettled`
// Blocks per multiprocessor. Left to choose, the compiler aims for six on sm_90, and spills.
constexpr int SETTLE_BLOCKS = 4;

// How far one run's centres went in the last update, as upper bounds in the frame.
struct Drifts {
  float* by_label;  // null if nothing is known
  float* by_rank;   // longest first
  int* labels;      // by rank
  int n_fastest;    // less than k: the centres that borderline rows are compared with, or 0
};

// rank_drifts: fill `drifts` from the squared steps `shifts` (k,), and copy out the fastest centres.
//
// Contract  Equal steps rank by label. `fastest` has room for `n_fastest` centres.
// Tile      A warp per centre, which counts the longer steps.
// Numerics  Drifts are rounded up.
// Bound     k² comparisons, against nkd for a search.
__global__ void __launch_bounds__(THREADS)
rank_drifts(const double* __restrict__ shifts, int k, double scale, Fp16Rows centers, Fp16Rows fastest,
            Drifts drifts) {
  constexpr float LEAST_DRIFT = 0x1p-60f;  // more than can underflow here
  const int label = blockIdx.x * (THREADS / WARP) + warp_index();
  if (label >= k) return;
  // Positive doubles order as their bits do, and some cards compare doubles slowly.
  const i64 mine = __double_as_longlong(shifts[label]);
  int rank = 0;
#pragma unroll 8
  for (int other = lane_index(); other < k; other += WARP) {
    rank += __double_as_longlong(shifts[other]) + (other < label) > mine;
  }
  rank = warp_reduce(rank, Sum());

  if (lane_index() == 0) {
    const float drift = fmaf(sqrtf(float(shifts[label] * scale * scale)), ROUND_UP, LEAST_DRIFT);
    drifts.by_label[label] = drifts.by_rank[rank] = drift;
    drifts.labels[rank] = label;
  }
  if (rank >= drifts.n_fastest) return;
  if (lane_index() == 0) fastest.norm_bounds()[rank] = centers.norm_bounds()[label];
  for (int column = lane_index() * PIECE; column < centers.pitch; column += WARP * PIECE) {
    store_pack(fastest.at(rank, column), load_pack<PIECE>(centers.at(label, column)));
  }
}

// Rows that a block adds to a list, gathered so that they cost one global atomic.
struct BlockList {
  int rows[BLOCK_ROWS];
  int count;
  int first_position;

  __device__ __forceinline__ void push(int row) { rows[atomicAdd(&count, 1)] = row; }

  __device__ __forceinline__ void append_to(int* list, int* length) {
    __syncthreads();
    if (threadIdx.x == 0) first_position = atomicAdd(length, count);
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += THREADS) list[first_position + i] = rows[i];
  }
};

// list_unsettled: loosen each row's bounds by the drifts (Hamerly, 2010), and list the rows they fail.
//
// A few small clusters always move far, and would spoil every row's bound. So a row whose bound outlasts
// all but the fastest centres is only borderline: comparing it with those few may yet settle it.
//
// Contract  Without drifts, all n rows are listed. The counts start at 0.
// Tile      BLOCK_ROWS rows per block.
// Numerics  Every rounding loosens the bounds.
// Bound     20 bytes a row.
__global__ void __launch_bounds__(THREADS) list_unsettled(int n, int k, Drifts drifts, Worklist work) {
  __shared__ BlockList listed, borderline;
  if (threadIdx.x == 0) listed.count = borderline.count = 0;
  __syncthreads();

  const int first = blockIdx.x * BLOCK_ROWS, stop = min(first + BLOCK_ROWS, n);
  for (int row = first + threadIdx.x; row < stop; row += THREADS) {
    if (!drifts.by_label) {
      listed.push(row);
      continue;
    }
    const int label = work.labels[row];
    const Bounds old = work.bounds(row);
    const float to_own = (old.to_own + drifts.by_label[label]) * ROUND_UP;
    auto after_drift = [&](int rank) -> Bounds {
      return {to_own, old.to_others * ROUND_DOWN - drifts.by_rank[rank]};
    };
    const Bounds for_all = after_drift(label == drifts.labels[0] && k > 1 ? 1 : 0);
    const Bounds for_slow = after_drift(drifts.n_fastest);
    if (for_all.settle_the_row()) {
      work.bounds(row) = for_all;
    } else if (for_slow.settle_the_row()) {
      work.bounds(row) = for_slow;
      borderline.push(row);
    } else {
      listed.push(row);
    }
  }
  listed.append_to(work.listed_rows, work.counts + LISTED);
  borderline.append_to(work.borderline_rows, work.counts + BORDERLINE);
}

// settle_listed: recheck the close calls among their candidates, and record the rows that moved.
//
// Contract  A thread per listed row; spare blocks leave at once. The sums have no shared cells.
// Tile      A warp takes its rows' close calls and moves in turn, with lanes across the columns.
// Numerics  The direct formula.
// Bound     A float64 centre per candidate, and 2d atomics per move.
__global__ void __launch_bounds__(THREADS, SETTLE_BLOCKS)
settle_listed(Worklist work, RunSlot run, LloydArrays arrays) {
  __shared__ Move queued[THREADS];
  const int position = blockIdx.x * THREADS + threadIdx.x, n_listed = work.counts[LISTED];
  if (position == 0) {
    arrays.cluster_sums.add(arrays.cluster_sums.counter_cell(run, SKIPPED), arrays.rows.n - n_listed);
  }
  if (position - lane_index() >= n_listed) return;

  Move move = {};
  if (position < n_listed) {
    move.row = work.listed_rows[position];
    move.from = work.labels[move.row];
    move.to = work.outcomes[position];
  }
  MoveQueue queue{queued + warp_index() * WARP};
  queue.push_if_changed(move, arrays.rows);
  queue.settle(SQUARES, arrays, run, [&](Move close, Recheck& recheck) {
    const u32 my_word = lane_index() < work.n_words ? work.candidates_of(-1 - close.to)[lane_index()] : 0;
    for (u32 words = __ballot_sync(ALL_LANES, my_word != 0); words; words &= words - 1) {
      const int word = __ffs(words) - 1;
      const u32 mask = __shfl_sync(ALL_LANES, my_word, word);
      for (int first = word * 32; first < run.k; first += work.n_words * 32) {
        const int n_left = run.k - first;
        recheck.offer(first, n_left < 32 ? mask & ((1u << n_left) - 1) : mask);
      }
    }
  });
}
