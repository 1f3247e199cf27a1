// The first and last steps of the tensor-core route: which rows to search, and what becomes of them.

#include "moves.cuh"
#include "worklist.cuh"

constexpr int THREADS = 256;
constexpr int BLOCK_ROWS = 2048;  // of `list_unsettled`

// The two longest steps that the centres took, as upper bounds in the frame.
struct Drifts {
  const double* shifts;
  double scale;
  float longest = 0;
  float runner_up = 0;

  __device__ __forceinline__ float of(int label) const {
    constexpr float LEAST_DRIFT = 0x1p-60f;  // more than can underflow here
    return fmaf(sqrtf(float(shifts[label] * scale * scale)), ROUND_UP, LEAST_DRIFT);
  }

  // The whole block calls it.
  __device__ __forceinline__ void rank(int k) {
    float first = 0, second = 0;
    for (int label = threadIdx.x; label < k; label += THREADS) {
      const float drift = of(label);
      second = fmaxf(second, fminf(first, drift));
      first = fmaxf(first, drift);
    }
    longest = block_reduce(first, Max());
    const bool is_shared = __syncthreads_count(first == longest) > 1;
    runner_up = block_reduce(first == longest && !is_shared ? second : first, Max());
  }

  // The most that a row of this cluster can have lost of its margin.
  __device__ __forceinline__ float loss(int label) const {
    const float own = of(label);
    return own + (own == longest ? runner_up : longest);
  }
};

// list_unsettled: list the rows whose margin the centres' last step may have used up (Hamerly, 2010).
//
// Contract  `shifts` (k,) are the squared steps. If it is null, all n rows are listed. The counts start at 0.
// Tile      BLOCK_ROWS rows per block, with one global atomic for them all.
// Numerics  Every rounding shrinks the margin.
// Bound     12 bytes a row.
__global__ void __launch_bounds__(THREADS)
list_unsettled(const int* __restrict__ labels, int n, const double* __restrict__ shifts, int k, double scale,
               Worklist work) {
  __shared__ int listed[BLOCK_ROWS];
  __shared__ int n_listed, first_position;
  if (threadIdx.x == 0) n_listed = 0;
  Drifts drifts{shifts, scale};
  if (shifts) drifts.rank(k);
  __syncthreads();

  const int first = blockIdx.x * BLOCK_ROWS, stop = min(first + BLOCK_ROWS, n);
  for (int row = first + threadIdx.x; row < stop; row += THREADS) {
    const float margin = shifts ? work.margins[row] * ROUND_DOWN - drifts.loss(labels[row]) : 0;
    work.margins[row] = margin;
    if (!(margin > 0)) listed[atomicAdd(&n_listed, 1)] = row;
  }
  __syncthreads();
  if (threadIdx.x == 0) first_position = atomicAdd(work.counts + LISTED, n_listed);
  __syncthreads();
  for (int i = threadIdx.x; i < n_listed; i += THREADS) work.rows[first_position + i] = listed[i];
}

// settle_listed: recheck the close calls among their rivals, and book the rows that moved.
//
// Contract  A thread per listed row; spare blocks leave at once. The ledger has no shared cells.
// Tile      A warp takes its rows' close calls and moves in turn, with lanes across the columns.
// Numerics  The direct formula.
// Bound     A float64 centre per rival, and 2d atomics per move.
__global__ void __launch_bounds__(THREADS) settle_listed(Worklist work, Run run, Books books) {
  __shared__ Move queued[THREADS];
  const int position = blockIdx.x * THREADS + threadIdx.x, n_listed = work.counts[LISTED];
  if (position == 0) books.ledger.add(books.ledger.tally_cell(run, SKIPPED), books.rows.n - n_listed);
  if (position - lane_index() >= n_listed) return;

  Move move = {};
  if (position < n_listed) {
    move.row = work.rows[position];
    move.from = books.labels.of(run)[move.row];
    move.to = work.verdicts[position];
  }
  MoveQueue queue{queued + warp_index() * WARP};
  queue.push_if_changed(move, books.rows);
  queue.settle(SQUARES, books, run, [&](Move close, Recheck& recheck) {
    const u32 my_word = lane_index() < work.n_words ? work.rivals_of(-1 - close.to)[lane_index()] : 0;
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
