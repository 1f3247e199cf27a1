"""Reads a given dissimilarity matrix in place, a vector of pairs at a time."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from gpu_kernels.backends.cpu.jit import inlined
from gpu_kernels.backends.cpu.simd import Vec, convert, maximum, minimum
from gpu_kernels.common import Array
from gpu_kernels.compile_cache import read_only
from gpu_kernels.metrics import Dissimilarities


class MatrixView(NamedTuple):
    """At most one of the two views has values, so that one compiled kernel serves both dtypes."""

    singles: Array
    doubles: Array
    n_rows: int
    condensed: bool


def view_table(table: Dissimilarities | None) -> MatrixView:
    if table is None:
        return _NO_TABLE
    singles, doubles = (
        read_only(table.values if table.values.dtype == dtype else np.empty(0, dtype))
        for dtype in (np.float32, np.float64)
    )
    return MatrixView(singles, doubles, table.n_rows, table.condensed)


_NO_TABLE: MatrixView = view_table(Dissimilarities(np.empty(0), 0, False))


@inlined
def look_up(table: MatrixView, row: float, others: Vec) -> Vec:
    """From one row number to a vector of them, in that vector's dtype."""
    low, high = minimum(others, row), maximum(others, row)
    first = convert(low, np.int64)
    positions = first * table.n_rows + convert(high, np.int64)
    if table.condensed:
        positions -= ((first + 1) * (first + 2)) >> 1
    if len(table.singles):
        return convert(_gather(table.singles, positions, low < high), others)
    return convert(_gather(table.doubles, positions, low < high), others)


@intrinsic  # type: ignore[untyped-decorator]
def _gather(_: Any, array: Any, positions: Any, mask: Any) -> Any:
    """`array[positions]` of a float array in the lanes of `mask`. The others read nothing, and are 0."""
    lanes, bits = positions.lanes, array.dtype.bitwidth
    vector = type(positions)(array.dtype, lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, integers = context.get_value_type(vector), values[1].type
        data = context.make_array(array)(context, builder, values[0]).data
        first_lane = ir.IntType(32)(0)
        start = builder.insert_element(integers(None), builder.ptrtoint(data, integers.element), first_lane)
        starts = builder.shuffle_vector(start, start, ir.VectorType(first_lane.type, lanes)(None))
        addresses = builder.add(starts, builder.mul(values[1], integers([bits // 8] * lanes)))
        pointers = builder.inttoptr(addresses, ir.VectorType(data.type, lanes))
        arguments = [pointers, ir.IntType(32)(1), values[2], kind(None)]
        declaration = ir.FunctionType(kind, [argument.type for argument in arguments])
        name = f"llvm.masked.gather.v{lanes}f{bits}.v{lanes}p0"
        return builder.call(cgutils.get_or_insert_function(builder.module, declaration, name), arguments)

    return vector(array, positions, mask), generate
