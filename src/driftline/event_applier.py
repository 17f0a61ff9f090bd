"""Applies an ordered log of rows and labels to a monitor in batches. The batch boundaries do not affect the result."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import msgspec
import numpy as np

from driftline.arrays import BoolArray, IntArray
from driftline.data.columns import Label, is_missing
from driftline.data.events import Event
from driftline.engine.inputs import parse_ids
from driftline.engine.records import Predictions, Request
from driftline.errors import InputError
from driftline.monitor import Monitor

MAX_EARLY_LABELS = 1_000_000


@dataclass
class EventBatch:
    """Consecutive events of the log. `is_row` has an entry for each; rows and labels are listed separately."""

    is_row: BoolArray
    rows: Any  # a frame or a list of dicts
    row_ids: list[str | int]
    label_ids: list[str | int]
    labels: list[Label]
    times: Sequence[object] | None = None  # of the rows

    def slice_events(self, start: int, stop: int) -> EventBatch:
        """Return the events from index `start` up to `stop`."""
        row_start, row_stop = (int(np.count_nonzero(self.is_row[:index])) for index in (start, stop))
        rows, labels = slice(row_start, row_stop), slice(start - row_start, stop - row_stop)
        times = None if self.times is None else self.times[rows]
        columns = self.rows[rows], self.row_ids[rows], self.label_ids[labels], self.labels[labels]
        return EventBatch(self.is_row[start:stop], *columns, times)


@dataclass
class BatchResult:
    """The result of applying an `EventBatch`.

    Attributes:
        predictions: Those of the valid rows, in order.
        rejected: The index of each invalid event, and the error message.
        evicted: The id and value of each early label that was dropped because too many were waiting.
    """

    predictions: list[Predictions] = field(default_factory=list)
    rejected: list[tuple[int, str]] = field(default_factory=list)
    evicted: list[tuple[str, Label]] = field(default_factory=list)


class EarlyLabelMetadata(msgspec.Struct, kw_only=True):
    """The labels that await their rows, as checkpoint metadata. The field names are part of the file format."""

    early_ids: list[str] = []
    early_labels: list[Any] = []


class EventApplier:
    """Applies events to `monitor`. A label that precedes its row waits, and is learned just after the row's prediction.

    Args:
        monitor: The monitor to change.
        metadata: What `export_metadata` returned when the monitor was saved.
        max_early_labels: The number of labels that may wait.
    """

    def __init__(
        self, monitor: Monitor, metadata: EarlyLabelMetadata | None = None, max_early_labels: int = MAX_EARLY_LABELS
    ) -> None:
        self.monitor, self.max_early_labels = monitor, max_early_labels
        metadata = metadata or EarlyLabelMetadata()
        self.early_labels = OrderedDict(zip(metadata.early_ids, metadata.early_labels, strict=True))
        self._last_requested_row = next(reversed(monitor.store.open_requests), -1)
        self._reported_events = {id(event): event for event in monitor.events}

    def export_metadata(self) -> dict[str, Any]:
        """Return the fields of `EarlyLabelMetadata`, for a checkpoint."""
        return {"early_ids": list(self.early_labels), "early_labels": list(self.early_labels.values())}

    def apply_batch(self, batch: EventBatch) -> BatchResult:
        """Apply the valid events of `batch` in order."""
        result = BatchResult()
        self._apply_or_bisect(batch, 0, result)
        while len(self.early_labels) > self.max_early_labels:
            result.evicted.append(self.early_labels.popitem(last=False))
        self.monitor.count_unknown_labels(len(result.evicted))
        return result

    def collect_new_requests(self) -> list[Request]:
        """Return the label requests that were made since the last call and are still open."""
        open_rows = reversed(self.monitor.store.open_requests)
        row_numbers = list(takewhile(lambda row_number: row_number > self._last_requested_row, open_rows))
        self._last_requested_row = max(row_numbers, default=self._last_requested_row)
        return self.monitor.build_requests(row_numbers[::-1]) if row_numbers else []

    def collect_new_events(self) -> list[Event]:
        """Return the events that the monitor has reported since the last call."""
        previous, self._reported_events = self._reported_events, {id(event): event for event in self.monitor.events}
        return [event for key, event in self._reported_events.items() if key not in previous]

    def _apply_or_bisect(self, batch: EventBatch, offset: int, result: BatchResult) -> None:
        count = len(batch.is_row)
        try:
            result.predictions.append(self._apply_atomically(batch))
        except InputError as error:
            if count <= 1:
                result.rejected.append((offset, str(error)))
                return
            self._apply_or_bisect(batch.slice_events(0, count // 2), offset, result)
            self._apply_or_bisect(batch.slice_events(count // 2, count), offset + count // 2, result)

    def _apply_atomically(self, batch: EventBatch) -> Predictions:
        """Apply all of `batch`, or raise `InputError` and apply none of it."""
        stored_rows, first_row = self.monitor.store.row_numbers_by_id, self.monitor.engine.row_count
        row_keys, label_keys = parse_ids(batch.row_ids)[1], parse_ids(batch.label_ids)[1]
        if any(map(is_missing, set(batch.labels))):
            raise InputError("label must not be empty.")
        new_rows, new_row_counts = _assign_row_numbers(row_keys, stored_rows, first_row)
        preceding_rows = first_row - 1 + new_row_counts[np.cumsum(batch.is_row)[~batch.is_row]]
        known_rows = [new_rows.get(key) if (row := stored_rows.get(key)) is None else row for key in label_keys]
        label_rows = np.array(known_rows, np.float64)

        # A label that precedes its row waits, whether or not the row is in this batch. An unknown row is NaN.
        follows_row, earlier = label_rows <= preceding_rows, self.early_labels
        early = {label_keys[index]: batch.labels[index] for index in np.flatnonzero(~follows_row).tolist()}
        joined_keys = [key for key in new_rows if key in early or key in earlier] if early or earlier else []
        joined_labels = [early[key] if key in early else earlier[key] for key in joined_keys]
        joined_rows = np.array([new_rows[key] for key in joined_keys], np.int64)
        preceding_rows = np.append(joined_rows, preceding_rows[follows_row])
        target_rows = np.append(joined_rows, label_rows[follows_row].astype(np.int64))
        is_applied = np.append(np.ones(len(joined_labels), bool), follows_row)
        labels = np.array([*joined_labels, *batch.labels], object)[is_applied]
        order = preceding_rows.argsort(kind="stable")

        label_columns = preceding_rows[order], target_rows[order], labels[order]
        predictions = self.monitor.predict_with_labels(batch.rows, batch.row_ids, batch.times, *label_columns)
        self.early_labels.update(early)
        for key in joined_keys:
            del self.early_labels[key]
        return predictions


def _assign_row_numbers(keys: list[str], stored: Mapping[str, int], first_row: int) -> tuple[dict[str, int], IntArray]:
    """Return the row number of each of `keys` that is not `stored`, and the count of those in each prefix of `keys`."""
    new_rows = dict(zip(keys, range(first_row, first_row + len(keys)), strict=True))
    if len(new_rows) == len(keys) and stored.keys().isdisjoint(keys):
        return new_rows, np.arange(len(keys) + 1)
    new_rows, counts = {}, [0]
    for key in keys:
        if key not in stored:
            new_rows.setdefault(key, first_row + len(new_rows))
        counts.append(len(new_rows))
    return new_rows, np.array(counts)
