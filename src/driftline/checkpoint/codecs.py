"""Conversion between exported state and JSON, with arrays and estimators stored beside it."""

import datetime
import decimal
import functools
import math
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any

import msgspec
import numpy as np

from driftline.arrays import AnyArray, Vector
from driftline.checkpoint import estimator_codec
from driftline.errors import logger
from driftline.state import Count, StoredEstimator, UserValue, require_valid

type Json = Any  # builtin containers and scalars; between parsing and decoding, also arrays

# For each tag: the type, its encoder and its decoder. A datetime is also a date, so it comes first.
_TAGGED_TYPES: dict[str, tuple[type, Callable[..., Json], Callable[..., object]]] = {
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "seconds": (datetime.timedelta, datetime.timedelta.total_seconds, lambda value: datetime.timedelta(seconds=value)),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}
_JSON_SCALARS = {type(None), bool, int, float, str}


class _ArrayReference(msgspec.Struct):
    dtype: str
    shape: list[Count]
    at: Count  # the offset in `arrays.bin`


def encode_value(value: object) -> Json:
    """Return a user's `value` as JSON, with a tag for each type that JSON lacks."""
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) in _JSON_SCALARS:
        return value
    for tag, (value_type, encode, _) in _TAGGED_TYPES.items():
        if isinstance(value, value_type):
            return {tag: encode(value)}
    if isinstance(value, Mapping):
        return {"pairs": [[encode_value(key), encode_value(item)] for key, item in value.items()]}
    if isinstance(value, Collection) and not isinstance(value, str):
        items = list(value)
        items = items if set(map(type, items)) <= _JSON_SCALARS else list(map(encode_value, items))
        return {"tuple": items} if isinstance(value, tuple) else items
    logger.warning("A checkpoint cannot hold a %s, so %r is saved as text.", type(value).__name__, str(value))
    return str(value)


def decode_value(data: Json) -> Any:
    """Return the value that `encode_value` encoded as `data`."""
    if isinstance(data, list):
        return data if set(map(type, data)) <= _JSON_SCALARS else list(map(decode_value, data))
    if not isinstance(data, dict):
        return data
    ((tag, content),) = data.items()
    if tag == "pairs":
        return {decode_value(key): decode_value(item) for key, item in content}
    return tuple(decode_value(content)) if tag == "tuple" else _TAGGED_TYPES[tag][2](content)


class StateEncoder:
    """Converts state to JSON, and collects its `array_buffers` and `estimator_payloads`."""

    def __init__(self) -> None:
        self.array_buffers: list[Vector[np.uint8]] = []
        self.estimator_payloads: list[bytes] = []
        self._offset = 0

    def encode_state(self, state: object) -> Json:
        """Return `state` as JSON."""
        return msgspec.to_builtins(state, enc_hook=self._encode_field)

    def _encode_field(self, value: object) -> Json:
        match value:
            case np.ndarray():
                return self._encode_array(value)
            case np.generic():
                return value.item()
            case UserValue():
                return encode_value(value.value)
            case StoredEstimator():
                if (payload := estimator_codec.serialize_stored(value)) is None:
                    return {"estimator": None}
                self.estimator_payloads.append(payload)
                return {"estimator": len(self.estimator_payloads) - 1}
        raise NotImplementedError(f"A state field cannot hold a {type(value).__name__}.")

    def _encode_array(self, array: AnyArray) -> Json:
        if array.dtype == object:
            return {"objects": encode_value(array.ravel().tolist()), "shape": list(array.shape)}
        stored = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        self.array_buffers.append(stored.reshape(-1).view(np.uint8))
        self._offset += stored.nbytes
        return {"dtype": stored.dtype.str, "shape": list(stored.shape), "at": self._offset - stored.nbytes}


class StateDecoder:
    """Converts JSON to typed state.

    Args:
        array_bytes: The content of `arrays.bin`.
        estimator_payloads: The serialized estimators.
        trust: The names of further types that an estimator may hold. With None, no estimator is deserialized.
    """

    def __init__(self, array_bytes: bytes, estimator_payloads: list[bytes], trust: Collection[str] | None) -> None:
        self._array_bytes, self._estimator_payloads, self._trust = array_bytes, estimator_payloads, trust

    def resolve_array(self, data: dict[str, Json]) -> Json:
        """Return a copy of the array that the JSON object `data` refers to; any other object unchanged."""
        if len(data) != 3 or not isinstance(data.get("dtype"), str) or "at" not in data:
            return data
        reference = msgspec.convert(data, _ArrayReference)
        dtype = np.dtype(reference.dtype)
        require_valid(dtype.kind in "fiub", "array dtype")
        values = np.frombuffer(self._array_bytes, dtype, math.prod(reference.shape), reference.at)
        values = values.view(np.uint8) != 0 if dtype.kind == "b" else values.astype(dtype.newbyteorder("="))
        return values.reshape(reference.shape)

    def decode_state[S](self, data: Json, state_type: type[S]) -> S:
        """Return `data`, whose arrays are resolved, as a `state_type`. Raise `ValueError` if its types differ."""
        return msgspec.convert(data, state_type, dec_hook=self._decode_field, str_keys=True)

    def _decode_field(self, field_type: Any, data: Json) -> object:
        if field_type is StoredEstimator:
            index = msgspec.convert(data["estimator"], Count | None)
            payload = None if index is None else self._estimator_payloads[index]
            load = functools.partial(estimator_codec.deserialize_stored, payload, self._trust)
            return StoredEstimator(load, payload=payload)
        if typing.get_origin(field_type) is UserValue:
            return UserValue(decode_value(data))
        if isinstance(data, dict):
            data = np.fromiter(decode_value(data["objects"]), object).reshape(data["shape"])
        dimension_count, scalar_type = _get_array_constraints(field_type)
        has_type = isinstance(data, np.ndarray) and issubclass(data.dtype.type, scalar_type)
        require_valid(has_type and dimension_count in (None, data.ndim), "array dtype or dimension count")
        return data


@functools.cache
def _get_array_constraints(array_type: Any) -> tuple[int | None, type]:
    """Return the dimension count of the alias `array_type`, or None for any, and its scalar type."""
    shape, dtype = typing.get_args(array_type)
    dimensions = typing.get_args(getattr(shape, "__value__", shape))
    return None if ... in dimensions else len(dimensions), typing.get_args(dtype)[0]
