"""Explicit vectors for Numba, as LLVM's portable vector types.

A vector may span several registers: LLVM splits it, so one source serves AVX-512, AVX2 and NEON.
Arithmetic and comparison operators work on vectors, and a scalar operand is broadcast. An `index` is an
integer or a tuple, as in NumPy, but is not wrapped, and is checked only under NUMBA_BOUNDSCHECK=1. A
`width` is a constant number of lanes, or a vector that has that many.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vec: TypeAlias = Any  # A vector inside compiled code; Python never sees one.

_FEATURES = (numba.config.CPU_FEATURES or codegen.get_host_cpu_features()).split(",")
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
# Four vectors of this size take half the registers of AVX-512, AVX2 and NEON, which hides the latency of a
# multiply-add. It must not be less even without AVX: tiles are transposed eight float64 at a time.
WIDE_BYTES = 256 if "+avx512f" in _FEATURES else 64
HAS_PAIR_PRODUCTS = "+sse2" in _FEATURES  # Elsewhere `pair_products` takes several instructions.

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _primitive(define: Callable[..., Any]) -> Any:
    """An intrinsic. `define` maps argument types to a signature and a code generator."""
    return intrinsic(prefer_literal=True)(define)


def _lanes(width: Any) -> int:
    return int(width.lanes if isinstance(width, _Vector) else width.literal_value)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: _Vector) -> Any:
    """`value` itself if it is a vector, else the scalar in every lane."""
    if isinstance(kind, _Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, vector.lanes), None))


def _operands(context: Any, builder: Any, values: Any, kinds: Any) -> list[Any]:
    vector = _common_vector(*kinds)
    return [_as_vector(context, builder, *pair, vector) for pair in zip(values, kinds, strict=True)]


def _common_vector(*kinds: Any) -> Any:
    """The one vector type among `kinds`, or None (no match, to Numba) if there is not exactly one."""
    vectors = {kind for kind in kinds if isinstance(kind, _Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Where `array[index]` lies, given these as the first two arguments."""
    array_type, index_type = signature.args[:2]
    if isinstance(index_type, types.BaseTuple):
        pairs = list(zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True))
    else:
        pairs = [(values[1], index_type)]
    indices = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    assert len(indices) == array_type.ndim
    array = context.make_array(array_type)(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, array_type, array, indices)


def _checked_address(context: Any, builder: Any, signature: Any, values: Any, lanes: int) -> Any:
    """`_address`, from which this many cells will be touched."""
    address, array_type = _address(context, builder, signature, values), signature.args[0]
    if numba.config.BOUNDSCHECK and array_type.is_contig:
        array = context.make_array(array_type)(context, builder, values[0])
        n_bytes = builder.sub(builder.ptrtoint(address, _I64), builder.ptrtoint(array.data, _I64))
        first = builder.sdiv(n_bytes, array.itemsize)
        for cell in first, builder.add(first, _I64(lanes - 1)):
            cgutils.do_boundscheck(context, builder, cell, array.nitems)
    return address


def _call(builder: Any, name: str, vector: _Vector, result: Any, arguments: Any, flags: Any = ()) -> Any:
    """Call the LLVM intrinsic `name`, whose `{}` stands for the vector type's suffix."""
    letter = "f" if isinstance(vector.dtype, types.Float) else "i"
    name = name.format(f"v{vector.lanes}{letter}{vector.dtype.bitwidth}")
    declaration = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, declaration, f"llvm.{name}")
    return builder.call(function, arguments, fastmath=flags)


def _lane_range(context: Any, builder: Any, lanes: int, bounds: Any, kinds: Any) -> Any:
    """The mask of lanes from `bounds[0]` up to, but without, `bounds[1]`."""
    numbers = ir.Constant(ir.VectorType(_I32, lanes), list(range(lanes)))
    start, stop = (
        _as_vector(context, builder, bound, kind, _Vector(types.int32, lanes))
        for bound, kind in zip(bounds, kinds, strict=True)
    )
    return builder.and_(builder.icmp_signed(">=", numbers, start), builder.icmp_signed("<", numbers, stop))


# Memory


