// The least distance between clusters and the greatest within one, as the bits of two doubles.

#include "common.cuh"

enum Extent { GAP, DIAMETER };

// fabs turns a given matrix's -0 into 0.
__device__ __forceinline__ u64 ordered_bits(double distance) { return __double_as_longlong(fabs(distance)); }

__device__ __forceinline__ void record_extents(double gap, double diameter, u64* extents) {
  // A stale read only costs a needless atomic.
  if (ordered_bits(gap) < extents[GAP]) atomicMin(extents + GAP, ordered_bits(gap));
  if (ordered_bits(diameter) > extents[DIAMETER]) atomicMax(extents + DIAMETER, ordered_bits(diameter));
}
