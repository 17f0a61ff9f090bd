"""The regions of the input space, each the set of rows nearest to one moving prototype."""

import math
from typing import Self

import numpy as np

from driftline.arrays import CodeArray, FloatArray, IntArray, Matrix, Vector
from driftline.data.row_batch import MISSING, RowBatch
from driftline.data.schema import Schema
from driftline.kernels.numerics import draw_uniforms
from driftline.kernels.simd import pad_to_lanes
from driftline.retraining.config import DeferredConfig
from driftline.retraining.prototypes import neural_gas
from driftline.retraining.prototypes.neural_gas import COUNT, ID, WINDOW_ROWS, Prototypes
from driftline.retraining.prototypes.rank_scale import MISMATCH_DISTANCE, RankScale, RankScaleState
from driftline.state import Count, State, is_in_range, require_valid

_INITIAL_RATES = (0.3, 0.1, 0.05, 0.02)  # one epoch each, narrowing from all neighbours towards the nearest
_DISTANCE_QUANTILE, _DISTANCE_MARGIN, _MIN_DISTANCE = 0.995, 2.0, 0.01  # of the threshold for a new prototype
_DESCRIBED_FEATURE_COUNT = 3
_RANK_TOLERANCE = 0.001  # a prototype among zeros only approaches 0, so within this rank it is shown as 0
_NO_RATES = np.zeros(0)
_SHUFFLE_STREAM = 1  # of the random hash


class RegionsState(State):
    """The stored form of `Regions`."""

    scale: RankScaleState
    centres: Matrix[np.float64]
    modes: Matrix[np.float64]
    support: Matrix[np.float64]
    statistics: Matrix[np.float64]
    counters: Vector[np.int64]
    max_distance: float
    idle_timeout: Count


