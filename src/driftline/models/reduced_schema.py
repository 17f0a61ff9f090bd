"""The `reduce` setting: a schema that maps many numeric columns to a few."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from driftline.arrays import FloatArray, Matrix, Vector
from driftline.data.row_batch import EncodedRows, RowBatch
from driftline.data.schema import Schema
from driftline.errors import SettingError, format_option
from driftline.state import State, is_in_range, require_valid
from driftline.summaries.sketching import IncrementalPCA, RandomProjection, RandomSubset, project_rows

FIT_ROW_COUNT = 250
_MAX_SIZES = {"projection": 1000, "pca": FIT_ROW_COUNT - 1, "subset": 1000}


class ReductionState(State):
    """The stored form of the map of a `ReducedSchema`."""

    fit_rows: Matrix[np.float64] | None
    input_indices: Vector[np.int64]
    centre: Vector[np.float64]
    matrix: Matrix[np.float64]


class ReducedSchema(Schema):
    """A schema whose map is fitted on the first rows, whose own numbers are missing, and is then fixed.

    Args:
        nominal, max_bytes: As for `Schema`.
        reduce: "projection:K", "pca:K" or "subset:K".
        seed: The seed of a random projection or subset.
    """

    is_reduced = True

    def __init__(self, nominal: Iterable[str | int], max_bytes: int, reduce: str, seed: int) -> None:
        super().__init__(nominal, max_bytes)
        match = re.fullmatch(r"(projection|pca|subset):([0-9]{1,9})", reduce)
        if not match:
            expected = "projection:K, pca:K or subset:K, such as pca:10"
            raise SettingError(f"{format_option('reduce')} must be {expected}; got {reduce!r}.")
        self._method, self._size, self._seed = match[1], int(match[2]), seed
        if not 1 <= self._size <= _MAX_SIZES[self._method]:
            raise SettingError(f"K in {match[1]}:K must be in [1, {_MAX_SIZES[self._method]:,}]; got {self._size:,}.")
        self._fit_rows: FloatArray | None = np.zeros((0, 0))  # None once the map is fitted
        self._input_indices = np.zeros(0, np.int64)  # of the columns that the map reads
        self._centre: FloatArray = np.zeros(0)
        self._matrix: FloatArray = np.zeros((0, self._size))

    @property
    def numeric_names(self) -> list[str]:
        """The names of the reduced columns."""
        names = [self.input_numeric_names[index] for index in self._input_indices] if self._method == "subset" else []
        return names + [f"{self._method} {index + 1}" for index in range(len(names), self.shape[0])]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of reduced numeric features and of nominal features."""
        return self._size if self.input_numeric_names else 0, len(self.categories)

    @property
    def feature_names(self) -> list[str]:
        """The reduced columns, then the nominal ones."""
        return self.numeric_names + self.nominal_names

    @property
    def nbytes(self) -> int:
        """The size of the rows and arrays held."""
        arrays = (self._fit_rows, self._input_indices, self._centre, self._matrix)
        return super().nbytes + sum(array.nbytes for array in arrays if array is not None)

    def reduce_rows(self, rows: EncodedRows, *, grow: bool) -> EncodedRows:
        """Return `rows` with their numbers mapped. With `grow`, they count towards the fit of the map."""
        reduced = np.full((rows.row_count, self.shape[0]), np.nan)
        for block, batch in rows.iterate_blocks():
            start = self._collect_fit_rows(batch.numbers) if grow else 0
            if len(self._input_indices):
                numbers = batch.numbers[start:].take(self._input_indices, axis=1)
                if self._method != "subset":
                    numbers = project_rows(numbers, self._centre, self._matrix)
                reduced[block][start:, : numbers.shape[1]] = numbers
        return replace(rows, numbers=reduced)

    def _collect_fit_rows(self, numbers: FloatArray) -> int:
        """Store the leading rows of `numbers` that the fit still needs, and return their count."""
        if self._fit_rows is None:
            return 0
        new_rows = numbers[: FIT_ROW_COUNT - len(self._fit_rows)]
        batches = [RowBatch.create_empty(len(rows))._replace(numbers=rows) for rows in (self._fit_rows, new_rows)]
        self._fit_rows = RowBatch.concatenate(batches).numbers
        if len(self._fit_rows) == FIT_ROW_COUNT:
            self._fit_map(self._fit_rows)
            self._fit_rows = None
        return len(new_rows)

    def _fit_map(self, rows: FloatArray) -> None:
        is_valid = np.abs(rows) < 1e100
        indices = self._input_indices = np.flatnonzero(is_valid.any(axis=0))
        if self._method == "subset":
            self._input_indices = indices[RandomSubset(self._size, self._seed).columns(len(indices))]
        elif len(indices):
            rows = np.where(is_valid, rows, np.nan).take(indices, axis=1)
            self._centre, has_variance = np.nanmean(rows, axis=0), np.nanmax(rows, axis=0) > np.nanmin(rows, axis=0)
            scale = np.where(has_variance, np.nanstd(rows, axis=0).clip(1e-100), 1.0)  # so that units do not matter
            if self._method == "pca":
                pca = IncrementalPCA(self._size)
                pca.update(np.nan_to_num(rows - self._centre) / scale)
                matrix = pca.components.T
            else:
                matrix = RandomProjection(self._size, self._seed).build_matrix(len(indices))
            self._matrix = np.ascontiguousarray(matrix / scale[:, None])

    def export_reduction(self) -> ReductionState:
        """Return the map for a checkpoint."""
        return ReductionState(self._fit_rows, self._input_indices, self._centre, self._matrix)

    def load_reduction(self, state: ReductionState) -> None:
        """Validate `state` against the loaded columns, and replace the map by it."""
        indices, rows, column_count = state.input_indices, state.fit_rows, len(self.input_numeric_names)
        mapped_count = 0 if self._method == "subset" else len(indices)
        require_valid(is_in_range(indices, 0, column_count), "input_indices")
        require_valid(mapped_count or len(indices) <= self._size, "input_indices")
        require_valid(state.matrix.shape == (mapped_count, self._size) and len(state.centre) == mapped_count, "matrix")
        require_valid(rows is None or (len(rows) < FIT_ROW_COUNT and rows.shape[1] <= column_count), "fit_rows")
        self._fit_rows, self._input_indices, self._centre, self._matrix = rows, indices, state.centre, state.matrix
