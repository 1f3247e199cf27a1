// Row-major rows (n, d) of any dtype: `as_rows` in rows.py. Choosing the dtype at run time spares compiling
// a kernel three times.

#include "common.cuh"

struct RowView {
  const u8* bytes;
  int itemsize;
  int n;
  int d;

  // Calls `use` with a typed pointer to the start of `row`. Put whole loops inside, so that loads overlap.
  template <typename Use> __device__ __forceinline__ void with_row(int row, Use use) const {
    const i64 first = i64(row) * d;
    if (itemsize == sizeof(float)) {
      use(reinterpret_cast<const float*>(bytes) + first);
    } else if (itemsize == sizeof(double)) {
      use(reinterpret_cast<const double*>(bytes) + first);
    } else {
      use(reinterpret_cast<const __half*>(bytes) + first);
    }
  }
};
