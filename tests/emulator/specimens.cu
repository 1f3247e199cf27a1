// Correct kernels, into which test_cuda_emulator.py plants bugs.

#include "ptx.cuh"

constexpr int THREADS = 64;

// Reverses each run of THREADS values in turn, padding the last with zeros.
__global__ void reverse_runs(const float* values, int n, float* out) {
  __shared__ __align__(16) float run[THREADS];
  for (int first = 0; first < n; first += THREADS) {
    const int at = first + threadIdx.x;
    run[threadIdx.x] = at < n ? values[at] : 0;
    __syncthreads();  // filled
    if (at < n) out[at] = run[THREADS - 1 - threadIdx.x];
    __syncthreads();  // read
  }
}

// Sums n values, a multiple of 4, and counts the threads whose own sum is positive.
__global__ void sum_and_count(const float* values, int n, float* total, u64* n_positive) {
  float* per_warp = dynamic_shared<float>();
  float sum = 0;
  for (int at = 4 * threadIdx.x; at < n; at += 4 * THREADS) {
    const Pack<float, 4> pack = load_pack<4>(values + at);
    sum += pack[0] + pack[1] + pack[2] + pack[3];
  }
  const u32 positive = __ballot_sync(ALL_LANES, sum > 0);
  sum = warp_reduce(sum, Sum());
  if (threadIdx.x % WARP == 0) {
    per_warp[threadIdx.x / WARP] = sum;
    atomicAdd(n_positive, u64(__popc(positive)));
  }
  __syncthreads();
  if (threadIdx.x == 0) *total = per_warp[0] + per_warp[1];
}

// out = a times the transpose of b, all 16 x 16, on one warp.
__global__ void multiply(const __half* a, const __half* b, float* out) {
  __shared__ __align__(16) __half tiles[2][16][16];
  const int lane = threadIdx.x;
  cp_async16(&tiles[0][0][0] + 8 * lane, a + 8 * lane);
  cp_async_commit();
  cp_async16(&tiles[1][0][0] + 8 * lane, b + 8 * lane);
  cp_async_commit();
  cp_async_wait<0>();
  __syncwarp();
  u32 left[4], right[4];
  ldmatrix_x4(left, &tiles[0][lane % 16][lane / 16 * 8]);
  ldmatrix_x4(right, &tiles[1][lane % 16][lane / 16 * 8]);
  for (int part = 0; part < 2; part++) {
    float sums[4] = {};
    mma_m16n8k16(sums, left, right[part], right[part + 2]);
    for (int i = 0; i < 4; i++) out[(lane / 4 + i / 2 * 8) * 16 + part * 8 + lane % 4 * 2 + i % 2] = sums[i];
  }
}

__global__ void convert(const double* values, __half* halves, float* widened) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  halves[at] = __double2half(values[at]);
  widened[at] = widen(halves[at]);
}
