// What the host asks of one run once its rows are labelled.

#include "direct.cuh"
#include "fixed_point_sums.cuh"

constexpr int THREADS = 256;

// measure_costs: each row's cost to its own centre, and their sum over each block of rows.
//
// Contract  Block b covers `block_rows` rows, a multiple of THREADS, and writes sums[b]. It also writes
//           costs (n,) unless that is null.
// Tile      A warp per row, or per several narrow rows.
// Numerics  The direct formula, summed in a fixed order.
// Bound     One read of the rows; the centres come from cache.
__global__ void __launch_bounds__(THREADS)
measure_costs(RowView rows, const int* __restrict__ labels, const double* __restrict__ targets, int reduction,
              int block_rows, double* __restrict__ costs, double* __restrict__ sums) {
  const int bits = team_bits(rows.d), width = 1 << bits;
  const int first = blockIdx.x * block_rows, stop = min(first + block_rows, rows.n);
  double sum = 0;
  for (int base = first; base < stop; base += THREADS >> bits) {
    const int row = base + (threadIdx.x >> bits), measured = min(row, stop - 1);
    const double cost = direct_cost(reduction, rows, measured, targets + i64(labels[measured]) * rows.d,
                                    width);
    if (row >= stop || threadIdx.x & (width - 1)) continue;
    sum += cost;
    if (costs) costs[row] = cost;
  }
  sum = block_reduce(sum, Sum());
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

// renumber_labels: out[i] = numbering[labels[i]] for i < n. A thread per row; bound by bandwidth.
template <typename Label>
__global__ void __launch_bounds__(THREADS)
renumber_labels(const int* __restrict__ labels, i64 n, const Label* __restrict__ numbering,
                Label* __restrict__ out) {
  const i64 row = i64(blockIdx.x) * THREADS + threadIdx.x;
  if (row < n) out[row] = numbering[labels[row]];
}

// gather_sizes: copy one run's k cluster sizes out of the cluster sums. A thread per centre.
__global__ void __launch_bounds__(THREADS)
gather_sizes(FixedPointSums cluster_sums, RunSlot run, i64* __restrict__ sizes) {
  const int label = blockIdx.x * THREADS + threadIdx.x;
  if (label < run.k) sizes[label] = cluster_sums.cells[cluster_sums.size_cell(run.first_center + label)];
}
