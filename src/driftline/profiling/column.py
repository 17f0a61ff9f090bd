"""The statistics of one column: from its synopses, and, for its movement, from a uniform sample in stream order."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from driftline.arrays import FloatArray, IntArray
from driftline.summaries.distribution import Aggregates, Histogram, Quantiles
from driftline.summaries.frequencies import DistinctCount, FrequentItems, Item
from driftline.summaries.series import count_numbers, count_values, select_finite
from driftline.summaries.windows import TiltedWindow

type ColumnKind = Literal["numeric", "nominal", "empty"]
type TypicalValue = float | str | None  # a segment's median or mode

_MAX_SEGMENT_COUNT, _MIN_SEGMENT_SIZE = 100, 200  # the size is in sampled rows
_BIN_COUNT = 32  # of quantile bins, or of most frequent values
_FALSE_POSITIVE_RATE = 0.001  # for a stationary column of independent rows
_QUANTILE_LEVELS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)


class Shift(NamedTuple):
    """A significant `distance` between the segments that meet at `row`, with their typical values."""

    row: int
    distance: float
    before: TypicalValue
    after: TypicalValue


@dataclass(frozen=True)
class Movement:
    """The distances between segments of a column: the maximum difference in their CDFs, or in a value's frequency."""

    segment_starts: IntArray  # row numbers
    distances_from_first: FloatArray
    typical_values: list[TypicalValue]
    shifts: list[Shift]
    threshold: float  # a distance above it is significant

    @property
    def distance(self) -> float:
        """The largest distance from the first segment or between neighbours; zero unless it is significant."""
        largest = max([self.distances_from_first.max(initial=0), *(shift.distance for shift in self.shifts)])
        return float(largest) if largest > self.threshold else 0.0

    @property
    def row(self) -> int | None:
        """The first row of the first segment with a significant distance, if any."""
        rows = self.segment_starts[self.distances_from_first > self.threshold][:1].tolist()
        return min([*rows, *(shift.row for shift in self.shifts[:1])], default=None)


