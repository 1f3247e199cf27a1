// CUDA's keywords, types and built-in functions, for the host compiler. Add a twin when a kernel needs one.
#pragma once

#include "runtime.h"

#define CUDA_EMULATOR 1
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// These are a kernel library's only variables, so the runtime poisons its whole .bss section.
#define __shared__ static

namespace emulator {

template <typename To, typename From>
inline To same_bits(From value) { return __builtin_bit_cast(To, value); }

template <typename T> struct Exactly { using type = T; };

}  // namespace emulator

// Vectors

#define VECTOR_TYPES(name, T)                                                 \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                          \
  struct alignas(16) name##4 { T x, y, z, w; };                               \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                  \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTOR_TYPES(int, int)
VECTOR_TYPES(uint, unsigned)
VECTOR_TYPES(float, float)
VECTOR_TYPES(double, double)

// Half precision

struct __half { unsigned short bits; };
struct alignas(4) __half2 { __half x, y; };
inline float __half2float(__half value) { return emulator::half_values[value.bits]; }
inline __half __double2half(double value) { return {emulator::round_to_half(value)}; }
inline __half __float2half(float value) { return __double2half(value); }
inline __half __float2half_rn(float value) { return __double2half(value); }
inline __half2 __floats2half2_rn(float x, float y) { return {__float2half(x), __float2half(y)}; }
inline float2 __half22float2(__half2 pair) { return {__half2float(pair.x), __half2float(pair.y)}; }
inline unsigned short __half_as_ushort(__half value) { return value.bits; }
inline __half __ushort_as_half(unsigned short bits) { return {bits}; }

// Bits

