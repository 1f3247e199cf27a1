// One row's walk over all the columns, which sums its distances to every cluster in turn.
//
// Rows are sorted by cluster: cluster c is starts[c] to starts[c + 1], and is not empty. Launches for one run
// of left rows must take the runs of right rows in order.

#include "common.cuh"

// One launch's share of the walk: `_WalkSpan` in cluster_sums.py.
struct WalkSpan {
  double* state;      // (3, n_left), by `State`. It carries the sums between launches, and needs no setting.
  const i64* starts;  // From the cluster in which `first_column` lies.
  i64 first_row;      // In the whole table, as is the next.
  i64 first_column;   // A multiple of the tile's size.
  int n_left;
  int n_right;
};

// A row's sum to its own cluster, its least mean to another, and its sum so far to an unfinished one.
enum State { OWN_SUM, NEAREST_MEAN, OPEN_SUM };

// Thread t of block b keeps the sums of left row b * SIZE + t, if t < SIZE. The others only take part in the
// barriers.
template <int SIZE> struct ClusterWalk {
  const WalkSpan& span;
  int cluster = 0;
  double sum = 0;

  __device__ __forceinline__ ClusterWalk(const WalkSpan& span) : span(span) {
    if (!has_row()) return;
    if (span.first_column > 0) {
      sum = state(OPEN_SUM);
    } else {
      state(NEAREST_MEAN) = infinity<double>();
    }
  }

  // Takes the tile that starts at right row `tile`. sum_of(start, stop) gives the row's sum over those
  // columns of the tile, and is called by all threads alike.
  template <typename SumOf> __device__ __forceinline__ void cross_tile(int tile, SumOf sum_of) {
    const int n_columns = min(SIZE, span.n_right - tile);
    for (int column = 0; column < n_columns;) {
      const i64 cluster_stop = span.starts[cluster + 1] - (span.first_column + tile);
      const int stop = int(min(cluster_stop, i64(n_columns)));
      const bool ends_cluster = stop == cluster_stop;
      sum += sum_of(column, stop);
      if (ends_cluster) close_cluster();
      column = stop;
    }
  }

  __device__ __forceinline__ void pause() const {
    if (has_row()) state(OPEN_SUM) = sum;
  }

 private:
  static __device__ __forceinline__ int row() { return blockIdx.x * SIZE + threadIdx.x; }
  __device__ __forceinline__ bool has_row() const { return threadIdx.x < SIZE && row() < span.n_left; }
  __device__ __forceinline__ double& state(State part) const {
    return span.state[i64(part) * span.n_left + row()];
  }

  __device__ __forceinline__ void close_cluster() {
    if (has_row()) {
      const i64 start = span.starts[cluster], stop = span.starts[cluster + 1];
      if (start <= span.first_row + row() && span.first_row + row() < stop) {
        state(OWN_SUM) = sum;
      } else {
        state(NEAREST_MEAN) = fmin(state(NEAREST_MEAN), sum / double(stop - start));
      }
    }
    sum = 0;
    cluster++;
  }
};
