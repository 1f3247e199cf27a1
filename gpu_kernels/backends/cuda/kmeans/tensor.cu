// The tensor-core search for one run: `find_nearest` screens the listed rows, and `collect_candidates`
// screens the few close calls again, now that each has a threshold, to name the centres that could still win.

#include "score_tiles.cuh"
#include "worklist.cuh"

// Tiles of centres in one task of `collect_candidates`. Short tasks let a few close calls fill the card.
constexpr int TILES_PER_TASK = 4;

// A score carries its place among the thread's centres in its lowest bits, which `rounding` allows for.
constexpr u32 PLACE_MASK = THREAD_CENTERS - 1;

__device__ __forceinline__ float with_place(float score, u32 place) {
  return __uint_as_float(and_or(__float_as_uint(score), ~PLACE_MASK, place));
}

struct alignas(16) TopTwo {
  float best;
  float second;
  int label;
};

__device__ __forceinline__ TopTwo merge(TopTwo a, TopTwo b) {
  const float second = fminf(fminf(a.second, b.second), fmaxf(a.best, b.best));
  return {fminf(a.best, b.best), second, b.best < a.best ? b.label : a.label};
}

__device__ __forceinline__ TopTwo from_lane(TopTwo mine, int flip) {
  return {__shfl_xor_sync(ALL_LANES, mine.best, flip), __shfl_xor_sync(ALL_LANES, mine.second, flip),
          __shfl_xor_sync(ALL_LANES, mine.label, flip)};
}

// What a row's lowest scores prove.
struct ScoreBounds {
  NormBounds row;
  float floor_error;  // the most that a floor can be short of |v|²/2, relatively

  // The most that the true score of the centre `c` can be, given its computed `score`.
  __device__ __forceinline__ float ceiling(float score, NormBounds c) const {
    constexpr float TIE = 0x1p-40f;  // Wider than the direct formula's own rounding, so that it decides ties.
    const float slack = 2 * row.reach * c.reach + floor_error * c.floor + TIE * row.floor;
    return row.floor < FAR_ROW_FLOOR && c.floor < FAR_FLOOR ? score + slack : infinity<float>();
  }
  __device__ __forceinline__ float distance_at_most(float ceiling) const {
    return sqrtf(2 * (ceiling + (1 + floor_error) * row.floor)) * ROUND_UP;
  }
  __device__ __forceinline__ float distance_at_least(float score) const {
    return sqrtf(2 * fmaxf(score + row.floor, 0)) * ROUND_DOWN;
  }
};

// Records the listed row at `position` as sure, with fresh bounds, or as a close call.
__device__ __forceinline__ void judge_listed(TopTwo found, ScoreBounds limits, float ceiling, int position,
                                             Worklist work) {
  const int row = work.listed_rows[position];
  if (found.second > ceiling) {
    work.bounds(row) = {limits.distance_at_most(ceiling), limits.distance_at_least(found.second)};
    work.outcomes[position] = found.label;
    return;
  }
  const int call = atomicAdd(work.counts + CLOSE_CALLS, 1);
  work.bounds(row) = {infinity<float>(), 0};
  work.outcomes[position] = -1 - call;
  work.close_rows[call] = row;
  work.thresholds[call] = ceiling;
#pragma unroll 1
  for (int word = 0; word < work.n_words; word++) work.candidates_of(call)[word] = 0;
}

// Extends a borderline row's bounds to the fastest centres, and lists it if they no longer settle it.
__device__ __forceinline__ void judge_borderline(TopTwo found, ScoreBounds limits, float ceiling, int row,
                                               Worklist work) {
  const bool found_its_own = found.label == work.labels[row];
  Bounds bounds = work.bounds(row);
  if (found_its_own) bounds.to_own = fminf(bounds.to_own, limits.distance_at_most(ceiling));
  const float to_fastest = limits.distance_at_least(found_its_own ? found.second : found.best);
  bounds.to_others = fminf(bounds.to_others, to_fastest);
  work.bounds(row) = bounds;
  if (!bounds.settle_the_row()) work.listed_rows[atomicAdd(work.counts + LISTED, 1)] = row;
}

