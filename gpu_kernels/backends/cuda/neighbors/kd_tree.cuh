// A k-d tree with no pointers, over one part of a table.
//
// Node 1 is the root, and node i has the children 2i and 2i + 1. Each node covers a power of two of
// positions, so all but the last on a level are full, and those after it are empty.

#include "search.cuh"

constexpr int THREADS = 128;
constexpr int LEAF = 16;
constexpr int MAX_FEATURES = 8;

struct KdTree {
  int n_rows;
  int d;
  int first_leaf;
  double* points;    // (n_rows, d), by position
  int* order;        // the table's row number at each position
  double* boxes;     // (nodes, 2, d): the least and greatest coordinates
  int* lowest_rows;  // (nodes,); NO_ROW for an empty node

  __device__ __forceinline__ int leaf_start(int node) const { return (node - first_leaf) * LEAF; }
  __device__ __forceinline__ int leaf_size(int node) const { return min(LEAF, n_rows - leaf_start(node)); }
};

__device__ __forceinline__ i64 thread_number() { return i64(blockIdx.x) * THREADS + threadIdx.x; }
