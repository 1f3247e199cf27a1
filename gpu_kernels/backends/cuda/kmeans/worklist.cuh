// What the kernels of the tensor-core route pass to one another, for one run and one chunk of rows.
// Lists fill in whatever order the threads arrive. No row's outcome depends on its place in one.

#include "batch.cuh"

constexpr int N_COUNTS = 2;
enum Count { LISTED, CLOSE_CALLS };

struct Worklist {
  float* margins;     // by row: how much farther than its own centre all others are, at least, in the frame
  int* counts;        // (N_COUNTS,)
  int* rows;          // the rows to search
  int* verdicts;      // for each of those its label, or -1 - c if it is close call c
  int* close_rows;    // by close call
  float* thresholds;  // by close call: no centre with a higher score can be the nearest
  u32* rivals;        // by close call: n_words of bits, where bit b stands for every label ≡ b mod 32 n_words
  int n_words;        // at most 32

  __device__ __forceinline__ u32* rivals_of(int call) const { return rivals + i64(call) * n_words; }
  __device__ __forceinline__ void mark_rival(int call, int label) const {
    atomicOr(rivals_of(call) + label / 32 % n_words, 1u << label % 32);
  }
};
