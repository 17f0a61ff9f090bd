"""The joining of live labels, which arrive by id at any time and in any order."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from driftline.arrays import AnyArray, BoolArray, CodeArray, IntArray
from driftline.data.row_batch import MISSING
from driftline.data.row_metadata import FOR_REBUILD, NOT_REQUESTED
from driftline.engine import records
from driftline.engine.arrival import NEVER, LabelPlan, ModelOutput, RowArrival, Segment
from driftline.engine.label_joiner import LabelJoiner
from driftline.engine.prediction_store import LABELLED, UNKNOWN_INDEX, UNLABELLED, IndexedPredictionStore
from driftline.engine.records import Receipt


class InterleavedLabels(NamedTuple):
    """Labels in order of arrival. Rows are given by their numbers in the stream."""

    preceding_rows: IntArray  # the row after whose prediction each label arrives; never decreasing
    target_rows: IntArray  # the row that each label belongs to
    labels: CodeArray


class _LabelQueue:
    """A queue of `labels`. One that `is_schedulable` is learned inside a schedule; any other ends the segment."""

    def __init__(self, labels: InterleavedLabels, is_schedulable: BoolArray) -> None:
        self._labels, self._position = labels, 0
        self._barriers = np.append(np.flatnonzero(~is_schedulable), len(is_schedulable))

    @property
    def _next_barrier(self) -> int:
        return int(self._barriers[self._barriers.searchsorted(self._position)])

    def limit_segment(self, first_row: int, row_count: int) -> int:
        """Return how many of `row_count` rows from `first_row` precede the next label that is not schedulable."""
        index, preceding_rows = self._next_barrier, self._labels.preceding_rows
        return row_count if index == len(preceding_rows) else min(row_count, int(preceding_rows[index]) - first_row + 1)

    def pop_labels(self, end_row: int, *, only_schedulable: bool) -> InterleavedLabels:
        """Remove and return the next schedulable labels that arrive before the row `end_row`.

        If there are none, and not `only_schedulable`, that is the next other label.
        """
        arrived_count, barrier = int(self._labels.preceding_rows.searchsorted(end_row)), self._next_barrier
        span = slice(self._position, min(arrived_count, barrier + (barrier == self._position and not only_schedulable)))
        self._position = span.stop
        return InterleavedLabels._make(array[span] for array in self._labels)


class LiveLabelJoiner(LabelJoiner[IndexedPredictionStore]):
    """Joins labels to stored rows by id, between calls or between the rows of one call."""

    _store_type = IndexedPredictionStore
    _is_estimating = True
    _count_names = (*LabelJoiner._count_names, "retried", *records.OUTCOMES)
    _queue: _LabelQueue | None = None  # during `interleave_labels`
    _planned_labels: InterleavedLabels | None = None  # from `plan_labels` until their rows are stored

    def join_labels(self, keys: list[str], labels: AnyArray) -> Receipt:
        """Score and learn `labels` for the rows with the id `keys`, in row order, and return each one's outcome."""
        indices = self.store.find_ids(keys)
        known = np.flatnonzero(indices != UNKNOWN_INDEX)
        known = known[indices[known].argsort(kind="stable")]
        codes = self._runner.classes.encode_column(labels[known])
        outcomes = np.full(len(keys), records.UNKNOWN, np.int32)
        outcomes[known] = records.EMPTY
        known, codes = known[codes != MISSING], codes[codes != MISSING]
        if len(known):
            indices = indices[known]
            outcomes[known] = self._compute_outcomes(indices, codes)
            is_last = np.append(indices[1:] != indices[:-1], True)
            self._apply_labels(indices[is_last], codes[is_last])
        return self._count_outcomes(outcomes)

    @contextlib.contextmanager
    def interleave_labels(self, labels: InterleavedLabels) -> Iterator[None]:
        """Join `labels` between the rows that the engine is given in the block."""
        store, rows = self.store, labels.target_rows
        is_schedulable = np.zeros(len(rows), bool)
        # Otherwise a label may start a rebuild, or prevent an assumed label, which a running schedule cannot do.
        if not (self._runner.model.requests_at_window_end or self.maturity_delay):
            is_schedulable[np.unique(rows, return_index=True)[1]] = True  # only a row's first label
            is_stored = rows < self._clock.row_count
            is_schedulable[is_stored] &= store["labels"][store.find_rows(rows[is_stored])] == MISSING
        self._queue = _LabelQueue(labels, is_schedulable)
        try:
            self._drain_queue()
            yield
        finally:
            self._queue = None

    def limit_segment(self, arrival: RowArrival, row_count: int) -> int:
        """Return how many of the first `row_count` rows of `arrival` precede the next label barrier."""
        row_count = super().limit_segment(arrival, row_count)
        return self._queue.limit_segment(self._clock.row_count, row_count) if self._queue else row_count

    def plan_labels(self, segment: Segment) -> LabelPlan | None:
        """Return the labels that arrive or are assumed among the rows of `segment`."""
        arrival, row_count, first_row = segment.rows, len(segment.rows.ticks), self._clock.row_count
        if self.maturity_delay:
            matured = self._assume_labels(arrival.ticks[-1])
            labels = np.full(len(matured), self.assumed_class, np.int32)
            preceding_indices = np.searchsorted(arrival.ticks, self.store["maturity_time"][matured])
            return LabelPlan(matured, row_count + np.arange(len(matured)), labels, preceding_indices)
        if not self._queue:
            return None
        planned = self._queue.pop_labels(first_row + row_count, only_schedulable=True)
        planned = self._planned_labels = self._drop_expired(planned)
        is_stored = planned.target_rows < first_row
        indices = np.where(is_stored, row_count + np.cumsum(is_stored) - 1, planned.target_rows - first_row)
        stored_indices = self.store.find_rows(planned.target_rows[is_stored])
        return LabelPlan(stored_indices, indices, planned.labels, planned.preceding_rows - first_row)

    def store_rows(self, segment: Segment, output: ModelOutput) -> None:
        """Store the rows of `segment` that may yet get a label, with the model's `output`."""
        columns = self._build_columns(segment, output)
        columns.update(due_time=NEVER, label_status=UNLABELLED, id=segment.rows.ids, version=output.version)
        columns.update(probabilities=output.probabilities, confidence=output.confidence)
        self.store.append_rows(segment.rows.batch, columns)
        planned, self._planned_labels = self._planned_labels, None
        if planned and len(planned.labels):
            self._apply_interleaved(planned, is_learned=True)
        self._scheduler.start_if_labelled()

    def finish_segment(self, byte_limit: int) -> None:
        """Expire rows past `byte_limit`, start a due rebuild, and apply the labels before the next row."""
        super().finish_segment(byte_limit)
        self._drain_queue()

    def _drain_queue(self) -> None:
        """Apply the queued labels that arrive before the next row."""
        queue, end_row = self._queue, self._clock.row_count
        while queue and len((arrived := queue.pop_labels(end_row, only_schedulable=False)).labels):
            if len((arrived := self._drop_expired(arrived)).labels):
                self._apply_interleaved(arrived, is_learned=False)

    def _drop_expired(self, labels: InterleavedLabels) -> InterleavedLabels:
        is_kept = labels.target_rows >= self._clock.row_count - len(self.store)
        self.counts["unknown"] += int(np.count_nonzero(~is_kept))
        return InterleavedLabels._make(array[is_kept] for array in labels)

    def _apply_interleaved(self, labels: InterleavedLabels, *, is_learned: bool) -> None:
        indices = self.store.find_rows(labels.target_rows)
        self._count_outcomes(self._compute_outcomes(indices, labels.labels))
        self._apply_labels(indices, labels.labels, is_learned=is_learned)

    def _compute_outcomes(self, indices: IntArray, labels: CodeArray) -> CodeArray:
        is_repeat, previous = indices[1:] == indices[:-1], self.store["labels"][indices]
        previous[1:][is_repeat] = labels[:-1][is_repeat]
        later_outcomes = np.where(previous == labels, records.DUPLICATE, records.CORRECTED)
        return np.where(previous == MISSING, records.LEARNED, later_outcomes)

    def _count_outcomes(self, outcomes: CodeArray) -> Receipt:
        receipt = Receipt(outcomes)
        for outcome, count in receipt.counts.items():
            self.counts[outcome] += count
        return receipt

    def _apply_labels(self, indices: IntArray, labels: CodeArray, *, is_learned: bool = False) -> None:
        """Give the stored rows at `indices` their real `labels`, and learn the changed ones unless `is_learned`."""
        store = self.store
        is_changed = store["labels"][indices] != labels
        is_given = (store["label_status"][indices] != LABELLED) & (store["request_reason"][indices] == NOT_REQUESTED)
        self.counts["given"] += int(np.count_nonzero(is_changed & is_given))
        store["label_status"][indices] = LABELLED
        if is_changed.any():
            indices, order = indices[is_changed], indices[is_changed].argsort()
            self._set_labels(indices[order], labels[is_changed][order])
            if not is_learned:
                self._learn_rows(indices)
            self._scheduler.start_if_labelled()

    def _set_labels(self, indices: IntArray, labels: CodeArray) -> None:
        store = self.store
        is_first = store["labels"][indices] == MISSING
        if not is_first.all():
            self._score_rows(indices[~is_first], -1)
        rows = store["record"][indices[is_first]]
        self.metrics.labelled.update_baselines(labels[is_first], rows, np.ones(len(rows)), len(self._runner.classes))
        store["record"][indices[is_first]] = rows
        store.close_requests(indices)
        self._scheduler.remove_awaited_rows(store["row_number"][indices])
        super()._set_labels(indices, labels)

    def _score_rows(self, indices: IntArray, sign: int) -> None:
        super()._score_rows(indices, sign)
        reasons = self.store["request_reason"][indices]
        if len(sampled := indices[(reasons != NOT_REQUESTED) & (reasons != FOR_REBUILD)]):
            columns = self.store.get_columns(sampled, "row_number", "labels", "record", "request_probability")
            self.metrics.score_sampled_rows(columns, sign, len(self._runner.classes))

    def await_labels(self, indices: IntArray) -> None:
        """Schedule the pending rebuild for when the stored rows at `indices` are labelled."""
        row_numbers = self.store["row_number"][indices]
        self.store.add_requests(row_numbers)
        self._scheduler.await_labels(row_numbers)

    @property
    def waiting_label_count(self) -> int:
        """The number of labels that are still to arrive."""
        return len(self.store.open_requests)

    def _count_expired_rows(self, row_count: int) -> None:
        status, reasons = self.store.get_columns(slice(row_count), "label_status", "request_reason")
        is_unlabelled = status == UNLABELLED
        self._report_expiry(int(is_unlabelled.sum()), "a label for one counts as unknown")
        is_expected = self.store.is_expecting_label(slice(row_count)) | (reasons != NOT_REQUESTED)
        self.counts["lost"] += int((is_unlabelled & is_expected).sum())
