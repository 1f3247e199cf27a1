// The E step for one tile: score every row under every component, then turn scores into responsibilities.
//
// A warp takes one component and one segment at a time, so each parameter that it loads serves 128 rows.
// With the mean rounded to R, z = W (x - mean) is computed as W (x - rounded mean) + bias. The host works
// out the bias in float64, so data far from the origin loses nothing.

#include "ptx.cuh"
#include "workspace.cuh"

constexpr int ROWS_PER_LANE = SEGMENT / WARP;

// One BLOCK x BLOCK piece of a whitener's lower triangle. A component's pieces come row by row.
template <typename R, int BLOCK> struct alignas(16) WhitenerBlock {
  R by_column[BLOCK][BLOCK];
  R means[BLOCK];   // of the piece's columns
  R biases[BLOCK];  // of the piece's rows
};

// GROUP columns of a diagonal whitener.
template <typename R> struct DiagonalGroup {
  Pack<R, GROUP> scales, means, biases;
};

// Assigns the pairs of a segment and a component to the warps in turn.
struct WorkItem {
  int segment = 0;
  int component = 0;

  __device__ __forceinline__ WorkItem after(int n_items, int k) const {
    WorkItem later = {segment, component + n_items};
    for (; later.component >= k; later.component -= k) later.segment++;
    return later;
  }
  __device__ __forceinline__ int lanes_first_row() const { return segment * SEGMENT + threadIdx.x % WARP; }
};

template <typename R>
__device__ __forceinline__ void store_scores(const R (&squares)[ROWS_PER_LANE], R log_scale, R* scores) {
#pragma unroll
  for (int i = 0; i < ROWS_PER_LANE; i++) scores[i * WARP] = log_scale - R(0.5) * squares[i];
}

template <typename R>
__device__ __forceinline__ void score_diagonal(const DiagonalGroup<R>* __restrict__ whiteners,
                                               const R* __restrict__ log_scales, int k, int d,
                                               const Workspace<R>& tile) {
  const int n_groups = ceil_div(d, GROUP);
  const int warp = warp_index();
  for (WorkItem item = WorkItem().after(warp, k); item.segment < tile.n_segments; item = item.after(WARPS,
                                                                                                    k)) {
    const int component = item.component, row = item.lanes_first_row();
    R squares[ROWS_PER_LANE] = {};
#pragma unroll 2
    for (int group = 0; group < n_groups; group++) {
      const DiagonalGroup<R> whitener = whiteners[i64(component) * n_groups + group];
#pragma unroll
      for (int i = 0; i < ROWS_PER_LANE; i++) {
        const Pack<R, GROUP> x = load_pack<GROUP>(tile.group_of(row, group) + i * WARP * GROUP);
#pragma unroll
        for (int column = 0; column < GROUP; column++) {
          const R gap = x[column] - whitener.means[column];
          const R z = fma(gap, whitener.scales[column], whitener.biases[column]);
          squares[i] = fma(z, z, squares[i]);
        }
      }
    }
    store_scores(squares, log_scales[component], tile.scores_of(component) + row);
  }
}

// z += piece (x - means), for a lane's rows. On the diagonal, the zeros above it are skipped.
template <bool ON_DIAGONAL, typename R, int BLOCK>
__device__ __forceinline__ void apply_piece(const WhitenerBlock<R, BLOCK>& piece, const Workspace<R>& tile,
                                            int row, int column_block, R (&z)[ROWS_PER_LANE][BLOCK]) {
  constexpr int GROUPS_UNROLLED = ON_DIAGONAL ? BLOCK / GROUP : 1;
#pragma unroll GROUPS_UNROLLED
  for (int first = 0; first < BLOCK; first += GROUP) {
    const R* values = tile.group_of(row, (column_block * BLOCK + first) / GROUP);
    const Pack<R, GROUP> means = load_pack<GROUP>(piece.means + first);
    Pack<R, GROUP> x[ROWS_PER_LANE];
#pragma unroll
    for (int i = 0; i < ROWS_PER_LANE; i++) x[i] = load_pack<GROUP>(values + i * WARP * GROUP);
#pragma unroll
    for (int column = 0; column < GROUP; column++) {
#pragma unroll
      for (int outputs = 0; outputs < BLOCK; outputs += GROUP) {
        if (ON_DIAGONAL && outputs < first) continue;
        const Pack<R, GROUP> weights = load_pack<GROUP>(piece.by_column[first + column] + outputs);
#pragma unroll
        for (int output = 0; output < GROUP; output++) {
          if (ON_DIAGONAL && outputs + output < first + column) continue;
#pragma unroll
          for (int i = 0; i < ROWS_PER_LANE; i++) {
            R& sum = z[i][outputs + output];
            sum = fma(weights[output], x[i][column] - means[column], sum);
          }
        }
      }
    }
  }
}

