// Clusters as centres, for Ward, centroid and median linkage. center_screen.py has the formulas.
//
// A cluster is named by its lowest row. Live clusters fill the slots of a panel, in order of name.

#include "distances/tile_loop.cuh"

struct ClusterCenters {
  // By cluster. A centre is its anchor plus its offset.
  const double* anchors;
  double* offsets;
  double* inverse_weights;
  int* births;
  int* slots;
  int d;
  bool is_ward;
  bool only_older;
  // The screen
  const double* origin;
  double scale;
  double reach;
  double slack_per_norm;
  double slack;

  __device__ __forceinline__ double gap(int name, int other, int column) const {
    const i64 from = i64(name) * d + column, to = i64(other) * d + column;
    return (anchors[to] - anchors[from]) + (offsets[to] - offsets[from]);
  }

  __device__ __forceinline__ float screened(int name, int column) const {
    const i64 at = i64(name) * d + column;
    return float((anchors[at] - origin[column] + offsets[at]) * scale);
  }

  __device__ __forceinline__ i64 panel_index(int slot, int column) const {
    return (i64(slot / TILE) * d + column) * TILE + slot % TILE;
  }
};

constexpr int THREADS = 256;
constexpr int EMPTY = -1;

// pack_centers: lay the named centres out as a panel of the screen.
//
// Contract  Writes all of panel (ceil(count / TILE), d, TILE). With `are_slots`, records each name's slot.
// Tile      One block per tile, one thread per value.
// Numerics  Rounds once to float.
// Bound     Latency: the reads are a gather, and negligible beside the search.
__global__ void __launch_bounds__(THREADS)
pack_centers(ClusterCenters centers, const int* __restrict__ names, int count, bool are_slots,
             float* __restrict__ panel) {
  const int slot = blockIdx.x * TILE + threadIdx.x % TILE;
  for (int column = threadIdx.x / TILE; column < centers.d; column += THREADS / TILE) {
    panel[centers.panel_index(slot, column)] = slot < count ? centers.screened(names[slot], column) : 0.0f;
  }
  if (are_slots && threadIdx.x < TILE && slot < count) centers.slots[names[slot]] = slot;
}

// merge_centers: move each kept centre towards the one that it absorbs, and empty that one's slot.
//
// Contract  merges (gridDim.x, 4) is the table of interface/hierarchy.py. No cluster is in it twice.
// Tile      One warp per merge, striding over the columns.
// Numerics  float64. Only the offset changes, so the error scales with the cluster's own extent.
// Bound     Latency.
__global__ void __launch_bounds__(WARP)
merge_centers(ClusterCenters centers, const int* __restrict__ merges, int first_birth,
              int* __restrict__ names, float* __restrict__ panel) {
  const int* merge = merges + 4 * i64(blockIdx.x);
  const int kept = merge[0], absorbed = merge[1];
  const double weight = double(merge[2]) + merge[3], share = merge[3] / weight;
  for (int column = threadIdx.x; column < centers.d; column += WARP) {
    centers.offsets[i64(kept) * centers.d + column] += share * centers.gap(kept, absorbed, column);
    panel[centers.panel_index(centers.slots[kept], column)] = centers.screened(kept, column);
  }
  if (threadIdx.x == 0) {
    if (centers.is_ward) centers.inverse_weights[kept] = 0.5 / weight;
    centers.births[kept] = first_birth + blockIdx.x;
    names[centers.slots[absorbed]] = EMPTY;
  }
}

constexpr int THREADS_PER_QUERY = 2;
constexpr int PART = TILE / THREADS_PER_QUERY;  // a thread's share of a tile's slots
constexpr int SEED_SLOTS = 8;
static_assert(THREADS_PER_QUERY * TILE == FLOAT_THREADS && PART == 32);

// One thread's best answer so far, and the screen's limit that follows from it.
struct NearestCenter {
  int name;
  int neighbor = EMPTY;
  double best = infinity<double>();
  float factor = infinity<float>();

  __device__ __forceinline__ void recheck(const ClusterCenters& centers, int other) {
    if (other == EMPTY || other == name) return;
    if (centers.only_older && centers.births[other] > centers.births[name]) return;
    double squares = 0;
#pragma unroll 4
    for (int column = 0; column < centers.d; column++) {
      const double gap = centers.gap(name, other, column);
      squares = fma(gap, gap, squares);
    }
    squares /= centers.inverse_weights[name] + centers.inverse_weights[other];
    if (squares < best || (squares == best && other < neighbor)) {
      neighbor = other;
      best = squares;
      factor = float(squares * centers.reach);
    }
  }
};

