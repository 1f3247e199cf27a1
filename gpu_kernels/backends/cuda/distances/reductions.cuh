// How the coordinates of two rows combine into a distance: `Reduction` and `DistanceKernel` of metrics.py.
//
// A reduction starts empty, takes one pair of coordinates per `add`, and gives its `value`. Those that run in
// float can also `merge` another reduction of the same rows. To add a metric, add a struct and its number.
// LOOKUP has no struct: see table.cuh.

#include "common.cuh"
#include "table.cuh"

enum ReductionNumber { SQUARES, ABSOLUTE, LARGEST, POWERS, MISMATCHES, JACCARD, GOWER, LOOKUP };

constexpr double MISSING = 1e100;

struct DistanceKernel {
  double divisor;
  double p;
  bool root;
  const double* columns;  // (d, 4), for GOWER
  MatrixView table;            // for LOOKUP

  template <typename R> __device__ __forceinline__ R finish(R reduced) const {
    const R distance = root ? sqrt(reduced) : reduced;
    return R(divisor) == 1 ? distance : distance / R(divisor);
  }
};

// `GowerColumns` of metrics.py explains the four.
struct alignas(16) GowerColumn {
  double scale, cap, floor, weight;
};

// What a reduction's `add` takes beside the two coordinates.
template <int REDUCTION>
__device__ __forceinline__ auto column_setting(const DistanceKernel& metric, int column) {
  if constexpr (REDUCTION == GOWER) {
    return reinterpret_cast<const GowerColumn*>(metric.columns)[column];
  } else {
    return metric.p;
  }
}

template <typename R, int REDUCTION> struct Reduction;

template <typename R> struct Reduction<R, SQUARES> {
  R sum = 0;
  __device__ __forceinline__ void add(R x, R y, double) { sum = fma(x - y, x - y, sum); }
  __device__ __forceinline__ void merge(Reduction other) { sum += other.sum; }
  __device__ __forceinline__ R value(double) const { return sum; }
};

template <typename R> struct Reduction<R, ABSOLUTE> {
  R sum = 0;
  __device__ __forceinline__ void add(R x, R y, double) { sum += fabs(x - y); }
  __device__ __forceinline__ void merge(Reduction other) { sum += other.sum; }
  __device__ __forceinline__ R value(double) const { return sum; }
};

template <typename R> struct Reduction<R, LARGEST> {
  R largest = 0;
  __device__ __forceinline__ void add(R x, R y, double) {
    // fmax is one instruction in float, but in double it is slower than a comparison.
    largest = sizeof(R) == sizeof(float) ? fmax(largest, fabs(x - y)) : Max()(largest, fabs(x - y));
  }
  __device__ __forceinline__ void merge(Reduction other) { largest = fmax(largest, other.largest); }
  __device__ __forceinline__ R value(double) const { return largest; }
};

// Out of line, since a thread's tile would otherwise hold sixteen copies of `pow`.
__device__ __noinline__ double ratio_to_the(double numerator, double denominator, double p) {
  constexpr int MAX_MULTIPLIED_POWER = 8;
  const double ratio = numerator / denominator;
  if (p > MAX_MULTIPLIED_POWER || p != floor(p)) return pow(ratio, p);
  double power = ratio;
  for (int factor = 1; factor < int(p); factor++) power *= ratio;
  return power;
}

// Sums in units of the largest gap so far, so that no power overflows and the largest never underflows.
template <> struct Reduction<double, POWERS> {
  double unit = 0, sum = 0;
  __device__ __forceinline__ void add(double x, double y, double p) {
    const double gap = fabs(x - y);
    if (gap == 0) return;
    const double share = ratio_to_the(fmin(gap, unit), fmax(gap, unit), p);
    sum = gap > unit ? sum * share + 1 : sum + share;
    unit = fmax(gap, unit);
  }
  __device__ __forceinline__ double value(double p) const { return unit * ratio_to_the(sum, 1, 1 / p); }
};

template <> struct Reduction<double, MISMATCHES> {
  int mismatches = 0;
  __device__ __forceinline__ void add(double x, double y, double) { mismatches += x != y; }
  __device__ __forceinline__ double value(double) const { return mismatches; }
};

template <> struct Reduction<double, JACCARD> {
  int mismatches = 0, occupied = 0;
  __device__ __forceinline__ void add(double x, double y, double) {
    mismatches += x != y;
    occupied += x != 0 || y != 0;
  }
  __device__ __forceinline__ double value(double) const { return double(mismatches) / max(occupied, 1); }
};

template <> struct Reduction<double, GOWER> {
  double sum = 0, weight = 0;
  __device__ __forceinline__ void add(double x, double y, const GowerColumn& column) {
    const double larger = Max()(x, y);
    if (column.floor < larger && larger < MISSING) {
      sum += Min()(fabs(x - y) * column.scale, column.cap);
      weight += column.weight;
    }
  }
  __device__ __forceinline__ double value(double) const { return weight == 0 ? 0 : sum / weight; }
};
