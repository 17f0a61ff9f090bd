"""Bounded-memory samples of a stream of values, array rows or frame rows."""

import io
import math
from typing import Annotated, Any, Self

import numpy as np
import polars as pl
from msgspec import Meta

from driftline.arrays import AnyArray, BoolArray, CodeArray, FloatArray, IntArray, ObjectArray, Vector
from driftline.config import Config, describe_setting
from driftline.data.columns import ColumnLike, Label, to_column, to_numbers
from driftline.data.vocabulary import ClassVocabulary, VocabularyState
from driftline.errors import InputError
from driftline.kernels import kernel
from driftline.kernels.numerics import draw_uniform, draw_uniforms
from driftline.state import is_in_range, require_valid
from driftline.summaries.base import CountingSummary, CountingSummaryState, SeedSetting
from driftline.summaries.series import Items, ItemsLike, compute_item_bytes, concatenate_items, select_present_items

_SKIP_STREAM, _PRIORITY_STREAM = 4, 5  # identifiers of independent random streams


def select_lowest(priorities: FloatArray, size: int) -> IntArray:
    """Return the ascending indices of the `size` lowest `priorities`."""
    return np.sort(np.argpartition(priorities, size)[:size]) if len(priorities) > size else np.arange(len(priorities))


def rank_within_groups(groups: IntArray | CodeArray, priorities: FloatArray) -> IntArray:
    """Return the rank from 0 of each of `priorities`, in ascending order, among those with the same `groups` entry."""
    order = np.lexsort((priorities, groups))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


class SamplerConfig(Config, frozen=True):
    """The settings of every sampler."""

    size: Annotated[int, Meta(ge=1, le=10**9), describe_setting("The maximum number of sampled items.")]


class ReservoirConfig(SamplerConfig, frozen=True):
    """The settings of a random sampler."""

    seed: SeedSetting = 0


class SamplerState(CountingSummaryState):
    """The stored form of a `Sampler`. If `is_frame`, `items` holds the bytes of a Parquet file."""

    items: AnyArray
    is_frame: bool
    positions: Vector[np.int64]


class Sampler[C: SamplerConfig, S: SamplerState](CountingSummary[C, S]):
    """Holds a `sample` in stream order, and the `positions` of its items among the `count` items taken."""

    def _initialize_state(self) -> None:
        self.sample: Any = np.zeros(0)  # `Items`, of the type that the caller passes
        self.positions = np.zeros(0, np.int64)

    @property
    def nbytes(self) -> int:
        """The size of the sample and its bookkeeping."""
        parts = (part for name, part in vars(self).items() if name != "sample" and hasattr(part, "nbytes"))
        return compute_item_bytes(self.sample) + sum(part.nbytes for part in parts)

    def _replace_items(self, retained: IntArray, new_items: Items, offsets: IntArray, item_count: int) -> None:
        """Keep the sample's indices `retained`, and append `new_items`, at `offsets` in the next `item_count`."""
        if len(new_items) or len(retained) < len(self.positions) or not self.count:
            self.sample = concatenate_items(self.sample[retained], new_items)
            self.positions = np.concatenate([self.positions[retained], self.count + offsets])
        self.count += item_count

    def _export_fields(self) -> dict[str, Any]:
        items = self.sample
        if is_frame := isinstance(items, pl.DataFrame):
            items.write_parquet(file := io.BytesIO(), compression="uncompressed")
            items = np.frombuffer(file.getvalue(), np.uint8)
        return super()._export_fields() | {"items": items, "is_frame": is_frame}

    def _restore_state(self, state: S) -> None:
        self.sample = pl.read_parquet(io.BytesIO(state.items.tobytes())) if state.is_frame else state.items
        require_valid(len(self.sample) == len(self.positions), "sample length")
        require_valid(np.all(np.diff(self.positions) > 0) and is_in_range(self.positions, 0, state.count), "positions")


@kernel
def _replace_slots(seed: int, slots: IntArray, skip_state: FloatArray, stop: int) -> None:
    """Run Li's algorithm L up to position `stop`. `skip_state` is the next sampled position and its probability."""
    size = len(slots)
    while skip_state[0] < stop:
        position = int(skip_state[0])
        if position >= size:
            slots[int(draw_uniform(seed, 3 * position) * size)] = position
        skip_state[1] *= (1 - draw_uniform(seed, 3 * position + 1)) ** (1 / size)
        skip_state[0] += 1 + np.floor(math.log1p(-draw_uniform(seed, 3 * position + 2)) / math.log1p(-skip_state[1]))


class ReservoirState(SamplerState):
    """The stored form of a `Reservoir`."""

    slots: Vector[np.int64]
    skip_state: Vector[np.float64]  # the next sampled position, and its acceptance probability


