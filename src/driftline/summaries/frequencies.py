"""Frequency synopses of numbers or strings: the distinct count, the second moment and the counts of items."""

import math
import sys
from typing import Annotated, Any, Self

import numpy as np
import polars as pl
from msgspec import Meta
from numpy.typing import NDArray

from driftline.arrays import IntArray, Matrix, Vector
from driftline.config import Config, describe_setting
from driftline.errors import InputError
from driftline.kernels import kernel
from driftline.kernels.numerics import draw_uniform
from driftline.state import Count, UserValue, is_in_range, require_valid
from driftline.summaries.base import CountingSummary, CountingSummaryState, SeedSetting, Summary, SummaryState
from driftline.summaries.series import SeriesLike, ValueCounts, count_values, find_run_starts

type HashArray = NDArray[np.uint64]
type Item = int | float | str

_HASH_STREAM = 8  # the identifier of an independent random stream


def _mix_bits(words: HashArray) -> HashArray:
    """Return the SplitMix64 hash of each of `words`."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ words >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> 27) * np.uint64(0x94D049BB133111EB)
    return np.bitwise_xor(words, words >> 31)


def _hash_items(items: NDArray[Any]) -> HashArray:
    """Hash `items` identically in every process and version, unlike Python and Polars. 1 and 1.0 have one hash."""
    if items.dtype == object:
        text = pl.Series(items.tolist(), dtype=pl.String) + "\0"
        lengths = text.str.len_bytes().to_numpy().astype(np.int64)
        starts, text_bytes = lengths.cumsum() - lengths, np.frombuffer(text.str.join().item().encode(), np.uint8)
        indexed_bytes = (np.arange(len(text_bytes)) - starts.repeat(lengths)) << 8 | text_bytes
        return _mix_bits(np.add.reduceat(_mix_bits(indexed_bytes.view(np.uint64)), starts))
    if items.dtype.kind == "f":
        is_integer = (np.abs(items) < 2.0**63) & (items == np.floor(items))
        items = np.where(is_integer, np.where(is_integer, items, 0).astype(np.int64), items.view(np.int64))
    return _mix_bits(items.view(np.uint64))


class DistinctCountConfig(Config, frozen=True):
    """The settings of a `DistinctCount`."""

    size: Annotated[int, Meta(ge=16, le=2**24), describe_setting("The number of hashes to keep.")] = 4096


class DistinctCountState(CountingSummaryState):
    """The stored form of a `DistinctCount`."""

    hashes: Vector[np.uint64]


class DistinctCount(CountingSummary[DistinctCountConfig, DistinctCountState]):
    """The k-minimum-values sketch. Exact below `size` items; then the relative standard error is 1 / sqrt(size - 2)."""

    def _initialize_state(self) -> None:
        self._hashes: HashArray = np.zeros(0, np.uint64)

    def update(self, values: SeriesLike | ValueCounts) -> None:
        """Add the numbers or strings in `values`."""
        items, counts = count_values(values)
        self._add_hashes(_hash_items(items), int(counts.sum()))

    def merge(self, other: Self) -> None:
        """Add the items that `other` summarizes."""
        self._validate_merge(other)
        self._add_hashes(other._hashes, other.count)

    def _add_hashes(self, hashes: HashArray, count: int) -> None:
        if not self.is_exact:
            hashes = hashes[hashes < self._hashes[-1]]
        hashes = np.sort(np.concatenate([self._hashes, hashes]))
        self._hashes, self.count = hashes[find_run_starts(hashes)[: self.config.size]], self.count + count

    @property
    def is_exact(self) -> bool:
        """Whether fewer than `size` distinct items were taken."""
        return len(self._hashes) < self.config.size

    @property
    def estimate(self) -> int:
        """The estimated number of distinct items."""
        if self.is_exact:
            return len(self._hashes)
        return min(self.count, round((self.config.size - 1) * 2.0**64 / float(self._hashes[-1])))

    def _restore_state(self, state: DistinctCountState) -> None:
        require_valid(len(state.hashes) <= self.config.size and state.hashes[1:] > state.hashes[:-1], "hashes")


class SecondMomentConfig(Config, frozen=True):
    """The settings of a `SecondMoment`."""

    width: Annotated[int, Meta(ge=2, le=2**22), describe_setting("The number of counters per estimate.")] = 4096
    depth: Annotated[int, Meta(ge=1, le=31), describe_setting("The number of independent estimates.")] = 5


class SecondMomentState(CountingSummaryState):
    """The stored form of a `SecondMoment`."""

    table: Matrix[np.float64]


class SecondMoment(CountingSummary[SecondMomentConfig, SecondMomentState]):
    """The sum of the items' squared counts (Alon, Matias and Szegedy, 1996), as the median of `depth` estimates.

    Each has a relative standard error of at most sqrt(2 / width).
    """

    def _initialize_state(self) -> None:
        self._table = np.zeros((self.config.depth, self.config.width))

    def update(self, values: SeriesLike | ValueCounts) -> None:
        """Add the numbers or strings in `values`."""
        items, counts = count_values(values)
        hashes, width = _hash_items(items), self.config.width
        for row in self._table:
            hashes = _mix_bits(hashes)
            columns = ((hashes >> 32) * width >> 32).view(np.int64)
            row += np.bincount(columns, np.where(hashes & 1, counts, -counts), width)
        self.count += int(counts.sum())

    def merge(self, other: Self) -> None:
        """Add the items that `other` summarizes."""
        self._validate_merge(other)
        self._table, self.count = self._table + other._table, self.count + other.count

    @property
    def estimate(self) -> float:
        """The estimated sum of squared counts."""
        return float(np.median(np.square(self._table).sum(axis=1)))

    def _restore_state(self, state: SecondMomentState) -> None:
        require_valid(state.table.shape == (self.config.depth, self.config.width), "table")


class FrequentItemsConfig(Config, frozen=True):
    """The settings of `FrequentItems`."""

    size: Annotated[int, Meta(ge=1, le=2**20), describe_setting("The maximum number of counters.")] = 128


class FrequentItemsState(CountingSummaryState):
    """The stored form of `FrequentItems`."""

    items: UserValue[list[Item]]
    item_counts: list[Count]
    error: Count


class FrequentItems(CountingSummary[FrequentItemsConfig, FrequentItemsState]):
    """The Misra-Gries summary. It underestimates a count by at most `error`, which is at most count / (size + 1)."""

    def _initialize_state(self) -> None:
        self._counters: dict[Item, int] = {}
        self.error = 0

    def update(self, values: SeriesLike | ValueCounts) -> None:
        """Count the numbers or strings in `values`."""
        items, counts = count_values(values)
        self.count += int(counts.sum())
        self._add_counters(self._prune_counters(items, counts))

    def merge(self, other: Self) -> None:
        """Add the counts of `other`."""
        self._validate_merge(other)
        self.count, self.error = self.count + other.count, self.error + other.error
        self._add_counters(other._counters)

    def _add_counters(self, added: dict[Item, int]) -> None:
        self._counters = self._counters | {item: count + self._counters.get(item, 0) for item, count in added.items()}
        if len(self._counters) > self.config.size:
            items = np.fromiter(self._counters, object)
            self._counters = self._prune_counters(items, np.fromiter(self._counters.values(), np.int64))

    def _prune_counters(self, items: NDArray[Any], counts: IntArray) -> dict[Item, int]:
        """Decrement all `counts` until at most `size` are positive, and return those by their `items`."""
        size = self.config.size
        decrement = int(np.partition(counts, -size - 1)[-size - 1]) if len(counts) > size else 0
        self.error += decrement
        is_retained = counts > decrement
        return dict(zip(items[is_retained].tolist(), (counts[is_retained] - decrement).tolist(), strict=True))

    def most_common(self, n: int | None = None) -> list[tuple[Item, int]]:
        """Return the `n` most frequent items, or all, in descending order, each with a lower bound on its count."""
        return sorted(self._counters.items(), key=lambda pair: (-pair[1], str(pair[0])))[:n]

    @property
    def nbytes(self) -> int:
        """The size of the counters and their items."""
        return sys.getsizeof(self._counters) + sum(map(sys.getsizeof, self._counters))

    def _export_fields(self) -> dict[str, Any]:
        counters = self._counters
        return super()._export_fields() | {"items": UserValue(list(counters)), "item_counts": list(counters.values())}

    def _restore_state(self, state: FrequentItemsState) -> None:
        require_valid(len(state.item_counts) <= self.config.size, "item_counts")
        self._counters = dict(zip(state.items.value, state.item_counts, strict=True))


@kernel
def _increment_counters(
    seed: int, text: Vector[np.uint8], ends: IntArray, table: IntArray, increment: int, minima: IntArray
) -> None:
    """Add `increment` to the counters of each item of `text`, by its FNV-1a hash, and write their `minima`."""
    depth, width, start = table.shape[0], table.shape[1], 0
    for item in range(len(ends)):
        key = np.uint64(0xCBF29CE484222325)
        for offset in range(start, ends[item]):
            key = (key ^ np.uint64(text[offset])) * np.uint64(0x100000001B3)
        start, minimum = ends[item], 2**62
        for row in range(depth):
            column = int(draw_uniform(seed, np.int64(key) + row * 0x2545F4914F6CDD1D) * width)
            table[row, column] += increment
            minimum = min(minimum, table[row, column])
        minima[item] = minimum


def _to_keys(values: Any) -> pl.Series:
    """Return `values` as text, with null for a missing value. 7, 7.0 and "7" have one key."""
    try:
        series = pl.Series([values] if values is None or np.isscalar(values) else values, strict=False)
        if series.dtype == pl.Object:
            series = pl.Series(series.to_list(), strict=False)
        keys = series.cast(pl.String)
    except TypeError, ValueError, pl.exceptions.PolarsError:
        raise InputError(f"values must be a number, a string, or a series of them; got {values!r:.100}.") from None
    if series.dtype.is_integer():
        return keys
    return keys.str.replace(r"^(-?\d+)\.0$", "$1").set(keys.is_in(["", "NaN"]).fill_null(False), None)


class CountMinConfig(Config, frozen=True):
    """The settings of a `CountMin`."""

    width: Annotated[int, Meta(ge=1, le=2**24), describe_setting("The number of counters per hash function.")] = 2048
    depth: Annotated[int, Meta(ge=1, le=32), describe_setting("The number of hash functions.")] = 5
    seed: SeedSetting = 0


class CountMinState(SummaryState):
    """The stored form of a `CountMin`."""

    table: Matrix[np.int64]


class CountMin(Summary[CountMinConfig, CountMinState]):
    """Estimates the frequency of any item (Cormode and Muthukrishnan, 2005), and never underestimates it.

    >>> counts = CountMin()
    >>> counts.update(["card7", "card9", "card7", None])
    >>> counts.estimate("card7"), counts.count
    (2, 3)
    """

    def _initialize_state(self) -> None:
        self._table = np.zeros((self.config.depth, self.config.width), np.int64)

    @property
    def count(self) -> int:
        """The number of items taken, excluding missing ones."""
        return int(self._table[0].sum())

    @property
    def error(self) -> float:
        """The overestimate that is exceeded with probability under exp(-depth)."""
        return math.e * self.count / self.config.width

    def update(self, values: SeriesLike) -> None:
        """Count `values`: a number, a string, or a series of them."""
        self._increment_keys(_to_keys(values).drop_nulls(), 1)

    def estimate(self, values: SeriesLike) -> int | IntArray:
        """Return the estimated frequency of each of `values`, or of the one value; 0 for a missing value."""
        keys = _to_keys(values)
        counts = self._increment_keys(keys.fill_null(""), 0) * keys.is_not_null().to_numpy()
        return int(counts[0]) if values is None or np.isscalar(values) else counts

    def merge(self, other: Self) -> None:
        """Add the counts of `other`, which must have the same `seed`."""
        self._validate_merge(other)
        self._table += other._table

    def _increment_keys(self, keys: pl.Series, increment: int) -> IntArray:
        ends, minima = keys.str.len_bytes().to_numpy().cumsum(dtype=np.int64), np.empty(len(keys), np.int64)
        text = np.frombuffer(keys.str.join("").item().encode(), np.uint8)
        _increment_counters(self.config.seed * 64 + _HASH_STREAM, text, ends, self._table, increment, minima)
        return minima

    def _restore_state(self, state: CountMinState) -> None:
        shape = self.config.depth, self.config.width
        require_valid(state.table.shape == shape and is_in_range(state.table, 0, 2**62), "table")