// A warp's two buffers: it computes with one piece while the next arrives.
template <typename R, int BLOCK> struct PieceStream {
  using Piece = WhitenerBlock<R, BLOCK>;
  Piece* buffers;
  int arriving = 0;

  __device__ __forceinline__ void request(const Piece* piece) {
    using Bytes = Pack<u32, 4>;
    Bytes* to = reinterpret_cast<Bytes*>(buffers + arriving);
    const Bytes* from = reinterpret_cast<const Bytes*>(piece);
#pragma unroll
    for (int round = 0; round < ceil_div<int>(sizeof(Piece), sizeof(Bytes) * WARP); round++) {
      const int at = round * WARP + threadIdx.x % WARP;
      if (at < sizeof(Piece) / sizeof(Bytes)) cp_async16(to + at, from + at);
    }
    cp_async_commit();
  }

  // Returns the piece requested last, and requests `following`.
  __device__ __forceinline__ const Piece& take(const Piece* following) {
    cp_async_wait<0>();
    __syncwarp();  // Every lane's part has landed, and none still reads the other buffer.
    arriving ^= 1;
    request(following);
    return buffers[arriving ^ 1];
  }
};

template <typename R, int BLOCK>
__device__ __forceinline__ void score_full(const WhitenerBlock<R, BLOCK>* __restrict__ whiteners,
                                           const R* __restrict__ log_scales, int k, int d,
                                           const Workspace<R>& tile, WhitenerBlock<R, BLOCK>* buffers) {
  const int warp = warp_index();
  const int n_blocks = ceil_div(d, BLOCK), n_pieces = n_blocks * (n_blocks + 1) / 2;
  PieceStream<R, BLOCK> stream = {buffers + 2 * warp};
  WorkItem item = WorkItem().after(warp, k);
  int next = item.component * n_pieces;
  stream.request(whiteners + next);

  while (item.segment < tile.n_segments) {
    const int component = item.component, row = item.lanes_first_row();
    item = item.after(WARPS, k);
    R squares[ROWS_PER_LANE] = {};
    for (int row_block = 0; row_block < n_blocks; row_block++) {
      R z[ROWS_PER_LANE][BLOCK] = {};
      for (int column_block = 0; column_block < row_block; column_block++) {
        apply_piece<false>(stream.take(whiteners + ++next), tile, row, column_block, z);
      }
      next = row_block + 1 < n_blocks ? next + 1 : item.component * n_pieces;
      const WhitenerBlock<R, BLOCK>& piece = stream.take(whiteners + next);
      apply_piece<true>(piece, tile, row, row_block, z);
#pragma unroll
      for (int output = 0; output < BLOCK; output++) {
#pragma unroll
        for (int i = 0; i < ROWS_PER_LANE; i++) {
          const R whitened = z[i][output] + piece.biases[output];
          squares[i] = fma(whitened, whitened, squares[i]);
        }
      }
    }
    store_scores(squares, log_scales[component], tile.scores_of(component) + row);
  }
  cp_async_wait<0>();  // The last request was never taken.
}

// In float, this errs no more than the rounding of the exponent already has.
__device__ __forceinline__ float quick_exp(float exponent) { return __expf(exponent); }
__device__ __forceinline__ double quick_exp(double exponent) { return exp(exponent); }

// Turns each row's scores into responsibilities, and writes its label if `labels` is not null.
// Returns the log-likelihood of this thread's rows.
template <typename R>
__device__ __forceinline__ double normalize(const Workspace<R>& tile, int n_rows, int k, bool hard,
                                            int* labels) {
  double log_likelihood = 0;
  for (int row = threadIdx.x; row < n_rows; row += THREADS) {
    R* scores = tile.scores_of(0) + row;
    R top = -infinity<R>();
    int label = 0;
#pragma unroll 4
    for (int component = 0; component < k; component++) {
      const R score = scores[component * tile.stride];
      if (score > top) {
        top = score;
        label = component;
      }
    }
    R total = 0;
#pragma unroll 4
    for (int component = 0; component < k; component++) {
      R& score = scores[component * tile.stride];
      score = quick_exp(score - top);
      total += score;
    }
    const R share = hard ? 0 : 1 / total;
#pragma unroll 4
    for (int component = 0; component < k; component++) {
      R& score = scores[component * tile.stride];
      score *= share;
    }
    if (hard) scores[label * tile.stride] = 1;
    log_likelihood += double(top) + double(log(total));
    if (labels) labels[row] = label;
  }
  return log_likelihood;
}
