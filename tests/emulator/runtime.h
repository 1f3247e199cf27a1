// What a compiled kernel needs from the scheduler in runtime.cpp.
// Kernels include no standard header, as under NVRTC. That also keeps each compilation short.
#pragma once

#pragma GCC visibility push(default)

struct uint3 {
  unsigned x, y, z;
};
extern uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

extern char* dynamic_shared;
extern int lane;  // of the running thread
extern float half_values[1 << 16];  // by bit pattern

// Abandons the launch, which raises KernelFault in Python.
[[noreturn]] void fail(const char* why);

// Waits for the whole block, which must arrive by the same source line. Returns how many voted.
int block_barrier(int line, bool vote);

// Waits for the lanes in `mask`. The last to arrive calls `finish` on the slots (null outside the mask).
using Finish = void (*)(void* const* slots);
void warp_meet(unsigned mask, void* slot, Finish finish);

// Asynchronous copies of 16 bytes; a null `from` gives zeros. They land only when waited for.
void start_copy(void* to, const void* from);
void commit_copies();
void wait_for_copies(int pending_groups);

unsigned short round_to_half(double value);

// The `Finish` of mma, here so that it is compiled once and fully optimised.
struct MmaSlot {
  unsigned short a[8], b[4];
  float* sums;
};
void finish_mma(void* const* slots);

}  // namespace emulator

#pragma GCC visibility pop
