"""A numba type for 24 float64 values held in vector registers, which numba's own vectoriser will not do across rows.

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

_PARTS, _WIDTH = 3, 8
LANES = _PARTS * _WIDTH  # with the item itself, the usual neighbourhood of 25
_VECTOR = ir.VectorType(ir.DoubleType(), _WIDTH)
_INDEX = ir.IntType(32)


def _instruction(definition: Callable[..., Any]) -> Any:
    """numba's `intrinsic`, without the hints that ask callers for a typing context."""
    return intrinsic(definition)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.ArrayType(_VECTOR, _PARTS))


def _parts(builder: Any, value: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, value, _PARTS)


def _pointers(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> list[Any]:
    data = context.make_array(kind)(context, builder, array).data
    first = builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())
    return [builder.gep(first, [_INDEX(part)]) for part in range(_PARTS)]


def _llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, *vectors: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{_WIDTH}f64"), vectors)

    return call


def _lanewise(operation: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        columns = zip(*(_parts(builder, value) for value in values), strict=True)
        return cgutils.pack_array(builder, [operation(builder, *column) for column in columns])

    return generate


def _unary(operation: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, a: (_lanes(_lanes), _lanewise(operation)))


def _binary(operation: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, a, b: (_lanes(_lanes, _lanes), _lanewise(operation)))


def _define(symbol: Callable[..., Any], operation: Callable[..., Any]) -> None:
    compiled = _binary(operation)
    overload(symbol)(lambda a, b: (lambda a, b: compiled(a, b)) if a == b == _lanes else None)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
absolute, root = _unary(_llvm("fabs")), _unary(_llvm("sqrt"))
multiply_add: Any = intrinsic(lambda typing, a, b, c: (_lanes(_lanes, _lanes, _lanes), _lanewise(_llvm("fmuladd"))))
# where_at_least(a, b, c) is c where a >= b, and 0 elsewhere.
where_at_least: Any = intrinsic(
    lambda typing, a, b, c: (
        _lanes(_lanes, _lanes, _lanes),
        _lanewise(lambda builder, a, b, c: builder.select(builder.fcmp_ordered(">=", a, b), c, _VECTOR(None))),
    )
)


@_instruction
def spread(typing: Any, value: Any) -> Any:
    """One number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], _INDEX(0))
        vector = builder.shuffle_vector(first, first, ir.VectorType(_INDEX, _WIDTH)(None))
        return cgutils.pack_array(builder, [vector] * _PARTS)

    return _lanes(types.float64), generate


@_instruction
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Lanes from a flat offset into a C-contiguous float64 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _pointers(context, builder, array, *values)
        return cgutils.pack_array(builder, [builder.load(pointer, align=8) for pointer in pointers])

    return (_lanes(array, types.intp), generate) if array.dtype == types.float64 and array.layout == "C" else None


@_instruction
def store(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """The inverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for part, pointer in zip(
            _parts(builder, values[2]), _pointers(context, builder, array, *values[:2]), strict=True
        ):
            builder.store(part, pointer, align=8)

    return types.void(array, types.intp, _lanes), generate


@_instruction
def total(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes, in a fixed order."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, second, third = _parts(builder, values[0])
        vector = builder.fadd(builder.fadd(first, second), third)
        for gap in (4, 2, 1):
            swapped = ir.VectorType(_INDEX, _WIDTH)([lane ^ gap for lane in range(_WIDTH)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, swapped))
        return builder.extract_element(vector, _INDEX(0))

    return types.float64(_lanes), generate


@_instruction
def at_most(typing: Any, lanes: Any, bounds: Any) -> Any:
    """A bit for each lane that is no greater than its bound."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(64)
        bits = word(0)
        for part, pair in enumerate(zip(*(_parts(builder, value) for value in values), strict=True)):
            passed = builder.zext(builder.bitcast(builder.fcmp_ordered("<=", *pair), ir.IntType(_WIDTH)), word)
            bits = builder.or_(bits, builder.shl(passed, word(part * _WIDTH)))
        return bits

    return types.int64(_lanes, _lanes), generate


lowest_bit: Any = numbers.trailing_zeros
leading_zeros: Any = numbers.leading_zeros
