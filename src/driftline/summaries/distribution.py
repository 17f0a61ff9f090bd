"""Synopses of the distribution of a numeric series: running aggregates, a histogram and quantiles."""

import math
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from driftline.arrays import FloatArray, IntArray, Vector
from driftline.config import Config, describe_setting
from driftline.errors import SettingError
from driftline.state import Count, Int64, require_valid
from driftline.summaries.base import CountingSummary, CountingSummaryState
from driftline.summaries.series import SeriesLike, ValueCounts, count_numbers, find_run_starts, select_finite


class AggregatesState(CountingSummaryState):
    """The stored form of `Aggregates`."""

    mean: float
    squared_deviation_sum: float
    min: float
    max: float


class Aggregates(CountingSummary[Config, AggregatesState]):
    """The `mean`, `variance`, `min` and `max`, exact to rounding (Chan's pairwise update). NaN before any value."""

    def _initialize_state(self) -> None:
        self.mean = self._squared_deviation_sum = self.min = self.max = math.nan

    def _restore_state(self, state: AggregatesState) -> None:
        require_valid(not state.squared_deviation_sum < 0, "squared_deviation_sum")

    @np.errstate(over="ignore", invalid="ignore")
    def update(self, values: SeriesLike | ValueCounts) -> None:
        """Add the finite numbers in `values`."""
        series, counts = values if isinstance(values, ValueCounts) else (select_finite(values), None)
        if len(series):
            count = len(series) if counts is None else int(counts.sum())
            mean = series[0] + np.average(series - series[0], weights=counts)
            squares = count * np.average(np.square(series - mean), weights=counts)
            self._add_statistics(count, float(mean), float(squares), float(series.min()), float(series.max()))

    def merge(self, other: Self) -> None:
        """Add the values that `other` summarizes."""
        self._validate_merge(other)
        if other.count:
            self._add_statistics(other.count, other.mean, other._squared_deviation_sum, other.min, other.max)

    def _add_statistics(self, count: int, mean: float, squares: float, minimum: float, maximum: float) -> None:
        if self.count:
            delta, fraction = mean - self.mean, count / (self.count + count)
            squares = self._squared_deviation_sum + (squares + delta * delta * self.count * fraction)
            mean, minimum, maximum = self.mean + delta * fraction, min(self.min, minimum), max(self.max, maximum)
        self.count += count
        self.mean, self._squared_deviation_sum, self.min, self.max = mean, squares, minimum, maximum

    @property
    def variance(self) -> float:
        """The sample variance, with the divisor `count` - 1."""
        return self._squared_deviation_sum / (self.count - 1) if self.count > 1 else math.nan

    @property
    def std(self) -> float:
        """The sample standard deviation."""
        return math.sqrt(self.variance)

    @property
    def nbytes(self) -> int:
        """The size of the count and the four statistics."""
        return 40


class HistogramConfig(Config, frozen=True):
    """The settings of a `Histogram`."""

    bins: Annotated[int, Meta(ge=2, le=2**20), describe_setting("The maximum number of bins.")] = 64


class HistogramState(CountingSummaryState):
    """The stored form of a `Histogram`."""

    counts: Vector[np.int64]
    first_bin: Int64
    exponent: Annotated[int, Meta(ge=-1074, le=1024)]  # of the bin width


class Histogram(CountingSummary[HistogramConfig, HistogramState]):
    """Exact `counts` in bins of one width: the smallest power of two with which `bins` bins cover all values."""

    def _initialize_state(self) -> None:
        self.counts: IntArray = np.zeros(0, np.int64)
        self._first_bin, self._exponent = 0, -1074  # bin i starts at (`_first_bin` + i) * 2 ** `_exponent`

    @property
    def edges(self) -> FloatArray:
        """The bin edges, one more than the counts. A bin includes its lower edge."""
        with np.errstate(over="ignore"):  # some files mark missing values with the largest float
            return np.nan_to_num(np.ldexp(self._first_bin + np.arange(len(self.counts) + 1.0), self._exponent))

    def update(self, values: SeriesLike | ValueCounts) -> None:
        """Count the finite numbers in `values`."""
        series, counts = values if isinstance(values, ValueCounts) else (select_finite(values), None)
        self._add_counts(series, counts, self._exponent)

    def merge(self, other: Self) -> None:
        """Add the counts of `other`."""
        self._validate_merge(other)
        self._add_counts(other.edges[:-1], other.counts, max(self._exponent, other._exponent))

    def _add_counts(self, values: FloatArray, counts: IntArray | None, exponent: int) -> None:
        if not len(values):
            return
        lower_edges = self.edges[:-1]
        bounds = np.array([lower_edges.min(initial=values.min()), lower_edges.max(initial=values.max())])
        exponent = max(exponent, math.frexp(np.abs(bounds).max() or 5e-324)[1] - 52)  # edges must be exact floats
        first, last = _compute_bins(bounds, exponent).tolist()
        while last - first >= self.config.bins:
            first, last, exponent = first >> 1, last >> 1, exponent + 1
        added = np.bincount(_compute_bins(values, exponent) - first, counts, last - first + 1)
        totals = added + np.bincount(_compute_bins(lower_edges, exponent) - first, self.counts, len(added))
        self.counts, self.count = totals.astype(np.int64), int(totals.sum())
        self._first_bin, self._exponent = first, exponent

    def _restore_state(self, state: HistogramState) -> None:
        require_valid(len(state.counts) <= self.config.bins and state.counts.sum() == state.count, "counts")


