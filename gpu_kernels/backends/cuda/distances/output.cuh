// Where the distances between a run of left rows and a run of right rows are stored: `Output` in output.py.
// Rows and columns are counted from the start of each run.

#include "common.cuh"

// Walks down one column of the result without a multiplication.
template <typename V> struct Cursor {
  V* at;
  i64 stride;
  int shrinkage;  // Each row of a triangle is one shorter than the last.

  __device__ __forceinline__ void next_row() {
    at += stride;
    stride -= shrinkage;
  }
};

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

  // Where a pair is in `narrow` or `wide`, or would be if it were stored.
  template <typename V> __device__ __forceinline__ Cursor<V> locate(V* values, int row, int column) const {
    const i64 i = first_row + row, j = first_column + column;
    if (condensed) return {values + (i * (2 * width - i - 3) / 2 + j - 1 - origin), width - i - 2, 1};
    return {values + (i * width + j - origin), width, 0};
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
