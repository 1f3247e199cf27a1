// The tensor-core tile loop: lower bounds on |c|²/2 − x·c for gathered rows x and a range of centres c.
//
// A warp owns 64 rows x 64 centres, which is the smallest share at which ldmatrix keeps up with mma.
// A block is two warps down and WARPS_ACROSS across. Steps of DEPTH columns flow through a ring of
// STAGES buffers, and the ring runs on from one tile of centres into the next without draining. Rows
// narrow enough to fit the ring are loaded once and stay.

#include "fp16.cuh"
#include "ptx.cuh"

constexpr int TILE_ROWS = 128;
constexpr int WARP_SPAN = 64;                    // a warp's rows, and its centres
constexpr int ROW_FRAGMENTS = WARP_SPAN / 16;    // mma's m16
constexpr int CENTER_FRAGMENTS = WARP_SPAN / 8;  // mma's n8
constexpr int THREAD_ROWS = 2 * ROW_FRAGMENTS;
constexpr int THREAD_CENTERS = 2 * CENTER_FRAGMENTS;
constexpr int MMA_DEPTH = 16;

// One thread's share of a tile.
struct Scores {
  float fragments[ROW_FRAGMENTS][CENTER_FRAGMENTS][4];

  __device__ __forceinline__ float& at(int row, int center) {
    return fragments[row / 2][center / 2][row % 2 * 2 + center % 2];
  }
};

template <int WARPS_ACROSS, int DEPTH, int STAGES>
struct ScoreTiles {
  static constexpr int THREADS = 2 * WARPS_ACROSS * WARP;
  static constexpr int TILE_CENTERS = WARPS_ACROSS * WARP_SPAN;
  static constexpr int PIECES = DEPTH / PIECE;              // in one line of a stage
  static constexpr int LINES_PER_COPY = THREADS / PIECES;   // what the block copies at once
  static constexpr int ROW_COPIES = TILE_ROWS / LINES_PER_COPY;
  static constexpr int CENTER_COPIES = TILE_CENTERS / LINES_PER_COPY;

  Fp16Rows rows;        // The pitch is a multiple of DEPTH.
  Fp16Rows centers;     // negated, in whole tiles
  const int* listed;  // the block's rows
  int n_listed;       // at least 1; a short tile repeats its last row

  __device__ static int warp_down() { return warp_index() % 2; }
  __device__ static int warp_across() { return warp_index() / 2; }

  // Where `Scores::at(row, center)` lies in the tile.
  __device__ static int tile_row(int row) {
    return warp_down() * WARP_SPAN + row * 8 + lane_index() / 4;
  }
  __device__ static int tile_center(int center) {
    return warp_across() * WARP_SPAN + center / 2 * 8 + threadIdx.x % 4 * 2 + center % 2;
  }

  // Swizzled, so that the same piece of eight successive lines covers all the banks.
  __device__ static int offset(int line, int piece) {
    return line * DEPTH + (piece ^ (line * PIECES / 8 % PIECES)) * PIECE;
  }

  __device__ int row_at(int tile_row) const { return listed[min(tile_row, n_listed - 1)]; }

  __device__ __forceinline__ void start_scores(Scores& scores, const float (&reaches)[THREAD_ROWS],
                                               int tile) const {
    const NormBounds* const norm_bounds = centers.norm_bounds() + tile * TILE_CENTERS;
#pragma unroll
    for (int center = 0; center < THREAD_CENTERS; center += 2) {
      const Pack<NormBounds, 2> pair = load_pack<2>(norm_bounds + tile_center(center));
#pragma unroll
      for (int row = 0; row < THREAD_ROWS; row++) {
        scores.at(row, center) = fmaf(-reaches[row], pair[0].reach, pair[0].floor);
        scores.at(row, center + 1) = fmaf(-reaches[row], pair[1].reach, pair[1].floor);
      }
    }
  }

