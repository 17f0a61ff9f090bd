"""The executors' side of `monitor_by_key`: loads a key's monitor, applies its messages in order, and saves it."""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyspark.sql import types
from pyspark.sql.streaming.stateful_processor import StatefulProcessor, StatefulProcessorHandle

from driftline.arrays import IntArray
from driftline.checkpoint import dump_checkpoint, parse_checkpoint
from driftline.data.columns import Label
from driftline.event_applier import EarlyLabelMetadata, EventApplier, EventBatch

_STRING, _LONG = types.StringType(), types.LongType()
_COLUMN_TYPES: dict[str, types.DataType] = {
    "key": _STRING,
    "kind": _STRING,
    "id": _STRING,
    "order": _LONG,
    "prediction": _STRING,
    "confidence": types.DoubleType(),
    "requested": types.BooleanType(),
    "reason": _STRING,
    "error": _STRING,
    "rows_expired": _LONG,
    "labels_unmatched": _LONG,
}
OUTPUT_SCHEMA = types.StructType([types.StructField(name, data_type) for name, data_type in _COLUMN_TYPES.items()])
STATE_SCHEMA = types.StructType([types.StructField("checkpoint", types.BinaryType())])
_PENDING_BYTES_PER_EARLY_LABEL = 400
_EVICTION_ERROR = "The label {!r} matched no row. If it arrived after its row expired, increase pending_bytes."

type Messages = dict[str, NDArray[Any]]
type OutputRows = dict[str, Any]  # a subset of the output's columns


class KeyedMonitor(StatefulProcessor):
    """Keeps a checkpoint for each key.

    Args:
        initial_state: The checkpoint of a new key's monitor.
        feature_names: The names of the input columns `feature0`, `feature1` and so on.
        trust: The names of further types that the base model may hold.
    """

    def __init__(self, initial_state: bytes, feature_names: list[str], trust: Collection[str]) -> None:
        self._initial_state, self._feature_names, self._trust = initial_state, feature_names, trust

    def init(self, handle: StatefulProcessorHandle) -> None:
        """Get the state variable from Spark's `handle`."""
        self.state = handle.getValueState("monitor", STATE_SCHEMA)

    def handleInputRows(self, key: Any, rows: Iterator[pd.DataFrame], timerValues: Any) -> Iterator[pd.DataFrame]:
        """Apply the messages `rows` to the monitor of `key`, and yield the output. `timerValues` is not used."""
        messages = _sort_messages(pd.concat(rows))
        is_invalid = messages["error"] != ""
        outputs = [_build_error_rows(messages, np.flatnonzero(is_invalid), messages["error"][is_invalid])]
        if not is_invalid.all():
            (state,) = self.state.get() or (self._initial_state,)
            checkpoint = parse_checkpoint(bytes(state), self._trust)
            monitor, metadata = checkpoint.content, msgspec.convert(checkpoint.metadata, EarlyLabelMetadata)
            applier = EventApplier(monitor, metadata, monitor.config.pending_bytes // _PENDING_BYTES_PER_EARLY_LABEL)
            outputs += self._apply_messages(applier, {name: column[~is_invalid] for name, column in messages.items()})
            monitor.engine.compact_history()  # the curve and past events would exceed the size limits many times over
            self.state.update((dump_checkpoint(monitor, applier.export_metadata()),))
        yield _build_frame(key[0] or None, outputs)

    def _apply_messages(self, applier: EventApplier, messages: Messages) -> list[OutputRows]:
        is_row, has_label, ids = messages["is_row"], messages["label"] != "", messages["id"]
        # Each message has two slots in the log: one for its row, then one for its label.
        slots = np.flatnonzero(np.column_stack([is_row, has_label]))
        sources, is_row_event = slots // 2, slots % 2 == 0
        rows = pd.DataFrame({name: messages[f"feature{i}"][is_row] for i, name in enumerate(self._feature_names)})
        times = messages["time"][is_row].tolist() if "time" in messages else None
        labels = ids[has_label].tolist(), messages["label"][has_label].tolist()

        previous_losses = _count_losses(applier)
        result = applier.apply_batch(EventBatch(is_row_event, rows, ids[is_row].tolist(), *labels, times))
        rejected = np.array([index for index, _ in result.rejected], np.int64)
        predicted = np.delete(sources, np.union1d(rejected, np.flatnonzero(~is_row_event)))
        requests = {request.id: request for request in applier.collect_new_requests()}
        reasons = [requests.pop(id).reason if id in requests else None for id in ids[predicted].tolist()]
        predictions = {
            "kind": ["prediction"] * len(predicted),
            "id": ids[predicted],
            "order": messages["order"][predicted],
            "prediction": [_format_label(label) for part in result.predictions for label in part.labels.tolist()],
            "confidence": np.concatenate([[], *(part.confidence for part in result.predictions)]),
            "requested": [reason is not None for reason in reasons],
            "reason": reasons,
        }
        outputs = [predictions, _build_error_rows(messages, sources[rejected], [error for _, error in result.rejected])]
        outputs += [_build_row("error", id=id, error=_EVICTION_ERROR.format(label)) for id, label in result.evicted]
        for request in requests.values():  # for rows of earlier micro-batches
            answer = {"prediction": _format_label(request.prediction), "confidence": request.confidence}
            outputs.append(_build_row("request", id=request.id, requested=True, reason=request.reason, **answer))
        outputs += [_build_row("event", reason=str(event)) for event in applier.collect_new_events()]
        if (losses := _count_losses(applier)) != previous_losses:
            outputs.append(_build_row("losses", **losses))
        return outputs


def _sort_messages(frame: pd.DataFrame) -> Messages:
    """Sort `frame` by order. The shuffle is nondeterministic, so ties put rows first, then sort by id and label."""
    messages = {name: column.to_numpy() for name, column in frame.items()}
    order = messages["order"].argsort()
    if not np.diff(messages["order"][order]).all():
        order = np.lexsort((messages["label"], messages["id"], ~messages["is_row"], messages["order"]))
    return {name: column[order] for name, column in messages.items()}


def _count_losses(applier: EventApplier) -> dict[str, int]:
    counts = applier.monitor.counts
    return {"rows_expired": counts["expired"], "labels_unmatched": counts["unknown"] + len(applier.early_labels)}


def _format_label(label: Label) -> str | None:
    """Return `label` as text that Spark can cast to the type of the label column."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return None if label is None else str(label)


def _build_error_rows(messages: Messages, indices: IntArray, errors: Collection[str]) -> OutputRows:
    ids = [id or None for id in messages["id"][indices]]
    return {"kind": ["error"] * len(indices), "id": ids, "order": messages["order"][indices], "error": errors}


def _build_row(kind: str, **values: object) -> OutputRows:
    return {name: [value] for name, value in {"kind": kind, **values}.items()}


def _build_frame(key: str | None, outputs: list[OutputRows]) -> pd.DataFrame:
    table = np.full((len(_COLUMN_TYPES), sum(len(output["kind"]) for output in outputs)), None, object)
    columns, start = dict(zip(_COLUMN_TYPES, table, strict=True)), 0
    columns["key"][:], columns["requested"][:] = key, False
    for output in outputs:
        span = slice(start, start := start + len(output["kind"]))
        for name, values in output.items():
            columns[name][span] = values
    return pd.DataFrame(table.T, columns=list(_COLUMN_TYPES), dtype=object)
