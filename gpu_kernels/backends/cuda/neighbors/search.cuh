// What a search does with the rows that a route offers it: `Goal` and `Request` of backends/searches.py.
//
// One thread owns one query. A table may come in parts, a launch for each; the lists and counts carry over.

#include "union_find.cuh"

enum Goal { NEAREST, OUTSIDE, COUNT, UNITE };

constexpr int NO_ROW = 2147483647;
constexpr int NO_LABEL = NO_ROW;
constexpr int ABSENT = -1;  // the label of a row that no search may find
constexpr int MIXED = -2;   // the label of a node whose rows have several
constexpr double DONE = -1;  // the bound of a query that wants no more rows

struct SearchState {
  int goal;
  int k;
  int enough;
  double limit;
  int* labels;           // by row, or null; under UNITE, the parents of the union-find
  const double* floors;  // by row, under OUTSIDE
  u64* ceilings;         // by label, or null: the bits of doubles, which sort alike when not negative
  int* counts;           // by row, under COUNT
  int n_queries;
  const int* queries;  // by slot: the query's row number
  int* rows;           // (n_queries, k) with `distances`: heaps, each with its farthest entry first
  double* distances;
};

__device__ __forceinline__ bool precedes(double distance, int row, double other_distance, int other_row) {
  return distance < other_distance || (distance == other_distance && row < other_row);
}

struct Query {
  int slot;
  int row = 0;
  int label = NO_LABEL;  // that of the rows that it has no use for
  double bound = DONE;   // It wants only rows that precede this distance and row.
  int bound_row = NO_ROW;

  // A slot past the last makes a query that is done.
  __device__ __forceinline__ Query(const SearchState& search, int slot, bool is_first_part) : slot(slot) {
    if (slot >= search.n_queries) return;
    row = search.queries[slot];
    if (search.goal == OUTSIDE || search.goal == UNITE) label = search.labels[row];
    if (search.goal == COUNT) {
      if (search.counts[row] < search.enough) bound = search.limit;
    } else if (search.goal == UNITE) {
      if (label != ABSENT) bound = search.limit;
    } else {
      if (is_first_part) clear_list(search);
      bound = search.distances[list(search)];
      bound_row = search.rows[list(search)];
    }
  }

  __device__ __forceinline__ bool wants(double distance, int other) const {
    return precedes(distance, other, bound, bound_row);
  }

  // No reduced value above this is within the bound. It saves finishing the distances of rows that are
  // plainly too far.
  template <typename R> __device__ __forceinline__ R reach(bool root, double divisor) const {
    constexpr double SLACK = sizeof(R) == sizeof(float) ? 0x1p-20 : 0x1p-48;  // outweighs the rounding
    const double distance = bound * divisor;
    return R((root ? distance * fabs(distance) : distance) * (1 + SLACK));
  }

  __device__ __forceinline__ void offer(const SearchState& search, int other, double distance) {
    if (!wants(distance, other)) return;
    if (search.labels) {
      const int other_label = search.labels[other];
      if (other_label == ABSENT || other_label == label) return;
    }
    if (search.goal == COUNT) {
      if (++search.counts[row] >= search.enough) bound = DONE;
    } else if (search.goal == UNITE) {
      label = unite(search.labels, label, other);
    } else {
      if (search.goal == OUTSIDE) distance = fmax(distance, fmax(search.floors[row], search.floors[other]));
      if (wants(distance, other)) replace_farthest(search, other, distance);
    }
  }

 private:
  __device__ __forceinline__ i64 list(const SearchState& search) const { return i64(slot) * search.k; }

  __device__ __forceinline__ void clear_list(const SearchState& search) const {
    const double limit = search.ceilings ? __longlong_as_double(search.ceilings[label]) : search.limit;
#pragma unroll 1
    for (int place = 0; place < search.k; place++) {
      search.rows[list(search) + place] = NO_ROW;
      search.distances[list(search) + place] = limit;
    }
  }

  __device__ __forceinline__ void replace_farthest(const SearchState& search, int other, double distance) {
    int* rows = search.rows + list(search);
    double* distances = search.distances + list(search);
    u32 place = 0;
    for (u32 child = 1; child < u32(search.k); child = 2 * place + 1) {
      const u32 sibling = min(child + 1, u32(search.k - 1));
      if (precedes(distances[child], rows[child], distances[sibling], rows[sibling])) child = sibling;
      if (!precedes(distance, other, distances[child], rows[child])) break;
      rows[place] = rows[child];
      distances[place] = distances[child];
      place = child;
    }
    rows[place] = other;
    distances[place] = distance;
    bound = distances[0];
    bound_row = rows[0];
    if (search.ceilings) {
      const u64 bits = __double_as_longlong(distance);
      if (bits < search.ceilings[label]) atomicMin(search.ceilings + label, bits);
    }
  }
};
