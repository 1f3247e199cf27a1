// Disjoint sets that all threads share without locks.
//
// A parent is always lower than its child, so a set's root ends as its lowest member in any order of work.
// A stale parent is still an ancestor, so only the step that retires a root needs to be atomic.

#include "common.cuh"

// Halves the path on its way.
__device__ __forceinline__ int find_root(volatile int* parents, int member) {
  int parent = parents[member];
  for (int above = parents[parent]; above != parent; above = parents[parent]) {
    parents[member] = above;
    member = parent;
    parent = above;
  }
  return parent;
}

// Returns the root of the united set.
__device__ __forceinline__ int unite(int* parents, int first, int second) {
  while (true) {
    first = find_root(parents, first);
    second = find_root(parents, second);
    const int low = min(first, second), high = max(first, second);
    if (low == high || atomicCAS(parents + high, high, low) == high) return low;
  }
}
