// Switching between stacks. swapcontext makes a system call each time, so x86-64 has its own switch.
#pragma once

#include <cstddef>

#if defined(__x86_64__) && !defined(PORTABLE_FIBERS)

struct Context {
  void* stack_pointer;
};

extern "C" __attribute__((visibility("hidden"))) void switch_context(Context* from, Context* to);
asm(R"(
  .pushsection .text
  .globl switch_context
  .hidden switch_context
switch_context:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov (%rsi), %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

// `entry` must never return. The stack's end is 16-byte aligned.
inline void prepare_context(Context& context, char* stack, size_t size, void (*entry)()) {
  constexpr int SAVED_REGISTERS = 6;
  void** top = reinterpret_cast<void**>(stack + size);
  *--top = nullptr;  // Where a call would have left its return address.
  *--top = reinterpret_cast<void*>(entry);
  context.stack_pointer = top - SAVED_REGISTERS;
}

#else

#include <ucontext.h>

using Context = ucontext_t;

inline void switch_context(Context* from, Context* to) { swapcontext(from, to); }

inline void prepare_context(Context& context, char* stack, size_t size, void (*entry)()) {
  getcontext(&context);
  context.uc_stack.ss_sp = stack;
  context.uc_stack.ss_size = size;
  context.uc_link = nullptr;
  makecontext(&context, entry, 0);
}

#endif
