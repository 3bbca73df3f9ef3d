"""A numba type for 24 float64 or 48 float32 values in vector registers, which numba will not do across rows itself.

LLVM lowers it to whatever the CPU has. Each lane is computed on its own, so results do not depend on the lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic, models, overload, register_model

_PARTS, _PART_BITS = 3, 512
LANES = _PARTS * _PART_BITS // 64  # of float64: with the item itself, the usual neighbourhood of 25
_INDEX = ir.IntType(32)


def _instruction(definition: Callable[..., Any]) -> Any:
    """numba's `intrinsic`, without the hints that ask callers for a typing context."""
    return intrinsic(definition)


class _LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"Lanes({dtype})")
        self.dtype, self.width = dtype, _PART_BITS // dtype.bitwidth

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.DoubleType() if self.dtype == types.float64 else ir.FloatType(), self.width)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.ArrayType(kind.vector, _PARTS))


def _parts(builder: Any, value: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, value, _PARTS)


def _pointers(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> list[Any]:
    data = context.make_array(kind)(context, builder, array).data
    first = builder.bitcast(builder.gep(data, [offset]), _LanesType(kind.dtype).vector.as_pointer())
    return [builder.gep(first, [_INDEX(part)]) for part in range(_PARTS)]


def _llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, *vectors: Any) -> Any:
        vector = vectors[0].type
        kind, suffix = ir.FunctionType(vector, [vector] * len(vectors)), f"v{vector.count}f{_PART_BITS // vector.count}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}"), vectors)

    return call


def _lanewise(operation: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        columns = zip(*(_parts(builder, value) for value in values), strict=True)
        return cgutils.pack_array(builder, [operation(builder, *column) for column in columns])

    return generate


def _unary(operation: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, a: (a(a), _lanewise(operation)))


def _binary(operation: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, a, b: (a(a, a), _lanewise(operation)))


def _define(symbol: Callable[..., Any], operation: Callable[..., Any]) -> None:
    compiled = _binary(operation)
    overload(symbol)(lambda a, b: (lambda a, b: compiled(a, b)) if isinstance(a, _LanesType) and a == b else None)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
absolute, root = _unary(_llvm("fabs")), _unary(_llvm("sqrt"))
multiply_add: Any = intrinsic(lambda typing, a, b, c: (a(a, a, a), _lanewise(_llvm("fmuladd"))))
# where_at_least(a, b, c) is c where a >= b, and 0 elsewhere.
where_at_least: Any = intrinsic(
    lambda typing, a, b, c: (
        a(a, a, a),
        _lanewise(lambda builder, a, b, c: builder.select(builder.fcmp_ordered(">=", a, b), c, c.type(None))),
    )
)


@_instruction
def lane_count(typing: Any, like: Any) -> Any:
    """How many lanes an array's type of float gives, as a constant."""
    count = _PARTS * _LanesType(like.dtype).width
    return types.intp(like), lambda context, *_: context.get_constant(types.intp, count)


@_instruction
def spread(typing: Any, value: Any, like: Any) -> Any:
    """One number in every lane, of the float type of an array or of other lanes."""
    lanes = _LanesType(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(lanes.vector(None), values[0], _INDEX(0))
        vector = builder.shuffle_vector(first, first, ir.VectorType(_INDEX, lanes.width)(None))
        return cgutils.pack_array(builder, [vector] * _PARTS)

    return lanes(like.dtype, like), generate


@_instruction
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Lanes from a flat offset into a C-contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _pointers(context, builder, array, *values)
        return cgutils.pack_array(builder, [builder.load(pointer, align=4) for pointer in pointers])

    return (_LanesType(array.dtype)(array, types.intp), generate) if array.layout == "C" else None


@_instruction
def store(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """The inverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for part, pointer in zip(
            _parts(builder, values[2]), _pointers(context, builder, array, *values[:2]), strict=True
        ):
            builder.store(part, pointer, align=4)

    return (types.void(array, types.intp, lanes), generate) if array.dtype == lanes.dtype else None


@_instruction
def total(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes, in a fixed order."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, second, third = _parts(builder, values[0])
        vector = builder.fadd(builder.fadd(first, second), third)
        for gap in (lanes.width >> shift for shift in range(1, lanes.width.bit_length())):
            swapped = ir.VectorType(_INDEX, lanes.width)([lane ^ gap for lane in range(lanes.width)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, swapped))
        return builder.extract_element(vector, _INDEX(0))

    return lanes.dtype(lanes), generate


@_instruction
def at_most(typing: Any, lanes: Any, bounds: Any) -> Any:
    """A bit for each lane that is no greater than its bound."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(64)
        bits = word(0)
        for part, pair in enumerate(zip(*(_parts(builder, value) for value in values), strict=True)):
            passed = builder.zext(builder.bitcast(builder.fcmp_ordered("<=", *pair), ir.IntType(lanes.width)), word)
            bits = builder.or_(bits, builder.shl(passed, word(part * lanes.width)))
        return bits

    return types.int64(lanes, lanes), generate


@_instruction
def prefetch_row(typing: Any, array: Any, row: Any) -> Any:
    """Have the CPU fetch a row of a C-contiguous table, which it cannot foresee when lists point to it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table, byte = context.make_array(array)(context, builder, values[0]), ir.IntType(8).as_pointer()
        size = builder.extract_value(table.strides, 0)
        first = builder.gep(builder.bitcast(table.data, byte), [builder.mul(size, values[1])])
        kind = ir.FunctionType(ir.VoidType(), [byte, _INDEX, _INDEX, _INDEX])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(64)) as (offset, _):
            builder.call(fetch, [builder.gep(first, [offset]), _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(array, types.intp), generate


@_instruction
def set_bits(typing: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, values: builder.ctpop(values[0])


lowest_bit: Any = numbers.trailing_zeros
leading_zeros: Any = numbers.leading_zeros
