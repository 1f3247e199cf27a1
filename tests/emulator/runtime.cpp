// Runs a kernel on one CPU thread: a block at a time, each CUDA thread on a stack of its own.
//
// A warp runs as far ahead of the others as barriers allow, and a lane as far as warp operations allow.
// So a missing barrier gives a wrong answer in at least one of the three orders.

#include "runtime.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <iterator>
#include <numeric>
#include <random>
#include <vector>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "fiber.h"

uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

char* dynamic_shared;
int lane;
float half_values[1 << 16];

namespace {

constexpr int WARP = 32, MAX_THREADS = 1024, COPY_BYTES = 16;
constexpr size_t STACK_BYTES = 128 << 10, STACK_GUARD_BYTES = 64 << 10;
constexpr int POISON = 0xFF;  // NaN as any float, -1 as any integer

enum Order { FORWARD, REVERSED, SHUFFLED };
enum class State { READY, AT_BARRIER, IN_WARP_OPERATION, DONE };

struct Copy {
  void* to;
  const void* from;
  int group;
};

struct Thread {
  Context context;
  State state;
  uint3 index;
  int barrier_line;
  unsigned mask;
  void* slot;
  Finish finish;
  std::vector<Copy> copies;
  int committed_groups;
};

// The fields of `_Launch` in gpu.py.
struct Launch {
  void (*kernel)(void**);
  void** arguments;
  uint3 grid, block;
  char *static_shared, *dynamic_shared;
  size_t static_bytes, dynamic_bytes;
  int order;
};

Launch launch;
Thread threads[MAX_THREADS];
unsigned waiting_lanes[MAX_THREADS / WARP];
int n_threads, current, votes, last_votes;
char* stacks;
Context scheduler;
sigjmp_buf abandon;
char fault[256];
std::minstd_rand shuffler;

void suspend(State state) {
  threads[current].state = state;
  switch_context(&threads[current].context, &scheduler);
}

void run_thread() {
  launch.kernel(launch.arguments);
  suspend(State::DONE);
}

void arrange(int* turns, int count) {
  std::iota(turns, turns + count, 0);
  if (launch.order == REVERSED) std::reverse(turns, turns + count);
  if (launch.order == SHUFFLED) std::shuffle(turns, turns + count, shuffler);
}

void run_warp(int warp) {
  const int n_lanes = std::min(WARP, n_threads - warp * WARP);
  int turns[WARP];
  arrange(turns, n_lanes);
  for (bool moved = true; moved;) {
    moved = false;
    for (int turn = 0; turn < n_lanes; turn++) {
      Thread& thread = threads[warp * WARP + turns[turn]];
      if (thread.state != State::READY) continue;
      lane = turns[turn];
      current = warp * WARP + lane;
      threadIdx = thread.index;
      switch_context(&scheduler, &thread.context);
      moved = true;
    }
  }
}

void start_threads() {
  for (unsigned t = 0; t < unsigned(n_threads); t++) {
    Thread& thread = threads[t];
    thread.state = State::READY;
    thread.index = {t % blockDim.x, t / blockDim.x % blockDim.y, t / blockDim.x / blockDim.y};
    thread.copies.clear();
    thread.committed_groups = 0;
    char* stack = stacks + t * (STACK_GUARD_BYTES + STACK_BYTES) + STACK_GUARD_BYTES;
    const size_t stagger = t % 61 * 320;  // Keeps the stacks' tops out of each other's cache sets.
    prepare_context(thread.context, stack, STACK_BYTES - stagger, run_thread);
  }
  std::fill(std::begin(waiting_lanes), std::end(waiting_lanes), 0);
  votes = 0;
}

void require_all_at_one_place() {
  for (current = 0; current < n_threads; current++) {
    if (threads[current].state == State::IN_WARP_OPERATION) fail("a lane in a warp's mask never arrived");
  }
  for (current = 0; current < n_threads; current++) {
    const Thread& thread = threads[current];
    const bool same_barrier = thread.state == State::DONE || thread.barrier_line == threads[0].barrier_line;
    if (thread.state != threads[0].state || !same_barrier) fail("threads diverge at __syncthreads");
  }
}

void run_block() {
  std::memset(launch.static_shared, POISON, launch.static_bytes);
  std::memset(launch.dynamic_shared, POISON, launch.dynamic_bytes);
  start_threads();
  const int n_warps = (n_threads + WARP - 1) / WARP;
  while (true) {
    int turns[MAX_THREADS / WARP];
    arrange(turns, n_warps);
    for (int turn = 0; turn < n_warps; turn++) run_warp(turns[turn]);
    require_all_at_one_place();
    if (threads[0].state == State::DONE) return;
    for (int t = 0; t < n_threads; t++) threads[t].state = State::READY;
    last_votes = votes;
    votes = 0;
  }
}

void run_grid() {
  static std::vector<int> turns;  // Static, since a fault jumps out of this frame.
  turns.resize(size_t(gridDim.x) * gridDim.y * gridDim.z);
  arrange(turns.data(), turns.size());
  for (unsigned block : turns) {
    blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y};
    run_block();
  }
}