class Reservoir(Sampler[ReservoirConfig, ReservoirState]):
    """A uniform sample, which holds each item with probability size / count (Li, 1994).

    >>> reservoir = Reservoir(3)
    >>> reservoir.update(range(1000))
    >>> len(reservoir.sample), reservoir.count
    (3, 1000)
    """

    def _initialize_state(self) -> None:
        super()._initialize_state()
        self._slots = np.zeros(0, np.int64)  # a permutation of `positions`, indexed by the replacement draw
        self._skip_state = np.array([self.config.size - 1.0, 1.0])

    def update(self, values: ItemsLike) -> None:
        """Sample from `values`: one value, a series, or the rows of an array or frame."""
        items, size = select_present_items(values)[0], self.config.size
        concatenate_items(self.sample[:0], items[:0])  # rejects another item type before the state changes
        start, stop = self.count, self.count + len(items)
        if start >= size and stop <= self._skip_state[0]:
            self.count = stop
            return
        self._slots = np.concatenate([self._slots, np.arange(start, min(stop, size))])
        _replace_slots(self.config.seed * 64 + _SKIP_STREAM, self._slots, self._skip_state, stop)
        positions = np.sort(self._slots)
        retained = self.positions.searchsorted(positions[positions < start])
        added = positions[positions >= start] - start
        self._replace_items(retained, items[added], added, len(items))

    def merge(self, other: Self) -> None:
        """Make this a sample of its own stream followed by that of `other`."""
        self._validate_merge(other, "seed")
        total_count, size = self.count + other.count, self.config.size
        if total_count <= size or not other.count:
            self.update(other.sample)
            return
        random = np.random.default_rng([self.config.seed, self.count, other.count])
        retained_count = int(np.count_nonzero(random.choice(total_count, size, replace=False) < self.count))
        retained = np.sort(random.permutation(len(self.positions))[:retained_count])
        added = np.sort(random.permutation(len(other.positions))[: size - retained_count])
        self._replace_items(retained, other.sample[added], other.positions[added], other.count)
        probability = random.beta(size, total_count - size + 1)
        self._slots = self.positions.copy()
        self._skip_state = np.array([total_count - 1.0 + random.geometric(probability), probability])

    def _restore_state(self, state: ReservoirState) -> None:
        super()._restore_state(state)
        require_valid(len(state.positions) == min(self.config.size, state.count), "sample length")
        require_valid(np.array_equal(np.sort(state.slots), state.positions), "slots")
        require_valid(len(state.skip_state) == 2 and 0 < state.skip_state[1] <= 1, "acceptance probability")
        require_valid(state.skip_state[0] >= max(state.count, self.config.size - 1), "next sampled position")
        self._skip_state = state.skip_state.copy()  # updated in place


class PrioritySamplerState(SamplerState):
    """The stored form of a `PrioritySampler`."""

    priorities: Vector[np.float64]


class PrioritySampler[C: ReservoirConfig, S: PrioritySamplerState](Sampler[C, S]):
    """Keeps the items of lowest random priority (Efraimidis and Spirakis, 2006)."""

    def _initialize_state(self) -> None:
        super()._initialize_state()
        self._priorities = np.zeros(0)

    def _draw_priorities(self, count: int) -> FloatArray:
        """Return the logarithms of `count` exponential variates. Subtracting a log weight gives a weighted sample."""
        draws = draw_uniforms(self.config.seed, _PRIORITY_STREAM, np.arange(self.count, self.count + count))
        return np.log(-np.log(draws + 2.0**-60))

    def _add_candidates(
        self, items: Items, priorities: FloatArray, other: Self | None = None, is_selected: BoolArray | None = None
    ) -> None:
        """Sample from the current and the new `items`, which are the stream's next or else the sample of `other`."""
        old_count, pooled = len(self._priorities), np.concatenate([self._priorities, priorities])
        selected = select_lowest(pooled, self.config.size) if is_selected is None else np.flatnonzero(is_selected)
        added = selected[selected >= old_count] - old_count
        offsets, item_count = (other.positions[added], other.count) if other else (added, len(items))
        self._replace_items(selected[selected < old_count], items[added], offsets, item_count)
        self._priorities = pooled[selected]

    def _restore_state(self, state: S) -> None:
        super()._restore_state(state)
        require_valid(len(state.priorities) == len(state.positions), "priorities")


class WeightedReservoir(PrioritySampler[ReservoirConfig, PrioritySamplerState]):
    """A sample without replacement, in which each draw is proportional to the items' weights."""

    def update(self, values: ItemsLike, weights: ColumnLike | float = 1.0) -> None:
        """Sample from `values` by their `weights`. An item whose weight is zero or missing is skipped."""
        items, is_present = select_present_items(values)
        column = to_column(np.full(len(is_present), weights) if np.isscalar(weights) else weights)
        item_weights = to_numbers("weight", column).astype(np.float64)
        if len(item_weights) != len(is_present):
            raise InputError(f"weights must have the length of values, {len(is_present):,}; got {len(item_weights):,}.")
        if (is_invalid := (item_weights < 0) | np.isinf(item_weights)).any():
            index = is_invalid.argmax()
            raise InputError(f"weights[{index}] must be in [0, inf); got {item_weights[index]}.")
        item_weights = item_weights[is_present]
        if len(positive := np.flatnonzero(item_weights > 0)) < len(item_weights):
            items, item_weights = items[positive], item_weights[positive]
        self._add_candidates(items, self._draw_priorities(len(items)) - np.log(item_weights))

    def merge(self, other: Self) -> None:
        """Add the stream of `other`. The two are sampled independently only if their seeds differ."""
        self._validate_merge(other, "seed")
        self._add_candidates(other.sample, other._priorities, other)


