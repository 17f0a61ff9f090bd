"""Casts Spark columns to types that reach Python unchanged, and whose conversion no value can fail."""

from collections.abc import Collection

from pyspark.sql import Column, DataFrame, functions, types

from driftline.data.schema import Schema
from driftline.errors import InputError, build_unknown_name_error

TIME_TYPES = (types.DateType, types.TimestampType, types.TimestampNTZType)


def get_column(frame: DataFrame, name: str) -> tuple[Column, types.DataType]:
    """Return the column `name` of `frame`, and its type."""
    if name not in frame.columns:
        raise build_unknown_name_error("column", name, frame.columns)
    return functions.col(f"`{name.replace('`', '``')}`"), frame.schema[name].dataType


def cast_to_text(frame: DataFrame, name: str) -> Column:
    """Return the column `name` of `frame` as text, with null for a value that is empty or not UTF-8.

    Integers need this too, as pandas would round them in a column that has a null.
    """
    column, data_type = get_column(frame, name)
    if not isinstance(data_type, types.AtomicType):
        raise InputError(f"Column {name!r} must hold text or numbers; got {data_type.simpleString()}.")
    if isinstance(data_type, types.DoubleType | types.FloatType):
        column = functions.when(~functions.isnan(column), column)
    text = functions.try_validate_utf8(column.cast("string"))
    return functions.when(functions.trim(text) != "", text)


def cast_feature(name: str, column: Column, data_type: types.DataType, nominal: Collection[str]) -> Column:
    """Return `column`, the feature `name` of `data_type`, as doubles; or as text if it is text or in `nominal`."""
    if isinstance(data_type, types.StringType) or (name in nominal and isinstance(data_type, types.IntegralType)):
        return functions.make_valid_utf8(column.cast("string"))
    if isinstance(data_type, types.BooleanType) and name in nominal:
        return functions.initcap(column.cast("string"))  # as Python spells it
    if isinstance(data_type, types.NumericType | types.BooleanType):
        return column.cast("double")
    raise InputError(f"The feature column {name!r} must hold numbers or text; got {data_type.simpleString()}.")


def get_nominal_names(schema: Schema) -> set[str]:
    """Return the names of the columns that `schema` declares or has found to be nominal."""
    return {*schema.declared_nominal, *schema.nominal_names}
