"""The joining of a replay's labels, which are known in advance and delivered when they fall due."""

import numpy as np

from driftline.arrays import FloatArray, IntArray
from driftline.data.row_batch import MISSING
from driftline.data.row_metadata import NOT_REQUESTED
from driftline.engine.arrival import AT_WINDOW_END, NEVER, LabelPlan, ModelOutput, Segment
from driftline.engine.label_joiner import LabelJoiner
from driftline.engine.prediction_store import LABELLED, UNLABELLED, PredictionStore


class ReplayLabelJoiner(LabelJoiner[PredictionStore]):
    """Scores every row against its ground truth at once, and shows the model only the labels that are due."""

    _store_type = PredictionStore
    _is_estimating = False
    _due_times: FloatArray  # of the segment's rows, from `plan_labels` until they are stored

    def plan_labels(self, segment: Segment) -> LabelPlan:
        """Return the labels that arrive or are assumed among the rows of `segment`."""
        (arrival, metadata, is_shed), store, ticks = segment, self.store, segment.rows.ticks
        will_arrive = arrival.is_given | (metadata.request_reason != NOT_REQUESTED)
        will_arrive &= arrival.batch.labels != MISSING
        will_arrive = will_arrive if is_shed is None else will_arrive & ~is_shed
        due_times = self._due_times = np.where(will_arrive, arrival.available_times, NEVER)
        matured = self._assume_labels(ticks[-1])
        new, stored = (due_times <= ticks[-1]).nonzero()[0], store.find_due_rows(ticks[-1])
        self.counts["given"] += int(np.count_nonzero(arrival.is_given[new]))
        labels, is_immediate = arrival.batch.labels[new], np.count_nonzero(due_times <= ticks) == len(new)
        if is_immediate and not (len(matured) or len(stored)):
            return LabelPlan(stored, new, labels, new)

        stored_indices = np.concatenate([matured, stored])
        arrival_ticks = np.concatenate([store["maturity_time"][matured], store["due_time"][stored]])
        new_preceding = new if is_immediate else np.maximum(np.searchsorted(ticks, due_times[new]), new)
        preceding = np.concatenate([np.searchsorted(ticks, arrival_ticks), new_preceding])
        indices = np.concatenate([len(ticks) + np.arange(len(stored_indices)), new])
        labels = np.concatenate([np.full(len(matured), self.assumed_class, np.int32), store["labels"][stored], labels])
        if len(matured):
            row_numbers = np.concatenate([store["row_number"][stored_indices], metadata.row_number[new]])
            order = np.lexsort((row_numbers, preceding))
        else:
            order = np.argsort(preceding, kind="stable")
        self._mark_delivered(stored)
        return LabelPlan(stored_indices, indices[order], labels[order], preceding[order])

    def store_rows(self, segment: Segment, output: ModelOutput) -> None:
        """Store the rows of `segment` that may yet get a label, with the model's `output`."""
        arrival, series, class_count = segment.rows, self.metrics.labelled, len(self._runner.classes)
        batch, labels = arrival.batch, arrival.batch.labels
        labels = np.where(labels == MISSING, self.assumed_class, labels) if self.maturity_delay else labels
        series.update_baselines(labels, output.records, batch.weights, class_count)
        series.score_rows(batch.labels, output.records, batch.weights, class_count)

        due_times = self._due_times
        is_delivered = due_times <= arrival.ticks[-1]
        due_times[is_delivered] = NEVER
        is_kept = ~is_delivered if self.maturity_delay else due_times < NEVER
        if self._runner.model.requests_at_window_end:
            is_kept |= ~arrival.is_given
        if is_kept.any():
            columns = self._build_columns(segment, output)
            columns.update(due_time=due_times, label_status=np.where(is_delivered, LABELLED, UNLABELLED))
            index = slice(None) if is_kept.all() else np.flatnonzero(is_kept)
            self.store.append_rows(batch.take(index), {name: column[index] for name, column in columns.items()})
            self.store.register_due_times(due_times)

    def _mark_delivered(self, indices: IntArray) -> None:
        if len(indices):
            self.counts["given"] += int(np.count_nonzero(self.store["is_given"][indices]))
            self.store["label_status"][indices] = LABELLED
            self.store.set_due_times(indices, NEVER)

    def _deliver_labels(self, indices: IntArray) -> None:
        if len(indices):
            self._learn_rows(indices)
            self._mark_delivered(indices)

    def deliver_window_labels(self) -> None:
        """Deliver the labels whose delay is the window."""
        if self.store.next_due_time <= AT_WINDOW_END:
            self._deliver_labels(np.flatnonzero(self.store["due_time"] == AT_WINDOW_END))

    def await_labels(self, indices: IntArray) -> None:
        """Schedule the pending rebuild for when the stored rows at `indices` are labelled."""
        times, has_label = self.store["available_time"][indices], self.store["labels"][indices] != MISSING
        is_available = (times <= self._clock.tick) | (times == AT_WINDOW_END)
        self._deliver_labels(indices[is_available & has_label])
        self.store.set_due_times(indices[~is_available & has_label], times[~is_available & has_label])
        if len(later_times := times[~is_available & (times < NEVER)]):
            self._scheduler.due_time = float(later_times.max())
        else:
            self._scheduler.start_rebuild()

    def release_rows(self) -> None:
        """Drop the oldest rows, up to the first that is certain to get a label."""
        if len(self.store):
            is_expecting = self.store.is_expecting_label()
            self.store.drop_oldest(int(is_expecting.argmax()) if is_expecting.any() else len(self.store))

    @property
    def waiting_label_count(self) -> int:
        """The number of labels that are still to arrive."""
        return int(np.count_nonzero(self.store["due_time"] < NEVER))

    def _count_expired_rows(self, row_count: int) -> None:
        store, rows = self.store, slice(row_count)
        is_lost = store.is_expecting_label(rows)
        is_in_window = store["row_number"][rows] >= self._clock.row_count - self._clock.window_row_count
        is_requestable = (store["label_status"][rows] == UNLABELLED) & is_in_window & ~store["is_shed"][rows]
        self._report_expiry(int(np.count_nonzero(is_lost | is_requestable)), "their labels are lost")
        self.counts["lost"] += int(np.count_nonzero(is_lost))