// find_nearest: the two lowest scores of each row of a list, without storing any others.
//
// Contract  Block b serves 128 rows, and leaves at once if there are none. It judges the listed rows; or,
//           if `centers` are only the fastest and `fastest_labels` names them, the borderline rows.
//           Dynamic shared memory holds the ring of score_tiles.cuh.
// Tile      128 rows x (64 WARPS_ACROSS) centres x DEPTH columns.
// Numerics  fp16.cuh. A row is sure only if the second score's lower bound is above the best's upper bound.
// Bound     2nkd flops on tensor cores, and four other instructions per score, which matter below d = 256.
template <int WARPS_ACROSS, int DEPTH, int STAGES>
__global__ void __launch_bounds__(2 * WARPS_ACROSS * WARP)
find_nearest(Fp16Rows rows, Fp16Rows centers, int k, Worklist work, const int* __restrict__ fastest_labels) {
  using Tiles = ScoreTiles<WARPS_ACROSS, DEPTH, STAGES>;
  if (WARPS_ACROSS > 2 && ARCHITECTURE < 80) __trap();  // It fits neither their shared memory nor registers.
  const int first = blockIdx.x * TILE_ROWS;
  const int* const list = (fastest_labels ? work.borderline_rows : work.listed_rows) + first;
  const int n_listed = work.counts[fastest_labels ? BORDERLINE : LISTED] - first;
  if (n_listed <= 0) return;

  TopTwo top_two[THREAD_ROWS];  // Until the loop ends, `label` is only the tile.
#pragma unroll
  for (int row = 0; row < THREAD_ROWS; row++) top_two[row] = {infinity<float>(), infinity<float>(), 0};
  const Tiles tiles{rows, centers, list, n_listed};
  const int n_tiles = ceil_div(k, Tiles::TILE_CENTERS);
  tiles.for_each(dynamic_shared<__half>(), 0, n_tiles, [&](Scores& scores, int tile) {
#pragma unroll
    for (int row = 0; row < THREAD_ROWS; row++) {
      TopTwo& found = top_two[row];
      const float best_before = found.best;
#pragma unroll
      for (int center = 0; center < THREAD_CENTERS; center++) {
        const float score = with_place(scores.at(row, center), center);
        found.second = fminf(found.second, fmaxf(found.best, score));
        found.best = fminf(found.best, score);
      }
      if (found.best < best_before) found.label = tile;
    }
  });

  TopTwo* const per_warp = dynamic_shared<TopTwo>();  // (WARPS_ACROSS, TILE_ROWS)
#pragma unroll
  for (int row = 0; row < THREAD_ROWS; row++) {
    TopTwo found = top_two[row];
    const int place = __float_as_uint(found.best) & PLACE_MASK;
    found.label = found.label * Tiles::TILE_CENTERS + Tiles::tile_center(place);
    found = merge(found, from_lane(found, 1));
    found = merge(found, from_lane(found, 2));
    if (lane_index() % 4 == 0) per_warp[Tiles::warp_across() * TILE_ROWS + Tiles::tile_row(row)] = found;
  }
  __syncthreads();

  const int tile_row = threadIdx.x;
  if (tile_row >= min(n_listed, TILE_ROWS)) return;
  TopTwo found = per_warp[tile_row];
#pragma unroll
  for (int warp = 1; warp < WARPS_ACROSS; warp++) found = merge(found, per_warp[warp * TILE_ROWS + tile_row]);
  const ScoreBounds limits = {rows.norm_bounds()[list[tile_row]], 3 * rows.rounding};
  float ceiling = limits.ceiling(found.best, centers.norm_bounds()[found.label]);
  if (found.best == 0) {  // With its place it was a denormal, which `fminf` flushed. So the label is unknown.
    found.second = 0;
    ceiling = infinity<float>();
  }
  if (fastest_labels) {
    found.label = fastest_labels[found.label];
    judge_borderline(found, limits, ceiling, list[tile_row], work);
  } else {
    judge_listed(found, limits, ceiling, first + tile_row, work);
  }
}

// collect_candidates: mark every centre whose score is within a close call's threshold.
//
// Contract  Any grid. Sets bits in the close calls' candidates. Shared memory as for `find_nearest`.
// Tile      A task is 128 close calls against TILES_PER_TASK tiles of centres.
// Numerics  fp16.cuh. The nearest centre's score is at most the threshold, so it is always marked.
// Bound     The close calls' share of `find_nearest`.
template <int WARPS_ACROSS, int DEPTH, int STAGES>
__global__ void __launch_bounds__(2 * WARPS_ACROSS * WARP)
collect_candidates(Fp16Rows rows, Fp16Rows centers, int k, Worklist work) {
  using Tiles = ScoreTiles<WARPS_ACROSS, DEPTH, STAGES>;
  const int n_calls = work.counts[CLOSE_CALLS];
  const int n_tiles = ceil_div(k, Tiles::TILE_CENTERS), n_parts = ceil_div(n_tiles, TILES_PER_TASK);
  for (i64 task = blockIdx.x; task < i64(ceil_div(n_calls, TILE_ROWS)) * n_parts; task += gridDim.x) {
    const int first = int(task / n_parts) * TILE_ROWS, first_tile = int(task % n_parts) * TILES_PER_TASK;
    const int end_tile = min(first_tile + TILES_PER_TASK, n_tiles);
    const Tiles tiles{rows, centers, work.close_rows + first, n_calls - first};
    tiles.for_each(dynamic_shared<__half>(), first_tile, end_tile, [&](Scores& scores, int tile) {
#pragma unroll
      for (int row = 0; row < THREAD_ROWS; row++) {
        const int call = first + Tiles::tile_row(row);
        const float threshold = call < n_calls ? work.thresholds[call] : -infinity<float>();
        u32 within = 0;
#pragma unroll
        for (int center = 0; center < THREAD_CENTERS; center++) {
          within |= u32(scores.at(row, center) <= threshold) << center;
        }
        for (; within; within &= within - 1) {
          const int label = tile * Tiles::TILE_CENTERS + Tiles::tile_center(__ffs(within) - 1);
          if (label < k) work.mark_candidate(call, label);
        }
      }
    });
  }
}
