"""The prototype kernel: each row moves its nearest prototypes, or creates a new one (the paper's table 2)."""

import math
from typing import NamedTuple

from driftline.arrays import CodeArray, FloatArray, IntArray
from driftline.kernels import helper, inlined, kernel, simd
from driftline.kernels.simd import LANES, load, splat, store, where
from driftline.retraining.prototypes.rank_scale import MISMATCH_DISTANCE

# Rows of `statistics`, which has a column for each prototype.
ID, WINDOW_ROWS, TOTAL_ROWS, LAST_ROW, LATTICE_X, LATTICE_Y, STATISTIC_COUNT = range(7)
# Entries of `counters`.
COUNT, NEXT_ID, CLOCK = range(3)
_OUTLIER_MAX_ROWS = 3  # a prototype with no more rows than this represents an outlier
_MAX_OUTLIERS = 4


class Prototypes(NamedTuple):
    """Every array but `counters` has a column for each prototype, padded to whole lanes."""

    centres: FloatArray  # scaled numeric features
    modes: FloatArray  # the most frequent code of each nominal feature
    support: FloatArray  # the margin of that code
    statistics: FloatArray
    counters: IntArray


@inlined
def _compute_distances(prototypes: Prototypes, x: FloatArray, codes: CodeArray, distances: FloatArray) -> None:
    """Write the squared distance from `x` and `codes`, without missing values, to each prototype, with its slot."""
    count, start = prototypes.counters[COUNT], 0
    while start < count:
        squares = splat(1e-30)  # a tagged zero would be subnormal, and slow
        for column in range(len(prototypes.centres)):
            difference = load(prototypes.centres[column], start) - x[column]
            squares += simd.maximum(difference * difference, 0.0)
        for column in range(len(prototypes.modes)):
            if codes[column] >= 0:
                squares += where(load(prototypes.modes[column], start) == codes[column], 0.0, MISMATCH_DISTANCE)
        store(distances, start, simd.embed_indices(squares, start))
        start += LANES
    for unused in range(count, start):
        distances[unused] = math.inf


@inlined
def _compute_lattice_distances(statistics: FloatArray, count: int, winner: int, distances: FloatArray) -> None:
    for start in range(0, count, LANES):
        x_offset = load(statistics[LATTICE_X], start) - statistics[LATTICE_X, winner]
        y_offset = load(statistics[LATTICE_Y], start) - statistics[LATTICE_Y, winner]
        store(distances, start, simd.embed_indices(x_offset * x_offset + y_offset * y_offset + 1.0, start))
    for unused in range(count, len(distances)):
        distances[unused] = math.inf


@inlined
def _find_next_nearest(distances: FloatArray, count: int, lower_bound: float) -> float:
    """Return the least tagged distance above `lower_bound`."""
    nearest, start = splat(math.inf), 0
    while start < count:
        candidates = load(distances, start)
        nearest = simd.minimum(where(candidates > lower_bound, candidates, math.inf), nearest)
        start += LANES
    return simd.reduce_min(nearest)


@inlined
def _move_prototype(prototypes: Prototypes, slot: int, x: FloatArray, codes: CodeArray, rate: float) -> None:
    for column in range(len(prototypes.centres)):
        if x[column] == x[column]:
            prototypes.centres[column, slot] += rate * (x[column] - prototypes.centres[column, slot])
    for column in range(len(prototypes.modes)):
        if codes[column] >= 0:
            support = prototypes.support[column, slot]
            support += rate * ((1.0 if prototypes.modes[column, slot] == codes[column] else -1.0) - support)
            if support < 0:
                prototypes.modes[column, slot] = codes[column]
            prototypes.support[column, slot] = abs(support)


