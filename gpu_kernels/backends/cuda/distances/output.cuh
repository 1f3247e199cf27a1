// Where the distances between a run of left rows and a run of right rows are stored: `Output` in output.py.
// Rows and columns are counted from the start of each run.

#include "common.cuh"

struct Output {
  float* narrow;  // Exactly one of the two is not null.
  double* wide;
  i64 origin;     // The position, in the whole result, of the first value of `narrow` or `wide`.
  i64 width;      // The number of rows in the whole right table.
  i64 first_row;
  i64 first_column;
  int n_rows;
  int n_columns;
  bool condensed;

  // Where column 0 of `row` is, or would be if it were stored.
  __device__ __forceinline__ i64 row_offset(int row) const {
    const i64 i = first_row + row;
    return (condensed ? i * (2 * width - i - 3) / 2 - 1 : i * width) + first_column - origin;
  }

  // row_offset(row + 1) - row_offset(row), without a multiplication.
  __device__ __forceinline__ i64 row_stride(int row) const {
    return condensed ? width - (first_row + row) - 2 : width;
  }

  // The rows stored in `column` are the first so many, which may be fewer than none.
  __device__ __forceinline__ int n_stored_rows(int column) const {
    if (column >= n_columns) return 0;
    return condensed ? int(min(first_column + column - first_row, i64(n_rows))) : n_rows;
  }

  // Whether the square tile at (row, column) lies wholly on or below the diagonal.
  __device__ __forceinline__ bool skips_tile(int row, int column, int size) const {
    return condensed && first_column + column + size - 1 <= first_row + row;
  }
};
