"""Conversion of the argument of `update` to what summaries take: numbers, value counts, or the items of a sample."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from driftline.arrays import BoolArray, FloatArray, IntArray
from driftline.data.columns import ColumnLike, Table, is_missing
from driftline.errors import InputError

type SeriesLike = ColumnLike | ArrayLike | None
type Items = NDArray[Any] | pl.DataFrame  # the values of a series, or the rows of an array or a frame
type ItemsLike = Table | ArrayLike | None


class ValueCounts(NamedTuple):
    """A batch's distinct `values` in ascending order, and their `counts`. Several synopses can share one."""

    values: NDArray[Any]  # floats, 64-bit integers, or strings as objects
    counts: IntArray


def to_floats(values: SeriesLike, name: str = "values") -> FloatArray:
    """Return `values`, the argument `name`, as a one-dimensional array with NaN for missing values."""
    try:
        series = np.asarray(values, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a number or a series of numbers: {error}.") from None
    if series.ndim > 1:
        raise InputError(f"{name} must have at most one dimension; got the shape {series.shape}.")
    return series.ravel()


def select_finite(values: SeriesLike) -> FloatArray:
    """Return the finite numbers in `values`."""
    series = to_floats(values)
    return series if (is_finite := np.isfinite(series)).all() else series[is_finite]


def find_run_starts(sorted_values: NDArray[Any]) -> IntArray:
    """Return the first index of each run of equal entries in `sorted_values`."""
    is_start = np.ones(len(sorted_values), np.bool_)
    np.not_equal(sorted_values[1:], sorted_values[:-1], out=is_start[1:])
    return np.flatnonzero(is_start)


def _count_runs(sorted_values: NDArray[Any]) -> ValueCounts:
    starts = find_run_starts(sorted_values)
    counts = np.append(starts[1:], len(sorted_values))[: len(starts)] - starts
    return ValueCounts(sorted_values[starts] + 0, counts)  # adding 0 converts -0.0 to 0.0


def count_numbers(values: SeriesLike | ValueCounts) -> ValueCounts:
    """Return the counts of the finite numbers in `values`, as floats."""
    return values if isinstance(values, ValueCounts) else _count_runs(np.sort(select_finite(values)))


def count_values(values: SeriesLike | ValueCounts) -> ValueCounts:
    """Return the counts of the numbers or strings in `values` that are not missing."""
    if isinstance(values, ValueCounts):
        return values
    series = to_series(values)
    if series.dtype.is_integer() or series.dtype == pl.Boolean:
        return _count_runs(np.sort(series.drop_nulls().to_numpy().astype(np.int64, copy=False)))
    if series.dtype.is_numeric():
        return count_numbers(series.cast(pl.Float64))
    counts = series.cast(pl.String).drop_nulls().alias("item").value_counts().sort("item")
    counts = counts.filter(counts["item"].str.strip_chars() != "")  # a blank string is missing too
    return ValueCounts(counts["item"].to_numpy(), counts["count"].to_numpy().astype(np.int64))


def to_series(values: SeriesLike) -> pl.Series:
    """Return `values`, one scalar or a sequence of them, as a Polars series."""
    if isinstance(values, pl.Series):
        return values
    if not isinstance(values, list | tuple):
        array = np.atleast_1d(np.asarray(values))
        values = array.tolist() if array.dtype == object else array
    try:
        series = pl.Series(values)
    except TypeError, OverflowError:  # NaN among strings, or integers among floats
        series = pl.Series([None if is_missing(value) else value for value in values], strict=False)
    if series.dtype.is_nested() or series.dtype == pl.Object:
        raise InputError(f"values must be a number, a string, or a series of either; got the dtype {series.dtype}.")
    return series


def select_present_items(values: Any) -> tuple[Items, BoolArray]:
    """Return the items of `values` that are not missing, and their mask. A row with missing cells is present."""
    if isinstance(values, Mapping):
        is_one_row = all(np.ndim(cell) == 0 for cell in values.values())
        values = pl.DataFrame([dict(values)] if is_one_row else dict(values))
    if hasattr(values, "columns"):
        frame = values if isinstance(values, pl.DataFrame) else pl.DataFrame(values)
        return frame, np.ones(len(frame), bool)
    values = list(values) if isinstance(values, Iterator) else values
    try:
        array = np.atleast_1d(values)
    except ValueError:
        raise InputError(f"The rows in values must have equal lengths; got {values!r:.100}.") from None
    if array.dtype.kind not in "fiub":
        array = np.array(values, object, ndmin=1)
    is_present = np.ones(len(array), bool)
    if array.ndim == 1 and array.dtype.kind == "f":
        is_present = ~np.isnan(array)
    elif array.ndim == 1 and array.dtype == object:
        is_present = ~np.frompyfunc(is_missing, 1, 1)(array).astype(bool)
    return array if is_present.all() else array[is_present], is_present


def _describe_items(items: Items) -> str:
    if isinstance(items, pl.DataFrame):
        return "frame rows"
    return f"array rows of shape {items.shape[1:]}" if items.ndim > 1 else "scalars"


def concatenate_items(old: Items, new: Items) -> Items:
    """Return `old` followed by `new`. An empty series, which is a sample's initial value, matches any item type."""
    for empty, other in ((old, new), (new, old)):
        if empty.shape == (0,) and (other.shape[1:] or len(other)):
            return other
    if isinstance(old, pl.DataFrame) and isinstance(new, pl.DataFrame):
        return pl.concat([old, new], how="diagonal_relaxed", rechunk=True)
    if type(old) is not type(new) or old.shape[1:] != new.shape[1:]:
        raise InputError(f"values must be {_describe_items(old)}, as the sample is; got {_describe_items(new)}.")
    return np.concatenate([old, new])


def compute_item_bytes(items: Items) -> int:
    """Return the size of `items`, including the objects that an array refers to."""
    if isinstance(items, pl.DataFrame):
        return int(items.estimated_size())
    return items.nbytes + (sum(map(sys.getsizeof, items.flat)) if items.dtype == object else 0)
