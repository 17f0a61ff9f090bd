"""Encoded rows, and the schedules that models run over them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftline.arrays import AnyArray, CodeArray, FloatArray, IntArray, Matrix, RowIndex, Vector
from driftline.state import State, is_in_range, require_valid

# Kernels compile these constants in. Naming driftline.kernels here adds this file to the key of the compile cache.
MISSING = -1  # the code of a missing or unknown category, of no label, and of no prediction
# A step of a schedule is `row << 2 | action`. With both actions set, the row is predicted and then learned.
PREDICT, LEARN = 1, 2

MAX_WEIGHT = 1e15  # exclusive
NO_ROWS: IntArray = np.zeros(0, np.int64)
NO_PROBABILITIES: FloatArray = np.zeros((0, 0))
_BLOCK_VALUE_COUNT = 100_000  # a block of this size fits in the CPU cache


def build_schedule(indices: IntArray, action: int) -> IntArray:
    """Return the steps that apply `action` to the rows at `indices`, in that order."""
    return indices << 2 | action


def build_sequential_schedule(row_count: int, action: int) -> IntArray:
    """Return the steps that apply `action` to the first `row_count` rows, in order."""
    return np.arange(action, row_count << 2, 4)


class RowBatchState(State):
    """The stored form of a `RowBatch`."""

    numbers: Matrix[np.float64]
    codes: Matrix[np.int32]
    labels: Vector[np.int32]
    weights: Vector[np.float64]


class RowBatch(NamedTuple):
    """Encoded rows, as the four contiguous arrays that kernels take."""

    numbers: FloatArray  # [row, numeric feature]; NaN is missing
    codes: CodeArray  # [row, nominal feature]
    labels: CodeArray
    weights: FloatArray

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(self.labels)

    @property
    def nbytes(self) -> int:
        """The size of the arrays."""
        return sum(array.nbytes for array in self)

    @classmethod
    def create_empty(cls, row_count: int = 0, numeric_count: int = 0, nominal_count: int = 0) -> RowBatch:
        """Return `row_count` unlabelled rows, missing in `numeric_count` and `nominal_count` features."""
        numbers = np.full((row_count, numeric_count), np.nan)
        codes = np.full((row_count, nominal_count), MISSING, np.int32)
        return cls(numbers, codes, np.full(row_count, MISSING, np.int32), np.ones(row_count))

    def take(self, index: RowIndex) -> RowBatch:
        """Return the rows at `index`: views for a slice, and copies otherwise."""
        if isinstance(index, slice):
            return RowBatch(self.numbers[index], self.codes[index], self.labels[index], self.weights[index])
        indices = np.flatnonzero(index) if index.dtype == bool else index
        return RowBatch._make(array.take(indices, axis=0) for array in self)  # faster than indexing a matrix

    def pad_columns(self, numeric_count: int, nominal_count: int) -> RowBatch:
        """Return the rows with `numeric_count` and `nominal_count` features; the added ones are missing."""
        if (numeric_count, nominal_count) == (self.numbers.shape[1], self.codes.shape[1]):
            return self
        padded = RowBatch.create_empty(self.row_count, numeric_count, nominal_count)
        padded.numbers[:, : self.numbers.shape[1]] = self.numbers
        padded.codes[:, : self.codes.shape[1]] = self.codes
        return padded._replace(labels=self.labels, weights=self.weights)

    @classmethod
    def concatenate(cls, batches: Sequence[RowBatch]) -> RowBatch:
        """Return a copy of the rows of all `batches`, padded to the widest."""
        numeric_count = max(batch.numbers.shape[1] for batch in batches)
        nominal_count = max(batch.codes.shape[1] for batch in batches)
        padded = (batch.pad_columns(numeric_count, nominal_count) for batch in batches)
        return cls._make(map(np.concatenate, zip(*padded, strict=True)))

    def export_state(self) -> RowBatchState:
        """Return the rows for a checkpoint."""
        return RowBatchState(numbers=self.numbers, codes=self.codes, labels=self.labels, weights=self.weights)

    @classmethod
    def from_state(cls, state: RowBatchState) -> RowBatch:
        """Return the rows in `state`. `Schema.validate_batch` checks their codes."""
        batch = cls(state.numbers, state.codes, state.labels, state.weights)
        require_valid(all(len(array) == batch.row_count for array in batch), "row count of a batch")
        require_valid(is_in_range(batch.weights, 0, MAX_WEIGHT), "weights")
        return batch


@dataclass
class EncodedRows:
    """Validated rows whose numeric columns may still be separate arrays, to be interleaved a block at a time."""

    numbers: AnyArray | list[AnyArray | None]  # a matrix, or the columns; None is an absent column
    codes: CodeArray
    labels: CodeArray
    weights: FloatArray

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(self.codes)

    def iterate_blocks(self) -> Iterator[tuple[slice, RowBatch]]:
        """Yield consecutive slices of the rows, each with its batch."""
        column_count = len(self.numbers) if isinstance(self.numbers, list) else self.numbers.shape[1]
        block_size = max(1024, _BLOCK_VALUE_COUNT // (column_count + 4))
        for start in range(0, self.row_count, block_size):
            rows = slice(start, min(start + block_size, self.row_count))
            yield rows, self.to_batch(rows)

    def to_batch(self, rows: slice = slice(None)) -> RowBatch:
        """Return the slice `rows` as a batch."""
        codes = self.codes[rows]
        if isinstance(self.numbers, list):
            transposed = np.empty((len(self.numbers), len(codes)))
            for target, column in zip(transposed, self.numbers, strict=True):
                target[:] = np.nan if column is None else column[rows]
            numbers = transposed.T.copy()
        else:
            numbers = np.ascontiguousarray(self.numbers[rows], np.float64)
            numbers = numbers if numbers.flags.behaved else numbers.copy()
        return RowBatch(numbers, codes, self.labels[rows], self.weights[rows])
