"""Validation of the rows, ids and times of a live call, before anything changes."""

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl

from driftline.arrays import FloatArray, ObjectArray
from driftline.data.columns import Table, get_named_columns, is_missing, to_column
from driftline.data.encoder import build_table_type_error
from driftline.errors import InputError
lazy from driftline.io.dates import parse_dates, to_epoch_seconds


def materialize_rows(rows: Any) -> tuple[Table, int]:
    """Return `rows` in a form that can be read again, and their count."""
    if type(rows) is list:
        return rows, len(rows)
    if (columns := get_named_columns(rows)) is not None:
        return columns, len(next(iter(columns.values()), ()))
    rows = list(rows) if isinstance(rows, Iterator) else rows
    try:
        return rows, rows.shape[0] if hasattr(rows, "shape") else len(rows)
    except TypeError, IndexError:
        raise build_table_type_error(rows) from None


def to_row_values(name: str, values: object, row_count: int | None = None, *, is_exact: bool = True) -> NDArray[Any]:
    """Return the argument `name` as an array.

    Args:
        name: The name of the argument, for errors.
        values: A sequence, or one value.
        row_count: The required length, if any.
        is_exact: Whether integers stay integers beside a missing value.
    """
    column = to_column([values] if values is None or np.isscalar(values) else values)
    array = np.array(column.to_list(), object) if is_exact and hasattr(column, "to_list") else np.asarray(column)
    if row_count is not None and len(array) != row_count:
        raise InputError(f"There are {row_count:,} rows but {len(array):,} {name}. Give one for each row.")
    return array


def _normalize_id(value: Any) -> str | int:
    if is_missing(value):
        raise InputError(f"An id is empty: {value!r}. Give every row its id.")
    if not isinstance(value, numbers.Real):
        return str(value)
    if not isinstance(value, numbers.Integral) and not (abs(float(value)) <= 2**53 and float(value).is_integer()):
        raise InputError(f"An id must be text or an exact integer; got {value!r}.")
    return int(value)  # type: ignore[call-overload]


def parse_ids(values: object, row_count: int | None = None) -> tuple[ObjectArray, list[str]]:
    """Return the ids `values`, of which there must be `row_count` if set, as text or integers; and their text keys."""
    is_ready = type(values) is list and row_count in (None, len(values))
    ids: Any = values if is_ready else to_row_values("ids", values, row_count).tolist()
    if not set(map(type, ids)) <= {str, int} or "" in ids:
        ids = list(map(_normalize_id, to_row_values("ids", ids)))
    return np.array(ids, object), list(map(str, ids))


def parse_times(values: object, row_count: int) -> FloatArray:
    """Return `row_count` `values`, each an epoch number, a datetime or text, as epoch seconds. No zone means UTC."""
    array = to_row_values("times", values, row_count, is_exact=False)
    if array.dtype.kind == "M":
        seconds = (array.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    elif array.dtype.kind in "fiu":
        seconds = to_epoch_seconds(pl.Series(array.astype(np.float64))).to_numpy()
    else:
        text = pl.Series(list(map(str, array)), dtype=pl.String)
        parsed = to_epoch_seconds(text.cast(pl.Float64, strict=False))
        if parsed.has_nulls():
            parsed = parsed.fill_null(parse_dates(text.set(parsed.is_not_null(), None), None))
        seconds = parsed.to_numpy()
    if not (is_valid := np.isfinite(seconds)).all():
        value = str(array[is_valid.argmin()])
        raise InputError(f"{value!r} is not a time. Give a datetime, epoch seconds, or text like 2024-01-31T09:30:00Z.")
    return seconds