def _compute_bins(values: FloatArray, exponent: int) -> IntArray:
    return np.floor(values / 2.0 ** min(exponent, 1023)).astype(np.int64)


class QuantilesConfig(Config, frozen=True):
    """The settings of `Quantiles`."""

    size: Annotated[int, Meta(ge=8, le=2**20), describe_setting("The maximum number of points per level.")] = 2048


class QuantilesState(CountingSummaryState):
    """The stored form of `Quantiles`."""

    levels: list[tuple[Vector[np.float64], Vector[np.int64]]]  # the values and counts of each
    max_rank_shift: Count


class Quantiles(CountingSummary[QuantilesConfig, QuantilesState]):
    """Quantiles with a deterministic bound on their `rank_error`. Exact up to `size` distinct values.

    Two levels whose weights have the same bit length are merged, and compacted to `size` points.
    DataSketches' KLL is smaller, but cannot be seeded, so its results are not reproducible.
    """

    def _initialize_state(self) -> None:
        self._levels: dict[int, ValueCounts] = {}  # by the bit length of their weight
        self._max_rank_shift = 0  # the cumulative bound on the error of compaction, in ranks

    def update(self, values: SeriesLike | ValueCounts) -> None:
        """Add the finite numbers in `values`."""
        self._add_points(count_numbers(values))

    def merge(self, other: Self) -> None:
        """Add the values that `other` summarizes."""
        self._validate_merge(other)
        self._max_rank_shift += other._max_rank_shift
        for level in list(other._levels.values()):
            self._add_points(level)

    def _add_points(self, points: ValueCounts) -> None:
        weight = int(points.counts.sum())
        if not weight:
            return
        self.count += weight
        points = self._compact_points(points, weight)
        while level := self._levels.pop(weight.bit_length(), None):
            weight += int(level.counts.sum())
            points = self._compact_points(_merge_counts([level, points]), weight)
        self._levels[weight.bit_length()] = points

    def _compact_points(self, points: ValueCounts, weight: int) -> ValueCounts:
        """Split `points`, of total count `weight`, into `size` equal rank intervals, and keep the median of each."""
        if len(points.values) <= self.config.size:
            return points
        ranks = np.linspace(0, weight, self.config.size + 1).astype(np.int64)
        medians = np.searchsorted(points.counts.cumsum(), (ranks[:-1] + ranks[1:]) // 2, "right")
        self._max_rank_shift += int(np.diff(ranks).max()) // 2
        return ValueCounts(points.values[medians], np.diff(ranks))

    @property
    def rank_error(self) -> float:
        """The maximum rank error as a fraction of `count`, which is under (2 + log2(count / size)) / size."""
        return self._max_rank_shift / max(self.count, 1)

    def quantile(self, share: ArrayLike) -> Any:
        """Return the least value whose cumulative fraction is at least `share`; for an array, an array of them."""
        fractions = np.asarray(share, np.float64)
        if not np.all((fractions >= 0) & (fractions <= 1)):
            raise SettingError(f"share must be in [0, 1]; got {share!r}.")
        if not self.count:
            return (fractions * np.nan)[()]
        values, counts = _merge_counts(list(self._levels.values()))
        return values[np.searchsorted(counts.cumsum(), fractions * self.count)]

    @property
    def nbytes(self) -> int:
        """The size of the points of all levels."""
        return 16 + sum(array.nbytes for level in self._levels.values() for array in level)

    def _export_fields(self) -> dict[str, Any]:
        return super()._export_fields() | {"levels": list(self._levels.values())}

    def _restore_state(self, state: QuantilesState) -> None:
        for values, counts in state.levels:
            require_valid(len(values) == len(counts) > 0 and counts.min() > 0, "levels")
        self._levels = {int(counts.sum()).bit_length(): ValueCounts(values, counts) for values, counts in state.levels}
        require_valid(sum(level.counts.sum() for level in self._levels.values()) == state.count, "count")


def _merge_counts(parts: list[ValueCounts]) -> ValueCounts:
    values, counts = map(np.concatenate, zip(*parts, strict=True))
    order = values.argsort(kind="stable")  # fast on sorted runs
    starts = find_run_starts(values := values[order])
    return ValueCounts(values[starts], np.add.reduceat(counts[order], starts))
