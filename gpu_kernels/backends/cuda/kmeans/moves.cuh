// How every route ends: a warp queues the rows whose label may change, settles the close calls among
// them, and records the moves. Rows that stay where they were cost nothing here.

#include "direct.cuh"
#include "fixed_point_sums.cuh"
#include "ptx.cuh"

struct alignas(16) Move {
  int row;
  int from;
  int to;           // negative for a close call
  float threshold;  // of a close call: no centre with a higher score can be the nearest
};

// What a search reads and changes, for one chunk of rows.
struct LloydArrays {
  RowView rows;
  const double* targets;  // the centres that rows are compared with
  Labels labels;
  FixedPointSums cluster_sums;
};

// The whole warp calls each method.
struct MoveQueue {
  Move* moves;  // the warp's own shared memory
  int count = 0;

  __device__ __forceinline__ void push_if_changed(Move move, RowView rows) {
    const bool is_pushed = move.row < rows.n && (move.to != move.from || move.to < 0);
    const u32 pushed = __ballot_sync(ALL_LANES, is_pushed);
    if (is_pushed) {
      moves[count + __popc(pushed & ((1u << lane_index()) - 1))] = move;
      prefetch_to_l2(rows.bytes + i64(move.row) * rows.d * rows.itemsize);
    }
    count += __popc(pushed);
  }

  // Empties the queue. `offer_candidates(move, recheck)` names the centres that a close call may join.
  template <typename Offer>
  __device__ __forceinline__ void settle(int reduction, const LloydArrays& arrays, RunSlot run,
                                         Offer offer_candidates) {
    if (!count) return;
    __syncwarp();
    decide_close_calls(reduction, arrays, run, offer_candidates);
    __syncwarp();
    relabel(arrays, run);
    if (arrays.cluster_sums.n_limbs) transfer_values(arrays, run);
    __syncwarp();
    count = 0;
  }

 private:
  template <typename Offer>
  __device__ __forceinline__ void decide_close_calls(int reduction, const LloydArrays& arrays, RunSlot run,
                                                     Offer offer) {
    const double* const targets = arrays.targets + i64(run.first_center) * arrays.rows.d;
    for (int first = 0; first < count; first += WARP) {
      const int mine = first + lane_index();
      u32 close = __ballot_sync(ALL_LANES, mine < count && moves[mine].to < 0);
      add_count(arrays, run, RECHECKED, close);
      for (; close; close &= close - 1) {
        Move& move = moves[first + __ffs(close) - 1];
        Recheck recheck{reduction, arrays.rows, move.row, targets};
        offer(move, recheck);
        __syncwarp();
        if (lane_index() == 0) move.to = recheck.nearest;
      }
    }
  }

  __device__ __forceinline__ void relabel(const LloydArrays& arrays, RunSlot run) const {
    const FixedPointSums& cluster_sums = arrays.cluster_sums;
    for (int first = 0; first < count; first += WARP) {
      const int mine = first + lane_index();
      const Move move = mine < count ? moves[mine] : Move{};
      add_count(arrays, run, MOVED, __ballot_sync(ALL_LANES, move.to != move.from));
      if (move.to == move.from) continue;
      arrays.labels.of(run)[move.row] = move.to;
      cluster_sums.add(cluster_sums.size_cell(run.first_center + move.to), 1);
      if (move.from >= 0) cluster_sums.add(cluster_sums.size_cell(run.first_center + move.from), -1);
    }
  }

  // Lanes spread over columns, and over several moves at once if the rows are narrow.
  __device__ __forceinline__ void transfer_values(const LloydArrays& arrays, RunSlot run) const {
    constexpr int IN_FLIGHT = 4;  // loads that a lane starts before it waits for the first
    const int d = arrays.rows.d, bits = team_bits(d), n_teams = WARP >> bits;
#pragma unroll 1
    for (int column = lane_index() & ((1 << bits) - 1); column < d; column += WARP) {
      const int quantum = arrays.cluster_sums.quanta[column];
#pragma unroll 1
      for (int first = lane_index() >> bits; first < count; first += IN_FLIGHT * n_teams) {
        double values[IN_FLIGHT];
        arrays.rows.with_row(0, [&](auto table) {
#pragma unroll
          for (int i = 0; i < IN_FLIGHT; i++) {
            const int row = moves[min(first + i * n_teams, count - 1)].row;
            values[i] = widen(table[i64(row) * d + column]);
          }
        });
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
          if (first + i * n_teams >= count) break;
          const Move move = moves[first + i * n_teams];
          if (move.to == move.from) continue;
          const int from = move.from < 0 ? -1 : run.first_center + move.from;
          arrays.cluster_sums.transfer(values[i], column, quantum, from, run.first_center + move.to);
        }
      }
    }
  }

  __device__ __forceinline__ static void add_count(const LloydArrays& arrays, RunSlot run, Counter which,
                                                   u32 lanes) {
    if (lanes && lane_index() == 0) {
      arrays.cluster_sums.add(arrays.cluster_sums.counter_cell(run, which), __popc(lanes));
    }
  }
};
