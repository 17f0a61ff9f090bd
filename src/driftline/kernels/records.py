"""Named fields inside a flat array of 8-byte words."""

from typing import Any

import numpy as np
from llvmlite.ir import IRBuilder, Value
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from driftline.kernels.decorators import Kernel
from driftline.kernels.simd import Intrinsic, NumbaType, emit_pointer

type Record = Any  # a Numba record, which is a reference into the array


def build_record_dtype(**fields: type[float]) -> np.dtype:
    """Return the dtype of a record with one word for each of `fields`, which are `int` or `float`."""
    return np.dtype(list(fields.items()))


def build_record_accessor(fields: np.dtype) -> Kernel:
    """Return a kernel function `(array, start)` that views the words at `start` as a writable record of `fields`."""
    record_type = from_dtype(fields)

    @intrinsic
    def get_record(_: object, array: NumbaType, start: NumbaType) -> Intrinsic:
        def emit_code(context: BaseContext, builder: IRBuilder, signature: Signature, values: list[Value]) -> Value:
            pointer = emit_pointer(context, builder, signature, values[0], values[1], fields.itemsize // 8)
            return builder.bitcast(pointer, context.get_value_type(record_type))

        return record_type(array, types.intp), emit_code

    return get_record


@intrinsic
def view_array(_: object, address: NumbaType, shape: NumbaType, dtype: NumbaType) -> Intrinsic:
    """Return the C-ordered array of `shape` and `dtype` at `address`. `numba.carray` needs reference counting."""
    array_type = types.Array(dtype.dtype, len(shape), "C")

    def emit_code(context: BaseContext, builder: IRBuilder, signature: Signature, values: list[Value]) -> Value:
        array, item_type = context.make_array(array_type)(context, builder), context.get_data_type(array_type.dtype)
        lengths, strides = cgutils.unpack_tuple(builder, values[1]), [cgutils.intp_t(context.get_abi_sizeof(item_type))]
        for length in reversed(lengths[1:]):
            strides.insert(0, builder.mul(strides[0], length))
        data = builder.inttoptr(values[0], item_type.as_pointer())
        context.populate_array(array, data=data, shape=lengths, strides=strides, itemsize=strides[-1], meminfo=None)
        return array._getvalue()

    return array_type(types.int64, types.UniTuple(types.intp, len(shape)), dtype), emit_code
