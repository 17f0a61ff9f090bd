"""The label budget, and the choice of the rows on which it is spent."""

import math
from typing import Self

import numpy as np
from msgspec.structs import astuple

from driftline.arrays import BoolArray, CodeArray, FloatArray, IntArray
from driftline.data.row_metadata import NOT_REQUESTED, RANDOM_SAMPLE
from driftline.kernels import kernel
from driftline.kernels.numerics import draw_uniforms
from driftline.state import State, is_in_range, require_valid

_RANDOM_FRACTION = 0.5  # of the requests: utility alone misses drift far from the decision boundary
_TARGET_CREDIT = 10.0  # the unspent credit at which the request rate equals the budget
_UTILITY_MEMORY = 2000  # rows
_REQUEST_STREAM = 3  # of the random hash
# Entries of the counters. The last two are from when the rate was last changed.
_ROW_COUNT, _REQUEST_COUNT, _MEAN_UTILITY, _EARLIER_ROW_COUNT, _EARLIER_CREDIT = range(5)


@kernel
def _sample_requests(
    rate: float,
    counters: FloatArray,
    utilities: FloatArray,
    is_excluded: BoolArray,
    draws: FloatArray,
    reasons: CodeArray,
    probabilities: FloatArray,
) -> None:
    """Request in proportion to the unspent credit, so that the budget is used in full and seldom exhausted."""
    row_count, request_count, mean_utility = counters[_ROW_COUNT], counters[_REQUEST_COUNT], counters[_MEAN_UTILITY]
    for row in range(len(draws)):
        row_count += 1
        mean_utility += (utilities[row] - mean_utility) / min(row_count, _UTILITY_MEMORY)
        credit = counters[_EARLIER_CREDIT] + rate * (row_count - counters[_EARLIER_ROW_COUNT]) - request_count
        row_rate = 0.0 if credit < 1 else rate * credit / _TARGET_CREDIT
        relative_utility = _RANDOM_FRACTION + (1 - _RANDOM_FRACTION) * utilities[row] / mean_utility
        probabilities[row] = 1.0 if rate == 1 else min(1.0, row_rate * relative_utility)
        if is_excluded[row] or draws[row] >= probabilities[row]:
            reasons[row] = NOT_REQUESTED
        else:
            request_count += 1
            if draws[row] < row_rate * _RANDOM_FRACTION:
                reasons[row] = RANDOM_SAMPLE
    counters[_ROW_COUNT], counters[_REQUEST_COUNT], counters[_MEAN_UTILITY] = row_count, request_count, mean_utility


class LabelSamplerState(State):
    """The stored form of a `LabelSampler`."""

    row_count: float
    request_count: float
    mean_utility: float
    earlier_row_count: float = 0.0
    earlier_credit: float = 0.0


class LabelSampler:
    """Earns a credit of `rate` requests for each row, and never spends more. `seed` selects the rows."""

    def __init__(self, rate: float, seed: int) -> None:
        self.rate, self._seed = rate, seed
        self._counters = np.zeros(5)

    @property
    def request_count(self) -> int:
        """The number of requests so far."""
        return int(self._counters[_REQUEST_COUNT])

    @property
    def _earned_credit(self) -> float:
        counters = self._counters
        return counters[_EARLIER_CREDIT] + self.rate * (counters[_ROW_COUNT] - counters[_EARLIER_ROW_COUNT])

    def set_rate(self, rate: float) -> None:
        """Earn at `rate` from the next row. Earlier rows keep the credit that they earned."""
        if rate != self.rate:
            self._counters[[_EARLIER_ROW_COUNT, _EARLIER_CREDIT]] = self._counters[_ROW_COUNT], self._earned_credit
            self.rate = rate

    def skip_rows(self, row_count: int) -> None:
        """Earn the credit of `row_count` rows, and request none of them."""
        self._counters[_ROW_COUNT] += row_count

    def sample_rows(
        self, row_numbers: IntArray, is_excluded: BoolArray, utilities: FloatArray, reasons: CodeArray
    ) -> FloatArray:
        """Decide on each of `row_numbers` by its entry of `utilities`, and return each one's request probability.

        A row that `is_excluded` is never requested. `reasons` is updated in place with each decision.
        """
        probabilities, draws = np.empty(len(row_numbers)), draw_uniforms(self._seed, _REQUEST_STREAM, row_numbers)
        _sample_requests(self.rate, self._counters, utilities, is_excluded, draws, reasons, probabilities)
        return probabilities

    def grant_requests(self, count: int) -> int:
        """Spend the credit for up to `count` requests, and return how many were granted."""
        granted_count = min(count, math.floor(self._earned_credit) - self.request_count)
        self._counters[_REQUEST_COUNT] += granted_count
        return granted_count

    def export_state(self) -> LabelSamplerState:
        """Return the counters for a checkpoint."""
        return LabelSamplerState(*self._counters.tolist())

    @classmethod
    def from_state(cls, state: LabelSamplerState, rate: float, seed: int) -> Self:
        """Return the sampler in `state`, with the constructor's `rate` and `seed`."""
        sampler = cls(rate, seed)
        sampler._counters[:] = astuple(state)
        require_valid(is_in_range(sampler._counters, 0, 2**62), "label sampler counters")
        return sampler
