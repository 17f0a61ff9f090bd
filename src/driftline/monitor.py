"""The live interface to the engine: predictions now, and labels whenever they arrive."""

import contextlib
import inspect
import time
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from driftline.arrays import CodeArray, FloatArray, IntArray, ObjectArray
from driftline.config import build_config, build_property, document_settings, get_signature
from driftline.data.columns import ColumnLike, Table
from driftline.data.row_batch import NO_ROWS, RowBatch
from driftline.data.row_metadata import REQUEST_REASONS
from driftline.engine import inputs
from driftline.engine.arrival import NEVER, RowArrival
from driftline.engine.config import EngineConfig
from driftline.engine.live_joiner import InterleavedLabels, LiveLabelJoiner
from driftline.engine.prediction_store import UNKNOWN_INDEX, IndexedPredictionStore
from driftline.engine.records import OUTCOMES, Predictions, Receipt, Request
from driftline.engine.stream_engine import EngineFacade, StreamEngine
from driftline.errors import InputError, SettingError
from driftline.evaluation.metric_kernels import PREDICTION
from driftline.evaluation.result import Result, to_optional
from driftline.models.protocol import Model

_MODEL_PARAMETER = inspect.Parameter("model", inspect.Parameter.POSITIONAL_OR_KEYWORD)


class _Outputs(NamedTuple):
    predictions: CodeArray
    confidence: FloatArray
    versions: IntArray
    probabilities: FloatArray


