// A given dissimilarity matrix on the device: `MatrixView` in table.py.
//
// If the matrix is resident, a panel holds row numbers. If not, each row brings its own row of the matrix, as
// a record of doubles: its number, then its dissimilarity to every row. The panel then holds the bits of the
// records' addresses, with null for padding.

#include "common.cuh"

struct MatrixView {
  const float* narrow;  // One of the two holds a resident matrix. Otherwise both are null.
  const double* wide;
  i64 n_rows;
  bool condensed;

  // The dissimilarity of the rows at two places in panels.
  __device__ __forceinline__ double between(const double* left, const double* right) const {
    if (!narrow && !wide) {
      const double* record = *reinterpret_cast<const double* const*>(left);
      const double* other = *reinterpret_cast<const double* const*>(right);
      return record && other ? record[1 + i64(other[0])] : 0;
    }
    const i64 low = min(i64(*left), i64(*right)), high = max(i64(*left), i64(*right));
    if (low == high) return 0;
    const i64 position = low * n_rows - (condensed ? (low + 1) * (low + 2) / 2 : 0) + high;
    return narrow ? narrow[position] : wide[position];
  }
};