@helper
def _release_slot(prototypes: Prototypes, idle_timeout: int) -> int:
    """Return the slot of an old outlier or of an idle prototype, or else merge the closest pair to free one."""
    count, statistics = prototypes.counters[COUNT], prototypes.statistics
    least_recent, outlier, outlier_count = 0, 0, 0
    for slot in range(count):
        if statistics[LAST_ROW, slot] < statistics[LAST_ROW, least_recent]:
            least_recent = slot
        if statistics[TOTAL_ROWS, slot] <= _OUTLIER_MAX_ROWS:
            if not outlier_count or statistics[LAST_ROW, slot] < statistics[LAST_ROW, outlier]:
                outlier = slot
            outlier_count += 1
    if outlier_count > _MAX_OUTLIERS:
        return outlier
    if count == 1 or prototypes.counters[CLOCK] - statistics[LAST_ROW, least_recent] > idle_timeout:
        return least_recent
    retained, released, closest = 0, 1, math.inf
    for first in range(count):
        for second in range(first):
            distance = 0.0
            for column in range(len(prototypes.centres)):
                distance += (prototypes.centres[column, first] - prototypes.centres[column, second]) ** 2
            for column in range(len(prototypes.modes)):
                distance += MISMATCH_DISTANCE * (prototypes.modes[column, first] != prototypes.modes[column, second])
            if distance < closest:
                retained, released, closest = first, second, distance
    if statistics[TOTAL_ROWS, released] > statistics[TOTAL_ROWS, retained]:
        retained, released = released, retained
    row_counts, centres = statistics[WINDOW_ROWS], prototypes.centres
    fraction = (row_counts[released] + 1) / (row_counts[released] + row_counts[retained] + 2)
    for column in range(len(centres)):
        centres[column, retained] += fraction * (centres[column, released] - centres[column, retained])
    statistics[WINDOW_ROWS, retained] += statistics[WINDOW_ROWS, released]
    return released


@helper
def _create_prototype(prototypes: Prototypes, slot: int, neighbour: int, x: FloatArray, codes: CodeArray) -> None:
    for column in range(len(prototypes.centres)):
        prototypes.centres[column, slot] = x[column] if x[column] == x[column] else 0.5
    for column in range(len(prototypes.modes)):
        prototypes.modes[column, slot], prototypes.support[column, slot] = codes[column], 0.5
    statistics = prototypes.statistics
    statistics[LATTICE_X, slot] = statistics[LATTICE_X, neighbour] + 0.5
    statistics[LATTICE_Y, slot] = statistics[LATTICE_Y, neighbour] + 0.5
    statistics[ID, slot], statistics[WINDOW_ROWS, slot] = prototypes.counters[NEXT_ID], 0
    statistics[TOTAL_ROWS, slot] = 0
    prototypes.counters[NEXT_ID] += 1


@kernel
def update_prototypes(
    prototypes: Prototypes,
    scaled: FloatArray,
    codes: CodeArray,
    rates: FloatArray,
    max_distance: float,
    capacity: int,
    idle_timeout: int,
    on_lattice: bool,
    scratch: FloatArray,
    ids: IntArray,
    nearest_distances: FloatArray,
) -> None:
    """Assign each row to its nearest prototype, and move the prototypes towards it.

    Args:
        prototypes: The prototypes, which are changed in place.
        scaled, codes: The rows' scaled numeric features and their nominal codes.
        rates: The learning rate for each rank. If it is empty, nothing changes.
        max_distance: The squared distance past which a row creates a prototype.
        capacity: The maximum number of prototypes.
        idle_timeout: The number of rows after which an unused prototype may be replaced.
        on_lattice: Whether ranks follow a lattice, as in a self-organising map.
        scratch: Two rows of working memory, as wide as the prototypes' arrays.
        ids, nearest_distances: The outputs: each row's prototype, and the squared distance to it.
    """
    distances, statistics = scratch[0], prototypes.statistics
    ranking = scratch[1] if on_lattice else distances
    for row in range(len(scaled)):
        x, categories, count = scaled[row], codes[row], prototypes.counters[COUNT]
        _compute_distances(prototypes, x, categories, distances)
        nearest_distances[row] = _find_next_nearest(distances, count, 0.0)
        winner = simd.extract_index(nearest_distances[row])
        if len(rates) and nearest_distances[row] > max_distance:
            slot = count if count < capacity else _release_slot(prototypes, idle_timeout)
            prototypes.counters[COUNT] = max(count, slot + 1)
            _create_prototype(prototypes, slot, winner, x, categories)
            winner = slot
        elif len(rates):
            if on_lattice:
                _compute_lattice_distances(statistics, count, winner, ranking)
            ranked_distance = ranking[winner]
            for rank in range(min(len(rates), count)):
                if rank:
                    ranked_distance = _find_next_nearest(ranking, count, ranked_distance)
                if distances[simd.extract_index(ranked_distance)] <= max_distance:
                    _move_prototype(prototypes, simd.extract_index(ranked_distance), x, categories, rates[rank])
                elif not on_lattice:
                    break
        if len(rates):
            prototypes.counters[CLOCK] += 1
            statistics[WINDOW_ROWS, winner] += 1
            statistics[TOTAL_ROWS, winner] += 1
            statistics[LAST_ROW, winner] = prototypes.counters[CLOCK]
        ids[row] = int(statistics[ID, winner])