void on_signal(int number) {
  if (number == SIGSEGV || number == SIGBUS) fail("out-of-bounds access");
  fail("bad index, misaligned access, integer overflow or trap");
}

__attribute__((constructor)) void set_up() {
  constexpr size_t STRIDE = STACK_GUARD_BYTES + STACK_BYTES;
  void* memory = mmap(nullptr, MAX_THREADS * STRIDE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  stacks = static_cast<char*>(memory);
  for (int t = 0; t < MAX_THREADS; t++) {
    mprotect(stacks + t * STRIDE + STACK_GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE);
  }
  for (int bits = 0; bits < 1 << 16; bits++) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float magnitude = std::ldexp(float(exponent ? 1024 + fraction : fraction), std::max(exponent, 1) - 25);
    if (exponent == 31) magnitude = fraction ? NAN : INFINITY;
    half_values[bits] = bits >> 15 ? -magnitude : magnitude;
  }
}

}  // namespace

void fail(const char* why) {
  std::snprintf(fault, sizeof fault, "%s (block %u, %u, %u; thread %d)", why, blockIdx.x, blockIdx.y,
                blockIdx.z, current);
  siglongjmp(abandon, 1);
}

int block_barrier(int line, bool vote) {
  threads[current].barrier_line = line;
  votes += vote;
  suspend(State::AT_BARRIER);
  return last_votes;
}

void warp_meet(unsigned mask, void* slot, Finish finish) {
  if (!(mask >> lane & 1)) fail("a lane is not in its own mask");
  Thread* warp = threads + current - lane;
  warp[lane].mask = mask;
  warp[lane].slot = slot;
  warp[lane].finish = finish;
  unsigned& waiting = waiting_lanes[current / WARP];
  waiting |= 1u << lane;
  if ((waiting & mask) != mask) return suspend(State::IN_WARP_OPERATION);

  void* slots[WARP] = {};
  for (int other = 0; other < WARP; other++) {
    if (!(mask >> other & 1)) continue;
    // That lane is in another operation, and may still come to this one.
    if (warp[other].mask != mask || warp[other].finish != finish) return suspend(State::IN_WARP_OPERATION);
    slots[other] = warp[other].slot;
  }
  finish(slots);
  waiting &= ~mask;
  for (int other = 0; other < WARP; other++) {
    if (mask >> other & 1) warp[other].state = State::READY;
  }
  suspend(State::READY);
}

void start_copy(void* to, const void* from) {
  std::memset(to, POISON, COPY_BYTES);
  threads[current].copies.push_back({to, from, threads[current].committed_groups});
}

void commit_copies() { threads[current].committed_groups++; }

