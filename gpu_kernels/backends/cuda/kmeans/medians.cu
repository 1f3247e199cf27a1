// Each cluster's column medians, by radix selection: a pass over the rows fixes DIGIT_BITS more bits of the
// lower middle value, for all clusters, columns and runs at once. Nothing is sorted or stored per row.

#include "fixed_point_sums.cuh"

constexpr int THREADS = 256;
constexpr int DIGIT_BITS = 4;
constexpr int N_DIGITS = 1 << DIGIT_BITS;

// A cell is one column of one cluster. Keys are the values' bits, rearranged to sort as integers.
struct Selection {
  u64* prefixes;    // by cell: the digits fixed so far, and 0 before the first pass
  u64* ranks;       // by cell: the lower middle's rank among the keys with that prefix
  u64* successors;  // by cell: the least key past the last pass's prefix; all ones before it
  u64* counts;      // (N_DIGITS, n_cells): keys with the prefix, by their next digit; zeros between passes
  i64 n_cells;
  int key_bits;
  int shift;  // the bits below this pass's digit
};

__device__ __forceinline__ u64 bits_of(__half value) { return __half_as_ushort(value); }
__device__ __forceinline__ u64 bits_of(float value) { return __float_as_uint(value); }
__device__ __forceinline__ u64 bits_of(double value) { return __double_as_longlong(value); }

template <typename T> __device__ __forceinline__ u64 key_of(T value) {
  constexpr u64 SIGN = u64(1) << (8 * sizeof(T) - 1);
  const u64 bits = bits_of(value);
  return bits ^ (bits & SIGN ? SIGN | (SIGN - 1) : SIGN);
}

__device__ __forceinline__ double value_of(u64 key, int key_bits) {
  const u64 sign = u64(1) << (key_bits - 1), bits = key & sign ? key ^ sign : ~key;
  if (key_bits == 16) return widen(__ushort_as_half(u16(bits)));
  return key_bits == 32 ? __uint_as_float(u32(bits)) : __longlong_as_double(bits);
}

// count_digits: count the keys that share their cell's prefix, by their next digit.
//
// Contract  Blocks (any, r) serve runs[r]. With `counts_in_shared`, dynamic shared memory holds
//           N_DIGITS x k x d words. The last pass also finds the successors.
// Tile      Consecutive threads read consecutive values.
// Numerics  Integers only.
// Bound     One read of the rows and labels per run, and an atomic per key that still matches.
__global__ void __launch_bounds__(THREADS)
count_digits(RowView rows, Labels all_labels, RunSlots runs, Selection selection, bool counts_in_shared) {
  const RunSlot run = runs[blockIdx.y];
  const int* const labels = all_labels.of(run);
  const i64 first_cell = i64(run.first_center) * rows.d;
  const int n_shared_cells = counts_in_shared ? run.k * rows.d : 0;
  u32* const shared_counts = dynamic_shared<u32>();
  for (int i = threadIdx.x; i < N_DIGITS * n_shared_cells; i += THREADS) shared_counts[i] = 0;
  __syncthreads();

  auto count = [&](u64 key, i64 cell) {
    const u64 head = key >> selection.shift >> DIGIT_BITS, prefix = selection.prefixes[first_cell + cell];
    const int digit = int(key >> selection.shift) & (N_DIGITS - 1);
    if (head == prefix && counts_in_shared) {
      atomicAdd(shared_counts + digit * n_shared_cells + cell, 1u);
    } else if (head == prefix) {
      atomicAdd(selection.counts + digit * selection.n_cells + first_cell + cell, u64(1));
    } else if (head > prefix && selection.shift == 0) {
      u64* const successor = selection.successors + first_cell + cell;
      if (key < __ldcg(successor)) atomicMin(successor, key);
    }
  };
  const int width = min(rows.d, THREADS), height = THREADS / width;
  const int first_row = threadIdx.x < width * height ? blockIdx.x * height + threadIdx.x / width : rows.n;
  rows.with_row(0, [&](auto values) {
    for (int row = first_row; row < rows.n; row += gridDim.x * height) {
#pragma unroll 1
      for (int column = threadIdx.x % width; column < rows.d; column += width) {
        count(key_of(values[i64(row) * rows.d + column]), i64(labels[row]) * rows.d + column);
      }
    }
  });

  __syncthreads();
  for (int i = threadIdx.x; i < N_DIGITS * n_shared_cells; i += THREADS) {
    const i64 place = i / n_shared_cells * selection.n_cells + first_cell + i % n_shared_cells;
    if (shared_counts[i]) atomicAdd(selection.counts + place, u64(shared_counts[i]));
  }
}

// fix_digit: extend each prefix by the digit that holds the lower middle. After the last, write the medians.
//
// Contract  Blocks (b, r) serve runs[r], a thread per cell. Clears the counts. No cluster is empty.
// Tile      A thread reads its cell's N_DIGITS counts.
// Numerics  Exact, but for one rounding of the midpoint.
// Bound     Launch latency, or one pass over the counts.
__global__ void __launch_bounds__(THREADS)
fix_digit(RunSlots runs, FixedPointSums cluster_sums, Selection selection, double* __restrict__ medians) {
  const RunSlot run = runs[blockIdx.y];
  const i64 run_cell = i64(blockIdx.x) * THREADS + threadIdx.x;
  if (run_cell >= i64(run.k) * cluster_sums.d) return;
  const i64 cell = i64(run.first_center) * cluster_sums.d + run_cell;
  const u64 size = cluster_sums.cells[cluster_sums.size_cell(int(cell / cluster_sums.d))];
  const bool is_first_pass = selection.shift + DIGIT_BITS == selection.key_bits;
  const u64 lower_rank = is_first_pass ? (size - 1) / 2 : selection.ranks[cell];
  const u64 upper_rank = lower_rank + (size % 2 == 0);
  const u64 head = selection.prefixes[cell] << DIGIT_BITS;

  u64 lower = 0, upper = selection.successors[cell], n_below = 0;
  for (int digit = 0; digit < N_DIGITS; digit++) {
    u64& count = selection.counts[digit * selection.n_cells + cell];
    if (n_below <= lower_rank && lower_rank < n_below + count) {
      lower = head | digit;
      selection.ranks[cell] = lower_rank - n_below;
    }
    if (n_below <= upper_rank && upper_rank < n_below + count) upper = head | digit;
    n_below += count;
    count = 0;
  }
  selection.prefixes[cell] = lower;
  if (selection.shift) return;
  medians[cell] = (value_of(lower, selection.key_bits) + value_of(upper, selection.key_bits)) / 2;
}
