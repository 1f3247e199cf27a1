// The M step for one tile: add each component's weighted moments to the block's sums.
//
// With y = (x - origin, 1), the sums of r y yᵀ hold the mass, the first and the second moments at once.
// Their lower triangle is cut into patches of GROUP x GROUP, and a lane holds one patch in registers.
// Diagonal components keep only r y and r y², a group to a patch. When there are few patches, several
// teams of lanes share the rows. A warp visits only the rows whose responsibility is not negligible.

#include "workspace.cuh"

// Dropping a billion such rows changes a component's mass by one (float) or by a billionth (double).
template <typename R> constexpr R NEGLIGIBLE = sizeof(R) == sizeof(float) ? 1e-9 : 1e-18;

template <typename R, bool DIAGONAL> struct Patch {
  static constexpr int SIZE = DIAGONAL ? 2 * GROUP : GROUP * GROUP;
  const R *row_values, *column_values;  // of the tile's first row
  Pack<R, GROUP> row_origin, column_origin;

  static __device__ __forceinline__ int count(int n_groups) {
    return DIAGONAL ? n_groups : n_groups * (n_groups + 1) / 2;
  }

  // Patches are numbered row by row.
  __device__ __forceinline__ Patch(int number, const Workspace<R>& tile, const R* origin) {
    int row_group = number, column_group = number;
    if (!DIAGONAL) {
      row_group = int(sqrtf(2.0f * number)) + 1;  // Never too small, whatever the rounding.
      while (count(row_group) > number) row_group--;
      column_group = number - count(row_group);
    }
    row_values = tile.group_of(0, row_group);
    column_values = tile.group_of(0, column_group);
    row_origin = load_pack<GROUP>(origin + row_group * GROUP);
    column_origin = load_pack<GROUP>(origin + column_group * GROUP);
  }

  __device__ __forceinline__ void add(u32 row, R weight, R (&sums)[SIZE]) const {
    const Pack<R, GROUP> left = load_pack<GROUP>(row_values + row * GROUP);
    const Pack<R, GROUP> right = DIAGONAL ? left : load_pack<GROUP>(column_values + row * GROUP);
#pragma unroll
    for (int i = 0; i < GROUP; i++) {
      const R y = left[i] - row_origin[i];
      if constexpr (DIAGONAL) {
        sums[i] += weight * y;
        sums[GROUP + i] += weight * y * y;
      } else {
#pragma unroll
        for (int j = 0; j < GROUP; j++) sums[i * GROUP + j] += weight * y * (right[j] - column_origin[j]);
      }
    }
  }
};

// Lists, in order, which of a segment's first `n_rows` rows matter to a component. Returns their number.
template <typename R>
__device__ __forceinline__ int list_active_rows(const R* weights, int n_rows, u8* list) {
  const int lane = lane_index();
  bool is_active[SEGMENT / WARP];
#pragma unroll
  for (int i = 0; i < SEGMENT / WARP; i++) {
    is_active[i] = i * WARP + lane < n_rows && weights[i * WARP + lane] > NEGLIGIBLE<R>;
  }
  __syncwarp();  // The previous list has been read.
  int count = 0;
#pragma unroll
  for (int i = 0; i < SEGMENT / WARP; i++) {
    const u32 active = __ballot_sync(ALL_LANES, is_active[i]);
    if (is_active[i]) list[count + __popc(active & ((1u << lane) - 1))] = i * WARP + lane;
    count += __popc(active);
  }
  __syncwarp();
  return count;
}

// origins is (k, n_groups * GROUP). block_sums is (k, Patch::SIZE, patches); each has one writer.
template <bool DIAGONAL, typename R>
__device__ __forceinline__ void add_moments(const Workspace<R>& tile, int n_rows, int k, int n_groups,
                                            const R* __restrict__ origins, double* __restrict__ block_sums) {
  using MyPatch = Patch<R, DIAGONAL>;
  __shared__ u8 lists[WARPS][SEGMENT];
  const int warp = warp_index(), lane = lane_index();
  const int n_patches = MyPatch::count(n_groups), n_passes = ceil_div(n_patches, WARP);
  int team_size = 1;
  while (team_size < min(n_patches, WARP)) team_size *= 2;
  const int n_teams = WARP / team_size, team = lane / team_size;

  for (int item = warp; item < k * n_passes; item += WARPS) {
    const int component = item / n_passes, number = item % n_passes * WARP + lane % team_size;
    const MyPatch patch(min(number, n_patches - 1), tile, origins + i64(component) * n_groups * GROUP);
    R totals[MyPatch::SIZE] = {};
    bool has_mass = false;
    for (int first = 0; first < n_rows; first += SEGMENT) {
      const R* weights = tile.scores_of(component) + first;
      const int n_active = list_active_rows(weights, n_rows - first, lists[warp]);
      if (n_active == 0) continue;
      has_mass = true;
      R sums[MyPatch::SIZE] = {};  // Afresh for each segment, which bounds the rounding.
#pragma unroll 2
      for (int place = team; place < n_active; place += n_teams) {
        const int row = lists[warp][place];
        patch.add(first + row, weights[row], sums);
      }
#pragma unroll
      for (int i = 0; i < MyPatch::SIZE; i++) totals[i] += sums[i];
    }
    if (!has_mass) continue;

    for (int distance = team_size; distance < WARP; distance *= 2) {
#pragma unroll
      for (int i = 0; i < MyPatch::SIZE; i++) totals[i] += __shfl_xor_sync(ALL_LANES, totals[i], distance);
    }
    if (team > 0 || number >= n_patches) continue;
    // All the loads come before the first store, so that they wait together.
    double* out = block_sums + i64(component) * MyPatch::SIZE * n_patches + number;
    double earlier[MyPatch::SIZE];
#pragma unroll
    for (int i = 0; i < MyPatch::SIZE; i++) earlier[i] = out[i * n_patches];
#pragma unroll
    for (int i = 0; i < MyPatch::SIZE; i++) out[i * n_patches] = earlier[i] + totals[i];
  }
}