def measure_movement(row_numbers: IntArray, column: pl.Series) -> Movement:
    """Return the movement of the sampled `column`, whose values have the ascending `row_numbers`."""
    segment_count = min(_MAX_SEGMENT_COUNT, max(1, len(row_numbers) // _MIN_SEGMENT_SIZE))
    edges = np.linspace(0, len(row_numbers), segment_count + 1).astype(np.int64)
    sizes, is_numeric = np.diff(edges), column.dtype.is_numeric()
    bins, typical_values = _bin_numbers(column.to_numpy(), edges) if is_numeric else _bin_categories(column, edges)
    cells = np.arange(segment_count).repeat(sizes) * (_BIN_COUNT + 2) + bins
    counts = np.bincount(cells, minlength=segment_count * (_BIN_COUNT + 2)).reshape(segment_count, -1)
    fractions = (counts / sizes[:, None]).cumsum(axis=1) if is_numeric else counts / sizes[:, None]
    # The two-sample Kolmogorov-Smirnov bound, with a Bonferroni correction for all comparisons.
    threshold = math.sqrt(math.log(4 * segment_count / _FALSE_POSITIVE_RATE) / sizes.min())
    starts, distances = np.append(1, row_numbers[edges[1:-1]]), np.abs(np.diff(fractions, axis=0)).max(axis=1)
    shifts = [
        Shift(int(starts[index + 1]), float(distances[index]), typical_values[index], typical_values[index + 1])
        for index in np.flatnonzero(distances > threshold)
    ]
    return Movement(starts, np.abs(fractions - fractions[0]).max(axis=1), typical_values, shifts, threshold)


def _bin_numbers(values: FloatArray, edges: IntArray) -> tuple[IntArray, list[TypicalValue]]:
    """Return the quantile bin of each of `values`, with NaN in the last, and the median of each segment in `edges`."""
    is_missing = np.isnan(values)
    present = np.sort(values[~is_missing])
    cuts = np.unique(present[np.arange(1, _BIN_COUNT) * len(present) // _BIN_COUNT]) if len(present) else present
    segments = (np.sort(segment[~np.isnan(segment)]) for segment in np.split(values, edges[1:-1]))
    medians: list[TypicalValue] = [float(each[(len(each) - 1) // 2]) if len(each) else None for each in segments]
    return np.where(is_missing, _BIN_COUNT + 1, np.searchsorted(cuts, values)), medians


def _bin_categories(column: pl.Series, edges: IntArray) -> tuple[IntArray, list[TypicalValue]]:
    """Return the bin of each value of `column`, with one for all rare values, and the mode of each segment."""
    codes = column.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    counts = np.bincount(codes)
    counts[0] = len(codes) + 1  # so that missing values always have their own bin
    bins_by_code = np.full(len(counts), _BIN_COUNT + 1)
    frequent_codes = np.argsort(-counts, kind="stable")[: _BIN_COUNT + 1]
    bins_by_code[frequent_codes] = np.arange(len(frequent_codes))
    segments = zip(edges, np.split(codes, edges[1:-1]), strict=False)
    modes = [column[int(start + np.argmax(segment == np.bincount(segment).argmax()))] for start, segment in segments]
    return bins_by_code[codes], modes


@dataclass(frozen=True)
class ColumnProfile:
    """The statistics of one column, as plain data. `quantiles` and the histogram are empty unless it has numbers."""

    kind: ColumnKind
    missing_fraction: float
    distinct_count: int
    is_distinct_count_exact: bool
    statistics: dict[str, float | None]  # mean, std, min, max and recent_mean
    quantiles: dict[str, float]  # by level
    bin_edges: list[float]
    bin_counts: list[int]
    frequent_items: list[tuple[Item, int]]
    frequency_error: int  # the maximum underestimate of a count in `frequent_items`
    movement: Movement

    def to_dict(self) -> dict[str, Any]:
        """Return the column's entry in the JSON of a profile."""
        shifts = [shift._asdict() for shift in self.movement.shifts]
        return {
            "kind": self.kind,
            "missing": self.missing_fraction,
            "distinct": self.distinct_count,
            "distinct_is_exact": self.is_distinct_count_exact,
            **self.statistics,
            "quantiles": dict(self.quantiles) or None,
            "histogram": {"edges": list(self.bin_edges), "counts": list(self.bin_counts)} if self.bin_counts else None,
            "commonest": [{"value": value, "count": count} for value, count in self.frequent_items],
            "moved": {"distance": self.movement.distance, "row": self.movement.row, "shifts": shifts},
        }


class ColumnScanner:
    """Accumulates the synopses of one column."""

    def __init__(self) -> None:
        self._kind: ColumnKind = "empty"
        self._distinct, self._frequent, self._history = DistinctCount(), FrequentItems(), TiltedWindow()
        self._aggregates, self._quantiles, self._histogram = Aggregates(), Quantiles(), Histogram(48)

    def add_values(self, values: pl.Series) -> None:
        """Update the synopses with the column's next `values`."""
        if values.null_count() == len(values):
            return
        self._kind = "numeric" if values.dtype.is_numeric() else "nominal"
        if self._kind == "numeric":
            numbers = select_finite(values.to_numpy())
            self._history.update(numbers)
            counts = count_numbers(numbers)
            for synopsis in (self._aggregates, self._quantiles, self._histogram):
                synopsis.update(counts)
        else:
            counts = count_values(values)
        self._distinct.update(counts)
        self._frequent.update(counts)

    def build_profile(self, row_count: int, movement: Movement) -> ColumnProfile:
        """Return the statistics, with the column's `movement`, for a stream of `row_count` rows."""
        number_count = self._aggregates.count
        statistics = {name: getattr(self._aggregates, name) for name in ("mean", "std", "min", "max")}
        statistics["recent_mean"] = self._history.recent(math.ceil(number_count / 10))[1]
        quantiles = zip(map(str, _QUANTILE_LEVELS), self._quantiles.quantile(_QUANTILE_LEVELS).tolist(), strict=True)
        return ColumnProfile(
            kind=self._kind,
            missing_fraction=1 - self._distinct.count / row_count,
            distinct_count=self._distinct.estimate,
            is_distinct_count_exact=self._distinct.is_exact,
            statistics={name: value if math.isfinite(value) else None for name, value in statistics.items()},
            quantiles=dict(quantiles) if number_count else {},
            bin_edges=self._histogram.edges.tolist() if number_count else [],
            bin_counts=self._histogram.counts.tolist(),
            frequent_items=self._frequent.most_common(10),
            frequency_error=self._frequent.error,
            movement=movement,
        )
