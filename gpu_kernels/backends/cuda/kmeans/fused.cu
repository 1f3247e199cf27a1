// A Lloyd step in one pass and without tensor cores, for any n, d and k and for both reductions.
//
// Rows and centres are screened in float32, in the frame. A centre's score is its cost less whatever all
// centres share: |c|²/2 − x·c under SQUARES, Σ|x − c| under ABSOLUTE. With a vector's size as its reduced
// distance to the origin, rounding moves a score by at most rounding × (size of x + size of c). Each score
// starts lower by its centre's part of that, so a far centre widens no bound but its own.

#include "moves.cuh"

constexpr int THREADS = 256;  // Two such blocks leave a thread 128 registers, too few for a GROUP of 16.
constexpr int BLOCKS_PER_MULTIPROCESSOR = 2;
constexpr int TILE_ROWS = 128;  // a warp's; lane l has rows l, l + 32, l + 64 and l + 96
constexpr int GROUP = 8;        // centres that are scored at once
constexpr int EXTRA_LINES = 2;  // of a group, after its d lines of coordinates: starting scores and slacks
constexpr int LANE_ROWS = TILE_ROWS / WARP;
constexpr int WARPS = THREADS / WARP;

// Larger rows are not screened. A centre beyond FAR_CENTER scores above FAR_SCORE for all the others.
constexpr float FAR_ROW = 0x1p80f, FAR_CENTER = 0x1p100f, FAR_SCORE = 0x1p98f;
constexpr float UNDERFLOW_LOSS = 0x1p-80f;  // more than flushed denormals can cost any score

// Every run's centres, in groups of (d + EXTRA_LINES, GROUP) floats. Spare places score infinity.
struct Groups {
  float* values;
  const int* firsts;  // each run's first group
  float rounding;

  __device__ __forceinline__ float* at(RunSlot run, int label, int d) const {
    return values + i64(firsts[run.number] + label / GROUP) * (d + EXTRA_LINES) * GROUP + label % GROUP;
  }
};

template <typename R> __device__ __forceinline__ R add_size(int reduction, R size, R value) {
  return reduction == SQUARES ? fma(value, value, size) : size + fabs(value);
}

template <int REDUCTION> __device__ __forceinline__ float add_term(float score, float x, float c) {
  return REDUCTION == SQUARES ? fmaf(-x, c, score) : score + fabsf(x - c);
}

// tile_rows: the float32 copy that `fused_step` reads.
//
// Contract  Block t writes tiles[t], (d, TILE_ROWS), with each lane's rows side by side and zeros past n.
// Tile      A thread per row.
// Numerics  One rounding, of the value in the frame. It may overflow, which makes the row a close call.
// Bound     One read and one write of the rows, once for each table.
__global__ void __launch_bounds__(TILE_ROWS) tile_rows(RowView rows, Frame frame, float* __restrict__ tiles) {
  const int row = blockIdx.x * TILE_ROWS + threadIdx.x % LANE_ROWS * WARP + threadIdx.x / LANE_ROWS;
  float* const out = tiles + i64(blockIdx.x) * rows.d * TILE_ROWS + threadIdx.x;
  rows.with_row(min(row, rows.n - 1), [&](auto values) {
    for (int column = 0; column < rows.d; column++) {
      out[i64(column) * TILE_ROWS] = row < rows.n ? float(frame.place(widen(values[column]), column)) : 0;
    }
  });
}

