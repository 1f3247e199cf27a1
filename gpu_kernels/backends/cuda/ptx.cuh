// All the inline PTX. Each wrapper has a twin of the same name in tests/emulator/ptx_twins.h.
//
// ldmatrix and mma need sm_75. Older cards compile them to a trap, so check `has_tensor_cores` on the host.

#include "common.cuh"

#ifndef CUDA_EMULATOR

__device__ __forceinline__ u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

// Starts copying 16 aligned bytes from global to shared memory, or zeros without reading if not `valid`.
// They are there after cp_async_commit, cp_async_wait and, for other threads, a barrier.
__device__ __forceinline__ void cp_async16(void* to, const void* from, bool valid = true) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(valid ? 16 : 0)
               : "memory");
#else
  *static_cast<uint4*>(to) = valid ? *static_cast<const uint4*>(from) : make_uint4(0, 0, 0, 0);
#endif
}

// Closes the group of copies that this thread has started since its last commit.
__device__ __forceinline__ void cp_async_commit() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until at most the newest PENDING of this thread's groups are unfinished.
template <int PENDING> __device__ __forceinline__ void cp_async_wait() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" : : "n"(PENDING) : "memory");
#endif
}

// Only a hint.
__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(address)));
}

// (bits & kept) | added, in one instruction. With two constants, the compiler would spend two.
__device__ __forceinline__ u32 and_or(u32 bits, u32 kept, u32 added) {
  asm("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(bits) : "r"(kept), "r"(added));
  return bits;
}

// Loads four 8 x 8 fp16 matrices from shared memory. Lane l names row l % 8 of matrix l / 8, 16 aligned
// bytes. It receives, in fragment[m], columns 2 (l % 4) and 2 (l % 4) + 1 of row l / 4 of matrix m.
__device__ __forceinline__ void ldmatrix_x4(u32 (&fragment)[4], const void* row) {
#if __CUDA_ARCH__ >= 750
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
               : "r"(shared_address(row))
               : "memory");
#else
  __trap();
#endif
}

// sums (16 x 8, float) += a (16 x 16, half) times the transpose of b (8 x 16, half), across the warp.
// With g = lane / 4 and c = 2 (lane % 4), a lane holds columns c and c + 1 of:
//   a[0] row g; a[1] row g + 8; a[2] and a[3] the same rows, 8 columns on
//   b0 row g; b1 the same row, 8 columns on
//   sums[0], sums[1] row g; sums[2], sums[3] row g + 8
// Products are exact. The hardware truncates their sum instead of rounding it.
__device__ __forceinline__ void mma_m16n8k16(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#elif __CUDA_ARCH__ >= 750
#pragma unroll
  for (int part = 0; part < 2; part++) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * part]), "r"(a[2 * part + 1]), "r"(part == 0 ? b0 : b1));
  }
#else
  __trap();
#endif
}

#endif
