"""One view of the containers that users pass: Polars, pandas, Arrow, NumPy and lists.

Narwhals identifies a container. The conversions call each library directly, as wrapping a small frame would cost more
than encoding it.
"""

import datetime
import math
import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from operator import itemgetter
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd
lazy import polars as pl
lazy import pyarrow as pa
lazy from narwhals import dependencies as frames

from driftline.arrays import AnyArray, CodeArray, IntArray
from driftline.errors import InputError, format_option
from driftline.kernels import kernel

type Row = Mapping[Any, Any]
type Table = pl.DataFrame | pd.DataFrame | pa.Table | AnyArray | Mapping[Any, Any] | Iterable[Row | Sequence[Any]]
type Column = pl.Series | pd.Series | NDArray[Any]
type ColumnLike = Column | pa.Array | Sequence[Any]
type Label = Hashable
type ColumnKind = Literal["numeric", "nominal", "ignored"]

NUMERIC, NOMINAL, IGNORED = get_args(ColumnKind.__value__)
_SMALL_FRAME_VALUE_COUNT, _SHORT_COLUMN_LENGTH = 2_000_000, 1500
_MISSING_NUMBER_MARKERS = {"", "?", "na", "n/a", "nan", "null", "none"}


def _is_arrow(container: object) -> bool:
    """Return whether `container` is from PyArrow. Narwhals does not identify record batches or plain arrays."""
    return type(container).__module__.startswith("pyarrow")


def is_missing(value: object) -> bool:
    """Return whether `value` is None, NaN, blank text, or pandas' NA or NaT."""
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def infer_kind(name: str, value: object) -> ColumnKind:
    """Return the kind of the column `name`, whose first value is `value`."""
    if isinstance(value, str):
        return NOMINAL
    if isinstance(value, numbers.Real | np.bool_ | Decimal):
        return NUMERIC
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | np.datetime64):
        return IGNORED
    raise InputError(f"Column {name!r} holds a {type(value).__name__}; a feature must be a number or text.")


def to_number(name: str, value: Any) -> float:
    """Convert `value` of the numeric column `name`, with NaN for a missing value."""
    if is_missing(value) or (isinstance(value, str) and value.strip().lower() in _MISSING_NUMBER_MARKERS):
        return math.nan
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        hint = f"If its values are categories, set {format_option('nominal', [name])}."
        raise InputError(f"Column {name!r} is numeric, but holds {value!r}. {hint}") from None


def build_getter(names: list[str]) -> Callable[[Row], Sequence[Any]]:
    """Return a function that takes the values of `names` from a dict, as a sequence even for one name."""
    return itemgetter(*names) if len(names) > 1 else lambda row: [row[name] for name in names]


def get_named_columns(table: Any) -> dict[str, Column] | None:
    """Return the columns of `table` by name, or None if they have no names."""
    if type(table) in (list, np.ndarray):
        return None
    if _is_arrow(table) and hasattr(table, "column_names"):
        table = pl.DataFrame(table)
    if frames.is_polars_dataframe(table):
        return dict(zip(table.columns, table.get_columns(), strict=True))
    if not (isinstance(table, Mapping) or frames.is_pandas_dataframe(table)):
        return None
    pairs = [(str(name), to_column(column)) for name, column in table.items()]
    if len(dict(pairs)) < len(pairs) or len({len(column) for _, column in pairs}) > 1:
        lengths = [(name, len(column)) for name, column in pairs]
        raise InputError(f"Columns must have distinct names and equal lengths; got {lengths!r:.200}.")
    return dict(pairs)


def to_numeric_matrix(table: Any, names: list[str]) -> AnyArray | None:
    """Convert `table` in one call if it is a small, all-numeric frame of exactly the columns `names`; else None."""
    if type(table) in (list, np.ndarray, dict):
        return None
    if frames.is_polars_dataframe(table):
        if len(table) * len(names) > _SMALL_FRAME_VALUE_COUNT or table.columns != names:
            return None
        return table.to_numpy(order="c", writable=True) if all(dtype.is_numeric() for dtype in table.dtypes) else None
    if frames.is_pandas_dataframe(table):
        if len(table) * len(names) > _SMALL_FRAME_VALUE_COUNT or list(table.columns) != names:
            return None
        return matrix if (matrix := table.to_numpy()).dtype.kind in "fiub" else None
    if not _is_arrow(table) or getattr(table, "column_names", None) != names:
        return None
    other_types = set(table.schema.types) - {pa.float32(), pa.float64()}  # Arrow cannot mix float16 into a tensor
    if not (0 < len(table) * len(names) <= _SMALL_FRAME_VALUE_COUNT and all(map(pa.types.is_integer, other_types))):
        return None
    batch = table.combine_chunks().to_batches()[0] if isinstance(table, pa.Table) else table
    return batch.to_tensor(null_to_nan=True).to_numpy()


def to_array(values: Any) -> NDArray[Any]:
    """Convert `values` to an array, with None for masked values. A plain sequence keeps its objects."""
    if type(values).__name__ == "MaskedArray":
        return np.array(values.tolist(), object).reshape(values.shape)
    return np.asarray(values, dtype=None if hasattr(values, "__array__") else object)