  // Adds one stage's products. `meanwhile` is called once, while the second fragments are on their way.
  template <typename Meanwhile>
  __device__ __forceinline__ static void multiply(Scores& scores, const __half* row_stage,
                                                  const __half* center_stage, Meanwhile meanwhile) {
    constexpr bool HAS_ASYNC_COPIES = ARCHITECTURE >= 80;
    if (!HAS_ASYNC_COPIES) meanwhile();  // Plain copies pass through the registers that fragments need.
    const int lane = lane_index();
    const int row_line = warp_down() * WARP_SPAN + lane % 16;
    const int center_line = warp_across() * WARP_SPAN + lane / 16 * 8 + lane % 8;
#pragma unroll
    for (int piece = 0; piece < PIECES; piece += MMA_DEPTH / PIECE) {
      const __half* row_piece = row_stage + offset(row_line, piece + lane / 16);
      const __half* center_piece = center_stage + offset(center_line, piece + lane / 8 % 2);
      u32 a[ROW_FRAGMENTS][4], b[CENTER_FRAGMENTS / 2][4];
#pragma unroll
      for (int i = 0; i < ROW_FRAGMENTS; i++) ldmatrix_x4(a[i], row_piece + i * 16 * DEPTH);
#pragma unroll
      for (int j = 0; j < CENTER_FRAGMENTS / 2; j++) ldmatrix_x4(b[j], center_piece + j * 16 * DEPTH);
      if (HAS_ASYNC_COPIES && piece == MMA_DEPTH / PIECE) meanwhile();
#pragma unroll
      for (int j = 0; j < CENTER_FRAGMENTS / 2; j++) {
#pragma unroll
        for (int i = 0; i < ROW_FRAGMENTS; i++) {
          mma_m16n8k16(scores.fragments[i][2 * j], a[i], b[j][0], b[j][1]);
          mma_m16n8k16(scores.fragments[i][2 * j + 1], a[i], b[j][2], b[j][3]);
        }
      }
    }
  }

  // Calls `visit(scores, tile)` for each tile of centres in [first_tile, end_tile). `shared` holds
  // STAGES x (TILE_ROWS + TILE_CENTERS) x DEPTH fp16 values, and is free again on return.
  template <typename Visit>
  __device__ __forceinline__ void for_each(__half* shared, int first_tile, int end_tile, Visit visit) const {
    __half* const row_ring = shared;
    __half* const center_ring = shared + STAGES * TILE_ROWS * DEPTH;
    const int n_steps = rows.pitch / DEPTH;
    const bool rows_stay = n_steps <= STAGES;
    const int line = threadIdx.x / PIECES, piece = threadIdx.x % PIECES;

    int copied_rows[ROW_COPIES];
#pragma unroll
    for (int i = 0; i < ROW_COPIES; i++) copied_rows[i] = row_at(line + i * LINES_PER_COPY);
    float reaches[THREAD_ROWS];
#pragma unroll
    for (int row = 0; row < THREAD_ROWS; row++) {
      reaches[row] = rows.norm_bounds()[row_at(tile_row(row))].reach;
    }

    // Past the end it repeats the last tile, which is never read. That spares the loop a branch.
    int fetch_tile = first_tile, fetch_step = 0;
    auto fetch_into = [&](int stage) {
      const int column = fetch_step * DEPTH + piece * PIECE;
      const int first_center = min(fetch_tile, end_tile - 1) * TILE_CENTERS + line;
      __half* const center_line = center_ring + stage * TILE_CENTERS * DEPTH + offset(line, piece);
#pragma unroll
      for (int i = 0; i < CENTER_COPIES; i++) {
        const int down = i * LINES_PER_COPY;
        cp_async16(center_line + down * DEPTH, centers.at(first_center + down, column));
      }
      __half* const row_line = row_ring + stage * TILE_ROWS * DEPTH + offset(line, piece);
      if (!rows_stay || fetch_tile == first_tile) {
#pragma unroll
        for (int i = 0; i < ROW_COPIES; i++) {
          cp_async16(row_line + i * LINES_PER_COPY * DEPTH, rows.at(copied_rows[i], column));
        }
      }
      cp_async_commit();
      const bool ends_tile = fetch_step == n_steps - 1;
      fetch_step = ends_tile ? 0 : fetch_step + 1;
      fetch_tile += ends_tile;
    };

#pragma unroll
    for (int stage = 0; stage < STAGES - 1; stage++) fetch_into(stage);
    int stage = 0, free_stage = STAGES - 1;
    for (int tile = first_tile; tile < end_tile; tile++) {
      Scores scores;
      start_scores(scores, reaches, tile);
#pragma unroll 1
      for (int step = 0; step < n_steps; step++) {
        cp_async_wait<STAGES - 2>();
        __syncthreads();  // this stage has landed, and every warp has left the previous one
        multiply(scores, row_ring + (rows_stay ? step : stage) * TILE_ROWS * DEPTH,
                 center_ring + stage * TILE_CENTERS * DEPTH, [&] { fetch_into(free_stage); });
        free_stage = stage;
        stage = stage == STAGES - 1 ? 0 : stage + 1;
      }
      visit(scores, tile);
    }
    cp_async_wait<0>();
    __syncthreads();
  }
};
