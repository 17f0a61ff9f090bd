"""The prototypes' positions window by window, for a report's map. Nothing here affects a prediction."""

from typing import Self

import numpy as np

from driftline.arrays import IntArray, Matrix, Vector
from driftline.data.row_batch import MISSING, RowBatch
from driftline.data.schema import Schema
from driftline.retraining.prototypes.regions import Regions
from driftline.retraining.region_queues import RegionQueues
from driftline.state import Count, State, is_in_range, require_valid

MAX_SNAPSHOTS = 128
_MEMORY_FRACTION = 0.02  # of `max_bytes`


class PrototypeSnapshot(State):
    """The prototypes at the end of one window. Each array has an entry for each prototype."""

    row_count: Count
    ids: Vector[np.int64]
    centres: Matrix[np.float32]  # scaled numeric features
    modes: Matrix[np.int32]
    classes: Vector[np.int32]  # the most frequent label in the latest recorded window that had any in the region
    row_counts: Vector[np.int64]
    label_counts: Vector[np.int64]  # that arrived, or that the check requested

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """All fields but `row_count`."""
        return self.ids, self.centres, self.modes, self.classes, self.row_counts, self.label_counts

    @property
    def nbytes(self) -> int:
        """The size of the arrays."""
        return sum(array.nbytes for array in self.arrays)


class PrototypeHistoryState(State):
    """The stored form of a `PrototypeHistory`."""

    snapshots: list[PrototypeSnapshot]
    window_count: Count
    stride: Count


class PrototypeHistory:
    """A snapshot of every `stride`-th window. The stride doubles when they exceed their fraction of `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self._byte_limit = max_bytes * _MEMORY_FRACTION
        self.snapshots: list[PrototypeSnapshot] = []
        self.window_count, self.stride, self.nbytes = 0, 1, 0

    def record_window(
        self, row_count: int, regions: Regions, queues: RegionQueues, class_count: int, requested_rows: IntArray
    ) -> None:
        """Record the window that ends after `row_count` rows.

        Args:
            row_count: The number of rows so far.
            regions, queues: Their state at the end of the window.
            class_count: The number of classes so far.
            requested_rows: The numbers of the rows whose labels the check requested.
        """
        self.window_count += 1
        if (self.window_count - 1) % self.stride:
            return
        labelled, unlabelled, count, width = queues.labelled, queues.unlabelled, len(regions), max(class_count, 1)
        cells = regions.find_slots(labelled["region"], labelled.batch) * width + labelled["labels"]
        class_counts = np.bincount(cells, minlength=count * width).reshape(count, width)
        classes, label_counts = np.full(count, MISSING, np.int32), class_counts.sum(axis=1)
        for previous in self.snapshots[-1:]:
            slots = regions.find_slots(previous.ids)
            classes[slots[slots >= 0]] = previous.classes[slots >= 0]
        classes[label_counts > 0] = class_counts.argmax(axis=1)[label_counts > 0]
        if len(requested_rows):
            slots = regions.find_slots(unlabelled["region"][np.isin(unlabelled["row_number"], requested_rows)])
            label_counts += np.bincount(slots[slots >= 0], minlength=count)
        positions = regions.centres.T.astype(np.float32), regions.modes.T.astype(np.int32)
        row_counts = regions.row_counts.astype(np.int64)
        self._append_snapshot(PrototypeSnapshot(row_count, regions.ids, *positions, classes, row_counts, label_counts))

    def _append_snapshot(self, snapshot: PrototypeSnapshot) -> None:
        self.snapshots.append(snapshot)
        self.nbytes += snapshot.nbytes
        while len(self.snapshots) > MAX_SNAPSHOTS or self.nbytes > self._byte_limit:
            self._set_snapshots(self.snapshots[::2] if len(self.snapshots) > 1 else [])
            self.stride *= 2

    def _set_snapshots(self, snapshots: list[PrototypeSnapshot]) -> None:
        self.snapshots, self.nbytes = snapshots, sum(snapshot.nbytes for snapshot in snapshots)

    def export_state(self) -> PrototypeHistoryState:
        """Return the history for a checkpoint."""
        return PrototypeHistoryState(self.snapshots, self.window_count, self.stride)

    @classmethod
    def from_state(cls, state: PrototypeHistoryState, max_bytes: int, regions: Regions | None, schema: Schema) -> Self:
        """Return the history in `state`, under `max_bytes`, validated against `regions` and `schema`."""
        require_valid(state.stride >= 1 and len(state.snapshots) <= MAX_SNAPSHOTS, "prototype history")
        widths = None if regions is None else (len(regions.centres), len(regions.modes))
        for snapshot in state.snapshots:
            count, counts = len(snapshot.ids), (snapshot.row_counts, snapshot.label_counts)
            require_valid((snapshot.centres.shape[1], snapshot.modes.shape[1]) == widths, "snapshot feature count")
            require_valid(0 < count == len(np.unique(snapshot.ids)), "snapshot ids")
            require_valid([len(array) == count for array in snapshot.arrays], "snapshot length")
            require_valid([is_in_range(array, 0, 2**62) for array in counts], "snapshot counts")
            require_valid(np.isfinite(snapshot.centres), "snapshot centres")
            centres = snapshot.centres.astype(np.float64)
            schema.validate_batch(RowBatch(centres, snapshot.modes, snapshot.classes, np.ones(count)))
        history = cls(max_bytes)
        history._set_snapshots(state.snapshots)
        history.window_count, history.stride = state.window_count, state.stride
        return history
