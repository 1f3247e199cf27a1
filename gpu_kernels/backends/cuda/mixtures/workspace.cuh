// What the two steps of the EM pass share: one tile of rows, and each component's score for each of them.

#include "common.cuh"

constexpr int THREADS = 128;
constexpr int WARPS = THREADS / WARP;
constexpr int GROUP = 4;      // columns that are loaded together
constexpr int SEGMENT = 128;  // rows that a warp works on at a time

// It lies in shared memory if it fits, and otherwise in global memory that is the block's own.
// The launcher keeps it small enough for int offsets.
template <typename R> struct Workspace {
  // First (n_groups, stride, GROUP) values: the d columns, a column of ones, then zeros.
  // Then (k, stride) scores: log(weight x density) after the E step, and later the responsibilities.
  R* values;
  int n_groups;
  int stride;  // Odd, so that groups and components fall in different banks.
  int n_segments;

  __device__ __forceinline__ R* group_of(int row, int group) const {
    return values + (group * stride + row) * GROUP;
  }
  __device__ __forceinline__ R* scores_of(int component) const {
    return values + (n_groups * GROUP + component) * stride;
  }
};

// Fills whole segments. Those rows past `n_rows` are zeros, and later get no responsibility.
template <typename T, typename R>
__device__ __forceinline__ void load_tile(const T* rows, int n_rows, int d, const Workspace<R>& tile) {
  for (int row = threadIdx.x; row < tile.n_segments * SEGMENT; row += THREADS) {
#pragma unroll 2
    for (int group = 0; group < tile.n_groups; group++) {
      Pack<R, GROUP> values = {};
      if (row < n_rows) {
        const auto loaded = load_columns<GROUP>(rows + i64(row) * d, group * GROUP, d);
#pragma unroll
        for (int i = 0; i < GROUP; i++) values[i] = group * GROUP + i == d ? R(1) : R(loaded[i]);
      }
      store_pack(tile.group_of(row, group), values);
    }
  }
}
