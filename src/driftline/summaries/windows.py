"""Summaries of a series by position: windows over its latest values, and a wavelet synopsis of all of it."""

import functools
import math
from typing import Annotated, Any

import numpy as np
import polars as pl
from msgspec import Meta

from driftline.arrays import FloatArray, IntArray, Vector
from driftline.config import Config, describe_setting
from driftline.data.row_batch import RowBatch
from driftline.data.row_store import RowStore
from driftline.data.spans import Span
from driftline.errors import InputError, SettingError
from driftline.state import Count, is_in_range, require_valid
from driftline.summaries.base import CountingSummary, CountingSummaryState
from driftline.summaries.series import SeriesLike, select_finite, to_floats

_LEVEL_COUNT = 63  # of a Haar transform


class SlidingWindowConfig(Config, frozen=True):
    """The settings of a `SlidingWindow`."""

    span: Annotated[object, describe_setting('The length: a number of values, or a duration such as "1h".')] = 1000
    max_rows: Annotated[int, Meta(ge=1, le=2**40), describe_setting("The maximum number of values.")] = 10_000_000


class SlidingWindowState(CountingSummaryState):
    """The stored form of a `SlidingWindow`."""

    values: Vector[np.float64]
    times: Vector[np.float64]
    latest_time: float


class SlidingWindow(CountingSummary[SlidingWindowConfig, SlidingWindowState]):
    """The last `span` values, or those within the duration `span` of the latest time."""

    def _initialize_state(self) -> None:
        self._span = Span.parse("span", self.config.span, require_positive=True)
        self._rows = RowStore(value=np.float64, time=np.float64)
        self._latest_time = -math.inf

    def update(self, values: SeriesLike, times: SeriesLike = None) -> None:
        """Append the finite numbers in `values`, and drop those that leave the window.

        Args:
            values: One number or a series.
            times: A datetime or seconds for each value, if `span` is a duration. Each is raised to the latest so far.
        """
        series, (length, is_duration) = to_floats(values), self._span
        seconds = self._to_monotonic_seconds(times, len(series)) if is_duration else np.zeros(len(series))
        indices = np.flatnonzero(np.isfinite(series))
        row_limit = self.config.max_rows if is_duration else min(self.config.max_rows, int(length))
        self.count += len(indices)
        indices = indices[-row_limit:]
        self._rows.append(RowBatch.create_empty(len(indices)), value=series[indices], time=seconds[indices])
        self._rows.drop_oldest(max(0, len(self._rows) - row_limit))
        if is_duration and len(seconds):
            self._latest_time = float(seconds[-1])
            self._rows.drop_oldest(int(np.searchsorted(self._rows["time"], self._latest_time - length, "right")))

    def _to_monotonic_seconds(self, times: SeriesLike, value_count: int) -> FloatArray:
        is_datetime = times is not None and np.asarray(times).dtype.kind in "MO"
        elapsed = np.asarray(times, "datetime64[us]") - np.datetime64(0, "s") if is_datetime else None
        seconds = to_floats(times if elapsed is None else elapsed / np.timedelta64(1, "s"), "times")
        if len(seconds) != value_count or not np.isfinite(seconds).all():
            expected = f"a finite time for each value when span={self.config.span!r}"
            raise InputError(f"times must have {expected}; got {times!r:.100}.")
        return np.maximum.accumulate(np.maximum(seconds, self._latest_time))

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def values(self) -> FloatArray:
        """A copy of the values in the window, oldest first."""
        return self._rows["value"].copy()

    @property
    def mean(self) -> float:
        """The mean of the window, or NaN if it is empty."""
        return float(self._rows["value"].mean()) if len(self) else np.nan

    @property
    def nbytes(self) -> int:
        """The size of the rows in the window."""
        return self._rows.nbytes

    def _export_fields(self) -> dict[str, Any]:
        return super()._export_fields() | {"values": self._rows["value"], "times": self._rows["time"]}

    def _restore_state(self, state: SlidingWindowState) -> None:
        require_valid(len(state.times) == len(state.values) and np.diff(state.times) >= 0, "times")
        require_valid(not math.isnan(state.latest_time), "latest_time")
        self._rows.append(RowBatch.create_empty(len(state.values)), value=state.values, time=state.times)


@functools.lru_cache(16)  # all columns of a table pass the same arguments
def _compute_boundaries(count: int, detail: int) -> IntArray:
    """Return the bucket boundaries after `count` items: 0, and the last `detail` + 1 multiples of each power of two.

    A removed boundary never reappears, so buckets only merge, and a batch can be added in one step.
    """
    levels = np.arange(count.bit_length() + 1)[:, None]
    return np.unique(np.append(np.maximum((count >> levels) - np.arange(detail + 1), 0) << levels, 0))


class ExponentialHistogramConfig(Config, frozen=True):
    """The settings of an `ExponentialHistogram`."""

    span: Annotated[int, Meta(ge=1, le=2**60), describe_setting("The number of values in the window.")] = 1000
    detail: Annotated[int, Meta(ge=1, le=2**16), describe_setting("The inverse of the maximum relative error.")] = 100