// group_centers: fill `groups` from the float64 targets.
//
// Contract  Block (b, r) serves WARPS places of runs[r].
// Tile      A warp per centre.
// Numerics  Sizes in float64. A far centre becomes a constant score that is too low, with infinite slack.
// Bound     Launch latency, or one read of the centres.
__global__ void __launch_bounds__(THREADS)
group_centers(const double* __restrict__ targets, int d, RunSlots runs, Frame frame, int reduction,
              Groups groups) {
  const RunSlot run = runs[blockIdx.y];
  const int label = blockIdx.x * WARPS + warp_index();
  if (label >= ceil_div(run.k, GROUP) * GROUP) return;
  const double* const target = targets + i64(run.first_center + min(label, run.k - 1)) * d;
  float* const out = groups.at(run, label, d);

  double size = 0;
  for (int column = lane_index(); column < d; column += WARP) {
    size = add_size(reduction, size, frame.place(target[column], column));
  }
  size = warp_reduce(size, Sum());
  const bool is_near = size < FAR_CENTER;
  for (int column = lane_index(); column < d; column += WARP) {
    out[i64(column) * GROUP] = is_near ? float(frame.place(target[column], column)) : 0;
  }
  if (lane_index() > 0) return;
  const double error = groups.rounding * size;
  const float start = is_near ? float((reduction == SQUARES ? size / 2 : 0) - error) : FAR_SCORE;
  out[i64(d) * GROUP] = label < run.k ? start : infinity<float>();
  out[i64(d + 1) * GROUP] = is_near ? float(2 * error) : infinity<float>();
}

struct BestTwo {
  float best = infinity<float>();
  float second = infinity<float>();
  int label = 0;

  __device__ __forceinline__ void offer(float score, int center) {
    second = fminf(second, fmaxf(best, score));
    if (score < best) label = center;
    best = fminf(best, score);
  }
};

// Scores one group against the lane's rows, which start at `mine`.
template <int REDUCTION>
__device__ __forceinline__ void score_group(const float* __restrict__ mine, const float* __restrict__ group,
                                            int d, int first_label, BestTwo (&found)[LANE_ROWS]) {
  float scores[LANE_ROWS][GROUP];
  const Pack<float, GROUP> starts = load_pack<GROUP>(group + i64(d) * GROUP);
#pragma unroll
  for (int j = 0; j < GROUP; j++) {
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++) scores[i][j] = starts[j];
  }
  constexpr int UNROLLED = ARCHITECTURE < 100 ? 4 : 1;  // as far as the registers allow
  int n_left = d;
#pragma unroll UNROLLED
  do {  // For a loop that might not run, the compiler keeps a second copy of the ranking below.
    const Pack<float, LANE_ROWS> x = load_pack<LANE_ROWS>(mine);
    const Pack<float, GROUP> c = load_pack<GROUP>(group);
#pragma unroll
    for (int j = 0; j < GROUP; j++) {
#pragma unroll
      for (int i = 0; i < LANE_ROWS; i++) scores[i][j] = add_term<REDUCTION>(scores[i][j], x[i], c[j]);
    }
    mine += TILE_ROWS;
    group += GROUP;
  } while (--n_left);
#pragma unroll
  for (int j = 0; j < GROUP; j++) {
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++) found[i].offer(scores[i][j], first_label + j);
  }
}

// Twice each row's part of the error; infinity for a row that is too large to screen.
template <int REDUCTION>
__device__ __forceinline__ Pack<float, LANE_ROWS> row_slacks(const float* __restrict__ mine, int d,
                                                             float rounding) {
  Pack<float, LANE_ROWS> sizes = {};
#pragma unroll 8
  for (int column = 0; column < d; column++, mine += TILE_ROWS) {
    const Pack<float, LANE_ROWS> x = load_pack<LANE_ROWS>(mine);
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++) sizes[i] = add_size(REDUCTION, sizes[i], x[i]);
  }
  Pack<float, LANE_ROWS> slacks;
#pragma unroll
  for (int i = 0; i < LANE_ROWS; i++) {
    slacks[i] = sizes[i] < FAR_ROW ? fmaf(2 * rounding, sizes[i], UNDERFLOW_LOSS) : infinity<float>();
  }
  return slacks;
}

// Starts a tile's first columns on their way from memory, while the warp scores the tile before it.
__device__ __forceinline__ void prefetch_tile(const float* tile, int d) {
  constexpr int COLUMNS = 16, LINE_FLOATS = 32, LINES_PER_COLUMN = TILE_ROWS / LINE_FLOATS;
#pragma unroll
  for (int first = 0; first < COLUMNS * LINES_PER_COLUMN; first += WARP) {
    const int line = first + lane_index();
    if (line / LINES_PER_COLUMN < d) prefetch_to_l2(tile + line * LINE_FLOATS);
  }
}

