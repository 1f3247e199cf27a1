// A bitonic sort of each aligned run of keys. Merging runs into spans of twice the length takes one step
// that compares mirror images, then steps at strides that halve down to 1.
//
// Contract  keys (n,), for any n: every comparison puts the lesser key first, so missing keys act as the
//           greatest. Spans and strides are powers of two.
// Tile      `sort_step` does one step in global memory, a thread per pair. `sort_tiles` does all the steps of
//           the spans `first_span` to `last_span` whose strides lie within TILE_KEYS, in 16 KiB.
// Numerics  Integers only.
// Bound     Memory: each launch reads and writes every key.

#include "common.cuh"

constexpr int THREADS = 256;
constexpr int TILE_KEYS = 2048;

template <typename I> __device__ __forceinline__ void order_pair(u64* keys, I n, I pair, I span, I stride) {
  const I low = 2 * pair - (pair & (stride - 1));
  const I high = low ^ (2 * stride == span ? span - 1 : stride);
  if (high >= n) return;
  const u64 first = keys[low], second = keys[high];
  if (first > second) {
    keys[low] = second;
    keys[high] = first;
  }
}

__global__ void __launch_bounds__(THREADS) sort_step(u64* keys, i64 n, i64 span, i64 stride) {
  order_pair(keys, n, i64(blockIdx.x) * THREADS + threadIdx.x, span, stride);
}

__global__ void __launch_bounds__(THREADS) sort_tiles(u64* keys, i64 n, u32 first_span, u32 last_span) {
  __shared__ u64 tile[TILE_KEYS];
  const i64 first = i64(blockIdx.x) * TILE_KEYS;
  const u32 count = min(n - first, i64(TILE_KEYS));
  for (u32 i = threadIdx.x; i < count; i += THREADS) tile[i] = keys[first + i];
  for (u32 span = first_span; span <= last_span; span *= 2) {
    for (u32 stride = min(span, u32(TILE_KEYS)) / 2; stride > 0; stride /= 2) {
      __syncthreads();
      for (u32 pair = threadIdx.x; pair < TILE_KEYS / 2; pair += THREADS) {
        order_pair(tile, count, pair, span, stride);
      }
    }
  }
  __syncthreads();
  for (u32 i = threadIdx.x; i < count; i += THREADS) keys[first + i] = tile[i];
}
