"""Predicted rows that may still get a label."""

from collections import deque
from itertools import repeat
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from driftline.arrays import BoolArray, FloatArray, IntArray, ObjectArray, RowIndex
from driftline.data.row_batch import MISSING, NO_ROWS, RowBatch
from driftline.data.row_metadata import METADATA_COLUMN_TYPES, RowMetadata
from driftline.data.row_store import VARIABLE_WIDTH, RowStore, RowStoreState
from driftline.data.schema import Schema
from driftline.engine.arrival import NEVER
from driftline.evaluation.metric_kernels import RECORD_WIDTH, SCORE_BIN, SCORE_BIN_COUNT
from driftline.state import is_in_range, require_valid

UNLABELLED, ASSUMED, LABELLED = range(3)  # the values of `label_status`: which label the model has been shown
UNKNOWN_INDEX = -1
_BYTES_PER_ID = 230  # its objects and dictionary entries, without its text


class PredictionStore:
    """Rows in order of arrival, with their metadata and the record of their prediction. Indexing gives a column."""

    _column_types: ClassVar[dict[str, DTypeLike]] = {
        **METADATA_COLUMN_TYPES,
        "due_time": "f8",  # the tick at which a replay delivers the label
        "available_time": "f8",  # the tick at which it would, if the label were requested
        "is_given": "?",
        "is_shed": "?",
        "maturity_time": "f8",  # the tick at which the assumed label applies; never decreasing
        "label_status": "i1",
        "record": f"({RECORD_WIDTH},)i4",
    }

    def __init__(self) -> None:
        self._rows = RowStore(**self._column_types)
        self.next_due_time = NEVER

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._rows[name]

    @property
    def nbytes(self) -> int:
        """The size of the rows."""
        return self._rows.nbytes

    def get_batch(self, indices: IntArray) -> RowBatch:
        """Return a copy of the rows at `indices`."""
        return self._rows.batch.take(indices)

    def get_columns(self, index: RowIndex, *names: str) -> list[NDArray[Any]]:
        """Return the columns `names` of the rows at `index`."""
        return [self._rows[name][index] for name in names]

    def get_metadata(self, indices: IntArray) -> RowMetadata:
        """Return a copy of the metadata of the rows at `indices`."""
        return RowMetadata.from_store(self._rows, indices)

    def append_rows(self, batch: RowBatch, columns: dict[str, Any]) -> None:
        """Append the rows of `batch`, with a value or an array for each of the further `columns`."""
        self._rows.append(batch, **columns)

    def find_rows(self, row_numbers: IntArray) -> IntArray:
        """Return the indices of those of `row_numbers` that are stored."""
        stored_numbers = self["row_number"]
        indices = stored_numbers.searchsorted(row_numbers)
        is_inside = indices < len(stored_numbers)
        return indices[is_inside][stored_numbers[indices[is_inside]] == row_numbers[is_inside]]

    def find_due_rows(self, tick: float) -> IntArray:
        """Return the indices of the rows whose labels are due by `tick`."""
        return np.flatnonzero(self["due_time"] <= tick) if self.next_due_time <= tick else NO_ROWS

    def find_maturing_rows(self, start_tick: float, end_tick: float) -> IntArray:
        """Return the indices of the rows that mature, with no label, after `start_tick` and by `end_tick`."""
        start, stop = self["maturity_time"].searchsorted((start_tick, end_tick), "right")
        status, due, maturity = self.get_columns(slice(start, stop), "label_status", "due_time", "maturity_time")
        return start + np.flatnonzero((status == UNLABELLED) & (due > maturity))

    def is_expecting_label(self, rows: slice = slice(None)) -> BoolArray:
        """Return which of the slice `rows` are certain to get a label, real or assumed."""
        will_mature = (self["maturity_time"][rows] < NEVER) & (self["label_status"][rows] == UNLABELLED)
        return (self["due_time"][rows] < NEVER) | will_mature

    def set_due_times(self, indices: IntArray, due_times: ArrayLike) -> None:
        """Set the `due_times` of the rows at `indices`."""
        if len(indices):
            self["due_time"][indices] = due_times
            self._update_next_due_time()

    def register_due_times(self, due_times: FloatArray) -> None:
        """Update `next_due_time` for rows that were just appended with `due_times`."""
        self.next_due_time = min(self.next_due_time, float(due_times.min()))

    def _update_next_due_time(self) -> None:
        self.next_due_time = float(self["due_time"].min(initial=NEVER))

    def count_excess_rows(self, byte_limit: int) -> int:
        """Return how many rows must be dropped to meet `byte_limit`. The newest always stays."""
        row_count = len(self._rows)
        return row_count - max(1, byte_limit * row_count // self.nbytes) if row_count else 0

    def drop_oldest(self, row_count: int) -> None:
        """Remove the first `row_count` rows."""
        self._rows.drop_oldest(row_count)
        if row_count and self.next_due_time < NEVER:
            self._update_next_due_time()

    def export_state(self) -> RowStoreState:
        """Return the rows for a checkpoint."""
        return self._rows.export_state()

    @classmethod
    def from_state(cls, state: RowStoreState, schema: Schema, class_count: int, row_count: int) -> Self:
        """Return the store in `state`, for a model of `schema`, after `row_count` rows of `class_count` classes."""
        store = cls()
        rows = store._rows = RowStore.from_state(state, **cls._column_types)
        schema.validate_batch(rows.batch, class_count)
        RowMetadata.from_store(rows).validate_ranges(len(schema.classes))
        limits = np.where(np.arange(RECORD_WIDTH) == SCORE_BIN, SCORE_BIN_COUNT, class_count)
        require_valid(is_in_range(rows["record"], MISSING, limits), "prediction records")
        row_numbers = rows["row_number"]
        require_valid(np.all(np.diff(row_numbers) > 0) and is_in_range(row_numbers, 0, row_count), "stored row numbers")
        store._update_next_due_time()
        return store


class IndexedPredictionStore(PredictionStore):
    """Holds every row until it expires, labelled or not, so that retries and corrections find it by id."""

    _column_types: ClassVar[dict[str, DTypeLike]] = {
        **PredictionStore._column_types,
        "id": object,
        "confidence": "f8",
        "version": "i8",
        "probabilities": VARIABLE_WIDTH,
    }

    def __init__(self) -> None:
        super().__init__()
        self.row_numbers_by_id: dict[str, int] = {}
        self.open_requests: dict[int, None] = {}  # an ordered set of row numbers, oldest first
        self._id_character_count = 0

    @property
    def nbytes(self) -> int:
        """The size of the rows and arrays held."""
        return self._rows.nbytes + len(self._rows) * _BYTES_PER_ID + self._id_character_count

    def are_new_ids(self, keys: list[str]) -> bool:
        """Return whether the id `keys` are distinct, and none is stored."""
        return self.row_numbers_by_id.keys().isdisjoint(keys) and len(set(keys)) == len(keys)

    def find_ids(self, keys: list[str]) -> IntArray:
        """Return the index of each of the id `keys`, or `UNKNOWN_INDEX`."""
        row_numbers = np.fromiter(map(self.row_numbers_by_id.get, keys, repeat(UNKNOWN_INDEX)), np.int64, len(keys))
        return np.maximum(row_numbers - self["row_number"][0], UNKNOWN_INDEX) if len(self) else row_numbers

    def append_rows(self, batch: RowBatch, columns: dict[str, Any]) -> None:
        """Append `batch` with its further `columns`, index the ids, and open the requests."""
        self._rows.append(batch, **columns)
        self._index_ids(columns["id"], columns["row_number"])
        if np.count_nonzero(columns["request_reason"]):
            self.add_requests(columns["row_number"][columns["request_reason"] > 0])

    def _index_ids(self, ids: ObjectArray, row_numbers: IntArray) -> None:
        keys = list(map(str, ids))
        self.row_numbers_by_id.update(zip(keys, row_numbers.tolist(), strict=True))
        self._id_character_count += sum(map(len, keys))

    def add_requests(self, row_numbers: IntArray) -> None:
        """Open a request for each of `row_numbers`."""
        self.open_requests.update(dict.fromkeys(row_numbers.tolist()))

    def close_requests(self, index: RowIndex) -> None:
        """Close any requests for the rows at `index`."""
        if self.open_requests:
            row_numbers = self["row_number"][index][self["request_reason"][index] > 0]
            deque(map(self.open_requests.pop, row_numbers.tolist(), repeat(None)), 0)

    def drop_oldest(self, row_count: int) -> None:
        """Remove the first `row_count` rows, with their ids and requests."""
        keys = list(map(str, self["id"][:row_count]))
        deque(map(self.row_numbers_by_id.pop, keys), 0)
        self._id_character_count -= sum(map(len, keys))
        self["id"][:row_count] = 0  # releases the ids
        self.close_requests(slice(row_count))
        super().drop_oldest(row_count)

    @classmethod
    def from_state(cls, state: RowStoreState, schema: Schema, class_count: int, row_count: int) -> Self:
        """Return the store in `state`, for `schema`, after `row_count` rows of `class_count` classes."""
        store = super().from_state(state, schema, class_count, row_count)
        row_numbers = store["row_number"]
        store._index_ids(store["id"], row_numbers)
        store.add_requests(row_numbers[(store["request_reason"] > 0) & (store["labels"] == MISSING)])
        require_valid(len(store.row_numbers_by_id) == len(store), "stored ids")
        require_valid(np.diff(row_numbers, append=row_count) == 1, "stored row numbers")
        require_valid(store["probabilities"].shape[1] <= len(schema.classes), "stored probabilities")
        return store
