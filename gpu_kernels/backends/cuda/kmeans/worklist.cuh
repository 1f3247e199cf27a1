// What the kernels of the tensor-core route pass to one another, for one run and one chunk of rows.
// Lists fill in whatever order the threads arrive. No row's outcome depends on its place in one.

#include "batch.cuh"

constexpr int N_COUNTS = 3;
enum Count { LISTED, BORDERLINE, CLOSE_CALLS };

// A row's distances in the frame. While `to_own` is the smaller, its label cannot change.
struct alignas(8) Bounds {
  float to_own;     // at most
  float to_others;  // at least

  __device__ __forceinline__ bool settle_the_row() const { return to_own < to_others; }
};

struct Worklist {
  const int* labels;   // by row
  float* bound_pairs;  // by row
  int* counts;         // (N_COUNTS,)
  int* borderline_rows;  // the rows that are settled unless one of the fastest centres came near
  int* listed_rows;    // the rows to search in full
  int* outcomes;       // for each listed row its label, or -1 - c if it is close call c
  int* close_rows;     // by close call
  float* thresholds;   // by close call: no centre with a higher score can be the nearest
  u32* candidates;         // by close call, n_words of bits: bit b stands for every label ≡ b mod 32 n_words
  int n_words;         // at most 32

  __device__ __forceinline__ Bounds& bounds(int row) const {
    return reinterpret_cast<Bounds*>(bound_pairs)[row];
  }
  __device__ __forceinline__ u32* candidates_of(int call) const { return candidates + i64(call) * n_words; }
  __device__ __forceinline__ void mark_candidate(int call, int label) const {
    atomicOr(candidates_of(call) + label / 32 % n_words, 1u << label % 32);
  }
};
