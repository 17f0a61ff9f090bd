"""The joining of labels to predicted rows: what live labels and a replay's simulated ones have in common."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from driftline.arrays import CodeArray, IntArray
from driftline.data.columns import is_missing
from driftline.data.row_batch import MISSING, NO_ROWS
from driftline.data.row_store import RowStoreState
from driftline.engine.arrival import NEVER, LabelPlan, ModelOutput, RowArrival, Segment
from driftline.engine.config import EngineConfig
from driftline.engine.event_clock import EventClock
from driftline.engine.model_runner import ModelRunner
from driftline.engine.prediction_store import ASSUMED, PredictionStore
from driftline.engine.rebuild_scheduler import RebuildScheduler
from driftline.errors import SettingError, format_option
from driftline.evaluation.metrics_tracker import MetricsTracker, MetricsTrackerState
from driftline.state import Count, State, require_valid

type JoinerContext = tuple[ModelRunner, EventClock, RebuildScheduler]


class LabelJoinerState(State):
    """The stored form of a `LabelJoiner`."""

    store: RowStoreState
    metrics: MetricsTrackerState
    counts: dict[str, Count]


class LabelJoiner[S: PredictionStore](ABC):
    """The only path by which a label reaches the model or the metrics. It owns the `store` and the `metrics`.

    Args:
        config: The engine's settings.
        context: The engine's other components.
    """

    _store_type: ClassVar[type[Any]]
    _is_estimating: ClassVar[bool]  # whether the metrics have only some of the labels
    _count_names: ClassVar[tuple[str, ...]] = ("given", "lost", "assumed", "expired")

    def __init__(self, config: EngineConfig, context: JoinerContext) -> None:
        self._runner, self._clock, self._scheduler = context
        if is_missing(config.assume_label) != (config.after is None):
            options = f"{format_option('assume_label')} and {format_option('after')}"
            example = f"{format_option('assume_label', 'ok')} and {format_option('after', '60d')}"
            raise SettingError(f"{options} must be set together, such as {example}.")

        self.maturity_delay = config.maturity_delay
        self.assumed_class = self._runner.classes.encode_value(config.assume_label)
        self.store: S = self._store_type()
        self.metrics = MetricsTracker(is_estimating=self._is_estimating)
        self.counts = dict.fromkeys(self._count_names, 0)

    # The engine calls these four for each segment, in this order.

    def limit_segment(self, arrival: RowArrival, row_count: int) -> int:
        """Return how many of the first `row_count` rows of `arrival` can be predicted in one schedule."""
        if self.maturity_delay:  # so that every row is stored by the time that it matures
            return min(row_count, int(np.searchsorted(arrival.ticks, arrival.ticks[0] + self.maturity_delay.length)))
        return row_count

    @abstractmethod
    def plan_labels(self, segment: Segment) -> LabelPlan | None:
        """Return the labels to learn among the rows of `segment`."""

    @abstractmethod
    def store_rows(self, segment: Segment, output: ModelOutput) -> None:
        """Store the rows of `segment` that may yet get a label, with the model's `output`."""

    def finish_segment(self, byte_limit: int) -> None:
        """Expire the oldest rows past `byte_limit`, and start a rebuild that is due."""
        while (excess_count := self.store.count_excess_rows(byte_limit)) > 0:
            self._count_expired_rows(excess_count)
            self.store.drop_oldest(excess_count)
        if self._scheduler.due_time <= self._clock.tick:
            self._scheduler.start_rebuild()

    # And these at the end of a window.

    def deliver_window_labels(self) -> None:  # noqa: B027
        """Deliver the labels that are due at the end of the window."""

    @abstractmethod
    def await_labels(self, indices: IntArray) -> None:
        """Schedule the pending rebuild for when the stored rows at `indices`, just requested, are labelled."""

    def release_rows(self) -> None:  # noqa: B027
        """Drop the stored rows that can no longer get a label."""

    @property
    @abstractmethod
    def waiting_label_count(self) -> int:
        """The number of labels that are requested or due, and have not arrived."""

    @abstractmethod
    def _count_expired_rows(self, row_count: int) -> None:
        """Count what is lost with the oldest `row_count` rows."""

    def _report_expiry(self, row_count: int, consequence: str) -> None:
        if row_count and not self.counts["expired"]:
            message = f"Rows are expiring unlabelled; {consequence}. Raise {format_option('pending_bytes')}."
            self._runner.emit_notice(self._clock.row_count, message)
        self.counts["expired"] += row_count

    def _build_columns(self, segment: Segment, output: ModelOutput) -> dict[str, Any]:
        """Return the store's columns for these rows, but for `due_time` and `label_status`."""
        (arrival, _, is_shed), columns = segment, segment.metadata._asdict()
        columns["available_time"], columns["is_given"] = arrival.available_times, arrival.is_given
        columns["is_shed"] = np.zeros(len(arrival.ticks), bool) if is_shed is None else is_shed
        columns["maturity_time"] = arrival.ticks + (self.maturity_delay.length if self.maturity_delay else NEVER)
        columns["record"] = output.records
        return columns

    def _assume_labels(self, end_tick: float) -> IntArray:
        """Give the assumed label to the rows that mature by `end_tick`, and return the indices of those to learn."""
        store = self.store
        if not self.maturity_delay or not len(matured := store.find_maturing_rows(self._clock.tick, end_tick)):
            return NO_ROWS
        labels = store["labels"][matured]
        store["label_status"][matured] = ASSUMED
        store.set_due_times(matured[labels == self.assumed_class], NEVER)  # the real label would be a duplicate
        unscored = matured[(labels == MISSING) & (store["weights"][matured] > 0)]
        self._set_labels(unscored, np.full(len(unscored), self.assumed_class, np.int32))
        self.counts["assumed"] += len(matured)
        return matured[~store["is_shed"][matured]]

    def _set_labels(self, indices: IntArray, labels: CodeArray) -> None:
        self.store["labels"][indices] = labels
        self._score_rows(indices, 1)

    def _score_rows(self, indices: IntArray, sign: int) -> None:
        """Count the predictions of the stored rows at `indices` against their labels. A `sign` of -1 removes them."""
        rows, labels, records, weights = self.store.get_columns(indices, "row_number", "labels", "record", "weights")
        self.metrics.labelled.score_late_rows(rows, labels, records, sign * weights, len(self._runner.classes))

    def _learn_rows(self, indices: IntArray) -> None:
        self._runner.learn_rows(self.store.get_batch(indices), self.store.get_metadata(indices), self._clock.row_count)

    def export_state(self) -> LabelJoinerState:
        """Return the store, the metrics and the counts for a checkpoint."""
        return LabelJoinerState(self.store.export_state(), self.metrics.export_state(), self.counts)

    @classmethod
    def from_state(cls, state: LabelJoinerState, config: EngineConfig, context: JoinerContext) -> Self:
        """Return the joiner in `state`, with the constructor's `config` and `context`."""
        joiner, (runner, clock, _) = cls(config, context), context
        class_count = len(runner.classes)
        require_valid(state.counts.keys() == joiner.counts.keys(), "label counts")
        joiner.store = cls._store_type.from_state(state.store, runner.model.schema, class_count, clock.row_count)
        joiner.metrics = MetricsTracker.from_state(state.metrics, class_count, is_estimating=cls._is_estimating)
        joiner.counts |= state.counts
        return joiner
