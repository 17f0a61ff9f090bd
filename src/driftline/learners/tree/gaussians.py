"""The numeric features of one class at one node: a normal distribution and a range for each.

A block is a sequence of groups. A group holds each statistic for four consecutive features. A `padded_row` has been
padded to whole groups by `pad_row`.
"""

import math

from driftline.arrays import FloatArray
from driftline.kernels import helper, inlined, simd
from driftline.kernels.records import Record
from driftline.kernels.simd import LANES, Lanes, load, maximum, minimum, reduce_sum, splat, store, where
from driftline.learners.tree.layout import FLOAT_BLOCK
from driftline.learners.tree.pool import count_words, resize_block

MEAN, PRECISION, WEIGHT, SQUARES, LOW, HIGH, GROUP_WORDS = range(0, 7 * LANES, LANES)
_MAX_MAGNITUDE = 1e100  # larger values count as missing, as their squares would overflow

# The limit of one feature's squared standardized deviation. A value that is an outlier for every class,
# as when a constant changes, then does not affect their ranking.
_MAX_SQUARED_DEVIATION = 1400.0


@inlined
def pad_row(numbers: FloatArray, padded_row: FloatArray) -> bool:
    """Copy `numbers` to `padded_row`, padded with NaN, and return whether none is missing."""
    present_count, column = splat(0.0), 0
    while column < len(numbers):
        values = simd.load_padded(numbers, column) if column + LANES > len(numbers) else load(numbers, column)
        is_valid = simd.absolute(values) < _MAX_MAGNITUDE
        store(padded_row, column, where(is_valid, values, math.nan))
        present_count += where(is_valid, 1.0, 0.0)
        column += LANES
    return reduce_sum(present_count) == len(numbers)


@helper
def resize_statistics(pool: FloatArray, entry: Record, column_count: int) -> None:
    """Extend the statistics of the class `entry` to `column_count` features, if memory allows."""
    old_word_count = count_words(pool, entry.gaussians)
    block = resize_block(pool, entry.gaussians, FLOAT_BLOCK, (column_count + LANES - 1) // LANES * GROUP_WORDS)
    if block:
        entry.gaussians = block
        for group in range(block + old_word_count, block + count_words(pool, block), GROUP_WORDS):
            store(pool, group + LOW, splat(math.inf))
            store(pool, group + HIGH, splat(-math.inf))


@inlined
def compute_degrees_of_freedom(weight: Lanes) -> Lanes:
    """Return the divisor of the sample variance: `weight` minus one, kept positive for fractional weights."""
    return maximum(weight - 1.0, weight * 0.5)


@inlined
def _compute_precision(pool: FloatArray, group: int) -> tuple[Lanes, Lanes]:
    """Return the inverse variances of `group`, and the squared densities at its means. A constant has density one."""
    weight, squares = load(pool, group + WEIGHT), load(pool, group + SQUARES)
    value_range = load(pool, group + HIGH) - load(pool, group + LOW)
    min_squares = value_range * value_range * 1e-10 + 1e-90
    precision = compute_degrees_of_freedom(weight) / maximum(squares, min_squares)
    return precision, where(squares > min_squares, precision * (0.5 / math.pi), 1.0)


@inlined
def add_row(pool: FloatArray, block: int, padded_row: FloatArray, weight: float) -> None:
    """Add `padded_row` with `weight` to the statistics in `block`, by Welford's algorithm."""
    group, end, column = block, block + count_words(pool, block), 0
    while group < end:
        values, mean = load(padded_row, column), load(pool, group + MEAN)
        added_weight, deviation = where(values == values, weight, 0.0), where(values == values, values - mean, 0.0)
        new_weight = load(pool, group + WEIGHT) + added_weight
        step = deviation * (added_weight / maximum(new_weight, 1e-300))
        store(pool, group + WEIGHT, new_weight)
        store(pool, group + MEAN, mean + step)
        store(pool, group + SQUARES, load(pool, group + SQUARES) + added_weight * deviation * (deviation - step))
        store(pool, group + LOW, minimum(values, load(pool, group + LOW)))
        store(pool, group + HIGH, maximum(values, load(pool, group + HIGH)))
        group, column = group + GROUP_WORDS, column + LANES


@inlined
def remove_row(pool: FloatArray, block: int, padded_row: FloatArray, weight: float) -> None:
    """Undo `add_row` for `padded_row` and `weight`. The ranges in `block` are reset only when no weight remains."""
    group, end, column = block, block + count_words(pool, block), 0
    while group < end:
        values, mean, old_weight = load(padded_row, column), load(pool, group + MEAN), load(pool, group + WEIGHT)
        removed_weight, deviation = where(values == values, weight, 0.0), where(values == values, values - mean, 0.0)
        new_weight = old_weight - removed_weight
        has_weight, step = new_weight > 1e-9 * old_weight, deviation * (removed_weight / new_weight)
        store(pool, group + WEIGHT, where(has_weight, new_weight, 0.0))
        store(pool, group + MEAN, where(has_weight, mean - step, 0.0))
        squares = load(pool, group + SQUARES) - removed_weight * deviation * (deviation + step)
        store(pool, group + SQUARES, where(has_weight, maximum(squares, 0.0), 0.0))
        store(pool, group + LOW, where(has_weight, load(pool, group + LOW), math.inf))
        store(pool, group + HIGH, where(has_weight, load(pool, group + HIGH), -math.inf))
        group, column = group + GROUP_WORDS, column + LANES


@inlined
def update_densities(pool: FloatArray, entry: Record) -> None:
    """Recompute the precisions and peak density of the class `entry`. The peak is a product, to avoid logarithms."""
    peak, exponent = splat(1.0), splat(0.0)
    group, end = entry.gaussians, entry.gaussians + count_words(pool, entry.gaussians)
    while group < end:
        precision, density = _compute_precision(pool, group)
        store(pool, group + PRECISION, precision)
        peak, exponent_step = simd.split_exponent(peak * density)
        exponent += exponent_step
        group += GROUP_WORDS
    entry.peak_density, entry.peak_exponent = simd.reduce_product(peak), reduce_sum(exponent)


@helper
def compute_partial_peak(pool: FloatArray, block: int, padded_row: FloatArray) -> tuple[float, float]:
    """Return the peak density of `block` and its exponent, over the features that `padded_row` has."""
    peak, exponent, column = splat(1.0), splat(0.0), 0
    for group in range(block, block + count_words(pool, block), GROUP_WORDS):
        values = load(padded_row, column)
        density = _compute_precision(pool, group)[1]
        peak, exponent_step = simd.split_exponent(peak * where(values == values, density, 1.0))
        exponent += exponent_step
        column += LANES
    return simd.reduce_product(peak), reduce_sum(exponent)


@inlined
def sum_squared_deviations(pool: FloatArray, block: int, padded_row: FloatArray) -> float:
    """Return the sum of the squared standardized deviations of `padded_row` from the means in `block`."""
    squares, group, end, column = splat(0.0), block, block + count_words(pool, block), 0
    while group < end:
        deviation = load(padded_row, column) - load(pool, group + MEAN)
        squares += minimum(maximum(deviation * deviation * load(pool, group + PRECISION), 0.0), _MAX_SQUARED_DEVIATION)
        group, column = group + GROUP_WORDS, column + LANES
    return reduce_sum(squares)
