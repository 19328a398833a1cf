"""Short vectors that live in registers, for use inside kernels.

Left to itself the compiler keeps a row's running sum in memory. These are LLVM's portable vectors, which it maps
to the processor's own. Offsets count elements from the start of a contiguous array and are not checked.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from vicinal.jit import inlined

_I32 = ir.IntType(32)
_CACHE_LINE = 512  # bits


class Vector(types.Type):
    def __init__(self, dtype: types.Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Of ``array[offset]``, the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


def _call(builder: Any, name: str, result: Any, args: list[Any], **flags: Any) -> Any:
    declared = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), args, **flags)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = context.get_value_type(vector).as_pointer()
        return builder.load(builder.bitcast(_address(context, builder, signature, args), pointer), align=4)

    return vector(array, types.intp, lanes), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), args[2].type.as_pointer())
        builder.store(args[2], address, align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic(prefer_literal=True)
def prefetch(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Start fetching what a later :func:`load` will want, which may straddle one more cache line."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _address(context, builder, signature, args)
        for step in sorted(
            {*range(0, lanes.literal_value, _CACHE_LINE // array.dtype.bitwidth), lanes.literal_value - 1}
        ):
            line = builder.bitcast(builder.gep(start, [_I32(step)]), cgutils.voidptr_t)
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), [line, _I32(0), _I32(3), _I32(1)])

    return types.void(array, types.intp, lanes), emit


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """The same value in every lane."""
    vector = Vector(value, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(builder, args[0], context.get_value_type(vector))

    return vector(value, lanes), emit


def _spread(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(None), value, _I32(0))
    return builder.shuffle_vector(first, kind(None), ir.VectorType(_I32, kind.count)(None))


def _lanewise(emit_lanes: Callable[..., Any], result: types.Type, *args: Any) -> Any:
    return result(*args), lambda context, builder, signature, values: emit_lanes(builder, *values)


def _arithmetic(instruction: str) -> Any:
    def operation(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b), a, a, b)

    return intrinsic(operation)


add, subtract, multiply, divide = map(_arithmetic, ("fadd", "fsub", "fmul", "fdiv"))


@intrinsic
def leaky_relu(_: Any, a: Any, slope: Any) -> Any:
    def rectify(builder: Any, a: Any, slope: Any) -> Any:
        return builder.select(
            builder.fcmp_ordered(">", a, a.type(None)), a, builder.fmul(a, _spread(builder, slope, a.type))
        )

    return _lanewise(rectify, a, a, slope)


@intrinsic
def exp_of_negative(_: Any, a: Any) -> Any:
    """e^a for a <= 0, as 2^n e^r with |r| <= ln(2) / 2 and e^r from its series. Results below 1e-37 become 0."""

    def exp(builder: Any, a: Any) -> Any:
        whole = ir.VectorType(_I32, a.type.count)

        def constant(value: float, kind: Any = a.type) -> Any:
            return kind([value] * kind.count)

        def fused(*abc: Any) -> Any:
            return _call(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, list(abc))

        vanishes = builder.fcmp_ordered("<", a, constant(-86.0))
        safe = builder.select(builder.fcmp_ordered(">=", a, constant(-86.0)), a, a.type(None))
        n = builder.fptosi(fused(safe, constant(1 / math.log(2)), constant(-0.5)), whole)
        r = fused(builder.sitofp(n, a.type), constant(-math.log(2)), a)
        series = constant(1 / math.factorial(6))
        for order in reversed(range(6)):
            series = fused(series, r, constant(1 / math.factorial(order)))
        power = builder.bitcast(builder.shl(builder.add(n, constant(127, whole)), constant(23, whole)), a.type)
        return builder.select(vanishes, a.type(None), builder.fmul(series, power))

    return _lanewise(exp, a, a)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    name = f"llvm.fmuladd.v{a.lanes}f{a.dtype.bitwidth}"
    return _lanewise(lambda builder, *abc: _call(builder, name, abc[0].type, list(abc)), a, a, b, c)


@intrinsic
def total(_: Any, a: Any) -> Any:
    """The sum of the lanes, in any order."""

    def add_lanes(builder: Any, a: Any) -> Any:
        name, scalar = f"llvm.vector.reduce.fadd.v{a.type.count}f32", a.type.element
        return _call(builder, name, scalar, [scalar(0), a], fastmath=("reassoc",))

    return _lanewise(add_lanes, a.dtype, a)


@intrinsic
def where_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Choose by ``a > b``, where NaN is the greatest value."""

    def choose(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        greater = builder.and_(builder.fcmp_unordered(">", a, b), builder.fcmp_ordered("==", b, b))
        return builder.select(greater, then, otherwise)

    return _lanewise(choose, then, a, b, then, otherwise)


@intrinsic
def positive_lanes(_: Any, a: Any) -> Any:
    """A bit for each of eight lanes, set where it is greater than 0."""

    def pack(builder: Any, a: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered(">", a, a.type(None)), ir.IntType(8))

    return _lanewise(pack, types.uint8, a)


@intrinsic
def keep_lanes(_: Any, bits: Any, a: Any) -> Any:
    """Zero those of eight lanes whose bit is clear."""

    def unpack(builder: Any, bits: Any, a: Any) -> Any:
        return builder.select(builder.bitcast(bits, ir.VectorType(ir.IntType(1), 8)), a, a.type(None))

    return _lanewise(unpack, a, bits, a)


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    return _lanewise(lambda builder, word: builder.ctpop(word), word, word)


def tiled(make_tile: Callable[[int], Callable[..., None]], widest: int = 64) -> Any:
    """Make ``cover(width, args)``, which covers a row's columns with calls of ``make_tile(lanes)(column, args)``.

    The last tile may overlap the one before, so a tile must overwrite its output and never add to it.
    """
    tiles = {lanes: inlined(make_tile(lanes)) for lanes in (64, 32, 16, 8, 4, 1) if lanes <= widest}
    tile64, tile32, tile16, tile8, tile4, tile1 = (tiles[min(lanes, widest)] for lanes in (64, 32, 16, 8, 4, 1))

    @inlined
    def cover(width: int, args: Any) -> None:
        done = 0
        while done < width:
            left = width - done
            if widest >= 64 and left > 32 and width >= 64:
                tile64(min(done, width - 64), args)
                done += 64
            elif widest >= 32 and left > 16 and width >= 32:
                tile32(min(done, width - 32), args)
                done += 32
            elif widest >= 16 and left > 8 and width >= 16:
                tile16(min(done, width - 16), args)
                done += 16
            elif width >= 8:
                tile8(min(done, width - 8), args)
                done += 8
            elif width >= 4:
                tile4(min(done, width - 4), args)
                done += 4
            else:
                tile1(done, args)
                done += 1

    return cover
