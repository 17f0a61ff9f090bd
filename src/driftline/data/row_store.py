"""A growable table of encoded rows with further named columns."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from driftline.arrays import AnyArray, RowIndex
from driftline.data.row_batch import RowBatch, RowBatchState
from driftline.state import State, require_valid

VARIABLE_WIDTH = "variable width"


class RowStoreState(State):
    """The stored form of a `RowStore`."""

    batch: RowBatchState
    columns: dict[str, AnyArray]


class RowStore:
    """A first-in, first-out table. Appending and dropping the oldest cost only the rows involved.

    Args:
        **column_types: The dtype of each column besides those of a `RowBatch`. `VARIABLE_WIDTH` declares a matrix
            of floats that is zero-padded to the widest values appended.
    """

    def __init__(self, **column_types: DTypeLike) -> None:
        self._columns: dict[str, NDArray[Any]] = RowBatch.create_empty()._asdict()
        self._variable_width_names = [name for name, dtype in column_types.items() if dtype is VARIABLE_WIDTH]
        for name, dtype in column_types.items():
            self._columns[name] = np.empty((0, 0)) if dtype is VARIABLE_WIDTH else np.empty(0, dtype)
        self._start = self._stop = 0

    def __len__(self) -> int:
        return self._stop - self._start

    def __getitem__(self, name: str) -> NDArray[Any]:
        """Return a writable view of the column `name`."""
        return self._columns[name][self._start : self._stop]

    @property
    def batch(self) -> RowBatch:
        """Views of the encoded rows."""
        return RowBatch(self["numbers"], self["codes"], self["labels"], self["weights"])

    @property
    def row_bytes(self) -> int:
        """The size of one row."""
        return sum(column.strides[0] if column.size else 0 for column in self._columns.values())

    @property
    def nbytes(self) -> int:
        """The size of the rows, without spare capacity."""
        return len(self) * self.row_bytes

    def append(self, batch: RowBatch, **columns: ArrayLike) -> None:
        """Append the rows of `batch`, with a value or an array for each of the further `columns`."""
        row_count = batch.row_count
        for name in self._variable_width_names:
            if added_width := np.shape(columns[name])[1] - self._columns[name].shape[1]:
                self._columns[name] = np.pad(self._columns[name], ((0, 0), (0, added_width)))
        if not row_count:
            return
        shape = batch.numbers.shape[1], batch.codes.shape[1]
        if shape != (self._columns["numbers"].shape[1], self._columns["codes"].shape[1]):
            self.retain_rows(slice(None))
            self._columns.update(self.batch.pad_columns(*shape)._asdict())
        if self._stop + row_count > len(self._columns["labels"]):
            self._reallocate_columns(len(self) + row_count + max(len(self) // 2, 64))
        rows = slice(self._stop, self._stop + row_count)
        for name, values in (*zip(RowBatch._fields, batch, strict=True), *columns.items()):
            self._columns[name][rows] = values
        self._stop = rows.stop

    def _reallocate_columns(self, capacity: int) -> None:
        for name, column in self._columns.items():
            reallocated = np.empty((capacity, *column.shape[1:]), column.dtype)
            reallocated[: len(self)] = self[name]
            self._columns[name] = reallocated
        self._start, self._stop = 0, len(self)

    def drop_oldest(self, row_count: int) -> None:
        """Remove the first `row_count` rows."""
        self._start = min(self._stop, self._start + row_count)
        if self._start == self._stop:
            self._start = self._stop = 0

    def retain_rows(self, index: RowIndex) -> None:
        """Keep only the rows at `index`, in that order."""
        self._columns = {name: self[name][index] for name in self._columns}
        self._start, self._stop = 0, len(self._columns["labels"])

    def __getstate__(self) -> dict[str, object]:
        columns = {name: self[name] for name in self._columns}
        return {**vars(self), "_columns": columns, "_start": 0, "_stop": len(self)}

    def export_state(self) -> RowStoreState:
        """Return the rows for a checkpoint."""
        columns = {name: self[name] for name in self._columns if name not in RowBatch._fields}
        return RowStoreState(self.batch.export_state(), columns)

    @classmethod
    def from_state(cls, state: RowStoreState, **column_types: DTypeLike) -> Self:
        """Return the table in `state`, which must have exactly the further columns `column_types`."""
        store, batch = cls(**column_types), RowBatch.from_state(state.batch)
        require_valid(state.columns.keys() == column_types.keys(), "column names of a row store")
        for name, column in state.columns.items():
            expected = store._columns[name]
            width = column.shape[1:2] if name in store._variable_width_names else expected.shape[1:]
            has_shape = column.ndim == expected.ndim and column.shape == (batch.row_count, *width)
            require_valid(column.dtype == expected.dtype and has_shape, f"column {name!r} of a row store")
        store._columns.update(batch._asdict() | state.columns)
        store._stop = batch.row_count
        return store
