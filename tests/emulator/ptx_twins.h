// The host twins of the wrappers in ptx.cuh, which documents them.
#pragma once

#include "intrinsics.h"

namespace emulator {

inline void require_aligned(const void* address, const char* why) {
  if (reinterpret_cast<unsigned long>(address) % 16) fail(why);
}

}  // namespace emulator

inline void cp_async16(void* to, const void* from, bool valid = true) {
  emulator::require_aligned(to, "misaligned cp.async");
  if (valid) emulator::require_aligned(from, "misaligned cp.async");
  emulator::start_copy(to, valid ? from : nullptr);
}

inline void cp_async_commit() { emulator::commit_copies(); }

template <int PENDING> inline void cp_async_wait() { emulator::wait_for_copies(PENDING); }

inline void prefetch_to_l2(const void*) {}

inline unsigned and_or(unsigned bits, unsigned kept, unsigned added) { return (bits & kept) | added; }

inline void ldmatrix_x4(unsigned (&fragment)[4], const void* row) {
  emulator::require_aligned(row, "misaligned ldmatrix");
  // The row is read on arrival, so that a missing barrier before ldmatrix shows.
  struct Slot {
    unsigned* fragment;
    unsigned row[4];
  } mine = {fragment, {}};
  __builtin_memcpy(mine.row, row, sizeof mine.row);
  emulator::warp_meet(~0u, &mine, [](void* const* slots) {
    for (int lane = 0; lane < 32; lane++) {
      for (int matrix = 0; matrix < 4; matrix++) {
        const Slot* source = static_cast<Slot*>(slots[matrix * 8 + lane / 4]);
        static_cast<Slot*>(slots[lane])->fragment[matrix] = source->row[lane % 4];
      }
    }
  });
}

inline void mma_m16n8k16(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  const unsigned b[2] = {b0, b1};
  emulator::MmaSlot mine;
  __builtin_memcpy(mine.a, a, sizeof mine.a);
  __builtin_memcpy(mine.b, b, sizeof mine.b);
  mine.sums = sums;
  emulator::warp_meet(~0u, &mine, emulator::finish_mma);
}
