// What the k-means kernels are handed beside rows: the runs of a batch, and the frame that screens work in.

#include "rows.cuh"

// The values of `Reduction` in metrics.py.
constexpr int SQUARES = 0;
constexpr int ABSOLUTE = 1;

// Factors that outweigh a few float32 roundings.
constexpr float ROUND_UP = 1 + 0x1p-20f, ROUND_DOWN = 1 - 0x1p-20f;

// One run of a batch. The runs' centres lie end to end in every array that has an entry per centre.
struct RunSlot {
  int number;
  int first_center;
  int k;
};

// The runs that a launch serves.
struct RunSlots {
  const int* fields;
  int count;

  __device__ __forceinline__ RunSlot operator[](int i) const {
    return reinterpret_cast<const RunSlot*>(fields)[i];
  }
};

// Each run's labels, from the first row of the chunk on. A row that has none yet holds -1.
struct Labels {
  int* values;
  i64 run_stride;

  __device__ __forceinline__ int* of(RunSlot run) const { return values + run.number * run_stride; }
};

// Coordinates in which a typical row is near the origin and of size 1.
struct Frame {
  const double* origin;
  double scale;

  __device__ __forceinline__ double place(double value, int column) const {
    return (value - origin[column]) * scale;
  }
};

// log2 of the lanes that share one row: enough for its d columns, or the whole warp.
__device__ __forceinline__ int team_bits(int d) { return 32 - __clz(min(d, WARP) - 1); }