def to_column(values: Any) -> Column:
    """Return the sequence `values` as a Polars or pandas series, or else as a one-dimensional array."""
    if type(values) is np.ndarray and values.ndim == 1:
        return values
    if type(values) is not list:
        if frames.is_polars_series(values) or frames.is_pandas_series(values):
            return values
        if _is_arrow(values):
            is_numeric = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
            return values.to_numpy() if is_numeric and not values.null_count else pl.Series(values)
    column = to_array(values)
    if column.ndim == 2 and column.shape[1] == 1:
        return column[:, 0]
    if column.ndim != 1:
        raise InputError(f"Expected a sequence with one value for each row; got {str(values)[:60]!r}.")
    return column


def find_first_value(column: Column) -> tuple[int, object] | None:
    """Return the index and value of the first entry of `column` that is not missing, or None."""
    values: Any = column
    if not isinstance(column, np.ndarray):
        if frames.is_pandas_series(column):
            values = column.iloc
        elif column.null_count() == len(column):
            return None
    if len(column) and not is_missing(values[0]):
        return 0, values[0]
    return next(((index, value) for index, value in enumerate(column) if not is_missing(value)), None)


def to_numbers(name: str, column: Column) -> NDArray[Any]:
    """Return `column`, which is called `name`, as a numeric array, without a copy where possible."""
    values = column if isinstance(column, np.ndarray) else column.to_numpy()
    if values.dtype.kind in "fiub":
        return values
    return np.array([to_number(name, value) for value in values.tolist()], np.float64)


def factorize_column(column: Column) -> tuple[NDArray[Any], Sequence[Any]]:
    """Return for each row of `column` an index into its distinct values, or -1 if missing; and those values."""
    if not isinstance(column, np.ndarray):
        return _factorize_polars(column) if frames.is_polars_series(column) else _factorize_pandas(column)
    is_long_integer = column.dtype.kind in "iu" and len(column) > _SHORT_COLUMN_LENGTH
    if is_long_integer and column.min() >= 0 and (maximum := column.max()) < 256:
        return column, range(int(maximum) + 1)
    if column.dtype.kind in "fiub":
        keys = column.astype(np.float64 if column.dtype.kind == "f" else np.int64)
        indices, first_rows = _factorize_keys(keys.view(np.int64))
        return indices, column[first_rows].tolist()
    return _factorize_list(column.tolist())


def _factorize_list(values: list[Any]) -> tuple[NDArray[Any], Sequence[Any]]:
    try:
        indices = {value: index for index, value in enumerate(dict.fromkeys(values))}
    except TypeError as error:
        raise InputError(f"A category or label must be text or a number: {error}.") from None
    return np.fromiter(map(indices.__getitem__, values), np.int32, len(values)), list(indices)


def _factorize_pandas(column: pd.Series) -> tuple[NDArray[Any], Sequence[Any]]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return factorize_column(np.asarray(column.values))
    if column.dtype.name == "category" and len(column.dtype.categories) <= len(column):
        return column.array.codes, column.dtype.categories.tolist()
    indices, values = column.array.factorize()
    return indices, values.tolist()


def _factorize_polars(column: pl.Series) -> tuple[NDArray[Any], Sequence[Any]]:
    dtype = column.dtype
    if isinstance(dtype, pl.Enum) and not column.has_nulls() and len(dtype.categories) <= len(column):
        return column.to_physical().to_numpy(), dtype.categories.to_list()
    if (dtype.is_integer() or dtype.is_float()) and not column.has_nulls():
        return factorize_column(column.to_numpy())
    if len(column) <= _SHORT_COLUMN_LENGTH:  # each of the calls below starts a query
        return _factorize_list(column.to_list())
    # Hashing is several times faster than Polars' `unique`, and 64-bit hashes do not collide within one batch.
    indices, first_rows = _factorize_keys(np.require(column.hash().to_numpy().view(np.int64), None, "W"))
    return indices, column.gather(first_rows).to_list()


@kernel
def _assign_indices(keys: IntArray, slots: CodeArray, indices: CodeArray, first_rows: IntArray) -> int:
    count, mask = 0, len(slots) - 1
    for row in range(len(keys)):
        slot = (keys[row] ^ keys[row] >> 32) * 0x2545F4914F6CDD1D >> 32 & mask
        while slots[slot] and keys[first_rows[slots[slot] - 1]] != keys[row]:
            slot = (slot + 1) & mask
        if not slots[slot]:
            first_rows[count] = row
            count += 1
            slots[slot] = count
        indices[row] = slots[slot] - 1
    return count


def _factorize_keys(keys: IntArray) -> tuple[CodeArray, IntArray]:
    """Number the distinct `keys` by first appearance. Return each row's number, and each number's first row."""
    slots = np.zeros(2 << len(keys).bit_length(), np.int32)
    indices, first_rows = np.empty(len(keys), np.int32), np.empty(len(keys), np.int64)
    return indices, first_rows[: _assign_indices(keys, slots, indices, first_rows)]
