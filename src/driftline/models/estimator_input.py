"""How encoded rows become the input of a user's estimator. Each description is immutable, and is its own state."""

import math
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
lazy import pandas as pd

from driftline.arrays import AnyArray, CodeArray, FloatArray, IntArray, Vector
from driftline.data.row_batch import RowBatch
from driftline.data.schema import Schema
from driftline.kernels import kernel
from driftline.state import State

_MAX_INDICATORS = 64  # for one nominal column; rarer categories have no indicator set
_FLOAT32_LIMIT = 1e30  # trees compute in single precision

type EstimatorInput = MatrixInput | FrameInput | PositionalInput


@kernel
def _fill_matrix(
    numbers: FloatArray, codes: CodeArray, medians: FloatArray, indicators: IntArray, matrix: FloatArray
) -> None:
    for row in range(len(matrix)):
        for column in range(len(medians)):
            x = numbers[row, column] if math.isfinite(numbers[row, column]) else medians[column]
            matrix[row, column] = math.copysign(_FLOAT32_LIMIT, x) if abs(x) > _FLOAT32_LIMIT else x
        for index in range(len(indicators)):
            matrix[row, len(medians) + index] = codes[row, indicators[index, 0]] == indicators[index, 1]


class MatrixInput(State, tag="matrix", dict=True):
    """The numeric columns, then an indicator for each common category."""

    medians: Vector[np.float64]  # imputed for missing numbers; NaN if the estimator accepts those
    indicator_codes: list[Vector[np.int32]]  # for each nominal column

    @classmethod
    def from_training_rows(cls, batch: RowBatch, allows_nan: bool) -> Self:
        """Return the medians and indicators of `batch`, with no imputation if the estimator `allows_nan`."""
        medians = np.full(batch.numbers.shape[1], np.nan)
        if not allows_nan:
            finite_columns = (column[np.isfinite(column)] for column in batch.numbers.T)
            medians = np.array([np.median(values) if len(values) else 0.0 for values in finite_columns])
        indicator_codes = []
        for column in batch.codes.T:
            codes, counts = np.unique(column[column >= 0], return_counts=True)
            indicator_codes.append(np.sort(codes[np.argsort(-counts, kind="stable")[:_MAX_INDICATORS]]))
        return cls(medians, indicator_codes)

    @cached_property
    def _indicators(self) -> IntArray:
        """The nominal column and the category of each indicator."""
        pairs = [(column, code) for column, codes in enumerate(self.indicator_codes) for code in codes.tolist()]
        return np.array(pairs, np.int64).reshape(-1, 2)

    @property
    def column_count(self) -> int:
        """The width of the matrix."""
        return len(self.medians) + len(self._indicators)

    def build_features(self, batch: RowBatch, schema: Schema, dtype: DTypeLike = np.float64) -> AnyArray:
        """Return `batch`, encoded by `schema`, as a matrix of `dtype`."""
        matrix = np.empty((batch.row_count, self.column_count), dtype)
        _fill_matrix(batch.numbers, batch.codes, self.medians, self._indicators, matrix)
        return matrix


class FrameInput(State, tag="frame"):
    """A pandas frame of the columns `names`, with the user's own categories."""

    names: list[str]

    def build_features(self, batch: RowBatch, schema: Schema) -> pd.DataFrame:
        """Return `batch`, encoded by `schema`, as a frame."""
        columns = dict(zip(schema.numeric_names, batch.numbers.T, strict=False))
        for (name, vocabulary), codes in zip(list(schema.categories.items()), batch.codes.T, strict=False):
            used_codes, indices = np.unique(codes, return_inverse=True)
            values = [vocabulary.values[code] if code >= 0 else np.nan for code in used_codes]
            columns[name] = np.array(values, object)[indices]
        return pd.DataFrame({name: columns.get(name, np.full(batch.row_count, np.nan)) for name in self.names})


class PositionalInput(State, tag="positional"):
    """All columns in input order, for an estimator that the user fitted on an array."""

    def build_features(self, batch: RowBatch, schema: Schema) -> AnyArray:
        """Return `batch`, encoded by `schema`, as an array."""
        return FrameInput(schema.column_order).build_features(batch, schema).to_numpy()
