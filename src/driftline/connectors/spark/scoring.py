"""A fixed model's predictions for a table or a stream, on all executors."""

import functools
import os
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, functions, types
from pyspark.sql.pandas.types import from_arrow_type

from driftline.checkpoint import dump_checkpoint, load, parse_checkpoint
from driftline.connectors.spark.columns import TIME_TYPES, cast_feature, get_column, get_nominal_names
from driftline.data.columns import IGNORED
from driftline.errors import InputError, SettingError
from driftline.models.classifier import Classifier
from driftline.monitor import Monitor

_OUTPUT_COLUMNS = ("prediction", "confidence", "error")


def score(
    frame: DataFrame, model: Classifier[Any] | Monitor | str | os.PathLike[str], trust: Collection[str] = ()
) -> DataFrame:
    """Return `frame` with the columns `prediction`, `confidence` and `error` added.

    Args:
        frame: A table or a stream that has the model's feature columns.
        model: A trained model, a monitor, or the path of a checkpoint, which is read on the driver.
        trust: The names of your own types that the base model needs.
    """
    content = load(model, trust) if isinstance(model, str | os.PathLike) else model
    classifier = content.model if isinstance(content, Monitor) else content
    if not isinstance(classifier, Classifier) or not classifier.classes:
        raise SettingError(f"model must be a trained Driftline model, or the path of one; got {model!r}.")
    if conflicts := [name for name in frame.columns if name.lower() in _OUTPUT_COLUMNS]:
        raise InputError(f"frame already has a column {conflicts[0]!r}, which score adds. Rename it.")
    names = [name for name, kind in classifier.schema.column_kinds.items() if kind != IGNORED]
    names = names or [field.name for field in frame.schema if not isinstance(field.dataType, TIME_TYPES)]
    features = [cast_feature(name, *get_column(frame, name), get_nominal_names(classifier.schema)) for name in names]

    checkpoint, trusted_types = dump_checkpoint(classifier), (trust,) if isinstance(trust, str) else tuple(trust)
    parse_checkpoint(checkpoint, trusted_types)  # fails on the driver instead of on every executor
    output_types = from_arrow_type(_build_class_array(classifier).type), types.DoubleType(), types.StringType()

    def score_columns(*columns: pa.Array) -> pa.Array:
        return _score_table(_load_model(checkpoint, trusted_types), pa.table(list(columns), names))

    output_schema = types.StructType(list(map(types.StructField, _OUTPUT_COLUMNS, output_types, strict=False)))
    output = functions.arrow_udf(score_columns, output_schema)(*features)  # type: ignore[call-overload]
    return frame.withColumns({name: output[name] for name in _OUTPUT_COLUMNS})


@functools.lru_cache(maxsize=2)  # Python workers are reused across tasks
def _load_model(checkpoint: bytes, trust: tuple[str, ...]) -> Classifier[Any]:
    return parse_checkpoint(checkpoint, trust).content


def _build_class_array(model: Classifier[Any]) -> pa.Array:
    classes = model.classes
    return pa.array(classes if len(set(map(type, classes))) == 1 else list(map(str, classes)))


def _score_table(model: Classifier[Any], rows: pa.Table) -> pa.Array:
    """Return a struct of the output columns for each of `rows`. Invalid rows are isolated by bisection."""
    classes = _build_class_array(model)
    try:
        codes, probabilities = model.predict_codes(rows)
    except InputError as error:
        if (middle := len(rows) // 2) > 0:
            return pa.concat_arrays([_score_table(model, rows[:middle]), _score_table(model, rows[middle:])])
        columns = [pa.nulls(1, classes.type), pa.nulls(1, pa.float64()), pa.array([str(error)])]
    else:
        confidence = pa.array(probabilities[np.arange(len(codes)), codes], mask=codes < 0)
        columns = [classes.take(pa.array(codes, mask=codes < 0)), confidence, pa.nulls(len(codes), pa.string())]
    return pa.StructArray.from_arrays(columns, _OUTPUT_COLUMNS)
