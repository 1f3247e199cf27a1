// walk: each query descends a k-d tree, nearer child first, and is offered the rows of the leaves in reach.
//
// Contract  The query in slot i is row picks[i] of source (any length, d), or row i if picks is null.
//           reduction is SQUARES, ABSOLUTE or LARGEST. node_labels is null if the search has no labels, and
//           is otherwise filled with ABSENT, then set by `label_nodes`. See search.cuh for what becomes of a
//           row.
// Tile      A thread per query, and no shared memory. Queries come in tree order, so a warp's paths mostly
//           agree and its reads coincide. The stack is one bit per level.
// Numerics  All in double. A box is measured exactly as a row is, and rounding is monotone, so no row reduces
//           to less than its box.
// Bound     The latency of dependent reads from cache.

#include "../distances/reductions.cuh"
#include "kd_tree.cuh"

__device__ __forceinline__ int shared_label(int left, int right) {
  if (left == ABSENT) return right;
  return right == left || right == ABSENT ? left : MIXED;
}

// A thread per leaf carries its label upwards, until it meets a thread that carries the same label.
__global__ void __launch_bounds__(THREADS)
label_nodes(KdTree tree, const int* __restrict__ labels, int* node_labels) {
  if (thread_number() >= tree.first_leaf) return;
  const int leaf = tree.first_leaf + thread_number();
  int label = ABSENT;
  for (int i = 0; i < tree.leaf_size(leaf); i++) {
    label = shared_label(label, labels[tree.order[tree.leaf_start(leaf) + i]]);
  }
  for (int node = leaf; node > 0 && label != ABSENT; node /= 2) {
    const int earlier = atomicCAS(node_labels + node, ABSENT, label);
    if (earlier == label || earlier == MIXED) break;
    if (earlier != ABSENT) {
      label = MIXED;
      atomicExch(node_labels + node, MIXED);
    }
  }
}

// out[i] = values[places[i]]. It spares the host scattered reads when it picks queries in the tree's order.
template <typename T>
__global__ void __launch_bounds__(THREADS)
gather(const T* __restrict__ values, const int* __restrict__ places, int count, T* __restrict__ out) {
  if (thread_number() < count) out[thread_number()] = values[places[thread_number()]];
}

// The root of a node's set. A node whose rows have been united is marked here, and then skipped.
__device__ __forceinline__ int merged_label(const KdTree& tree, int* parents, volatile int* node_labels,
                                            int node) {
  const auto root_of = [parents](int label) { return label < 0 ? label : find_root(parents, label); };
  int label = node_labels[node];
  if (label != MIXED) return root_of(label);
  if (node < tree.first_leaf) {
    label = shared_label(root_of(node_labels[2 * node]), root_of(node_labels[2 * node + 1]));
  } else {
    label = ABSENT;
    for (int i = 0; i < tree.leaf_size(node) && label != MIXED; i++) {
      label = shared_label(label, root_of(parents[tree.order[tree.leaf_start(node) + i]]));
    }
  }
  if (label != MIXED) node_labels[node] = label;
  return label;
}

struct Point {
  double values[MAX_FEATURES];

  // The reduced distance to the nearest point of a box. A row is a box whose two corners are the same.
  __device__ __forceinline__ double reduce_to(const double* low, const double* high, int d,
                                              int reduction) const {
    double reduced = 0;
#pragma unroll
    for (int column = 0; column < MAX_FEATURES; column++) {
      if (column >= d) break;
      const double gap = fabs(values[column] - Min()(Max()(values[column], low[column]), high[column]));
      reduced = reduction == SQUARES ? fma(gap, gap,
                                           reduced) : reduction == ABSOLUTE ? reduced + gap : Max()(reduced,
                                                                                                    gap);
    }
    return reduced;
  }

  __device__ __forceinline__ double reduce_to(const KdTree& tree, int node, int reduction) const {
    const double* low = tree.boxes + 2 * i64(node) * tree.d;
    return reduce_to(low, low + tree.d, tree.d, reduction);
  }
};

__global__ void __launch_bounds__(THREADS)
walk(KdTree tree, int* node_labels, bool is_first_part, const double* __restrict__ source,
     const int* __restrict__ picks, int reduction, DistanceKernel metric, SearchState search) {
  const int slot = thread_number();
  Query query(search, slot, is_first_part);
  if (query.bound == DONE) return;
  Point point;
#pragma unroll
  for (int column = 0; column < MAX_FEATURES; column++) {
    point.values[column] = column < tree.d ? source[i64(picks ? picks[slot] : slot) * tree.d + column] : 0;
  }

  int node = 1;
  u32 siblings_left = 0;  // Bit i is set if the node's ith ancestor has a sibling yet to be visited.
  double gap = 0, reach = query.reach<double>(metric.root, metric.divisor);
  while (query.bound != DONE) {
    // Without the lowest row, each of many copies of a row would visit all the others.
    bool enters = gap <= reach && query.wants(metric.finish(gap), tree.lowest_rows[node]);
    if (enters && node_labels) {
      if (search.goal == UNITE) query.label = find_root(search.labels, query.label);
      const int label =
          search.goal == UNITE ? merged_label(tree, search.labels, node_labels, node) : node_labels[node];
      enters = label != ABSENT && label != query.label;
    }

    if (enters && node < tree.first_leaf) {
      const int left = 2 * node, right = left + 1;
      const double left_gap = point.reduce_to(tree, left, reduction),
                   right_gap = point.reduce_to(tree, right, reduction);
      node = precedes(right_gap, tree.lowest_rows[right], left_gap, tree.lowest_rows[left]) ? right : left;
      gap = Min()(left_gap, right_gap);
      siblings_left = 2 * siblings_left + 1;
      continue;
    }
    for (int i = 0; enters && i < tree.leaf_size(node); i++) {
      const i64 position = tree.leaf_start(node) + i;
      const double* row = tree.points + position * tree.d;
      const double reduced = point.reduce_to(row, row, tree.d, reduction);
      if (reduced > reach) continue;
      query.offer(search, tree.order[position], metric.finish(reduced));
      reach = query.reach<double>(metric.root, metric.divisor);
    }

    if (!siblings_left) break;
    const int levels = __ffs(siblings_left) - 1;
    node = (node >> levels) ^ 1;
    siblings_left = (siblings_left >> levels) ^ 1;
    gap = point.reduce_to(tree, node, reduction);
  }
}
