// Each cluster's size and column sums, held exactly as integers.
//
// A value is a whole number of its column's quantum, 2^quanta[column]. That number is cut into limbs of
// `limb_bits`, and each limb is summed in a 64-bit cell with room for all n rows, so nothing carries.
// Integer sums do not depend on their order, and a row that leaves takes away exactly what it brought.

#include "batch.cuh"

constexpr int N_COUNTERS = 3;
enum Counter { MOVED, SKIPPED, RECHECKED };  // rows, since the last report

struct FixedPointSums {
  u64* cells;  // for each centre its size, then (n_limbs, d) sums; then N_COUNTERS for each run
  const int* quanta;
  i64 first_counter;
  int d;
  int n_limbs;
  int limb_bits;
  int n_shared_cells;  // 0, or all the cells: a block then gathers its changes in dynamic shared memory

  __device__ __forceinline__ i64 size_cell(int center) const { return center * (i64(n_limbs) * d + 1); }
  __device__ __forceinline__ i64 sum_cell(int center, int column) const {
    return size_cell(center) + 1 + column;
  }
  __device__ __forceinline__ i64 counter_cell(RunSlot run, Counter counter) const {
    return first_counter + run.number * N_COUNTERS + counter;
  }

  // A block that may gather its changes calls `open` first and `close` last.
  __device__ __forceinline__ void open() const {
    for (int cell = threadIdx.x; cell < n_shared_cells; cell += blockDim.x) dynamic_shared<u64>()[cell] = 0;
    __syncthreads();
  }
  __device__ __forceinline__ void close() const {
    __syncthreads();
    for (int cell = threadIdx.x; cell < n_shared_cells; cell += blockDim.x) {
      if (const u64 change = dynamic_shared<u64>()[cell]) atomicAdd(cells + cell, change);
    }
  }

  __device__ __forceinline__ void add(i64 cell, i64 amount) const {
    if (!n_shared_cells) {
      atomicAdd(cells + cell, u64(amount));
      return;
    }
    // Shared memory adds 64 bits only by a compare-and-swap loop, so add the halves and carry by hand.
    u32* const halves = dynamic_shared<u32>() + 2 * int(cell);
    const u32 low = u32(amount);
    const bool carries = atomicAdd(halves, low) + low < low;
    if (const u32 high = u32(u64(amount) >> 32) + carries) atomicAdd(halves + 1, high);
  }

  // Moves one value between two centres' sums. `quantum` is quanta[column]. A negative `from` is no centre.
  __device__ __forceinline__ void transfer(double value, int column, int quantum, int from, int to) const {
    constexpr int FRACTION_BITS = 52, LEAST_EXPONENT = -1074;
    constexpr u64 LEADING_ONE = u64(1) << FRACTION_BITS;
    const i64 bits = __double_as_longlong(value);
    const int biased = int(bits >> FRACTION_BITS) & 0x7FF;
    const u64 significand = (bits & (LEADING_ONE - 1)) | (biased ? LEADING_ONE : 0);
    const u64 limb_mask = (u64(1) << limb_bits) - 1;
    int shift = max(biased - 1, 0) + LEAST_EXPONENT - quantum;
    i64 from_cell = sum_cell(from, column), to_cell = sum_cell(to, column);
#pragma unroll 1
    for (int limb = 0; limb < n_limbs; limb++, shift -= limb_bits, from_cell += d, to_cell += d) {
      const u64 aligned = shift >= 0 ? significand << min(shift, 63) : significand >> min(-shift, 63);
      const i64 digit = aligned & limb_mask;
      if (!digit) continue;
      add(to_cell, bits < 0 ? -digit : digit);
      if (from >= 0) add(from_cell, bits < 0 ? digit : -digit);
    }
  }

  // Summed and divided in twice the precision, so that the mean of equal values is that value.
  __device__ __forceinline__ double mean(int center, int column) const {
    double sum = 0, error = 0;
    auto add_exactly = [&](i64 whole, int limb) {
      const double term = ldexp(double(whole), quanta[column] + limb * limb_bits);
      const double next = sum + term, added = next - sum;
      error += (sum - (next - added)) + (term - added);
      sum = next;
    };
    for (int limb = n_limbs - 1; limb >= 0; limb--) {
      const i64 whole = cells[sum_cell(center, column) + i64(limb) * d];
      const i64 low_half = whole & 0xFFFFFFFF;
      add_exactly(whole - low_half, limb);
      add_exactly(low_half, limb);
    }
    const double size = double(cells[size_cell(center)]), quotient = sum / size;
    return quotient + (fma(-quotient, size, sum) + error) / size;
  }
};