// nearest_centers: each query's nearest cluster within one span of the slots.
//
// Contract  Block (x, y) takes tile x of the queries, and `span` slots from y * span on; span is a multiple
//           of TILE. answers (gridDim.y * THREADS_PER_QUERY, n_queries, 2) gets a squared distance and a name
//           from each thread, or infinity and EMPTY. `least_answers` picks among them.
// Tile      See tile_loop.cuh. Each of a query's threads screens its part of a tile's results.
// Numerics  The float screen only rules pairs out. Every answer is the float64 formula's, ties to the lowest.
// Bound     The tile loop's arithmetic; a thread rechecks about ln(span) pairs.
__global__ void __launch_bounds__(FLOAT_THREADS, TILE_BLOCKS<float, SQUARES>)
nearest_centers(ClusterCenters centers, const int* __restrict__ queries, int n_queries,
                const float* __restrict__ query_panel, const int* __restrict__ names, int n_slots,
                const float* __restrict__ panel, int span, double* __restrict__ answers) {
  __shared__ TileMemory<float> memory;
  __shared__ float slot_inverse_weights[TILE];
  const int row = threadIdx.x % TILE, part = threadIdx.x / TILE;
  const int query = blockIdx.x * TILE + row;
  const bool has_query = query < n_queries;
  const float* query_tile = query_panel + i64(blockIdx.x) * TILE * centers.d;

  NearestCenter search{has_query ? queries[query] : EMPTY};
  float inverse_weights = 0, slack = 0;
  if (has_query) {
    double norm = 0;
    for (int column = 0; column < centers.d; column++) {
      const double value = query_tile[i64(column) * TILE + row];
      norm = fma(value, value, norm);
    }
    slack = float(centers.slack_per_norm * norm + centers.slack);
    inverse_weights = float(centers.inverse_weights[search.name]);
    // In sorted data every slot on the way here would beat the last, so start with one close by.
    const int own_slot = centers.slots[search.name];
    for (int slot = own_slot - 1; slot > max(own_slot - SEED_SLOTS, -1) && search.neighbor == EMPTY; slot--) {
      search.recheck(centers, names[slot]);
    }
  }

  const int stop = min(int(blockIdx.y + 1) * span, n_slots);
  for (int first = blockIdx.y * span; first < stop; first += TILE) {
    if (part == 0) {
      const int name = first + row < n_slots ? names[first + row] : EMPTY;
      const float not_a_number = __int_as_float(0x7FC00000);  // fails the screen
      slot_inverse_weights[row] = name == EMPTY ? not_a_number : float(centers.inverse_weights[name]);
    }
    TileLoop<float, SQUARES>::measure(query_tile, panel + i64(first) * centers.d, centers.d,
                                      DistanceKernel{}, memory);
    // A bit for each slot still to be rechecked, so that a warp's threads make their rechecks together.
    for (u32 left = has_query ? ~0u : 0; left; left &= left - 1) {
      u32 passing = 0;
#pragma unroll 8
      for (int bit = 0; bit < PART; bit++) {
        const float limit = fma(inverse_weights + slot_inverse_weights[part * PART + bit], search.factor,
                                slack);
        passing |= u32(memory.reduced[row][part * PART + bit] <= limit) << bit;
      }
      left &= passing;
      if (!left) break;
      search.recheck(centers, names[first + part * PART + __ffs(left) - 1]);
    }
    __syncthreads();  // The next tile overwrites these results.
  }
  if (has_query) {
    double* answer = answers + 2 * (i64(blockIdx.y * THREADS_PER_QUERY + part) * n_queries + query);
    answer[0] = search.best;
    answer[1] = search.neighbor;
  }
}

// least_answers: each query's nearest cluster, among the answers of `nearest_centers`.
//
// Contract  answers is (n_answers, n_queries, 2). Writes all of nearest (2, n_queries): the squared
//           distances, then the names. Ties go to the lowest name.
// Tile      One warp per query, striding over its answers.
// Numerics  Comparisons only.
// Bound     Latency.
__global__ void __launch_bounds__(THREADS)
least_answers(const double* __restrict__ answers, int n_answers, int n_queries,
              double* __restrict__ nearest) {
  const i64 query = i64(blockIdx.x) * (THREADS / WARP) + warp_index();
  if (query >= n_queries) return;
  double own_least = infinity<double>(), own_name = infinity<double>();
  for (i64 index = lane_index(); index < n_answers; index += WARP) {
    const double* answer = answers + 2 * (index * n_queries + query);
    if (answer[0] < own_least || (answer[0] == own_least && answer[1] < own_name)) {
      own_least = answer[0];
      own_name = answer[1];
    }
  }
  const double least = warp_reduce(own_least, Min());
  const double name = warp_reduce(own_least == least ? own_name : infinity<double>(), Min());
  if (lane_index() == 0) {
    nearest[query] = least;
    nearest[n_queries + query] = name;
  }
}