class Regions:
    """Prototypes that are fitted to a first sample (the paper's table 1), and then follow the stream.

    A region's id is permanent. Its slot, the index in this class's arrays, changes as other regions are removed.

    Args:
        config: The clustering settings.
        scale: The scale of the numeric features.
        prototypes: The initial prototypes.
        idle_timeout: The number of rows after which an unused prototype may be replaced.
    """

    def __init__(self, config: DeferredConfig, scale: RankScale, prototypes: Prototypes, idle_timeout: int) -> None:
        self.scale, self._prototypes, self._idle_timeout = scale, prototypes, idle_timeout
        self._capacity, self._is_lattice = config.max_prototypes, config.clustering == "som"
        self._ranks = np.arange(1 if config.clustering == "k-means" else config.neighbours)
        self._rates = config.learning_rate * np.exp(-self._ranks)  # equation 2, with lambda = 1
        self._max_distance = math.inf

    @classmethod
    def fit(cls, sample: RowBatch, config: DeferredConfig) -> Self:
        """Return regions that are fitted to the rows `sample` under `config`."""
        scale = RankScale.fit(sample.numbers)
        order = np.argsort(draw_uniforms(config.seed, _SHUFFLE_STREAM, np.arange(sample.row_count)))
        scaled, codes = scale.transform(sample.numbers[order]), sample.codes[order]
        points = np.nan_to_num(scaled[:, : scale.column_count], nan=0.5)
        regions = cls(config, scale, _initialize_prototypes(points, codes, config), sample.row_count)
        for epoch, rate in enumerate(_INITIAL_RATES):
            regions._run_kernel(scaled, codes, rate * np.exp(-regions._ranks * (epoch + 1) / len(_INITIAL_RATES)))
        ids, distances = regions._run_kernel(scaled, codes, _NO_RATES)
        regions._max_distance = max(_DISTANCE_MARGIN * float(np.quantile(distances, _DISTANCE_QUANTILE)), _MIN_DISTANCE)
        regions.row_counts[:] = np.bincount(regions.find_slots(ids), minlength=len(regions))
        return regions

    def __len__(self) -> int:
        return int(self._prototypes.counters[COUNT])

    @property
    def ids(self) -> IntArray:
        """The id of the region in each slot."""
        return self._prototypes.statistics[ID, : len(self)].astype(np.int64)

    @property
    def row_counts(self) -> FloatArray:
        """The number of rows that each region has had in this window."""
        return self._prototypes.statistics[WINDOW_ROWS, : len(self)]

    @property
    def centres(self) -> FloatArray:
        """The scaled numeric features of the prototypes, as [feature, slot]."""
        return self._prototypes.centres[:, : len(self)]

    @property
    def modes(self) -> FloatArray:
        """The most frequent category codes of the prototypes, as [feature, slot]."""
        return self._prototypes.modes[:, : len(self)]

    @property
    def nbytes(self) -> int:
        """The size of the prototypes and the scale."""
        return sum(array.nbytes for array in self._prototypes) + self.scale.nbytes

    def _run_kernel(self, scaled: FloatArray, codes: CodeArray, rates: FloatArray) -> tuple[IntArray, FloatArray]:
        scratch = np.empty((2, self._prototypes.statistics.shape[1]))
        ids, distances = np.empty(len(scaled), np.int64), np.empty(len(scaled))
        parameters = self._max_distance, self._capacity, self._idle_timeout, self._is_lattice
        neural_gas.update_prototypes(self._prototypes, scaled, codes, rates, *parameters, scratch, ids, distances)
        return ids, distances

    def observe_rows(self, batch: RowBatch) -> IntArray:
        """Move the prototypes by each row of `batch` in turn, and return the id of each row's region."""
        return self._run_kernel(self.scale.transform(batch.numbers), batch.codes, self._rates)[0]

    def find_slots(self, ids: IntArray, batch: RowBatch | None = None) -> IntArray:
        """Return the slot of each of `ids`. For a removed region: the slot nearest to its row of `batch`, or -1."""
        order = np.argsort(self.ids)
        sorted_ids = self.ids[order]
        indices = np.minimum(np.searchsorted(sorted_ids, ids), len(sorted_ids) - 1)
        slots = np.where(sorted_ids[indices] == ids, order[indices], -1)
        if batch is not None and (is_removed := slots < 0).any():
            rows = batch.take(is_removed)
            nearest_ids, _ = self._run_kernel(self.scale.transform(rows.numbers), rows.codes, _NO_RATES)
            slots[is_removed] = self.find_slots(nearest_ids)
        return slots

    def drop_empty_regions(self) -> None:
        """Remove the regions that have had no row in this window."""
        used_slots = np.flatnonzero(self.row_counts)
        if 0 < len(used_slots) < len(self):
            for array in self._prototypes[:-1]:
                array[:, : len(used_slots)] = array[:, used_slots]
            self._prototypes.counters[COUNT] = len(used_slots)

    def start_window(self) -> None:
        """Reset the row counts."""
        self._idle_timeout = max(int(self.row_counts.sum()), 1)
        self.row_counts[:] = 0

    def to_batch(self) -> RowBatch:
        """Return the prototypes as rows in the user's units, for a model to classify."""
        numbers, codes = self.scale.inverse_transform(self.centres.T), self.modes.T.astype(np.int32, order="C")
        return RowBatch.create_empty(len(self))._replace(numbers=numbers, codes=codes)

    def describe_region(self, slot: int, schema: Schema) -> str:
        """Name the region in `slot` by the features of `schema` that most separate it from the others."""
        centres, modes = self.centres, self.modes
        numeric_separation = ((centres - centres[:, [slot]]) ** 2).mean(axis=1)
        is_mismatch = (modes != modes[:, [slot]]) & (modes[:, [slot]] != MISSING)
        separation = np.concatenate([numeric_separation, MISMATCH_DISTANCE * is_mismatch.mean(axis=1)])
        offsets = np.array([[-_RANK_TOLERANCE], [0], [_RANK_TOLERANCE]])
        lows, values, highs = self.scale.inverse_transform(centres[:, slot] + offsets)
        values[(lows <= 0) & (highs >= 0)] = 0
        conditions = []
        for feature in sorted(np.argsort(-separation, kind="stable")[:_DESCRIBED_FEATURE_COUNT]):
            if feature < len(values):
                comparison = self.scale.compare_to_constant(feature, values[feature])
                conditions.append(f"{schema.numeric_names[feature]} {comparison or _format_estimate(values[feature])}")
            elif (code := int(modes[feature - len(values), slot])) != MISSING:
                name = schema.nominal_names[feature - len(values)]
                conditions.append(f"{name} = {schema.categories[name].values[code]}")
        return f"region {self.ids[slot]} ({', '.join(conditions)})"

    def export_state(self) -> RegionsState:
        """Return the regions for a checkpoint."""
        return RegionsState(self.scale.export_state(), *self._prototypes, self._max_distance, self._idle_timeout)

    @classmethod
    def from_state(cls, state: RegionsState, config: DeferredConfig, schema: Schema) -> Self:
        """Return the regions in `state`, validated against `config` and `schema`."""
        scale, width = RankScale.from_state(state.scale), pad_to_lanes(config.max_prototypes)
        prototypes = Prototypes(state.centres, state.modes, state.support, state.statistics, state.counters)
        row_counts = scale.column_count, len(state.modes), len(state.modes), neural_gas.STATISTIC_COUNT
        expected_shapes = [*((row_count, width) for row_count in row_counts), (3,)]
        require_valid([array.shape for array in prototypes] == expected_shapes, "shape of the prototypes")
        require_valid([is_in_range(array, -1e18, 1e18) for array in prototypes], "prototype values")
        require_valid(1 <= state.counters[COUNT] <= config.max_prototypes, "prototype count")
        require_valid(is_in_range(state.statistics[WINDOW_ROWS], 0, 1e18), "prototype row counts")
        require_valid(is_in_range(state.modes, MISSING, 2**31), "prototype modes")
        regions = cls(config, scale, prototypes, state.idle_timeout)
        regions._max_distance = state.max_distance
        require_valid(len(np.unique(regions.ids)) == len(regions), "region ids")
        schema.validate_batch(regions.to_batch())
        return regions


def _format_estimate(value: float) -> str:
    return f"≈ {value:,.0f}" if 1000 <= abs(value) < 1e15 else f"≈ {value:.3g}"


def _initialize_prototypes(points: FloatArray, codes: CodeArray, config: DeferredConfig) -> Prototypes:
    """Return prototypes on the first distinct rows of the shuffled `points` and `codes`."""
    first_rows: dict[bytes, int] = {}
    for row in range(len(points)):
        first_rows.setdefault(points[row].tobytes() + codes[row].tobytes(), row)
        if len(first_rows) == config.prototypes:
            break
    rows, count, width = list(first_rows.values()), len(first_rows), pad_to_lanes(config.max_prototypes)
    heights = points.shape[1], codes.shape[1], neural_gas.STATISTIC_COUNT
    centres, modes, statistics = (np.zeros((height, width)) for height in heights)
    centres[:, :count], modes[:, :count] = points[rows].T, codes[rows].T
    statistics[ID, :count] = np.arange(1, count + 1)
    lattice_points = np.divmod(np.arange(count), math.isqrt(count - 1) + 1)
    statistics[[neural_gas.LATTICE_X, neural_gas.LATTICE_Y], :count] = lattice_points
    return Prototypes(centres, modes, np.zeros_like(modes), statistics, np.array([count, count + 1, 0]))