class RecentReservoirConfig(ReservoirConfig, frozen=True):
    """The settings of a `RecentReservoir`."""

    half_life: Annotated[float, Meta(ge=1, le=10**15), describe_setting("A weight's half-life in items.")] = 10_000.0


class RecentReservoir(PrioritySampler[RecentReservoirConfig, PrioritySamplerState]):
    """A weighted sample in which an item's weight decays exponentially with its age."""

    def update(self, values: ItemsLike) -> None:
        """Sample from `values`: one value, a series, or the rows of an array or frame."""
        items = select_present_items(values)[0]
        log_weights = np.arange(self.count, self.count + len(items)) * (math.log(2) / self.config.half_life)
        self._add_candidates(items, self._draw_priorities(len(items)) - log_weights)

    def merge(self, other: Self) -> None:
        """Make this a sample of its own stream followed by that of `other`."""
        self._validate_merge(other, "seed")
        log_weight = self.count * (math.log(2) / self.config.half_life)
        self._add_candidates(other.sample, other._priorities - log_weight, other)


class ClassReservoirState(PrioritySamplerState):
    """The stored form of a `ClassReservoir`."""

    classes: VocabularyState
    class_codes: Vector[np.int32]


class ClassReservoir(PrioritySampler[ReservoirConfig, ClassReservoirState]):
    """A stratified sample: a uniform sample of up to `size` items of each class."""

    def _initialize_state(self) -> None:
        super()._initialize_state()
        self._classes, self._class_codes = ClassVocabulary(), np.zeros(0, np.int32)

    @property
    def labels(self) -> ObjectArray:
        """The class of each item in the sample."""
        return self._classes.decode_codes(self._class_codes)

    def update(self, values: ItemsLike, labels: ColumnLike | Label) -> None:
        """Sample from `values` within each class of `labels`. An item whose label is missing is skipped."""
        items, is_present = select_present_items(values)
        column = to_column([labels] if labels is None or np.isscalar(labels) else labels)
        if len(column) != len(is_present):
            raise InputError(f"labels must have the length of values, {len(is_present):,}; got {len(column):,}.")
        codes = self._classes.encode_column(column)[is_present]
        if len(labelled := np.flatnonzero(codes >= 0)) < len(codes):
            items, codes = items[labelled], codes[labelled]
        self._add_by_class(items, self._draw_priorities(len(items)), codes)

    def merge(self, other: Self) -> None:
        """Add the stream of `other`. The two are sampled independently only if their seeds differ."""
        self._validate_merge(other, "seed")
        self._add_by_class(other.sample, other._priorities, self._classes.encode_column(other.labels), other)

    def _add_by_class(self, items: Items, priorities: FloatArray, codes: CodeArray, other: Self | None = None) -> None:
        thresholds = np.full(len(self._classes), -np.inf)  # items above their class's threshold need no sorting
        np.maximum.at(thresholds, self._class_codes, self._priorities)
        thresholds[np.bincount(self._class_codes, minlength=len(thresholds)) < self.config.size] = np.inf
        codes, pooled = np.concatenate([self._class_codes, codes]), np.concatenate([self._priorities, priorities])
        is_selected = pooled <= thresholds[codes]
        is_selected[is_selected] = rank_within_groups(codes[is_selected], pooled[is_selected]) < self.config.size
        self._add_candidates(items, priorities, other, is_selected)
        self._class_codes = codes[is_selected]

    def _export_fields(self) -> dict[str, Any]:
        return super()._export_fields() | {"classes": self._classes.export_state()}

    def _restore_state(self, state: ClassReservoirState) -> None:
        super()._restore_state(state)
        self._classes, codes = ClassVocabulary.from_state(state.classes), state.class_codes
        require_valid(len(codes) == len(state.positions) and is_in_range(codes, 0, len(self._classes)), "class_codes")


class IntervalSampleConfig(SamplerConfig, frozen=True):
    """The settings of an `IntervalSample`."""

    every: Annotated[int, Meta(ge=1, le=10**15), describe_setting("The initial interval, in items.")] = 1


class IntervalSample(Sampler[IntervalSampleConfig, SamplerState]):
    """A systematic sample from the first item. Its `interval` doubles whenever the sample would exceed `size`."""

    @property
    def interval(self) -> int:
        """The current distance between sampled positions."""
        return self._compute_interval(self.count)

    def _compute_interval(self, count: int) -> int:
        return self.config.every << (max(count - 1, 0) // (self.config.every * self.config.size)).bit_length()

    def update(self, values: ItemsLike) -> None:
        """Sample from `values`: one value, a series, or the rows of an array or frame."""
        items = select_present_items(values)[0]
        interval = self._compute_interval(self.count + len(items))
        added = np.arange(-self.count % interval, len(items), interval)
        self._replace_items(np.flatnonzero(self.positions % interval == 0), items[added], added, len(items))
