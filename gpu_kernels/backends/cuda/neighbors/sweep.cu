// sweep: the tile loop, with each query offered every row of a part of the table.
//
// Contract  left is the panel of the search's queries, which under UNITE are in ascending order. right is the
//           panel of the table's rows from `first_row` on. See search.cuh for what becomes of a row.
// Tile      See tile_loop.cuh. One block per left tile takes the right tiles at `stride`, which shares no
//           factor with their number, until its queries are all done. A thread reads one query's distances.
// Numerics  The tile loop's. The rest compares them exactly, in double.
// Bound     The tile loop's arithmetic: over one triangle under UNITE, otherwise over both.

#include "../distances/tile_loop.cuh"
#include "search.cuh"

// The query waits in shared memory, since the tile loop leaves it no registers.
template <typename R, int REDUCTION>
__global__ void __launch_bounds__(TILE_THREADS<R>, TILE_BLOCKS<R, REDUCTION>)
sweep(const R* __restrict__ left, const R* __restrict__ right, int n_right, int first_row, int stride, int d,
      DistanceKernel metric, SearchState search) {
  __shared__ TileMemory<R> memory;
  __shared__ __align__(8) u8 query_bytes[TILE][sizeof(Query)];
  Query* waiting = reinterpret_cast<Query*>(query_bytes);
  const bool has_query = threadIdx.x < TILE;
  const int first_slot = blockIdx.x * TILE;
  if (has_query) waiting[threadIdx.x] = Query(search, first_slot + threadIdx.x, first_row == 0);
  const int n_tiles = ceil_div(n_right, TILE);
  if (search.goal == UNITE) {  // Each pair is needed only once: from the later row.
    const int last_query = search.queries[min(first_slot + TILE, search.n_queries) - 1];
    n_right = min(n_right, last_query - first_row);
  }

  for (int step = 0, index = 0; step < n_tiles; step++, index = (index + stride) % n_tiles) {
    const int tile = index * TILE;
    if (tile >= n_right) continue;
    // The barrier also keeps the next tile's stages from overwriting results that are still being read.
    if (!__syncthreads_or(has_query && waiting[threadIdx.x].bound != DONE)) break;
    TileLoop<R, REDUCTION>::measure(left + i64(first_slot) * d, right + i64(tile) * d, d, metric, memory);
    if (!has_query) continue;
    Query query = waiting[threadIdx.x];
    R reach = query.reach<R>(metric.root, metric.divisor);
#pragma unroll 1
    for (int column = 0; column < min(TILE, n_right - tile); column++) {
      const R reduced = memory.reduced[threadIdx.x][column];
      if (reduced > reach) continue;
      query.offer(search, first_row + tile + column, metric.finish(reduced));
      reach = query.reach<R>(metric.root, metric.divisor);
    }
    waiting[threadIdx.x] = query;
  }
}
