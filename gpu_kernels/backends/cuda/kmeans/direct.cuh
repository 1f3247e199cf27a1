// The one float64 formula that defines a row's cost, and so settles every close call on every route.

#include "batch.cuh"

// Lane l adds columns l, l + 32, ... in order, and a butterfly adds the lanes. A team of `width` lanes
// gives the same bits as a whole warp if width >= d, since the other lanes would add zeros.
// The whole warp calls it, each team with its own row.
__device__ __forceinline__ double direct_cost(int reduction, RowView rows, int row, const double* center,
                                              int width = WARP) {
  double sum = 0;
  rows.with_row(row, [&](auto values) {
#pragma unroll 4
    for (int column = lane_index() & (width - 1); column < rows.d; column += WARP) {
      const double gap = double(widen(values[column])) - center[column];
      sum += reduction == SQUARES ? __dmul_rn(gap, gap) : fabs(gap);  // Never fused, on any compiler.
    }
  });
  for (int distance = width / 2; distance > 0; distance /= 2) {
    sum += __shfl_xor_sync(ALL_LANES, sum, distance);
  }
  return sum;
}

// The nearest of the centres that a whole warp offers one row, in any order. Ties go to the lowest index.
struct Recheck {
  int reduction;
  RowView rows;
  int row;
  const double* targets;  // the run's centres
  double least = infinity<double>();
  int nearest = 0;

  // Offers centre `first + b` for each set bit b of `mask`.
  __device__ __forceinline__ void offer(int first, u32 mask) {
    for (; mask; mask &= mask - 1) {
      const int center = first + __ffs(mask) - 1;
      const double cost = direct_cost(reduction, rows, row, targets + i64(center) * rows.d);
      if (cost < least || (cost == least && center < nearest)) {
        least = cost;
        nearest = center;
      }
    }
  }
};
