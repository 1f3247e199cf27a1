// What every kernel shares: number types, wide loads, and reductions in a fixed order.
// NVRTC has no standard headers, so nothing here uses one.

#ifndef CUDA_EMULATOR
#include <cuda_fp16.h>
#endif

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;

#ifdef CUDA_EMULATOR
constexpr int ARCHITECTURE = 90;
#else
constexpr int ARCHITECTURE = __CUDA_ARCH__ / 10;
#endif

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xFFFFFFFFu;

__device__ __forceinline__ int lane_index() { return threadIdx.x % WARP; }
__device__ __forceinline__ int warp_index() { return threadIdx.x / WARP; }

// Real<T> is the type in which rows of T are computed on.
template <typename T> struct RealOf { using type = float; };
template <> struct RealOf<double> { using type = double; };
template <typename T> using Real = typename RealOf<T>::type;

__device__ __forceinline__ float widen(__half value) { return __half2float(value); }
__device__ __forceinline__ float widen(float value) { return value; }
__device__ __forceinline__ double widen(double value) { return value; }

template <typename R> __device__ __forceinline__ R infinity() { return R(__int_as_float(0x7F800000)); }

template <typename I> __host__ __device__ constexpr I ceil_div(I count, I size) {
  return (count + size - 1) / size;
}

// The block's dynamic shared memory, which starts on a 16-byte boundary.
template <typename T> __device__ __forceinline__ T* dynamic_shared() {
#ifdef CUDA_EMULATOR
  return reinterpret_cast<T*>(emulator::dynamic_shared);
#else
  extern __shared__ __align__(16) unsigned char dynamic_shared_bytes[];
  return reinterpret_cast<T*>(dynamic_shared_bytes);
#endif
}

// N values that move in accesses of up to 16 bytes. N is a power of two.
template <typename T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T values[N];
  __device__ __forceinline__ T& operator[](int i) { return values[i]; }
  __device__ __forceinline__ const T& operator[](int i) const { return values[i]; }
};

// The address must be aligned as the pack is.
template <int N, typename T> __device__ __forceinline__ Pack<T, N> load_pack(const T* from) {
  return *reinterpret_cast<const Pack<T, N>*>(from);
}

template <int N, typename T> __device__ __forceinline__ void store_pack(T* to, const Pack<T, N>& pack) {
  *reinterpret_cast<Pack<T, N>*>(to) = pack;
}

// Columns `first` to `first + N` of a row of `width` values, widened, with zeros past the row's end.
// `first` is a multiple of N. One wide load serves if N divides `width` and the table is 16-byte aligned.
template <int N, typename T>
__device__ __forceinline__ Pack<Real<T>, N> load_columns(const T* row, int first, int width) {
  Pack<Real<T>, N> wide;
  if (width % N == 0 && first < width) {
    const Pack<T, N> narrow = load_pack<N>(row + first);
#pragma unroll
    for (int i = 0; i < N; i++) wide[i] = widen(narrow[i]);
  } else {
#pragma unroll
    for (int i = 0; i < N; i++) wide[i] = first + i < width ? widen(row[first + i]) : Real<T>(0);
  }
  return wide;
}

struct Sum {
  template <typename V> __device__ __forceinline__ V operator()(V a, V b) const { return a + b; }
};
struct Min {
  template <typename V> __device__ __forceinline__ V operator()(V a, V b) const { return b < a ? b : a; }
};
struct Max {
  template <typename V> __device__ __forceinline__ V operator()(V a, V b) const { return b > a ? b : a; }
};

// Combines each aligned group of LANES lanes, and gives all of them the result. The whole warp calls it.
template <int LANES = WARP, typename V, typename Combine>
__device__ __forceinline__ V warp_reduce(V value, Combine combine) {
#pragma unroll
  for (int distance = LANES / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
  }
  return value;
}

// Gives every thread the result. The whole block calls it, and is one-dimensional, in whole warps.
template <typename V, typename Combine> __device__ __forceinline__ V block_reduce(V value, Combine combine) {
  __shared__ V per_warp[WARP];
  value = warp_reduce(value, combine);
  __syncthreads();  // An earlier call may still be reading.
  if (lane_index() == 0) per_warp[warp_index()] = value;
  __syncthreads();
  value = per_warp[0];
  for (u32 warp = 1; warp < blockDim.x / WARP; warp++) value = combine(value, per_warp[warp]);
  return value;
}
