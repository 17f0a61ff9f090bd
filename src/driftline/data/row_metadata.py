"""What is recorded of a row when it arrives, and is passed to the model again with its label."""

from typing import NamedTuple

import numpy as np

from driftline.arrays import CodeArray, FloatArray, IntArray, RowIndex
from driftline.data.row_store import RowStore
from driftline.state import is_in_range, require_valid

NO_REGION = -1
# Why a row's label was requested. Kernels compile these in, so this file names driftline.kernels for the cache key.
NOT_REQUESTED, RANDOM_SAMPLE, SPARSE_REGION, HIGH_ERROR_REGION, UNCERTAIN_PREDICTION, FOR_REBUILD = range(6)
REQUEST_REASONS = (
    "",
    "picked at random, to catch drift anywhere",
    "it lies in a region with few labels",
    "the model is often wrong in its region",
    "the model is unsure of it",
    "a rebuild needs labels from its region",
)


class RowMetadata(NamedTuple):
    """An entry for each row of a batch."""

    row_number: IntArray  # in the stream, from 0
    region: IntArray
    request_probability: FloatArray
    request_reason: CodeArray  # an index into REQUEST_REASONS
    top_predictions: FloatArray  # the companion's two most probable classes, then their probabilities

    @classmethod
    def create_unrequested(cls, first_row: int, regions: IntArray) -> RowMetadata:
        """Return the metadata of consecutive rows from the number `first_row`, one for each of `regions`."""
        count = len(regions)
        row_numbers = np.arange(first_row, first_row + count)
        return cls(row_numbers, regions, np.zeros(count), np.zeros(count, np.int32), np.zeros((count, 4)))

    @classmethod
    def from_store(cls, store: RowStore, index: RowIndex = slice(None)) -> RowMetadata:
        """Return the metadata of the rows at `index` in `store`, which has `METADATA_COLUMN_TYPES`."""
        return cls._make(store[name][index] for name in cls._fields)

    def take(self, index: RowIndex) -> RowMetadata:
        """Return the metadata of the rows at `index`."""
        return RowMetadata._make(column[index] for column in self)

    def validate_ranges(self, class_count: int) -> None:
        """Raise `ValueError` if a loaded value is out of range for a model with `class_count` classes."""
        probabilities = self.request_probability
        require_valid(is_in_range(probabilities[probabilities != 0], 1e-50, 1.001), "request_probability")
        require_valid(is_in_range(self.request_reason, 0, len(REQUEST_REASONS)), "request_reason")
        require_valid(is_in_range(self.top_predictions, 0, [max(class_count, 1)] * 2 + [2, 2]), "top_predictions")


METADATA_COLUMN_TYPES = dict(zip(RowMetadata._fields, ("i8", "i8", "f8", "i4", "(4,)f8"), strict=True))
