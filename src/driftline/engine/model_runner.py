"""Runs a model's schedules, and hides from it every label and class that it has not been shown."""

import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from driftline.arrays import CodeArray, FloatArray, IntArray
from driftline.data import events, row_batch
from driftline.data.events import Event, EventLog, EventState
from driftline.data.row_batch import LEARN, MISSING, NO_PROBABILITIES, PREDICT, RowBatch
from driftline.data.row_metadata import RowMetadata
from driftline.data.vocabulary import ClassVocabulary, VocabularyState
from driftline.engine.arrival import LabelPlan, ModelOutput, Segment
from driftline.engine.prediction_store import PredictionStore
from driftline.errors import logger
from driftline.evaluation.metric_kernels import BASE_PREDICTION, PREDICTION, RECORD_WIDTH, assign_score_bins
from driftline.kernels import kernel
from driftline.models.protocol import Model
from driftline.state import Count, State


@kernel
def _gather_confidence(probabilities: FloatArray, predictions: CodeArray, confidence: FloatArray) -> None:
    for row in range(len(confidence)):
        confidence[row] = math.nan if predictions[row] == MISSING else probabilities[row, predictions[row]]


class ModelRunnerState(State):
    """The stored form of a `ModelRunner`, without its model."""

    classes: VocabularyState
    events: list[EventState]
    row_offset: Count
    reports_new_classes: bool


class ModelRunner:
    """Translates between the engine's class codes and row numbers and those of `model`."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.classes = ClassVocabulary()  # every class seen, whether or not the model was shown it
        self.events = EventLog()
        self.row_offset = model.observed_row_count  # a model that has already seen rows numbers on from there
        self.reports_new_classes = False  # until the first window has closed, every class is new
        self._map_classes()

    def _map_classes(self) -> None:
        self._engine_codes = np.array([*map(self.classes.encode_value, self.model.classes), MISSING], np.int32)

    def emit_notice(self, row_count: int, message: str) -> None:
        """Log `message`, and report it as an event after `row_count` rows."""
        logger.warning(message)
        self.events.append(Event(events.NOTICE, row_count, message))

    def predict_rows(self, segment: Segment, plan: LabelPlan | None, store: PredictionStore) -> ModelOutput:
        """Predict `segment`, completing its metadata, and learn the labels of `plan`, some for rows of `store`."""
        batch, metadata = segment.rows.batch, segment.metadata
        row_count, first_row = batch.row_count, int(metadata.row_number[0])
        steps, extended_metadata = row_batch.build_sequential_schedule(row_count, PREDICT), metadata
        if len(self._engine_codes) <= len(self.model.schema.classes):  # its user has called `learn` directly
            self._map_classes()
        if plan and len(plan.stored_indices):
            batch = RowBatch.concatenate([batch, store.get_batch(plan.stored_indices)])
            pairs: Iterable[tuple[Any, Any]] = zip(metadata, store.get_metadata(plan.stored_indices), strict=True)
            extended_metadata = RowMetadata._make(np.concatenate(pair) for pair in pairs)
        labels = np.full(batch.row_count, MISSING, np.int32)
        if plan and len(plan.indices):
            labels[plan.indices] = self._to_model_codes(plan.labels, first_row + 1 + plan.preceding_indices)
            if plan.preceding_indices is plan.indices:
                steps[plan.indices] |= LEARN
            else:
                steps = np.insert(steps, plan.preceding_indices + 1, row_batch.build_schedule(plan.indices, LEARN))

        predictions = np.empty(row_count, np.int32)
        probabilities = np.zeros((row_count, len(self.model.schema.classes)))
        batch, shifted_metadata = self._to_model_rows(batch, labels, extended_metadata)
        base_predictions = self.model.process_rows(batch, steps, predictions, probabilities, shifted_metadata)
        if extended_metadata is not metadata:
            metadata.top_predictions[:] = extended_metadata.top_predictions[:row_count]
        _gather_confidence(probabilities, predictions, confidence := np.empty(row_count))
        records = np.full((row_count, RECORD_WIDTH), MISSING, np.int32)
        records[:, PREDICTION] = predictions = self._engine_codes[predictions]
        if base_predictions is not None:
            records[:, BASE_PREDICTION] = self._engine_codes[base_predictions]
        if len(self.classes) <= 2:
            assign_score_bins(probabilities, self._engine_codes, records)
        return ModelOutput(first_row, predictions, probabilities, confidence, self.model.version, records)

    def learn_rows(self, batch: RowBatch, metadata: RowMetadata, row_count: int) -> None:
        """Learn the labelled rows of `batch`, which have `metadata`, after `row_count` rows of the stream."""
        if len(self._engine_codes) <= len(self.model.schema.classes):
            self._map_classes()
        labels, indices = np.full(batch.row_count, MISSING, np.int32), np.flatnonzero(batch.labels != MISSING)
        labels[indices] = self._to_model_codes(batch.labels[indices], np.full(len(indices), row_count))
        batch, metadata = self._to_model_rows(batch, labels, metadata)
        self.model.process_rows(batch, row_batch.build_schedule(indices, LEARN), labels[:0], NO_PROBABILITIES, metadata)

    def _to_model_rows(self, batch: RowBatch, labels: CodeArray, metadata: RowMetadata) -> tuple[RowBatch, RowMetadata]:
        batch = RowBatch(batch.numbers, batch.codes, labels, batch.weights).pad_columns(*self.model.schema.shape)
        if self.row_offset:
            metadata = metadata._replace(row_number=metadata.row_number + self.row_offset)
        return batch, metadata

    def _to_model_codes(self, labels: CodeArray, arrival_rows: IntArray) -> CodeArray:
        """Translate `labels`, adding new classes to the model in order, with an event at their `arrival_rows`."""
        while True:
            model_codes = np.full(len(self.classes), MISSING, np.int32)
            model_codes[self._engine_codes[:-1]] = np.arange(len(self._engine_codes) - 1)
            codes = model_codes[labels]
            if not len(codes) or codes.min() != MISSING:
                return codes
            index = int(codes.argmin())
            label = self.classes.values[labels[index]]
            self.model.schema.classes.encode_value(label)
            self._map_classes()
            if self.reports_new_classes:
                message = f"A label showed the new class {label!r}."
                self.events.append(Event(events.NEW_CLASS, int(arrival_rows[index]), message, label=label))

    def export_state(self) -> ModelRunnerState:
        """Return the classes and events for a checkpoint."""
        classes, events = self.classes.export_state(), self.events.export_state()
        return ModelRunnerState(classes, events, self.row_offset, self.reports_new_classes)

    @classmethod
    def from_state(cls, state: ModelRunnerState, model: Model) -> Self:
        """Return the runner in `state`, around the loaded `model`."""
        runner = cls(model)
        runner.classes, runner.events = ClassVocabulary.from_state(state.classes), EventLog.from_state(state.events)
        runner.row_offset, runner.reports_new_classes = state.row_offset, state.reports_new_classes
        runner._map_classes()
        return runner
