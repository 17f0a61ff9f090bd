"""Branch-free approximations on SIMD lanes, and counter-based random numbers."""

import numpy as np

from driftline.arrays import CodeArray, FloatArray, IntArray
from driftline.kernels import inlined, kernel
from driftline.kernels.simd import Lanes, absolute, minimum, split_exponent, where


@inlined
def approximate_log(value: Lanes) -> Lanes:
    """Return the natural logarithm of `value` to 2e-11, by the series of atanh. Zero gives about -709."""
    mantissa, exponent = split_exponent(value)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    series = (2.0 + z * (2 / 3)) + z * z * ((2 / 5 + z * (2 / 7)) + z * z * (2 / 9 + z * (2 / 11)))
    return exponent * 0.6931471805599453 + s * series


@inlined
def approximate_normal_cdf(z: Lanes) -> Lanes:
    """Return the standard normal CDF of `z` to 2e-7 (Abramowitz and Stegun, formula 26.2.19)."""
    x = minimum(absolute(z), 9.0)
    high = 0.0000380036 + x * (0.0000488906 + x * 0.0000053830)
    power = 1.0 + x * (0.0498673470 + x * (0.0211410061 + x * (0.0032776263 + x * high)))
    for _ in range(4):
        power = power * power
    tail = 0.5 / power
    return where(z < 0.0, tail, 1.0 - tail)


@inlined
def draw_uniform(seed: int, counter: int) -> float:
    """Return a number in [0, 1) that is a hash (SplitMix64) of `seed` and `counter`."""
    bits = np.uint64(seed) * np.uint64(0xD1342543DE82EF95)
    bits += (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@kernel
def _fill_uniform(seed: int, counters: IntArray, values: FloatArray) -> None:
    for index in range(len(values)):
        values[index] = draw_uniform(seed, counters[index])


def draw_uniforms(seed: int, purpose: int, counters: IntArray) -> FloatArray:
    """Return `draw_uniform` for each of `counters`. Each `purpose` is an independent sequence of `seed`."""
    values = np.empty(len(counters))
    _fill_uniform(seed * 64 + purpose, counters, values)
    return values


@kernel
def compute_argmax(probabilities: FloatArray, predictions: CodeArray) -> None:
    """Write to `predictions` the first highest column of each row of `probabilities`, or -1 if all are zero."""
    for row in range(len(predictions)):
        best_column, max_probability = -1, 0.0
        for column in range(probabilities.shape[1]):
            best_column = column if probabilities[row, column] > max_probability else best_column
            max_probability = max(max_probability, probabilities[row, column])
        predictions[row] = best_column
