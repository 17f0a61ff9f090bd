"""The fast path for one dict: a kernel reads it into a one-row batch through the CPython API."""

import math
import sys

import numpy as np
from numba import types

from driftline.data.columns import Row, to_number
from driftline.data.row_batch import MISSING, RowBatch
from driftline.data.schema import Schema
from driftline.errors import InputError
from driftline.kernels import inlined, row_kernel
from driftline.kernels.records import view_array

# An object is passed as its `id`. These calls borrow references, so a kernel that makes them must hold the GIL.
_OBJECT = types.intp
_get_size = types.ExternalFunction("PyDict_Size", types.intp(_OBJECT))
_get_item = types.ExternalFunction("PyDict_GetItemWithError", _OBJECT(_OBJECT, _OBJECT))
_to_float = types.ExternalFunction("PyFloat_AsDouble", types.float64(_OBJECT))
_to_integer = types.ExternalFunction("PyLong_AsSsize_t", types.intp(_OBJECT))
_get_error = types.ExternalFunction("PyErr_Occurred", _OBJECT())
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())

# The header of a descriptor. The numeric columns' names follow it, then each nominal column's name and dict of codes.
_NUMERIC_COUNT, _NOMINAL_COUNT, _NUMBERS_ADDRESS, _CODES_ADDRESS, _NONE_ADDRESS, _HEADER_LENGTH = range(6)


@inlined
def _read_values(descriptor_address: int, row: int) -> bool:
    header = view_array(descriptor_address, (_HEADER_LENGTH,), np.int64)
    numeric_count, nominal_count, none = header[_NUMERIC_COUNT], header[_NOMINAL_COUNT], header[_NONE_ADDRESS]
    descriptor = view_array(descriptor_address, (_HEADER_LENGTH + numeric_count + 2 * nominal_count,), np.int64)
    numbers = view_array(header[_NUMBERS_ADDRESS], (numeric_count,), np.float64)
    codes = view_array(header[_CODES_ADDRESS], (nominal_count,), np.int32)
    unread_count = _get_size(row)
    if unread_count < 0:
        return False
    for column in range(numeric_count):
        value = _get_item(row, descriptor[_HEADER_LENGTH + column])
        numbers[column] = _to_float(value) if value and value != none else math.nan
        unread_count -= value != 0
        if (numbers[column] == -1 or not value) and _get_error():
            return False
    for column in range(nominal_count):
        offset = _HEADER_LENGTH + numeric_count + 2 * column
        value, codes[column] = _get_item(row, descriptor[offset]), MISSING
        unread_count -= value != 0
        if value and value != none:
            code = _get_item(descriptor[offset + 1], value)
            if not code:
                return False
            codes[column] = _to_integer(code)
        elif _get_error():
            return False
    return unread_count == 0


@inlined
def read_dict(descriptor_address: int, row: int) -> bool:
    """Encode the object with the id `row` by the `DictEncoder` descriptor at `descriptor_address`.

    Return False unless it is a dict of known columns whose values are numbers, known categories or None.
    """
    if descriptor_address and _read_values(descriptor_address, row):
        return True
    _clear_error()
    return False


_read_dict = row_kernel(read_dict.py_func)


class DictEncoder:
    """Encodes dicts whose columns `schema` already has into `batch`. It is stale once the schema gains a column."""

    def __init__(self, schema: Schema) -> None:
        self.column_count, self.batch = len(schema.column_kinds), RowBatch.create_empty(1, *schema.shape)
        self._schema = schema
        nominal_entries = (entry for name, each in schema.categories.items() for entry in (name, each.codes))
        self._referenced_objects = [*schema.numeric_names, *nominal_entries]
        header = *schema.shape, self.batch.numbers.ctypes.data, self.batch.codes.ctypes.data, id(None)
        self._descriptor = np.array([*header, *map(id, self._referenced_objects)], np.int64)
        # Without a GIL, as in a free-threaded build, another thread could free a borrowed value.
        can_use_kernel = sys._is_gil_enabled() and not schema.is_reduced
        self.descriptor_address = self._descriptor.ctypes.data if can_use_kernel else 0

    def encode_row(self, row: Row, grow: bool) -> bool:
        """Fill `batch` from `row`, adding new categories if `grow`. Return False if the row needs an `Encoder`."""
        if _read_dict(self.descriptor_address, id(row)):
            return True
        if not hasattr(row, "items"):
            raise InputError(f"One row must be a dict from column names to values; got a {type(row).__name__}.")
        schema, row = self._schema, {str(name): value for name, value in row.items()}
        if schema.is_reduced or not row.keys() <= schema.column_kinds.keys():
            return False
        row_number, categories = schema.row_count if grow else None, schema.categories.items()
        self.batch.numbers[0] = [to_number(name, row.get(name)) for name in schema.numeric_names]
        self.batch.codes[0] = [vocabulary.encode_value(row.get(name), row_number) for name, vocabulary in categories]
        return True