class Monitor(EngineFacade[EngineConfig, LiveLabelJoiner]):
    """Serves `model`: predicts rows, requests labels within a budget, and joins labels to their rows by id.

    >>> from driftline import NaiveBayes
    >>> monitor = Monitor(NaiveBayes())
    >>> _ = monitor.predict([{"port": "ssh"}, {"port": "web"}], ids=["a", "b"])
    >>> monitor.label(["b", "a", "z"], ["ok", "attack", "ok"]).outcomes
    ['learned', 'learned', 'unknown']
    >>> monitor.predict([{"port": "ssh"}])[0].prediction
    'attack'
    """

    _config_type, _joiner_type = EngineConfig, LiveLabelJoiner
    budget, shed = build_property("budget", EngineConfig), build_property("shed", EngineConfig)
    __doc__ = document_settings(__doc__, EngineConfig)
    __signature__ = inspect.Signature([_MODEL_PARAMETER, *get_signature(EngineConfig).parameters.values()])

    def __init__(self, model: Model, *args: object, **settings: object) -> None:
        config = build_config(EngineConfig, "Monitor", *args, **settings)
        self.engine = StreamEngine.from_model(model, config, LiveLabelJoiner)

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.engine.effective_settings.items())
        rows, requests = f"{self.engine.row_count:,} rows", f"{len(self.store.open_requests):,} open requests"
        return f"<Monitor of {self.model!r}, {settings}: {rows}, {requests}, {self.rebuilds:,} rebuilds>"

    @property
    def store(self) -> IndexedPredictionStore:
        """The rows that are held for their labels."""
        return self.engine.joiner.store

    @property
    def rebuilds(self) -> int:
        """The number of fits of the base model after its first."""
        return self.model.rebuilds

    @property
    def counts(self) -> dict[str, int]:
        """The totals of rows and of label outcomes, and the numbers of held rows and open requests."""
        totals = {name: self.engine.joiner.counts[name] for name in ("retried", *OUTCOMES, "expired", "assumed")}
        sizes = {"held": len(self.store), "open_requests": len(self.store.open_requests)}
        return {"predicted": self.engine.row_count, **totals, **sizes}

    def update_config(self, **changes: object) -> None:
        """Apply `changes` to `budget` or `shed` from the next row. A new budget is not retroactive."""
        self.engine.update_config("Monitor", changes)

    def predict(self, rows: Table, ids: ColumnLike | None = None, times: ColumnLike | None = None) -> Predictions:
        """Predict rows, and hold them for their labels. An id that is still held gets its first prediction again.

        Args:
            rows: A frame, a 2-D array or a list of dicts.
            ids: Text or an integer for each row. By default, rows are numbered from 0.
            times: Each row's time, which a duration in `window` or `after` needs.
        """
        return self._predict_rows(rows, ids, times, None)

    def predict_with_labels(
        self,
        rows: Table,
        ids: ColumnLike | None,
        times: ColumnLike | None,
        preceding_rows: IntArray,
        target_rows: IntArray,
        labels: ColumnLike,
    ) -> Predictions:
        """Do as `predict` with `rows`, `ids` and `times`, and join labels between the rows. An error changes nothing.

        Each of `labels` belongs to the row numbered in `target_rows`, and arrives once the row numbered in
        `preceding_rows`, which is ascending, has been predicted.
        """
        classes, class_count = self.engine.classes, len(self.engine.classes)
        interleaved = InterleavedLabels(preceding_rows, target_rows, classes.encode_column(labels))
        try:
            return self._predict_rows(rows, ids, times, interleaved if len(target_rows) else None)
        except InputError:
            classes.truncate(class_count)
            raise

    def _predict_rows(
        self, rows: Table, given_ids: object, given_times: object, labels: InterleavedLabels | None
    ) -> Predictions:
        """Validate all input, and only then run the engine, with any `labels` between the rows."""
        start_time, engine, store = time.perf_counter(), self.engine, self.store
        rows, count = inputs.materialize_rows(rows)
        first_row = engine.clock.row_count
        ids, keys = inputs.parse_ids(np.arange(first_row, first_row + count) if given_ids is None else given_ids, count)
        has_retries = not store.are_new_ids(keys)
        if given_ids is None and has_retries:
            used_id = keys[store.find_ids(keys).argmax()]
            raise InputError(f"The row number {used_id} is already an id. Pass ids in every call.")
        if given_times is None and count and engine.requires_times:
            raise InputError("A duration in window or after needs each row's time: pass times=.")
        times = None if given_times is None else inputs.parse_times(given_times, count)

        new, order, outputs = None, None, []
        if has_retries:
            indices, first_indices = store.find_ids(keys), _find_first_occurrences(keys)
            retried = np.flatnonzero(indices != UNKNOWN_INDEX)
            new = np.flatnonzero((indices == UNKNOWN_INDEX) & (first_indices == np.arange(count)))
            outputs.append(self._get_stored_outputs(indices[retried]))  # now, as the new rows may expire them
            order = np.empty(count, np.int64)
            order[np.concatenate([retried, new])] = np.arange(len(retried) + len(new))
            order, times = order[first_indices], None if times is None else times[new]
        batch = engine.runner.model.encoder.encode_rows(rows, grow=True, indices=new).to_batch()
        with engine.joiner.interleave_labels(labels) if labels else contextlib.nullcontext():
            outputs += self._run_engine(batch, ids if new is None else ids[new], times)
        engine.joiner.counts["retried"] += count - batch.row_count
        predictions = self._merge_outputs(ids, outputs or [self._get_stored_outputs(NO_ROWS)], order)
        engine.elapsed_seconds += time.perf_counter() - start_time
        return predictions

    def _run_engine(self, batch: RowBatch, ids: ObjectArray, times: FloatArray | None) -> list[_Outputs]:
        clock, delay, count = self.engine.clock, self.engine.joiner.maturity_delay, batch.row_count
        times = clock.clamp_times(times)
        if times is not None and delay and delay.is_duration:
            ticks = times
        else:
            ticks = np.arange(clock.row_count, clock.row_count + count, dtype=np.float64)
        outputs = self.engine.apply_events(RowArrival(batch, ticks, times, np.zeros(count, bool), ticks + NEVER, ids))
        versions = (np.full(len(each.predictions), each.version) for each in outputs)
        return [_Outputs(each.predictions, each.confidence, next(versions), each.probabilities) for each in outputs]

    def _get_stored_outputs(self, indices: IntArray) -> _Outputs:
        columns = self.store.get_columns(indices, "confidence", "version", "probabilities")
        return _Outputs(self.store["record"][indices, PREDICTION], *columns)

    def _merge_outputs(self, ids: ObjectArray, outputs: list[_Outputs], order: IntArray | None) -> Predictions:
        """Concatenate `outputs`, and take their rows in `order` unless that is None."""
        classes, merged = self.engine.runner.model.classes, outputs[0]
        if len(outputs) > 1 or merged.probabilities.shape[1] < len(classes):
            *vectors, blocks = zip(*outputs, strict=True)
            probabilities, start = np.zeros((sum(map(len, blocks)), len(classes))), 0
            for block in blocks:
                probabilities[start : start + len(block), : block.shape[1]] = block
                start += len(block)
            merged = _Outputs._make([*map(np.concatenate, vectors), probabilities])
        if order is not None:
            merged = _Outputs._make(array[order] for array in merged)
        labels = self.engine.runner.classes.decode_codes(merged.predictions)
        return Predictions(ids, labels, merged.confidence, merged.probabilities, classes, merged.versions)

    def requests(self, limit: int | None = None) -> list[Request]:
        """Return up to `limit` open requests, oldest first. One stays open until its row is labelled or expires."""
        if limit is not None and not (isinstance(limit, int | np.integer) and limit >= 0):
            raise SettingError(f"limit must be None or an integer of at least 0; got {limit!r}.")
        if self.engine.has_due_requests:
            self.engine.close_window()
        return self.build_requests(islice(self.store.open_requests, limit))

    def build_requests(self, row_numbers: Iterable[int]) -> list[Request]:
        """Return the request for each of `row_numbers` that is held."""
        store = self.store
        indices = store.find_rows(np.fromiter(row_numbers, np.int64))
        ids, reasons, records, confidence = store.get_columns(indices, "id", "request_reason", "record", "confidence")
        outputs = self.engine.classes.decode_codes(records[:, PREDICTION]), map(to_optional, confidence)
        features = self.model.encoder.decode_rows(store.get_batch(indices))
        return list(map(Request, ids, map(REQUEST_REASONS.__getitem__, reasons), *outputs, features, strict=True))

    def label(self, ids: ColumnLike, labels: ColumnLike) -> Receipt:
        """Score and learn the `labels` of the rows with `ids`, at any time and in any order. Return each outcome."""
        start_time, keys = time.perf_counter(), inputs.parse_ids(ids)[1]
        receipt = self.engine.joiner.join_labels(keys, inputs.to_row_values("labels", labels, len(keys)))
        self.engine.elapsed_seconds += time.perf_counter() - start_time
        return receipt

    def count_unknown_labels(self, count: int) -> None:
        """Add `count` labels, which a caller has discarded because their rows never arrived, to the unknown ones."""
        self.engine.joiner.counts["unknown"] += count

    def result(self) -> Result:
        """Return the metrics so far, estimated from the labels that have arrived."""
        return self.engine.build_result(self.engine.effective_settings)


def _find_first_occurrences(keys: list[str]) -> IntArray:
    first_indices: dict[str, int] = {}
    return np.fromiter(map(first_indices.setdefault, keys, range(len(keys)), strict=True), np.int64, len(keys))
