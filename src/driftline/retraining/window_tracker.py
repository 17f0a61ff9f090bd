"""What a `DeferredClassifier` collects during a window: each row's region, and the labelled rows."""

import math
from typing import Self

import numpy as np

from driftline.arrays import BoolArray, IntArray
from driftline.data.row_batch import MISSING, RowBatch
from driftline.data.row_metadata import NO_REGION, RowMetadata
from driftline.data.row_store import RowStore, RowStoreState
from driftline.data.schema import Schema
from driftline.retraining.config import DeferredConfig
from driftline.retraining.policies import POLICY_TYPES
from driftline.retraining.prototypes.history import PrototypeHistory, PrototypeHistoryState
from driftline.retraining.prototypes.regions import Regions, RegionsState
from driftline.retraining.region_queues import RegionQueues, RegionQueuesState, draw_priorities
from driftline.state import Count, State
from driftline.summaries.sampling import select_lowest

_MAX_SAMPLE_ROWS = 10_000  # of the first window, on which the scale and the prototypes are fitted
_QUEUE_FRACTION = 0.125  # of `max_bytes`
_OVERSHOOT = 2  # within a window, rows are evicted only past this multiple of their limit


class WindowTrackerState(State):
    """The stored form of a `WindowTracker`."""

    row_count: Count
    window_row_count: Count
    initial_sample: RowStoreState
    regions: RegionsState | None
    history: PrototypeHistoryState
    queues: RegionQueuesState


class WindowTracker:
    """Counts rows, assigns them to regions and queues them, under the settings `config`, for rows of `schema`."""

    def __init__(self, config: DeferredConfig, schema: Schema) -> None:
        self._config, self._schema, self._policy_type = config, schema, POLICY_TYPES[config.policy]
        self.row_count = self.window_row_count = 0
        self.regions: Regions | None = None  # until the first window ends, or if the policy uses none
        self.history, self.queues = PrototypeHistory(config.max_bytes), RegionQueues(config.seed)
        self._initial_sample = RowStore(row_number="i8")

    @property
    def nbytes(self) -> int:
        """The size of the queues, the prototypes and their history."""
        components = (self.queues, self._initial_sample, self.regions, self.history)
        return sum(component.nbytes for component in components if component is not None)

    @property
    def row_capacity(self) -> int:
        """The number of rows that the queues, or a policy's buffer, may hold under the memory cap."""
        numeric_count, nominal_count = self._schema.shape
        return max(1, int(self._config.max_bytes * _QUEUE_FRACTION) // (8 * numeric_count + 4 * nominal_count + 72))

    def observe_rows(self, batch: RowBatch, is_shed: BoolArray | None) -> IntArray:
        """Count the stream's next rows, `batch`, and return the region of each; `NO_REGION` where it `is_shed`."""
        row_numbers = np.arange(self.row_count, self.row_count + batch.row_count)
        self.row_count += batch.row_count
        self.window_row_count += batch.row_count
        if is_shed is None:
            return self._assign_regions(batch, row_numbers)
        regions = np.full(batch.row_count, NO_REGION)
        if not is_shed.all():
            regions[~is_shed] = self._assign_regions(batch.take(~is_shed), row_numbers[~is_shed])
        return regions

    def _assign_regions(self, batch: RowBatch, row_numbers: IntArray) -> IntArray:
        if self.regions is None:
            if self._policy_type.uses_regions:
                unlabelled = batch._replace(labels=np.full(batch.row_count, MISSING, np.int32))
                self._initial_sample.append(unlabelled, row_number=row_numbers)
                self._limit_initial_sample(_OVERSHOOT)
            return np.full(batch.row_count, NO_REGION)
        regions = self.regions.observe_rows(batch)
        if self._policy_type.requests_at_window_end:
            self.queues.add_unlabelled(row_numbers, regions)
            self._limit_queues(_OVERSHOOT)
        return regions

    def add_labelled(self, batch: RowBatch, metadata: RowMetadata) -> None:
        """Queue the labelled rows `batch`, with their `metadata`."""
        self.queues.labelled.append(batch, **metadata._asdict())
        self._limit_queues(_OVERSHOOT)

    def end_window(self) -> None:
        """Bring the regions and queues to the state that a policy sees. The first window fits the regions."""
        if self.regions is None and len(self._initial_sample) and sum(self._schema.shape):
            self._fit_regions()
        self._limit_queues(1)
        if self.regions is not None:
            self.regions.drop_empty_regions()

    def start_window(self, requested_rows: IntArray) -> None:
        """Record the window that has ended, with its `requested_rows`, and empty the queues."""
        if self.regions is not None:
            class_count = len(self._schema.classes)
            self.history.record_window(self.row_count, self.regions, self.queues, class_count, requested_rows)
            self.regions.start_window()
        self.queues.clear()
        self.window_row_count = 0

    def _limit_queues(self, overshoot: int) -> None:
        row_limit = min(self._config.queue_rows or math.inf, self.row_capacity)
        if len(self.queues) > overshoot * row_limit:
            self.queues.evict_rows(int(row_limit))

    def _limit_initial_sample(self, overshoot: int) -> None:
        sample, row_limit = self._initial_sample, min(_MAX_SAMPLE_ROWS, self.row_capacity)
        if len(sample) > overshoot * row_limit:
            sample.retain_rows(select_lowest(draw_priorities(self._config.seed, sample["row_number"]), row_limit))

    def _fit_regions(self) -> None:
        self._limit_initial_sample(1)
        sample, self._initial_sample = self._initial_sample, RowStore(row_number="i8")
        self.regions = Regions.fit(sample.batch, self._config)
        if self._policy_type.requests_at_window_end:
            slots = self.regions.find_slots(np.full(len(sample), NO_REGION), sample.batch)
            self.queues.add_unlabelled(sample["row_number"], self.regions.ids[slots])

    def export_state(self) -> WindowTrackerState:
        """Return the tracker for a checkpoint."""
        regions = None if self.regions is None else self.regions.export_state()
        states = self._initial_sample.export_state(), regions, self.history.export_state(), self.queues.export_state()
        return WindowTrackerState(self.row_count, self.window_row_count, *states)

    @classmethod
    def from_state(cls, state: WindowTrackerState, config: DeferredConfig, schema: Schema) -> Self:
        """Return the tracker in `state`, with the constructor's `config` and `schema`."""
        tracker = cls(config, schema)
        tracker.row_count, tracker.window_row_count = state.row_count, state.window_row_count
        tracker._initial_sample = RowStore.from_state(state.initial_sample, row_number="i8")
        schema.validate_batch(tracker._initial_sample.batch)
        tracker.regions = None if state.regions is None else Regions.from_state(state.regions, config, schema)
        tracker.history = PrototypeHistory.from_state(state.history, config.max_bytes, tracker.regions, schema)
        tracker.queues = RegionQueues.from_state(state.queues, config.seed, schema)
        return tracker