void wait_for_copies(int pending_groups) {
  Thread& thread = threads[current];
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && copy->group < thread.committed_groups - pending_groups; ++copy) {
    if (copy->from) {
      std::memcpy(copy->to, copy->from, COPY_BYTES);
    } else {
      std::memset(copy->to, 0, COPY_BYTES);
    }
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

unsigned short round_to_half(double value) {
  constexpr int SIGN = 0x8000, INFINITE = 0x7C00, NOT_A_NUMBER = 0x7FFF, LEAST_EXPONENT = -14;
  constexpr double OVERFLOW_AT = 65520;
  if (std::isnan(value)) return NOT_A_NUMBER;
  const int sign = std::signbit(value) ? SIGN : 0;
  const double magnitude = std::fabs(value);
  if (magnitude >= OVERFLOW_AT) return sign | INFINITE;
  const int exponent = std::max(std::ilogb(magnitude), LEAST_EXPONENT);
  // The leading bit, and any carry from rounding, add themselves to the exponent's field.
  const int significand = std::lrint(std::ldexp(magnitude, 10 - exponent));
  return sign | (((exponent - LEAST_EXPONENT) << 10) + significand);
}

void finish_mma(void* const* slots) {
  double a[16][16], b[16][8];
  for (int l = 0; l < WARP; l++) {
    const MmaSlot& slot = *static_cast<MmaSlot*>(slots[l]);
    const int group = l / 4, column = l % 4 * 2;
    for (int i = 0; i < 8; i++) a[group + i / 2 % 2 * 8][column + i % 2 + i / 4 * 8] = half_values[slot.a[i]];
    for (int i = 0; i < 4; i++) b[column + i % 2 + i / 2 * 8][group] = half_values[slot.b[i]];
  }
  double products[16][8] = {};
  for (int row = 0; row < 16; row++) {
    for (int k = 0; k < 16; k++) {
      for (int column = 0; column < 8; column++) products[row][column] += a[row][k] * b[k][column];
    }
  }
  for (int l = 0; l < WARP; l++) {
    float* sums = static_cast<MmaSlot*>(slots[l])->sums;
    for (int i = 0; i < 4; i++) {
      double exact = sums[i] + products[l / 4 + i / 2 * 8][l % 4 * 2 + i % 2];
      // Tensor cores truncate: drop the bits that a float has no room for.
      unsigned long long bits;
      std::memcpy(&bits, &exact, sizeof bits);
      bits &= ~0ull << (52 - 23);
      std::memcpy(&exact, &bits, sizeof bits);
      sums[i] = float(exact);
    }
  }
}

// Returns the fault's description, which is empty if there was none.
extern "C" const char* run_launch(const Launch* request) {
  launch = *request;
  gridDim = launch.grid;
  blockDim = launch.block;
  dynamic_shared = launch.dynamic_shared;
  n_threads = blockDim.x * blockDim.y * blockDim.z;
  shuffler.seed(1);
  fault[0] = 0;

  static char signal_stack[1 << 16];
  constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
  struct sigaction handler = {}, old_handlers[std::size(SIGNALS)];
  handler.sa_handler = on_signal;
  handler.sa_flags = SA_ONSTACK;
  stack_t stack = {signal_stack, 0, sizeof signal_stack}, old_stack;
  sigaltstack(&stack, &old_stack);
  for (size_t i = 0; i < std::size(SIGNALS); i++) sigaction(SIGNALS[i], &handler, &old_handlers[i]);
  std::fenv_t old_environment;
  std::fegetenv(&old_environment);
#ifdef __x86_64__
  // CuPy compiles with float denormals flushed. The CPU can only flush those of double as well.
  constexpr unsigned FLUSH_RESULTS_AND_OPERANDS = 0x8040;
  _mm_setcsr(_mm_getcsr() | FLUSH_RESULTS_AND_OPERANDS);
#endif

  if (!sigsetjmp(abandon, 1)) run_grid();

  std::fesetenv(&old_environment);
  for (size_t i = 0; i < std::size(SIGNALS); i++) sigaction(SIGNALS[i], &old_handlers[i], nullptr);
  sigaltstack(&old_stack, nullptr);
  return fault;
}

}  // namespace emulator