// Scores a close call again, a centre per lane, so that only those under its threshold cost float64.
template <int REDUCTION>
__device__ __forceinline__ void offer_marked(const float* tile, int d, Groups groups, RunSlot run, Move move,
                                             Recheck& recheck) {
  const float* const x = tile + move.row % WARP * LANE_ROWS + move.row % TILE_ROWS / WARP;
  for (int first = 0; first < run.k; first += WARP) {
    const int label = first + lane_index();
    const float* const c = groups.at(run, min(label, run.k - 1), d);
    float score = c[i64(d) * GROUP];
#pragma unroll 4
    for (int column = 0; column < d; column++) {
      score = add_term<REDUCTION>(score, x[i64(column) * TILE_ROWS], c[i64(column) * GROUP]);
    }
    recheck.offer(first, __ballot_sync(ALL_LANES, label < run.k && !(score > move.threshold)));
  }
}

// fused_step: label every row in every run, and record the rows that moved.
//
// Contract  Any grid. Labels are those of the direct formula. Dynamic shared memory holds the sums'
//           `n_shared_cells`.
// Tile      A warp takes 128 rows at a time, and serves all the runs while they are in L1. A thread holds
//           4 rows x 8 centres of scores; centres arrive as broadcast 16-byte loads.
// Numerics  As at the top of this file. A row is sure only if every other score is above its threshold.
// Bound     Bandwidth, at 4d + 4 bytes a row, up to about 16 centres in all; then k (d + 5) instructions.
template <int REDUCTION>
__global__ void __launch_bounds__(THREADS, BLOCKS_PER_MULTIPROCESSOR)
fused_step(const float* __restrict__ tiles, Groups groups, RunSlots runs, LloydArrays arrays) {
  __shared__ Move queued[WARPS][TILE_ROWS];
  const int n = arrays.rows.n, d = arrays.rows.d;
  const int n_tiles = ceil_div(n, TILE_ROWS), stride = gridDim.x * WARPS;
  arrays.cluster_sums.open();

  for (int t = blockIdx.x * WARPS + warp_index(); t < n_tiles; t += stride) {
    const float* const tile = tiles + i64(t) * d * TILE_ROWS;
    const float* const mine = tile + lane_index() * LANE_ROWS;
    if (t + stride < n_tiles) prefetch_tile(tile + i64(stride) * d * TILE_ROWS, d);
    const Pack<float, LANE_ROWS> slacks = row_slacks<REDUCTION>(mine, d, groups.rounding);

    for (int r = 0; r < runs.count; r++) {
      const RunSlot run = runs[r];
      prefetch_to_l2(arrays.labels.of(run) + min(t * TILE_ROWS + lane_index() * LANE_ROWS, n - 1));
      BestTwo found[LANE_ROWS];
      for (int first = 0; first < run.k; first += GROUP) {
        score_group<REDUCTION>(mine, groups.at(run, first, d), d, first, found);
      }

      Move moves[LANE_ROWS];
#pragma unroll
      for (int i = 0; i < LANE_ROWS; i++) {
        const int row = t * TILE_ROWS + i * WARP + lane_index();
        const float center_slack = groups.at(run, found[i].label, d)[i64(d + 1) * GROUP];
        const float threshold = found[i].best + (center_slack + slacks[i]);
        const int label = found[i].second > threshold ? found[i].label : -1;
        moves[i] = {row, arrays.labels.of(run)[min(row, n - 1)], label, threshold};
      }
      MoveQueue queue{queued[warp_index()]};
#pragma unroll
      for (int i = 0; i < LANE_ROWS; i++) queue.push_if_changed(moves[i], arrays.rows);
      queue.settle(REDUCTION, arrays, run, [&](Move move, Recheck& recheck) {
        offer_marked<REDUCTION>(tile, d, groups, run, move, recheck);
      });
    }
  }
  arrays.cluster_sums.close();
}