class ExponentialHistogramState(CountingSummaryState):
    """The stored form of an `ExponentialHistogram`.

    Attributes:
        total: The sum of all values.
        boundaries: The cumulative sum at each bucket boundary. The first precedes the window.
        positions: For each boundary, the position from 1 of the value that reached it.
    """

    total: Count
    boundaries: Vector[np.int64]
    positions: Vector[np.int64]


class ExponentialHistogram(CountingSummary[ExponentialHistogramConfig, ExponentialHistogramState]):
    """The sum of the last `span` counts or flags, within a relative error of 1 / `detail` (Datar and others, 2002)."""

    def _initialize_state(self) -> None:
        self._total = 0
        self._boundaries: IntArray = np.zeros(1, np.int64)
        self._positions: IntArray = np.zeros(1, np.int64)

    def update(self, values: SeriesLike) -> None:
        """Append `values`, which are booleans or non-negative integers."""
        series = select_finite(values)
        if not len(series):
            return
        is_out_of_range = series.min() < 0 or self._total + series.sum() > 2**53
        if is_out_of_range or ((integers := series.astype(np.int64)) != series).any():
            expected = "booleans, or non-negative integers whose total is at most 2**53"
            raise InputError(f"values must be {expected}; got {values!r:.100}.")
        cumulative = integers.cumsum()
        required = _compute_boundaries(self._total + int(cumulative[-1]), self.config.detail + 1)
        is_retained, added = np.isin(self._boundaries, required), required[required > self._total]
        is_retained[0] = True
        boundaries = np.append(self._boundaries[is_retained], added)
        added_positions = self.count + 1 + np.searchsorted(cumulative, added - self._total)
        positions = np.append(self._positions[is_retained], added_positions)
        self.count, self._total = self.count + len(series), self._total + int(cumulative[-1])
        first = np.searchsorted(positions, max(0, self.count - self.config.span), "right") - 1
        self._boundaries, self._positions = boundaries[first:].copy(), positions[first:].copy()

    @property
    def sum(self) -> float:
        """The estimated sum of the window."""
        if self.count <= self.config.span:
            return float(self._total)
        boundaries = self._boundaries
        return self._total - float(boundaries[0] + boundaries[1] - 1) / 2 if len(boundaries) > 1 else 0.0

    @property
    def mean(self) -> float:
        """The estimated mean of the window, or NaN if it is empty."""
        return self.sum / min(self.count, self.config.span) if self.count else np.nan

    def _restore_state(self, state: ExponentialHistogramState) -> None:
        require_valid(len(state.boundaries) == len(state.positions) > 0, "positions")
        require_valid(state.boundaries[-1] == state.total, "total")


class TiltedWindowConfig(Config, frozen=True):
    """The settings of a `TiltedWindow`."""

    detail: Annotated[int, Meta(ge=2, le=2**16), describe_setting("The number of latest values kept singly.")] = 16


class TiltedWindowState(CountingSummaryState):
    """The stored form of a `TiltedWindow`."""

    sums: Vector[np.float64]
    minima: Vector[np.float64]
    maxima: Vector[np.float64]


class TiltedWindow(CountingSummary[TiltedWindowConfig, TiltedWindowState]):
    """The entire series in exact buckets, whose lengths double with age.

    A bucket's length is 1, or at most 2 / (detail - 1) of its age.
    """

    def _initialize_state(self) -> None:
        self._sums, self._minima, self._maxima = np.zeros(0), np.zeros(0), np.zeros(0)

    @np.errstate(over="ignore", invalid="ignore")
    def update(self, values: SeriesLike) -> None:
        """Append the finite numbers in `values`."""
        series, count = select_finite(values), self.count
        if not len(series):
            return
        old, new = (_compute_boundaries(total, self.config.detail)[:-1] for total in (count, count + len(series)))
        starts = np.where(new < count, np.searchsorted(old, new), len(old) + new - count)
        self._sums = np.add.reduceat(np.concatenate([self._sums, series]), starts)
        self._minima = np.minimum.reduceat(np.concatenate([self._minima, series]), starts)
        self._maxima = np.maximum.reduceat(np.concatenate([self._maxima, series]), starts)
        self.count += len(series)

    @property
    def buckets(self) -> pl.DataFrame:
        """The `start`, `stop`, `mean`, `min` and `max` of each bucket, oldest first."""
        edges = _compute_boundaries(self.count, self.config.detail)
        statistics = {"mean": self._sums / np.diff(edges), "min": self._minima, "max": self._maxima}
        return pl.DataFrame({"start": edges[:-1], "stop": edges[1:], **statistics})

    def recent(self, n: int) -> tuple[int, float]:
        """Return the total length and the mean of the fewest latest buckets that hold `n` values."""
        edges = _compute_boundaries(self.count, self.config.detail)
        first = max(0, int(np.searchsorted(edges, self.count - n, "right")) - 1)
        length = self.count - int(edges[first])
        return length, float(self._sums[first:].sum()) / length if length else np.nan

    def _restore_state(self, state: TiltedWindowState) -> None:
        bucket_count = len(_compute_boundaries(state.count, self.config.detail)) - 1
        require_valid(len(state.sums) == len(state.minima) == len(state.maxima) == bucket_count, "bucket count")