@_primitive
def load(_: Any, array: Any, index: Any, width: Any) -> Any:
    vector = _Vector(array.dtype, _lanes(width))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(vector)
        address = _checked_address(context, builder, signature, values, vector.lanes)
        return builder.load(builder.bitcast(address, kind.as_pointer()), align=1, typ=kind)

    return vector(array, index, width), generate


@_primitive
def load_first(_: Any, array: Any, index: Any, width: Any, count: Any) -> Any:
    """Read only the first `count` lanes; the others are 0."""
    vector = _Vector(array.dtype, _lanes(width))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(vector)
        pointer = builder.bitcast(_address(context, builder, signature, values), kind.as_pointer())
        mask = _lane_range(context, builder, vector.lanes, (_I32(0), values[3]), (types.int32, count))
        return _call(builder, "masked.load.{}.p0", vector, kind, [pointer, _I32(1), mask, kind(None)])

    return vector(array, index, width, count), generate


@_primitive
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    assert array.dtype == vector.dtype

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _checked_address(context, builder, signature, values, vector.lanes)
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=1)

    return types.void(array, index, vector), generate


@_primitive
def store_lanes(_: Any, array: Any, index: Any, vector: Any, start: Any, stop: Any) -> Any:
    """Write only lanes `start:stop`. `index` is the place of lane 0, and may lie outside the array."""
    assert array.dtype == vector.dtype

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, values), values[2].type.as_pointer())
        mask = _lane_range(context, builder, vector.lanes, values[3:], (start, stop))
        _call(builder, "masked.store.{}.p0", vector, ir.VoidType(), [values[2], pointer, _I32(1), mask])

    return types.void(array, index, vector, start, stop), generate


