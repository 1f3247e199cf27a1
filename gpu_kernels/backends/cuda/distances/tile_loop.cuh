// The tile loop that every metric and every kernel over pairs shares.
//
// Contract  `measure` reduces each row of one panel tile with each row of another, and leaves the results in
//           shared memory. The calling kernel then reads them.
// Tile      TILE x TILE pairs, STEP columns at a time, double-buffered with cp.async. In float, 128 threads
//           hold 8 x 4 pairs each; in double, 256 hold 4 x 4. 16 or 33 KiB of shared memory.
// Numerics  Reduces the differences themselves, so copies are at exactly 0 and an offset costs nothing. A
//           float sum starts afresh every SPAN columns: at most SPAN + d / SPAN + 3 roundings, 8e-6 at d =
//           4096. A pair's value does not depend on its place in the tile.
// Bound     Two instructions per pair and column; 3 shared loads serve 64 of them.

#include "reductions.cuh"
#include "panels.cuh"
#include "ptx.cuh"

constexpr int FLOAT_THREADS = 128;
constexpr int DOUBLE_THREADS = 256;
template <typename R>
constexpr int TILE_THREADS = sizeof(R) == sizeof(float) ? FLOAT_THREADS : DOUBLE_THREADS;

// Blocks per multiprocessor, for `__launch_bounds__`: 128 registers a thread, and more for the reductions
// that keep two doubles a pair.
template <typename R, int REDUCTION>
constexpr int TILE_BLOCKS = REDUCTION == POWERS || REDUCTION == GOWER ? 1 : 512 / TILE_THREADS<R>;

constexpr int STEP = 16;
constexpr int SPAN = 64;

template <typename R> union alignas(16) TileMemory {
  R stages[2][2][STEP * TILE];  // by parity of the step, then left and right
  R reduced[TILE][TILE + 1];     // by left row, then right row
};

template <typename R, int REDUCTION> struct TileLoop {
  static constexpr int THREADS = TILE_THREADS<R>;
  static constexpr int PACK = 16 / sizeof(R);
  static constexpr int WIDTH = 4;
  static constexpr int THREADS_ACROSS = TILE / WIDTH;
  static constexpr int THREADS_DOWN = THREADS / THREADS_ACROSS;
  static constexpr int HEIGHT = TILE / THREADS_DOWN;
  static constexpr bool SUMS_IN_SPANS = sizeof(R) == sizeof(float);
  static constexpr int COLUMNS_UNROLLED = REDUCTION <= LARGEST ? 4 : 1;
  using Pairs = Reduction<R, REDUCTION>[HEIGHT][WIDTH];

  // The whole block calls this. On return, every thread may read all of `memory.reduced`.
  static __device__ __forceinline__ void measure(const R* left, const R* right, int d,
                                                 const DistanceKernel& metric, TileMemory<R>& memory) {
    Pairs pairs, earlier_spans;
    start_copy(left, right, 0, d, memory);
    for (int first = 0; first < d; first += STEP) {
      cp_async_wait<0>();
      __syncthreads();  // This step has landed, and the other stage is no longer being read.
      if (first + STEP < d) start_copy(left, right, first + STEP, d, memory);
      const auto& stage = memory.stages[first / STEP % 2];
      reduce_columns(stage[0], stage[1], first, min(STEP, d - first), metric, pairs);
      if constexpr (SUMS_IN_SPANS) {
        if ((first + STEP) % SPAN == 0 || first + STEP >= d) close_span(pairs, earlier_spans);
      }
    }
    __syncthreads();  // The results overwrite the stages.
#pragma unroll
    for (int i = 0; i < HEIGHT; i++) {
#pragma unroll
      for (int j = 0; j < WIDTH; j++) {
        const Reduction<R, REDUCTION>& whole = SUMS_IN_SPANS ? earlier_spans[i][j] : pairs[i][j];
        memory.reduced[left_row(i)][right_row(j)] = whole.value(metric.p);
      }
    }
    __syncthreads();
  }

 private:
  // A thread's rows come in packs that interleave with its neighbours', which avoids bank conflicts.
  static __device__ __forceinline__ int left_row(int i) {
    return (i / PACK * THREADS_DOWN + threadIdx.x / THREADS_ACROSS) * PACK + i % PACK;
  }
  static __device__ __forceinline__ int right_row(int j) {
    return (j / PACK * THREADS_ACROSS + threadIdx.x % THREADS_ACROSS) * PACK + j % PACK;
  }

  static __device__ __forceinline__ void start_copy(const R* left, const R* right, int first, int d,
                                                    TileMemory<R>& memory) {
    auto& stage = memory.stages[first / STEP % 2];
#pragma unroll
    for (int round = 0; round < STEP * TILE / (THREADS * PACK); round++) {
      const int at = (round * THREADS + threadIdx.x) * PACK;
      if (first + at / TILE < d) {
        cp_async16(&stage[0][at], left + i64(first) * TILE + at);
        cp_async16(&stage[1][at], right + i64(first) * TILE + at);
      }
    }
    cp_async_commit();
  }

  static __device__ __forceinline__ void reduce_columns(const R* left, const R* right, int first,
                                                        int n_columns, const DistanceKernel& metric,
                                                        Pairs& pairs) {
#pragma unroll COLUMNS_UNROLLED
    for (int column = 0; column < n_columns; column++, left += TILE, right += TILE) {
      const auto setting = column_setting<REDUCTION>(metric, first + column);
      Pack<R, PACK> x[HEIGHT / PACK], y[WIDTH / PACK];
#pragma unroll
      for (int i = 0; i < HEIGHT; i += PACK) x[i / PACK] = load_pack<PACK>(left + left_row(i));
#pragma unroll
      for (int j = 0; j < WIDTH; j += PACK) y[j / PACK] = load_pack<PACK>(right + right_row(j));
#pragma unroll
      for (int i = 0; i < HEIGHT; i++) {
#pragma unroll
        for (int j = 0; j < WIDTH; j++) {
          pairs[i][j].add(x[i / PACK][i % PACK], y[j / PACK][j % PACK], setting);
        }
      }
    }
  }

  static __device__ __forceinline__ void close_span(Pairs& pairs, Pairs& earlier_spans) {
#pragma unroll
    for (int i = 0; i < HEIGHT; i++) {
#pragma unroll
      for (int j = 0; j < WIDTH; j++) {
        earlier_spans[i][j].merge(pairs[i][j]);
        pairs[i][j] = {};
      }
    }
  }
};

// A given matrix has nothing to reduce. A warp reads along one of its rows.
template <> struct TileLoop<double, LOOKUP> {
  static constexpr int THREADS = TILE_THREADS<double>;

  static __device__ __forceinline__ void measure(const double* left, const double* right, int,
                                                 const DistanceKernel& metric, TileMemory<double>& memory) {
    __syncthreads();  // An earlier tile's results may still be being read.
#pragma unroll 4
    for (int pair = threadIdx.x; pair < TILE * TILE; pair += THREADS) {
      memory.reduced[pair / TILE][pair % TILE] = metric.table.between(left + pair / TILE,
                                                                      right + pair % TILE);
    }
    __syncthreads();
  }
};
