"""Conversion of users' rows, labels and weights to arrays, matching columns by name."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from driftline.arrays import AnyArray, CodeArray, FloatArray, IntArray
from driftline.data import columns
from driftline.data.columns import Column, ColumnLike, Row, Table
from driftline.data.row_batch import MAX_WEIGHT, MISSING, EncodedRows, RowBatch
from driftline.data.schema import Schema
from driftline.errors import InputError

type _Features = tuple[AnyArray | list[AnyArray | None], CodeArray]


class Encoder:
    """Encodes rows by `schema`, which it grows, and decodes them again."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def encode_rows(
        self,
        table: Table,
        labels: ColumnLike | None = None,
        weights: ColumnLike | None = None,
        *,
        grow: bool,
        indices: IntArray | None = None,
    ) -> EncodedRows:
        """Validate and encode rows. If any is invalid, raise `InputError` and leave the schema unchanged.

        Args:
            table: A frame, a mapping of columns, a 2-D array or a list of dicts.
            labels: A label for each row; by default all are unlabelled.
            weights: A weight for each row; by default 1.
            grow: Whether new columns and categories are added to the schema.
            indices: The rows to return, in ascending order; by default all.
        """
        schema = self.schema
        savepoint = schema.create_savepoint()
        try:
            numbers, codes = self._encode_features(table, grow or schema.grows_on_predict)
            row_count = len(codes)
            row_weights = np.ones(row_count) if weights is None else _validate_weights(weights, row_count)
            if labels is None:
                label_codes = np.full(row_count, MISSING, np.int32)
            else:
                labels = columns.to_column(labels)
                if len(labels) != row_count:
                    raise InputError(f"There are {row_count:,} rows but {len(labels):,} labels.")
                if weights is not None and not row_weights.all():  # a row of weight 0 must not add a class
                    labels = np.where(row_weights > 0, np.array(list(labels), object), np.array(None))
                label_codes = schema.classes.encode_column(labels)
        except InputError:
            schema.roll_back(savepoint)
            raise
        rows = EncodedRows(numbers, codes, label_codes, row_weights)
        if indices is not None and len(indices) < row_count:
            rows = EncodedRows(*rows.to_batch().take(indices))
        schema.row_count += rows.row_count * grow
        return schema.reduce_rows(rows, grow=grow)

    def decode_rows(self, batch: RowBatch) -> list[dict[str, object]]:
        """Return the rows of `batch` as dicts, in the user's names and units, with None for a missing value."""
        schema = self.schema
        batch = batch.pad_columns(*schema.shape)
        numbers = np.where(np.isnan(batch.numbers), np.array(None), batch.numbers)
        values = dict(zip(schema.numeric_names, numbers.T.tolist(), strict=True))
        for (name, vocabulary), codes in zip(schema.categories.items(), batch.codes.T.tolist(), strict=True):
            values[name] = [None if code == MISSING else vocabulary.values[code] for code in codes]
        names = [name for name in schema.feature_names if name in values]
        return [{name: values[name][row] for name in names} for row in range(batch.row_count)]

    def _encode_features(self, table: Any, grow: bool) -> _Features:
        schema = self.schema
        if type(table) is list and (features := self._encode_complete_dicts(table, grow)):
            return features
        if (names := schema.input_numeric_names) and not schema.categories:
            is_matrix = type(table) is np.ndarray and table.shape[1:] == (len(names),) and table.dtype.kind in "fiub"
            matrix = table if is_matrix and schema.column_order == names else columns.to_numeric_matrix(table, names)
            if matrix is not None:
                return matrix, np.empty((len(matrix), 0), np.int32)
        named_columns = columns.get_named_columns(table)
        if named_columns is not None:
            return self._encode_columns(named_columns, len(next(iter(named_columns.values()), ())), grow)
        if isinstance(table, Iterator):
            table = list(table)
        if isinstance(table, Sequence) and all(isinstance(row, Mapping) for row in table):
            keys = dict.fromkeys(key for row in table for key in row)
            named_columns = {str(key): np.fromiter((row.get(key) for row in table), object, len(table)) for key in keys}
            return self._encode_columns(named_columns, len(table), grow)
        array = columns.to_array(table.toarray() if hasattr(table, "toarray") else table)
        if array.ndim != 2:
            raise build_table_type_error(table)
        names = schema.column_order or [str(index) for index in range(array.shape[1])]
        if len(names) != array.shape[1]:
            raise InputError(f"The array has {array.shape[1]} columns, but the model has {len(names)}.")
        return self._encode_columns(dict(zip(names, array.T, strict=True)), len(array), grow)

    def _encode_complete_dicts(self, rows: list[Row], grow: bool) -> _Features | None:
        """The fast path for dicts with exactly the known columns. Return None for any other `rows`."""
        schema = self.schema
        vocabularies, width = schema.categories.values(), len(schema.input_numeric_names) + len(schema.categories)
        if set(map(type, rows)) != {dict} or set(map(len, rows)) != {width}:
            return None
        try:
            get_numbers = columns.build_getter(schema.input_numeric_names)
            numbers = np.fromiter(chain.from_iterable(map(get_numbers, rows)), np.float64)
            nominal_columns = list(zip(*map(columns.build_getter(schema.nominal_names), rows), strict=True))
            pairs = zip(vocabularies, nominal_columns, strict=True)
            codes: list[Any] = [list(map(vocabulary.codes.get, column)) for vocabulary, column in pairs]
        except KeyError, TypeError, ValueError, OverflowError:
            return None
        for index, vocabulary in enumerate(vocabularies):
            if None in codes[index]:
                column = np.fromiter(nominal_columns[index], object)
                codes[index] = vocabulary.encode_column(column, schema.row_count if grow else None)
        return numbers.reshape(len(rows), -1), np.array(codes, np.int32).reshape(-1, len(rows)).T.copy()

    def _encode_columns(self, table: dict[str, Column], row_count: int, grow: bool) -> _Features:
        schema = self.schema
        known_names = schema.column_kinds.keys()
        if grow and not table.keys() <= known_names:
            schema.add_columns(table)
        if row_count and table and known_names and known_names.isdisjoint(table) and not grow:
            expected = schema.column_order[:8]
            raise InputError(f"None of the columns {list(table)[:8]} is known to the model, which has {expected}.")
        names = schema.input_numeric_names
        numbers = [columns.to_numbers(name, table[name]) if name in table else None for name in names]
        codes = np.empty((row_count, len(schema.categories)), np.int32)
        first_row = schema.row_count if grow else None
        for index, (name, vocabulary) in enumerate(schema.categories.items()):
            codes[:, index] = vocabulary.encode_column(table[name], first_row) if name in table else MISSING
        return numbers, codes


def build_table_type_error(table: object) -> InputError:
    """Return the error for a `table` that is not a container of rows."""
    return InputError(f"Rows must be a frame, a 2-D array or a list of dicts; got a {type(table).__name__}.")


def _validate_weights(weights: ColumnLike, row_count: int) -> FloatArray:
    values = columns.to_numbers("weight", columns.to_column(weights)).astype(np.float64)
    if len(values) != row_count:
        raise InputError(f"There are {row_count:,} rows but {len(values):,} weights.")
    if not (is_valid := (values >= 0) & (values < MAX_WEIGHT)).all():
        index = is_valid.argmin()
        raise InputError(f"weights[{index}] must be in [0, 1e15); got {values[index]}.")
    return values