inline int __float_as_int(float value) { return emulator::same_bits<int>(value); }
inline unsigned __float_as_uint(float value) { return emulator::same_bits<unsigned>(value); }
inline float __int_as_float(int bits) { return emulator::same_bits<float>(bits); }
inline float __uint_as_float(unsigned bits) { return emulator::same_bits<float>(bits); }
inline long long __double_as_longlong(double value) { return emulator::same_bits<long long>(value); }
inline double __longlong_as_double(long long bits) { return emulator::same_bits<double>(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }

// Arithmetic

#define UNARY(name)                        \
  extern "C" double name(double) noexcept; \
  extern "C" float name##f(float) noexcept; \
  inline float name(float x) { return name##f(x); }
#define BINARY(name)                               \
  extern "C" double name(double, double) noexcept; \
  extern "C" float name##f(float, float) noexcept; \
  inline float name(float x, float y) { return name##f(x, y); }
UNARY(fabs) UNARY(sqrt) UNARY(exp) UNARY(exp2) UNARY(log) UNARY(log2)
UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(trunc)
BINARY(pow) BINARY(copysign)
#undef UNARY
#undef BINARY

inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline double ldexp(double x, int exponent) { return __builtin_ldexp(x, exponent); }
inline float ldexpf(float x, int exponent) { return __builtin_ldexpf(x, exponent); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __expf(float x) { return expf(x); }
inline float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
inline float __fadd_rn(float x, float y) { return x + y; }
inline float __fsub_rn(float x, float y) { return x - y; }
inline float __fmul_rn(float x, float y) { return x * y; }
inline double __dadd_rn(double x, double y) { return x + y; }
inline double __dsub_rn(double x, double y) { return x - y; }
inline double __dmul_rn(double x, double y) { return x * y; }
inline int __float2int_rn(float x) { return int(rintf(x)); }
inline long long __float2ll_rn(float x) { return static_cast<long long>(rintf(x)); }
inline long long __double2ll_rn(double x) { return static_cast<long long>(rint(x)); }
template <typename R> inline bool isfinite(R x) { return __builtin_isfinite(x); }
template <typename R> inline bool isnan(R x) { return __builtin_isnan(x); }
template <typename A, typename B> inline auto min(A a, B b) { return b < a || a != a ? b : a; }
template <typename A, typename B> inline auto max(A a, B b) { return b > a || a != a ? b : a; }

// The device flushes a denormal even when it only selects it, which the host's library does not.
inline float flushed(float x) { return __float_as_uint(x) & 0x7F800000 ? x : copysignf(0, x); }
inline float fminf(float x, float y) { return flushed(min(x, y)); }
inline float fmaxf(float x, float y) { return flushed(max(x, y)); }
inline float fmin(float x, float y) { return fminf(x, y); }
inline float fmax(float x, float y) { return fmaxf(x, y); }
inline double fmin(double x, double y) { return min(x, y); }
inline double fmax(double x, double y) { return max(x, y); }

// Memory. One thread runs at a time, so every update is atomic and every fence is empty.

template <typename T> inline T __ldg(const T* from) { return *from; }
template <typename T> inline T __ldcg(const T* from) { return *from; }
template <typename T> inline void __stcs(T* to, T value) { *to = value; }
inline void __threadfence() {}
inline void __threadfence_block() {}
[[noreturn]] inline void __trap() { emulator::fail("the kernel trapped"); }

#define ATOMIC(name, result)                                                                 \
  template <typename T> inline T name(T* at, typename emulator::Exactly<T>::type value) {    \
    const T old = *at;                                                                       \
    *at = result;                                                                            \
    return old;                                                                              \
  }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicMin, min(old, value))
ATOMIC(atomicMax, max(old, value))
ATOMIC(atomicOr, old | value)
ATOMIC(atomicAnd, old & value)
ATOMIC(atomicExch, value)
#undef ATOMIC

template <typename T>
inline T atomicCAS(T* at, typename emulator::Exactly<T>::type expected, decltype(expected) value) {
  return atomicExch(at, *at == expected ? value : *at);
}

// Barriers and warp operations

inline void __syncthreads(int line = __builtin_LINE()) { emulator::block_barrier(line, false); }
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) {
  return emulator::block_barrier(line, vote);
}
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return emulator::block_barrier(line, vote) > 0;
}

inline void __syncwarp(unsigned mask = ~0u) {
  emulator::warp_meet(mask, &mask, [](void* const*) {});
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  unsigned ballot = vote != 0;
  emulator::warp_meet(mask, &ballot, [](void* const* slots) {
    unsigned all = 0;
    for (int lane = 0; lane < 32; lane++) {
      if (slots[lane]) all |= *static_cast<unsigned*>(slots[lane]) << lane;
    }
    for (int lane = 0; lane < 32; lane++) {
      if (slots[lane]) *static_cast<unsigned*>(slots[lane]) = all;
    }
  });
  return ballot;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) == mask; }

namespace emulator {

template <typename T> T shuffle(unsigned mask, T value, int source) {
  struct Slot {
    T given, received;
    int source;
  } mine = {value, value, source};
  warp_meet(mask, &mine, [](void* const* slots) {
    for (int lane = 0; lane < 32; lane++) {
      Slot* slot = static_cast<Slot*>(slots[lane]);
      if (!slot) continue;
      if (const Slot* from = static_cast<Slot*>(slots[slot->source])) {
        slot->received = from->given;
      } else {
        __builtin_memset(&slot->received, 0xFF, sizeof(T));  // Undefined on the device.
      }
    }
  });
  return mine.received;
}

}  // namespace emulator

template <typename T> inline T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return emulator::shuffle(mask, value, emulator::lane / width * width + (source & (width - 1)));
}
template <typename T> inline T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
  const int lane = emulator::lane;
  return emulator::shuffle(mask, value, (lane ^ flip) / width <= lane / width ? lane ^ flip : lane);
}
template <typename T> inline T __shfl_down_sync(unsigned mask, T value, int distance, int width = 32) {
  const int lane = emulator::lane;
  return emulator::shuffle(mask, value, lane % width + distance < width ? lane + distance : lane);
}
template <typename T> inline T __shfl_up_sync(unsigned mask, T value, int distance, int width = 32) {
  const int lane = emulator::lane;
  return emulator::shuffle(mask, value, lane % width >= distance ? lane - distance : lane);
}
