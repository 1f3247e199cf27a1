// to_fp16: the copy of the rows, or of the centres, that the tensor cores read.
//
// Contract  Writes `n_out` >= n vectors; those past n can never be the nearest. Values are multiplied by
//           `sign`. The pitch is even.
// Tile      A warp per vector, two columns per lane.
// Numerics  The frame, the length and the rounding error are computed in float64. See fp16.cuh.
// Bound     One read and one write of the vectors.

#include "fp16.cuh"

constexpr int THREADS = 256;

__global__ void __launch_bounds__(THREADS)
to_fp16(RowView vectors, Frame frame, double sign, int n_out, Fp16Rows out) {
  const int vector = blockIdx.x * (THREADS / WARP) + warp_index();
  if (vector >= n_out) return;
  __half* const converted = out.at(vector, 0);

  double squares = 0, lost_squares = 0;
  vectors.with_row(min(vector, vectors.n - 1), [&](auto values) {
    for (int first = 2 * lane_index(); first < out.pitch; first += 2 * WARP) {
      Pack<__half, 2> pair;
#pragma unroll
      for (int i = 0; i < 2; i++) {
        const int column = first + i;
        const double value = column < vectors.d ? sign * frame.place(widen(values[column]), column) : 0;
        pair[i] = __float2half(float(value));
        const double lost = value - widen(pair[i]);
        squares = fma(value, value, squares);
        lost_squares = fma(lost, lost, lost_squares);
      }
      store_pack(converted + first, pair);
    }
  });
  squares = warp_reduce(squares, Sum());
  lost_squares = warp_reduce(lost_squares, Sum());

  constexpr float LEAST_REACH = 0x1p-50f;  // Two reaches never underflow.
  const double reach_squared = (BALANCE + out.rounding) * squares + (1 / BALANCE + 2) * lost_squares;
  NormBounds norm = {float((1.0 - out.rounding) * squares / 2),
                   fmaf(sqrtf(float(reach_squared)), ROUND_UP, LEAST_REACH)};
  if (vector >= vectors.n || !(squares < FAR_LENGTH * FAR_LENGTH)) {
    for (int first = 2 * lane_index(); first < out.pitch; first += 2 * WARP) {
      store_pack(converted + first, Pack<__half, 2>{});
    }
    norm = {vector < vectors.n ? FAR_FLOOR : NO_SCORE, 0};
  }
  if (lane_index() == 0) out.norm_bounds()[vector] = norm;
}
