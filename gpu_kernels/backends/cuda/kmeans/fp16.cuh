// The half-precision screen's error bound.
//
// A centre's score is |c|²/2 − x·c, in the frame. Let v' be v rounded to fp16 and r = |v − v'|, as
// measured. Then |x'·c' − x·c| ≤ r(x)|c| + |x| r(c) + r(x) r(c). Summing in float32 on tensor cores, which
// truncate, adds at most rounding × (|c|²/2 + |x||c|). By Cauchy-Schwarz all but the |c|² term is within
// reach(x) × reach(c), where reach(v)² = (BALANCE + rounding)|v|² + (1 / BALANCE + 2) r². So a sum that
// starts at floor(c) − reach(x) reach(c), with floor(v) = (1 − rounding)|v|²/2, ends below the true score.

#include "batch.cuh"

// Any value is valid. The bound is tightest when this is the typical r / |v|.
constexpr double BALANCE = 0x1p-12;

// A vector of FAR_LENGTH or more is stored as zeros with FAR_FLOOR, which as a centre is too low a score
// for any row whose floor is under FAR_ROW_FLOOR. Other rows are not screened.
constexpr double FAR_LENGTH = 0x1p15;
constexpr float FAR_FLOOR = 0x1p28f, FAR_ROW_FLOOR = 0x1p24f;
constexpr float NO_SCORE = 1e30f;  // of the centres that pad a tile

constexpr int PIECE = 8;  // fp16 values in one 16-byte copy

struct alignas(8) NormBounds {
  float floor;
  float reach;
};

// Vectors in half precision, padded with zeros to `pitch` columns.
struct Fp16Rows {
  __half* values;
  float* norm_pairs;
  int pitch;
  float rounding;

  __device__ __forceinline__ NormBounds* norm_bounds() const {
    return reinterpret_cast<NormBounds*>(norm_pairs);
  }

  // Counted in bytes, the address takes one wide multiply-add.
  __device__ __forceinline__ __half* at(u32 vector, u32 column) const {
    const u32 pitch_bytes = pitch * sizeof(__half);
    return reinterpret_cast<__half*>(reinterpret_cast<u8*>(values + column) + u64(vector) * pitch_bytes);
  }
};
