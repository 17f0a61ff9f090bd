"""Rank scaling of numeric features, so that no column's units dominate the distance."""

import math
from typing import Self

import numpy as np

from driftline.arrays import FloatArray, Matrix
from driftline.kernels import kernel, simd
from driftline.kernels.numerics import approximate_log
from driftline.kernels.simd import LANES, load, maximum, minimum, pad_to_lanes, where
from driftline.state import Count, State, require_valid

MISMATCH_DISTANCE = 0.5  # added to a squared distance by a different category, or a changed constant
_SEGMENTS = 8
_TAIL = 0.2  # the increase for each factor of e past the sample's range

# Rows of the table, which has a column for each feature.
_BASE, _JUMP, _TAIL_RATE, _KNOTS = range(4)
_SLOPES = _KNOTS + _SEGMENTS + 1
_TABLE_ROW_COUNT = _SLOPES + _SEGMENTS


@kernel
def _scale_rows(table: FloatArray, numbers: FloatArray, scaled: FloatArray) -> None:
    for row in range(len(numbers)):
        for column in range(0, table.shape[1], LANES):
            x, rank = simd.load_padded(numbers[row], column), load(table[_BASE], column)
            low = knot = load(table[_KNOTS], column)
            for segment in range(_SEGMENTS):
                high = load(table[_KNOTS + segment + 1], column)
                rank += (minimum(maximum(x, knot), high) - knot) * load(table[_SLOPES + segment], column)
                knot = high
            excess = maximum(maximum(x - knot, low - x), 0.0)
            if simd.reduce_sum(excess) > 0:
                tail = _TAIL * approximate_log(1.0 + excess * load(table[_TAIL_RATE], column))
                tail += where(excess > 0.0, load(table[_JUMP], column), 0.0)
                rank = where(x < low, rank - tail, rank + tail)
            simd.store(scaled[row], column, where(simd.absolute(x) < 1e100, rank, np.nan))


@kernel
def _unscale_rows(table: FloatArray, scaled: FloatArray, values: FloatArray) -> None:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            parameters = table[:, column]
            value, remainder = parameters[_KNOTS], scaled[row, column] - parameters[_BASE]
            for segment in range(_SEGMENTS):
                rise = (parameters[_KNOTS + segment + 1] - parameters[_KNOTS + segment]) * parameters[_SLOPES + segment]
                if rise > 0 and remainder > 0:
                    step = min(remainder, rise)
                    value, remainder = value + step / parameters[_SLOPES + segment], remainder - step
            if parameters[_JUMP]:
                excess = 1.0 if abs(remainder) > parameters[_JUMP] / 2 else 0.0
            else:
                excess = math.expm1(min(abs(remainder) / _TAIL, 200)) / parameters[_TAIL_RATE]
            values[row, column] = value + math.copysign(excess, remainder) if parameters[_BASE] > 0 else math.nan


class RankScaleState(State):
    """The stored form of a `RankScale`."""

    column_count: Count
    table: Matrix[np.float64]


class RankScale:
    """Maps a value to its rank in a sample, from 0 to 1, and logarithmically past either end.

    Args:
        column_count: The number of numeric features.
        table: The piecewise-linear map of each feature, as `fit` computes it.
    """

    def __init__(self, column_count: int, table: FloatArray) -> None:
        self.column_count, self._table = column_count, table

    @classmethod
    def fit(cls, numbers: FloatArray) -> Self:
        """Return the scale of the sample `numbers`."""
        table = np.zeros((_TABLE_ROW_COUNT, pad_to_lanes(numbers.shape[1])))
        for parameters, values in zip(table.T, numbers.T, strict=False):
            values = np.sort(values[np.abs(values) < 1e100])
            if not len(values):
                continue
            knots = values[np.linspace(0, len(values) - 1, _SEGMENTS + 1).astype(int)]
            ranks = (np.searchsorted(values, knots) + np.searchsorted(values, knots, "right")) / (2 * len(values))
            widths, span = np.diff(knots), knots[-1] - knots[0]
            parameters[_BASE], parameters[_KNOTS:_SLOPES] = ranks[0], knots
            parameters[_SLOPES:] = np.diff(ranks) / np.maximum(widths, 1e-300)
            parameters[[_JUMP, _TAIL_RATE]] = (0, 8 / span) if span > 1e-100 else (np.sqrt(MISMATCH_DISTANCE), 0)
        return cls(numbers.shape[1], table)

    @property
    def nbytes(self) -> int:
        """The size of the map."""
        return self._table.nbytes

    def transform(self, numbers: FloatArray) -> FloatArray:
        """Return the scaled rows of `numbers`, padded to whole lanes, without columns that the sample lacked."""
        scaled = np.empty((len(numbers), self._table.shape[1]))
        _scale_rows(self._table, numbers, scaled)
        return scaled

    def inverse_transform(self, scaled: FloatArray) -> FloatArray:
        """Return the points `scaled` in the user's units. A value that differs from a constant column does so by 1."""
        values = np.empty((len(scaled), self.column_count))
        _unscale_rows(self._table, np.ascontiguousarray(scaled), values)
        return values

    def compare_to_constant(self, column: int, value: float) -> str | None:
        """Return text such as "> 0" if `column` was constant and the unscaled `value` differs; otherwise None."""
        constant = self._table[_KNOTS, column]
        if not self._table[_JUMP, column] or value == constant:
            return None
        return f"{'>' if value > constant else '<'} {constant:g}"

    def export_state(self) -> RankScaleState:
        """Return the scale for a checkpoint."""
        return RankScaleState(self.column_count, self._table)

    @classmethod
    def from_state(cls, state: RankScaleState) -> Self:
        """Return the scale in `state`."""
        has_shape = state.table.shape == (_TABLE_ROW_COUNT, pad_to_lanes(state.column_count))
        require_valid(has_shape and np.isfinite(state.table), "rank scale table")
        return cls(state.column_count, state.table)
