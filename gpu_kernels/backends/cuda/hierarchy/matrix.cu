// refresh_rows: bring rows of the distance matrix up to date with the log of merges, and find their minima.
//
// Contract  Block b does tasks[b] on `rows`, which have n columns; no two tasks share a row. The log holds
//           rounds of merges, and no cluster is twice in one round. An absorbed column becomes infinity.
//           answers (gridDim.x, 2) gets the least distance and its column, ties to the lowest.
// Tile      One block per row. Threads stride over a round's merges, then over the columns.
// Numerics  In R. A merged distance is never below both of its parts, and equals them if they are equal.
// Bound     Bandwidth: one read of the row, and for a merge one more read and a write. No column is written
//           across rows, so rows can come from the host in any grouping.

#include "common.cuh"

constexpr int THREADS = 256;
constexpr int MIN_BLOCKS = 4;  // per multiprocessor, which leaves 64 registers a thread
constexpr int NONE = -1;

// A row of the table in interface/hierarchy.py, and where its round ends in the log.
struct Merge {
  int kept, absorbed, kept_weight, absorbed_weight, round_end;

  template <typename R> __device__ __forceinline__ R combine(bool is_complete, R first, R second) const {
    if (is_complete) return Max()(first, second);
    if (first == second) return first;
    const R weight = R(kept_weight + absorbed_weight);
    const R mean = first * (R(kept_weight) / weight) + second * (R(absorbed_weight) / weight);
    return Max()(mean, Min()(first, second));
  }
};

// A version is how much of the log a row has replayed.
struct Task {
  int name, row, version;
  int entry;  // the merge that makes this cluster, or NONE
  int absorbed_row, absorbed_version;
};

template <typename R>
__device__ __forceinline__ void replay(R* row, const Merge* log, int start, int stop, bool is_complete) {
  for (; start < stop; start = log[start].round_end) {
    for (int entry = start + threadIdx.x; entry < log[start].round_end; entry += THREADS) {
      const Merge merge = log[entry];
      row[merge.kept] = merge.combine(is_complete, row[merge.kept], row[merge.absorbed]);
      row[merge.absorbed] = infinity<R>();
    }
    __syncthreads();
  }
}

template <typename R>
__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
refresh_rows(R* rows, int n, const int* __restrict__ tasks, const int* __restrict__ merges, int round_start,
             int n_logged, bool is_complete, double* __restrict__ answers) {
  const Task task = reinterpret_cast<const Task*>(tasks)[blockIdx.x];
  const Merge* log = reinterpret_cast<const Merge*>(merges);
  R* row = rows + i64(task.row) * n;
  replay(row, log, task.version, round_start, is_complete);
  if (task.entry != NONE) {
    R* absorbed = rows + i64(task.absorbed_row) * n;
    replay(absorbed, log, task.absorbed_version, round_start, is_complete);
    const Merge merge = log[task.entry];
    for (int column = threadIdx.x; column < n; column += THREADS) {
      row[column] = merge.combine(is_complete, row[column], absorbed[column]);
    }
    __syncthreads();
  }
  replay(row, log, round_start, n_logged, is_complete);

  R own_least = infinity<R>();
  int own_column = n;
#pragma unroll 4
  for (int column = threadIdx.x; column < n; column += THREADS) {
    const R distance = row[column];
    if (distance < own_least && column != task.name) {
      own_least = distance;
      own_column = column;
    }
  }
  const R least = block_reduce(own_least, Min());
  const int column = block_reduce(own_least == least ? own_column : n, Min());
  if (threadIdx.x == 0) {
    answers[2 * i64(blockIdx.x)] = least;
    answers[2 * i64(blockIdx.x) + 1] = column;
  }
}