@_primitive
def item(_: Any, array: Any, index: Any) -> Any:
    """`array[index]` without Numba's test for a negative index, which is costly in an inner loop."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_checked_address(context, builder, signature, values, 1))

    return array.dtype(array, index), generate


@_primitive
def prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        for_reading, keep_cached, as_data = _I32(0), _I32(3), _I32(1)
        arguments = [pointer, for_reading, keep_cached, as_data]
        _call(builder, "prefetch.p0", _Vector(types.uint8, 1), ir.VoidType(), arguments)

    return types.void(array, index), generate


# Making and converting vectors


@_primitive
def full(_: Any, value: Any, width: Any, dtype: Any) -> Any:
    """`value` in every lane. `dtype` is a NumPy scalar type, or an array or vector of that type."""
    vector = _Vector(dtype.dtype, _lanes(width))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[0], value, vector)

    return vector(value, width, dtype), generate


@_primitive
def wide_zero(_: Any, array: Any) -> Any:
    """`WIDE_BYTES` of zeros in the array's dtype."""
    vector = _Vector(array.dtype, 8 * WIDE_BYTES // array.dtype.bitwidth)
    return vector(array), lambda context, *_: context.get_value_type(vector)(None)


@_primitive
def lane_numbers(_: Any, width: Any) -> Any:
    vector = _Vector(types.int32, _lanes(width))
    return vector(width), lambda context, *_: context.get_value_type(vector)(list(range(vector.lanes)))


@_primitive
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Change each lane's type, as a cast does. `dtype` is given as for `full`."""
    source, target = vector.dtype, dtype.dtype
    result = _Vector(target, vector.lanes)
    grows = target.bitwidth > source.bitwidth
    instruction = {
        (True, True): "fpext" if grows else "fptrunc",
        (True, False): "fptosi",
        (False, True): "sitofp",
        (False, False): "zext" if grows else "trunc",
    }[isinstance(source, types.Float), isinstance(target, types.Float)]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(values[0], context.get_value_type(result))

    return result(vector, dtype), generate


@_primitive
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of another type."""
    result = _Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(vector, dtype), generate


@_primitive
def interleave(_: Any, left: Any, right: Any) -> Any:
    """left₀, right₀, left₁, right₁, … as two vectors."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = left.lanes
        order = [lane + side for lane in range(lanes) for side in (0, lanes)]
        masks = [ir.VectorType(_I32, lanes)(half) for half in (order[:lanes], order[lanes:])]
        halves = [builder.shuffle_vector(*values, mask) for mask in masks]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(left, 2)(left, right), generate


# Lane by lane


def _define_operator(symbol: Any, on_floats: str, on_integers: str) -> None:
    is_comparison = not on_floats.isalpha()

    @type_callable(symbol)  # type: ignore[untyped-decorator]
    def result_type(_: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            vector = _common_vector(left, right)
            return _Vector(types.boolean, vector.lanes) if vector and is_comparison else vector

        return typer

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = _operands(context, builder, values, signature.args)
        is_float = isinstance(_common_vector(*signature.args).dtype, types.Float)
        if is_comparison:
            return (builder.fcmp_ordered if is_float else builder.icmp_signed)(on_floats, left, right)
        return getattr(builder, on_floats if is_float else on_integers)(left, right)

    for operands in [(_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)]:
        lower_builtin(symbol, *operands)(generate)


for _symbols, _on_floats, _on_integers in [
    ((operator.add, operator.iadd), "fadd", "add"),
    ((operator.sub, operator.isub), "fsub", "sub"),
    ((operator.mul, operator.imul), "fmul", "mul"),
    ((operator.truediv,), "fdiv", "sdiv"),
    ((operator.and_,), "unsupported", "and_"),
    ((operator.or_,), "unsupported", "or_"),
    ((operator.lshift,), "unsupported", "shl"),
    ((operator.rshift,), "unsupported", "ashr"),
    ((operator.lt,), "<", "<"),
    ((operator.le,), "<=", "<="),
    ((operator.eq,), "==", "=="),
    ((operator.ne,), "!=", "!="),
]:
    for _symbol in _symbols:
        _define_operator(_symbol, _on_floats, _on_integers)


@_primitive
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *_operands(context, builder, values[1:], signature.args[1:]))

    return _common_vector(chosen, other)(mask, chosen, other), generate


@_primitive
def fma(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """left × right + addend."""
    vector = _common_vector(left, right, addend)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, values, signature.args)
        return _call(builder, "fmuladd.{}", vector, operands[0].type, operands)

    return vector(left, right, addend), generate


@_primitive
def pair_products(_: Any, shorts: Any, word: Any) -> Any:
    """The dot product, as int32, of each pair of int16 lanes with the two int16 in a 32-bit `word`."""
    lanes = shorts.lanes // 2

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = _as_vector(context, builder, values[1], word, _Vector(word, lanes))
        sides = values[0], builder.bitcast(words, values[0].type)
        products = builder.mul(*(builder.sext(side, ir.VectorType(_I32, 2 * lanes)) for side in sides))
        halves = [ir.VectorType(_I32, lanes)(list(range(start, 2 * lanes, 2))) for start in (0, 1)]
        return builder.add(*(builder.shuffle_vector(products, products, half) for half in halves))

    return _Vector(types.int32, lanes)(shorts, word), generate


def _extreme(comparison: str) -> Any:
    def define(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = _operands(context, builder, values, signature.args)
            return builder.select(builder.fcmp_ordered(comparison, *operands), *operands)

        return _common_vector(left, right)(left, right), generate

    return _primitive(define)


def _unary(name: str) -> Any:
    def define(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _call(builder, name + ".{}", vector, values[0].type, values)

        return vector(vector), generate

    return _primitive(define)


minimum, maximum = _extreme("<"), _extreme(">")
absolute, sqrt = _unary("fabs"), _unary("sqrt")


# Across lanes


@_primitive
def least(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = values[0].type.element
        return _call(builder, "vector.reduce.fmin.{}", vector, element, values, ("nnan", "nsz"))

    return vector.dtype(vector), generate


@_primitive
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, by halves: the order is the same on every processor."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, lanes = values[0], vector.lanes
        while lanes := lanes // 2:
            halves = [ir.VectorType(_I32, lanes)(list(range(start, start + lanes))) for start in (0, lanes)]
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, half) for half in halves))
        return builder.extract_element(sums, _I32(0))

    return vector.dtype(vector), generate


@_primitive
def bits(_: Any, mask: Any) -> Any:
    """A mask of up to 64 lanes as an integer. Visit them by `first_lane(m)`, then `m &= m - 1`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), _I64)

    return types.int64(mask), generate


@_primitive
def first_lane(_: Any, mask_bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate
