"""A vector of four floats for kernels, with the usual operators, lowered to SIMD instructions.

LLVM does not auto-vectorize loops over five or ten features. Explicit vectors also fix the order of summation on every
machine.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from driftline.arrays import IntArray

LANES = 4
INDEX_LIMIT = 2**14  # exclusive, for `embed_indices`

type Lanes = Any  # a vector in a kernel; the interpreter never sees one
type NumbaType = Any  # the argument of an intrinsic, at compile time
type Intrinsic = tuple[Signature, Callable[..., Value]]  # its signature and code generator

_INT32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
_BOOLEANS = ir.VectorType(ir.IntType(1), LANES)


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, value_type: _Vector) -> None:
        super().__init__(manager, value_type, _FLOATS if value_type == _lanes else _BOOLEANS)


_lanes, _mask = _Vector("lanes"), _Vector("mask")


def _emit_broadcast(builder: IRBuilder, value: Value) -> Value:
    vector = ir.VectorType(value.type, LANES)(ir.Undefined)
    for index in range(LANES):
        vector = builder.insert_element(vector, value, _INT32(index))
    return vector


def _build_lowering(emit_code: Callable[..., Value]) -> Callable[..., Value]:
    """Return a code generator that calls `emit_code` with the builder and the arguments, broadcasting scalars."""

    def lower_call(context: BaseContext, builder: IRBuilder, signature: Signature, values: list[Value]) -> Value:
        vectors = list(values)
        for index, value_type in enumerate(signature.args):
            if value_type not in (_lanes, _mask):
                vectors[index] = _emit_broadcast(builder, context.cast(builder, values[index], value_type, types.f8))
        return emit_code(builder, *vectors)

    return lower_call


def _define_operator(operation: object, operand: _Vector, result: _Vector, emit_code: Callable[..., Value]) -> None:
    type_callable(operation)(lambda context: lambda left, right: result if operand in (left, right) else None)
    for pair in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(operation, *pair)(_build_lowering(emit_code))


def _emit_comparison(symbol: str, builder: IRBuilder, left: Value, right: Value) -> Value:
    return builder.fcmp_ordered(symbol, left, right)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _define_operator(getattr(operator, _prefix + _name), _lanes, _lanes, getattr(IRBuilder, _instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_operator(getattr(operator, _name), _lanes, _mask, partial(_emit_comparison, _symbol))
_define_operator(operator.and_, _mask, _mask, IRBuilder.and_)
_define_operator(operator.or_, _mask, _mask, IRBuilder.or_)


def _emit_call(builder: IRBuilder, name: str, result: ir.Type, *values: Value) -> Value:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _emit_select(symbol: str, builder: IRBuilder, left: Value, right: Value) -> Value:
    return builder.select(builder.fcmp_ordered(symbol, left, right), left, right)


def _emit_reduction(combine: Callable[..., Value], builder: IRBuilder, vector: Value) -> Value:
    for order in ([2, 3, 0, 1], [1, 0, 3, 2]):
        swapped = builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, LANES)(order))
        vector = combine(builder, vector, swapped)
    return builder.extract_element(vector, _INT32(0))


@intrinsic
def splat(_: object, value: NumbaType) -> Intrinsic:
    """Return the scalar `value` in every lane."""
    return _lanes(value), _build_lowering(lambda builder, vector: vector)


@intrinsic
def where(_: object, mask: NumbaType, if_true: NumbaType, if_false: NumbaType) -> Intrinsic:
    """Return `if_true` in the lanes where `mask` is set, and `if_false` in the others."""
    return _lanes(mask, if_true, if_false), _build_lowering(IRBuilder.select)


@intrinsic
def minimum(_: object, left: NumbaType, right: NumbaType) -> Intrinsic:
    """Return the lane-wise minimum of `left` and `right`; `right` where either is NaN."""
    return _lanes(left, right), _build_lowering(partial(_emit_select, "<"))


@intrinsic
def maximum(_: object, left: NumbaType, right: NumbaType) -> Intrinsic:
    """Return the lane-wise maximum of `left` and `right`; `right` where either is NaN."""
    return _lanes(left, right), _build_lowering(partial(_emit_select, ">"))


@intrinsic
def absolute(_: object, value: NumbaType) -> Intrinsic:
    """Return the absolute value of each lane of `value`."""
    return _lanes(value), _build_lowering(lambda builder, x: _emit_call(builder, "llvm.fabs.v4f64", _FLOATS, x))


@intrinsic
def sqrt(_: object, value: NumbaType) -> Intrinsic:
    """Return the square root of each lane of `value`."""
    return _lanes(value), _build_lowering(lambda builder, x: _emit_call(builder, "llvm.sqrt.v4f64", _FLOATS, x))


@intrinsic
def reduce_sum(_: object, value: NumbaType) -> Intrinsic:
    """Return the sum of the lanes of `value`."""
    return types.f8(value), _build_lowering(partial(_emit_reduction, IRBuilder.fadd))


@intrinsic
def reduce_product(_: object, value: NumbaType) -> Intrinsic:
    """Return the product of the lanes of `value`."""
    return types.f8(value), _build_lowering(partial(_emit_reduction, IRBuilder.fmul))


@intrinsic
def create_one_hot(_: object, index: NumbaType, value: NumbaType) -> Intrinsic:
    """Return `value` in the lane `index`, and zero in the others."""

    def emit_code(context: BaseContext, builder: IRBuilder, signature: Signature, values: list[Value]) -> Value:
        masks = [[-(lane == hot_lane) for lane in range(LANES)] for hot_lane in range(LANES)]
        table = context.insert_unique_const(builder.module, "one_hot", ir.ArrayType(_INTEGERS, LANES)(masks))
        mask = builder.load(builder.gep(table, [_INT32(0), values[0]]))
        bits = builder.bitcast(_emit_broadcast(builder, values[1]), _INTEGERS)
        return builder.bitcast(builder.and_(bits, mask), _FLOATS)

    return _lanes(types.intp, types.f8), emit_code


@intrinsic
def reduce_min(_: object, value: NumbaType) -> Intrinsic:
    """Return the minimum of the lanes of `value`."""
    return types.f8(value), _build_lowering(partial(_emit_reduction, partial(_emit_select, "<")))


@intrinsic
def extract_lane(_: object, value: NumbaType, index: NumbaType) -> Intrinsic:
    """Return the lane `index` of `value`."""
    return types.f8(value, types.intp), lambda _, builder, __, values: builder.extract_element(*values)


@intrinsic
def split_exponent(_: object, value: NumbaType) -> Intrinsic:
    """Return (m, e) such that the positive `value` is m * 2**e, with m within a factor of sqrt(2) of one."""

    def emit_code(context: BaseContext, builder: IRBuilder, signature: Signature, values: list[Value]) -> Value:
        bits = builder.bitcast(values[0], _INTEGERS)
        shift, offset = _INTEGERS([52] * LANES), _INTEGERS([0x3FF0000000000000 - 0x3FE6A09E667F3BCD] * LANES)
        biased = builder.lshr(builder.add(bits, offset), shift)
        mantissa = builder.sub(builder.add(bits, _INTEGERS([1023 << 52] * LANES)), builder.shl(biased, shift))
        # With the exponent bits of 2**52, an integer n is the float 2**52 + n.
        exponent = builder.bitcast(builder.or_(biased, _INTEGERS([0x433 << 52] * LANES)), _FLOATS)
        parts = [builder.bitcast(mantissa, _FLOATS), builder.fsub(exponent, _FLOATS([2.0**52 + 1023] * LANES))]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_lanes, 2)(value), emit_code


@intrinsic
def embed_indices(_: object, value: NumbaType, first: NumbaType) -> Intrinsic:
    """Return the positive `value` with `first`, `first` + 1, ... in its lowest bits, for an argmin by `reduce_min`."""

    def emit_code(context: BaseContext, builder: IRBuilder, signature: Signature, values: list[Value]) -> Value:
        indices = builder.add(_emit_broadcast(builder, values[1]), _INTEGERS(list(range(LANES))))
        high_bits = builder.and_(builder.bitcast(values[0], _INTEGERS), _INTEGERS([-INDEX_LIMIT] * LANES))
        return builder.bitcast(builder.or_(high_bits, indices), _FLOATS)

    return _lanes(value, types.intp), emit_code


@intrinsic
def extract_index(_: object, value: NumbaType) -> Intrinsic:
    """Return the index that `embed_indices` stored in the scalar `value`."""

    def emit_code(context: BaseContext, builder: IRBuilder, signature: Signature, values: list[Value]) -> Value:
        return builder.and_(builder.bitcast(values[0], ir.IntType(64)), ir.IntType(64)(INDEX_LIMIT - 1))

    return types.intp(types.f8), emit_code


def emit_pointer(
    context: BaseContext, builder: IRBuilder, signature: Signature, array: Value, start: Value, word_count: int
) -> Value:
    """Emit with `builder` a pointer to `word_count` entries from `start` of `array`, the first argument of `signature`.

    Its bounds are checked if `context` enables that.
    """
    fields = context.make_array(signature.args[0])(context, builder, array)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(word_count - 1))):
            cgutils.do_boundscheck(context, builder, index, fields.nitems)
    return builder.gep(fields.data, [start])


@intrinsic
def load(_: object, array: NumbaType, start: NumbaType) -> Intrinsic:
    """Return the four entries of `array` from `start`."""

    def emit_code(context: BaseContext, builder: IRBuilder, signature: Signature, values: list[Value]) -> Value:
        pointer = emit_pointer(context, builder, signature, values[0], values[1], LANES)
        return builder.load(builder.bitcast(pointer, _FLOATS.as_pointer()), align=8)

    return _lanes(array, types.intp), emit_code


@intrinsic
def store(_: object, array: NumbaType, start: NumbaType, value: NumbaType) -> Intrinsic:
    """Write `value` to the four entries of `array` from `start`."""

    def emit_code(context: BaseContext, builder: IRBuilder, signature: Signature, values: list[Value]) -> Value:
        pointer = emit_pointer(context, builder, signature, values[0], values[1], LANES)
        builder.store(values[2], builder.bitcast(pointer, _FLOATS.as_pointer()), align=8)

    return types.none(array, types.intp, value), emit_code


@intrinsic
def load_strided(_: object, array: NumbaType, start: NumbaType, stride: NumbaType) -> Intrinsic:
    """Return four entries of `array` from `start`, `stride` apart."""

    def emit_code(context: BaseContext, builder: IRBuilder, signature: Signature, values: list[Value]) -> Value:
        vector, offset = _FLOATS(ir.Undefined), values[1]
        for index in range(LANES):
            value = builder.load(emit_pointer(context, builder, signature, values[0], offset, 1))
            vector, offset = builder.insert_element(vector, value, _INT32(index)), builder.add(offset, values[2])
        return vector

    return _lanes(array, types.intp, types.intp), emit_code


@intrinsic
def load_padded(_: object, array: NumbaType, start: NumbaType) -> Intrinsic:
    """Return the four entries of `array` from `start`, with NaN in the lanes past its end."""

    def emit_code(context: BaseContext, builder: IRBuilder, signature: Signature, values: list[Value]) -> Value:
        fields = context.make_array(array)(context, builder, values[0])
        left = _emit_broadcast(builder, builder.sub(fields.nitems, values[1]))
        inside = builder.icmp_signed("<", _INTEGERS(list(range(LANES))), left)
        pointer = builder.bitcast(builder.gep(fields.data, [values[1]]), _FLOATS.as_pointer())
        padding = _FLOATS([float("nan")] * LANES)
        return _emit_call(builder, "llvm.masked.load.v4f64.p0", _FLOATS, pointer, _INT32(8), inside, padding)

    return _lanes(array, types.intp), emit_code


def pad_to_lanes[T: (int, IntArray)](count: T) -> T:
    """Return `count` rounded up to a multiple of `LANES`."""
    return -(-count // LANES) * LANES
