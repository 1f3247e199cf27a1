// Builds the k-d tree of kd_tree.cuh. For each level, `choose_splits` and `make_keys` prepare a sort of every
// node's rows along one side. `place_rows` and `fit_boxes` then fill in the tree.
//
// Contract  rows (n, d) is row-major, with d ≤ MAX_FEATURES. A key is a coordinate whose bits under
//           `row_mask` are replaced by the row's index. `size` is the positions that a node covers.
// Tile      A thread per value, per row or per node.
// Numerics  Boxes are exact. The sampled sides and the keys' lost bits cost only a little speed in a search.
// Bound     The sorts between these launches.

#include "kd_tree.cuh"

constexpr int SAMPLES = 64;
constexpr u64 SIGN_BIT = u64(1) << 63;

template <typename T>
__global__ void __launch_bounds__(THREADS)
widen_rows(const T* __restrict__ narrow, i64 n_values, double* __restrict__ wide) {
  if (thread_number() < n_values) wide[thread_number()] = widen(narrow[thread_number()]);
}

__global__ void __launch_bounds__(THREADS) start_keys(int n, u64* __restrict__ keys) {
  if (thread_number() < n) keys[thread_number()] = thread_number();
}

// Each node's widest side, and a coordinate on it from which keys count, so that an offset costs no bits.
__global__ void __launch_bounds__(THREADS)
choose_splits(const double* __restrict__ rows, int n, int d, const u64* __restrict__ keys, u64 row_mask,
              int size, int* __restrict__ sides, double* __restrict__ origins) {
  const i64 node = thread_number(), first = node * size;
  if (first >= n) return;
  const i64 end = min(first + size, i64(n)), step = max((end - first) / SAMPLES, i64(1));
  double widest = -1;
  for (int column = 0; column < d; column++) {
    double low = infinity<double>(), high = -low;
    for (i64 position = first; position < end; position += step) {
      const double value = rows[(keys[position] & row_mask) * d + column];
      low = fmin(low, value);
      high = fmax(high, value);
    }
    if (high - low <= widest) continue;
    widest = high - low;
    sides[node] = column;
  }
  origins[node] = rows[(keys[(first + end) / 2] & row_mask) * d + sides[node]];
}

__global__ void __launch_bounds__(THREADS)
make_keys(const double* __restrict__ rows, int n, int d, u64* __restrict__ keys, u64 row_mask, int size,
          const int* __restrict__ sides, const double* __restrict__ origins) {
  const i64 position = thread_number(), node = position / size;
  if (position >= n) return;
  const u64 row = keys[position] & row_mask;
  const u64 bits = __double_as_longlong(rows[row * d + sides[node]] - origins[node]);
  const u64 ascending = bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
  keys[position] = (ascending & ~row_mask) | row;
}

__global__ void __launch_bounds__(THREADS)
place_rows(const double* __restrict__ rows, const u64* __restrict__ keys, u64 row_mask, int first_row,
           KdTree tree) {
  const i64 position = thread_number();
  if (position >= tree.n_rows) return;
  const i64 row = keys[position] & row_mask;
  tree.order[position] = first_row + row;
  for (int column = 0; column < tree.d; column++) {
    tree.points[position * tree.d + column] = rows[row * tree.d + column];
  }
}

// The boxes and lowest rows of the level that starts at `first_node`, once the level below has its own.
__global__ void __launch_bounds__(THREADS) fit_boxes(KdTree tree, int first_node) {
  if (thread_number() >= first_node) return;
  const i64 node = first_node + thread_number(), d = tree.d;
  // A leaf encloses its rows, and any other node the two corners of each child that is not empty.
  const bool is_leaf = first_node == tree.first_leaf;
  const int* rows = is_leaf ? tree.order + tree.leaf_start(node) : tree.lowest_rows + 2 * node;
  const double* corners = is_leaf ? tree.points + tree.leaf_start(node) * d : tree.boxes + 4 * node * d;
  const int n_rows = is_leaf ? tree.leaf_size(node) : (rows[0] != NO_ROW) + (rows[1] != NO_ROW);

  int lowest = NO_ROW;
  for (int i = 0; i < n_rows; i++) lowest = min(lowest, rows[i]);
  tree.lowest_rows[node] = lowest;
  for (int column = 0; column < d; column++) {
    double low = infinity<double>(), high = -low;
    for (int i = 0; i < (is_leaf ? n_rows : 2 * n_rows); i++) {
      low = fmin(low, corners[i * d + column]);
      high = fmax(high, corners[i * d + column]);
    }
    tree.boxes[2 * node * d + column] = low;
    tree.boxes[(2 * node + 1) * d + column] = high;
  }
}
