"""Labelled rows that are kept across windows."""

from typing import Self

import numpy as np

from driftline.arrays import BoolArray, CodeArray, FloatArray, IntArray
from driftline.data.row_batch import RowBatch
from driftline.data.row_store import RowStore, RowStoreState
from driftline.data.schema import Schema
from driftline.retraining.region_queues import REGION_COLUMN_TYPES
from driftline.summaries.sampling import rank_within_groups

_PROTECTED_PER_CLASS = 20


def find_protected_rows(labels: CodeArray, ages: FloatArray) -> BoolArray:
    """Return which rows are among the newest of their class, by `labels` and `ages`. They are kept however old."""
    return rank_within_groups(labels, ages) < _PROTECTED_PER_CLASS


class TrainingBuffer:
    """Labelled rows in the order in which the rows arrived, whenever their labels did."""

    def __init__(self) -> None:
        self._rows = RowStore(**REGION_COLUMN_TYPES)

    @property
    def batch(self) -> RowBatch:
        """Views of the rows."""
        return self._rows.batch

    @property
    def row_numbers(self) -> IntArray:
        """The number of each row in the stream."""
        return self._rows["row_number"]

    @property
    def nbytes(self) -> int:
        """The size of the rows."""
        return self._rows.nbytes

    def add_rows(self, labelled: RowStore, row_limit: int) -> None:
        """Add the rows of `labelled`. A quarter past `row_limit`, evict the oldest that are not protected."""
        rows = self._rows
        rows.append(labelled.batch, row_number=labelled["row_number"], region=labelled["region"])
        numbers = self.row_numbers
        if (numbers[1:] <= numbers[:-1]).any():  # of two labels for one row, the later is a correction
            rows.retain_rows(len(numbers) - 1 - np.unique(numbers[::-1], return_index=True)[1])
        if len(rows) > 1.25 * row_limit:
            is_protected = find_protected_rows(rows["labels"], -self.row_numbers.astype(np.float64))
            ages = np.arange(len(rows), 0, -1) - len(rows) * is_protected
            rows.retain_rows(np.sort(np.argsort(ages, kind="stable")[:row_limit]))

    def evict_region(self, region: int, max_age: int) -> None:
        """Remove the rows of `region` that are over `max_age` rows older than the newest in the buffer."""
        self._rows.retain_rows((self._rows["region"] != region) | (self.row_numbers >= self.row_numbers[-1] - max_age))

    def export_state(self) -> RowStoreState:
        """Return the rows for a checkpoint."""
        return self._rows.export_state()

    @classmethod
    def from_state(cls, state: RowStoreState, schema: Schema) -> Self:
        """Return the buffer in `state`, validated against `schema`."""
        buffer = cls()
        buffer._rows = RowStore.from_state(state, **REGION_COLUMN_TYPES)
        schema.validate_batch(buffer.batch, require_labels=True)
        return buffer