class HaarSynopsisConfig(Config, frozen=True):
    """The settings of a `HaarSynopsis`."""

    size: Annotated[int, Meta(ge=1, le=2**24), describe_setting("The number of coefficients to keep.")] = 1024


class HaarSynopsisState(CountingSummaryState):
    """The stored form of a `HaarSynopsis`.

    Attributes:
        unpaired_sums: For each set bit of `count`, the sum of the block of that level that has no sibling yet.
        level_errors: For each level, the largest absolute difference that was discarded.
        levels, starts: For each coefficient, the log2 of the length of half its block, and the block's first position.
        differences: For each coefficient, the sum of its block's first half minus that of the second.
    """

    unpaired_sums: Vector[np.float64]
    level_errors: Vector[np.float64]
    levels: Vector[np.int64]
    starts: Vector[np.int64]
    differences: Vector[np.float64]


class HaarSynopsis(CountingSummary[HaarSynopsisConfig, HaarSynopsisState]):
    """Estimates the sum of any range of positions, from the `size` coefficients that minimize the squared error.

    A block of 2 ** level values is transformed once it is complete, so, unlike in PyWavelets, the length of the
    series need not be known.
    """

    def _initialize_state(self) -> None:
        self._unpaired_sums, self._level_errors = np.zeros(_LEVEL_COUNT), np.zeros(_LEVEL_COUNT)
        self._levels, self._starts, self._differences = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)

    def update(self, values: SeriesLike) -> None:
        """Append the finite numbers in `values` to the series."""
        sums, old_count, size = select_finite(values), self.count, self.config.size
        self.count += len(sums)
        parts = [(self._levels, self._starts, self._differences)]
        threshold = _compute_magnitudes(self._levels, self._differences).min() if len(self._levels) == size else 0.0
        for level in range(_LEVEL_COUNT):
            if not len(sums):
                break
            if old_count >> level & 1:
                sums = np.append(self._unpaired_sums[level], sums)
            self._unpaired_sums[level] = sums[-1] if len(sums) % 2 else 0.0
            left, right = sums[:-1:2], sums[1::2]
            sums, differences = left + right, left - right
            is_large = np.abs(differences) > threshold * 2 ** (level / 2)
            self._level_errors[level] = np.abs(differences[~is_large]).max(initial=self._level_errors[level])
            blocks = np.flatnonzero(is_large) + (old_count >> level + 1)
            parts.append((np.full(len(blocks), level), blocks << level + 1, differences[is_large]))
        levels, starts, differences = map(np.concatenate, zip(*parts, strict=True))
        order = np.argpartition(-_compute_magnitudes(levels, differences), min(size, len(levels) - 1))
        retained, discarded = order[:size], order[size:]
        np.maximum.at(self._level_errors, levels[discarded], np.abs(differences[discarded]))
        self._levels, self._starts, self._differences = levels[retained], starts[retained], differences[retained]

    @property
    def error(self) -> float:
        """The maximum error of a range sum. Each bound splits one block per level, at a cost of half its difference."""
        return float(self._level_errors.sum())

    def range_sum(self, start: int, stop: int) -> float:
        """Return the estimated sum of the positions from `start` to before `stop`. Missing values have no position."""
        if not 0 <= start <= stop <= self.count:
            expected = f"0 <= start <= stop <= {self.count:,}"
            raise SettingError(f"start and stop must satisfy {expected}; got start={start}, stop={stop}.")
        return self._compute_prefix_sum(stop) - self._compute_prefix_sum(start)

    def _compute_prefix_sum(self, position: int) -> float:
        levels = np.arange(_LEVEL_COUNT)
        block_starts = self.count >> levels + 1 << levels + 1
        block_weights = np.clip((position - block_starts) / 2.0**levels, 0, 1)
        difference_weights = np.maximum(0, 1 - np.abs((position - self._starts) / 2.0**self._levels - 1))
        return float(block_weights @ self._unpaired_sums + difference_weights @ self._differences / 2)

    def _restore_state(self, state: HaarSynopsisState) -> None:
        require_valid(len(state.unpaired_sums) == len(state.level_errors) == _LEVEL_COUNT, "level count")
        require_valid(len(state.levels) == len(state.starts) == len(state.differences) <= self.config.size, "size")
        require_valid(is_in_range(state.levels, 0, _LEVEL_COUNT), "levels")


def _compute_magnitudes(levels: IntArray, differences: FloatArray) -> FloatArray:
    """Return values proportional to the absolute orthonormal coefficients of `differences` at `levels`."""
    return np.abs(differences) * (2 ** (-np.arange(_LEVEL_COUNT) / 2))[levels]
