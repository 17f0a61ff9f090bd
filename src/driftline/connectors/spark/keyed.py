"""The driver's side of `monitor_by_key`: validates the settings, and casts the processor's input and output."""

from collections.abc import Collection, Sequence
from typing import Any

from pyspark.sql import Column, DataFrame, functions, types

from driftline.checkpoint import dump_checkpoint, parse_checkpoint
from driftline.connectors.spark.columns import TIME_TYPES, cast_feature, cast_to_text, get_column, get_nominal_names
from driftline.connectors.spark.processor import OUTPUT_SCHEMA, KeyedMonitor
from driftline.errors import InputError, SettingError
from driftline.models.classifier import Classifier, ModelConfig
from driftline.monitor import Monitor

MODEL_BYTES = PENDING_BYTES = 2_000_000  # for each key
_MAX_TEXT_LENGTH = 1000  # of a key, an id or a label


def monitor_by_key(
    stream: DataFrame,
    model: Classifier[Any],
    *,
    key: str,
    order: str,
    id: str = "id",
    label: str = "label",
    features: str | Sequence[str] | None = None,
    time: str | None = None,
    corrupt: str | None = None,
    trust: Collection[str] = (),
    **settings: Any,
) -> DataFrame:
    """Run a monitor for each key of a stream, in Spark's state store, and return the stream of their output.

    Args:
        stream: Messages. Each is a row if it has features, a label if it has a label, or a row and then its label.
        model: Each key's monitor starts from a copy of it.
        key: The column that selects the monitor.
        order: The column by which a key's messages are sorted within a micro-batch.
        id: The column that joins a label to its row.
        label: The label column.
        features: A list of columns, or one struct column. By default, all columns that have no other role.
        time: The column of row times.
        corrupt: A column that is not null in a message that could not be parsed.
        trust: The names of your own types that the base model needs.
        settings: Those of `Monitor`.
    """
    monitor = Monitor(_limit_model_size(model), **{"pending_bytes": PENDING_BYTES, **settings})
    if monitor.engine.requires_times and time is None:
        raise SettingError("A duration in window or after requires each row's time. Pass its column as time=.")
    initial_state = dump_checkpoint(monitor)
    parse_checkpoint(initial_state, trust)  # fails on the driver instead of on every executor

    role_columns = {key, order, id, label, time, corrupt}
    feature_columns, is_row = _select_features(stream, features, role_columns, get_nominal_names(monitor.model.schema))
    texts = {"key": cast_to_text(stream, key), "id": cast_to_text(stream, id), "label": cast_to_text(stream, label)}
    sort_key, text_length = _cast_order(stream, order), functions.greatest(*map(functions.length, texts.values()))
    raw = functions.make_valid_utf8(get_column(stream, corrupt)[0].cast("string")) if corrupt else functions.lit(None)
    error = (
        functions.when(raw.isNotNull(), functions.concat(functions.lit("Unreadable: "), raw.substr(1, 1000)))
        .when(texts["key"].isNull(), "The key is empty, or is not UTF-8 text.")
        .when(texts["id"].isNull(), "The id is empty, or is not UTF-8 text.")
        .when(sort_key.isNull(), "The order column is empty.")
        .when(text_length > _MAX_TEXT_LENGTH, f"The key, id or label has more than {_MAX_TEXT_LENGTH:,} characters.")
        .when(~is_row & texts["label"].isNull(), "The message has neither features nor a label.")
    )
    columns = {name: functions.coalesce(text, functions.lit("")) for name, text in texts.items()}
    columns |= {"order": functions.coalesce(sort_key, functions.lit(0)), "is_row": is_row}
    columns["error"] = functions.coalesce(error, functions.lit(""))
    if time:
        times, data_type = get_column(stream, time)
        is_timestamp = isinstance(data_type, TIME_TYPES)
        columns["time"] = times.cast("timestamp").cast("double") if is_timestamp else cast_to_text(stream, time)
    columns |= {f"feature{index}": column for index, column in enumerate(feature_columns.values())}

    processor = KeyedMonitor(initial_state, list(feature_columns), trust)
    grouped = stream.select(*(column.alias(name) for name, column in columns.items())).groupBy("key")
    output = grouped.transformWithStateInPandas(processor, OUTPUT_SCHEMA, "Append", "None")
    sources = {"key": key, "id": id, "prediction": label}.items()
    return output.withColumns({name: output[name].try_cast(get_column(stream, source)[1]) for name, source in sources})


def _limit_model_size(model: Classifier[Any]) -> Classifier[Any]:
    """Replace the default `max_bytes` of `model`, which suits one model on a machine, by `MODEL_BYTES`."""
    if not isinstance(model, Classifier) or model.config.max_bytes != ModelConfig().max_bytes:
        return model
    if model.schema.row_count:
        raise SettingError(
            f"model is already trained with the default max_bytes={model.config.max_bytes:_}, which each key's copy "
            f"could reach. Train it with an explicit limit, such as max_bytes={MODEL_BYTES:_}."
        )
    return model.clone(max_bytes=MODEL_BYTES)


def _select_features(
    stream: DataFrame, features: str | Sequence[str] | None, role_columns: set[str | None], nominal: Collection[str]
) -> tuple[dict[str, Column], Column]:
    """Return the feature columns by name, and a column that is true for each message that is a row."""
    if features is None:
        features = [name for name in stream.columns if name not in role_columns]
    names = [features] if isinstance(features, str) else features
    if conflicts := role_columns.intersection(names):
        raise SettingError(f"Column {conflicts.pop()!r} has another role, so it cannot be in features.")
    selected = {name: get_column(stream, name) for name in names}
    has_value = [column.isNotNull() for column, _ in selected.values()]
    if len(selected) == 1 and isinstance(struct := selected[names[0]][1], types.StructType):
        selected = {field.name: (selected[names[0]][0][field.name], field.dataType) for field in struct}
    selected = {name: pair for name, pair in selected.items() if not isinstance(pair[1], TIME_TYPES)}
    columns = {name: cast_feature(name, *pair, nominal) for name, pair in selected.items()}
    if not columns:
        raise InputError("stream has no feature column. Pass their names as features=.")
    return columns, functions.greatest(functions.lit(False), *has_value)


def _cast_order(stream: DataFrame, name: str) -> Column:
    column, data_type = get_column(stream, name)
    if isinstance(data_type, TIME_TYPES):
        return functions.unix_micros(column.cast("timestamp"))
    if not isinstance(data_type, types.IntegralType):
        raise InputError(f"The order column {name!r} must hold integers or timestamps; got {data_type.simpleString()}.")
    return column.cast("long")
