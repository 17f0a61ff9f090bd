"""The ADWIN change detector. Its window is words at an offset in any flat array, so that a tree's pool can hold one.

All zeros is an empty window. The buckets follow the header, oldest first. Their sizes are powers of two times the size
of the smallest.
"""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from driftline.arrays import BoolArray, FloatArray
from driftline.config import Config, describe_setting
from driftline.detectors.base import Detector, Significance
from driftline.kernels import helper, inlined, kernel
from driftline.kernels.records import Record, build_record_accessor, build_record_dtype
from driftline.state import require_valid

BUCKET = build_record_dtype(count=float, total=float, squares=float)  # squared deviations from the mean
WINDOW = np.dtype([*BUCKET.descr, ("bucket_count", "i8"), ("pending_count", "f8"), ("pending_total", "f8")])
HEADER_WORDS, BUCKET_WORDS = WINDOW.itemsize // 8, BUCKET.itemsize // 8
get_window, _get_moments = build_record_accessor(WINDOW), build_record_accessor(BUCKET)

_BUCKETS_PER_SIZE = 5
_MIN_SUBWINDOW_LENGTH = 5
_UNTESTED_COUNT, _DIRECTION, _WINDOW = range(3)  # offsets in the state of an `ADWIN`
_CAPACITY = 256  # buckets; enough for 2**50 values

type _Interval = Annotated[float, Meta(ge=1)] | Annotated[int, Meta(ge=1)]


@inlined
def _get_bucket(state: FloatArray, offset: int, index: int) -> Record:
    return _get_moments(state, offset + HEADER_WORDS + index * BUCKET_WORDS)


@inlined
def _merge_moments(target: Record, count: float, total: float, squares: float) -> None:
    """Merge the `count`, `total` and `squares` of further values into `target`."""
    if target.count > 0:
        difference = target.total / target.count - total / count
        squares += difference * difference * target.count * count / (target.count + count)
    target.count, target.total, target.squares = target.count + count, target.total + total, target.squares + squares


@inlined
def _remove_bucket(state: FloatArray, offset: int, index: int) -> None:
    window = get_window(state, offset)
    window.bucket_count -= 1
    first = offset + HEADER_WORDS
    for word in range(first + index * BUCKET_WORDS, first + window.bucket_count * BUCKET_WORDS):
        state[word] = state[word + BUCKET_WORDS]


@helper
def _drop_oldest_bucket(state: FloatArray, offset: int) -> None:
    _remove_bucket(state, offset, 0)
    window = get_window(state, offset)
    window.count = window.total = window.squares = 0.0
    for index in range(window.bucket_count):  # recomputed, as subtraction would accumulate rounding error
        bucket = _get_bucket(state, offset, index)
        _merge_moments(_get_moments(state, offset), bucket.count, bucket.total, bucket.squares)


@helper
def append_bucket(state: FloatArray, offset: int, capacity: int, count: float, total: float, squares: float) -> None:
    """Append a bucket of `count`, `total` and `squares` to the window at `offset` in `state`.

    If the window has `capacity` buckets, the oldest is dropped.
    """
    window = get_window(state, offset)
    if window.bucket_count >= capacity:
        _drop_oldest_bucket(state, offset)
    newest = _get_bucket(state, offset, window.bucket_count)
    newest.count, newest.total, newest.squares = count, total, squares
    window.bucket_count += 1
    _merge_moments(_get_moments(state, offset), count, total, squares)
    index = window.bucket_count - 1 - _BUCKETS_PER_SIZE
    while index >= 0 and _get_bucket(state, offset, index).count == count:
        next_bucket = _get_bucket(state, offset, index + 1)
        _merge_moments(_get_bucket(state, offset, index), next_bucket.count, next_bucket.total, next_bucket.squares)
        _remove_bucket(state, offset, index + 1)
        index, count = index - _BUCKETS_PER_SIZE, 2 * count


@inlined
def _has_cut_point(state: FloatArray, offset: int, delta: float) -> bool:
    window = get_window(state, offset)
    if window.count < 2 * _MIN_SUBWINDOW_LENGTH or window.squares <= 0:
        return False
    log_term, variance = math.log(2 * math.log(window.count) / delta), window.squares / window.count
    older_count = older_total = 0.0
    for index in range(window.bucket_count - 1):
        bucket = _get_bucket(state, offset, index)
        older_count, older_total = older_count + bucket.count, older_total + bucket.total
        newer_count = window.count - older_count
        if min(older_count, newer_count) >= _MIN_SUBWINDOW_LENGTH:
            newer_total = window.total - older_total
            difference = abs(older_total * newer_count - newer_total * older_count) / (older_count * newer_count)
            left, right = older_count - _MIN_SUBWINDOW_LENGTH + 1, newer_count - _MIN_SUBWINDOW_LENGTH + 1
            scale = log_term * (left + right) / (left * right)
            margin = difference - 2 / 3 * scale
            if margin > 0 and margin * margin > 2 * scale * variance:
                return True
    return False


@helper
def shrink_window(state: FloatArray, offset: int, delta: float) -> int:
    """Drop old buckets of the window at `offset` in `state` while it has a cut point at significance `delta`.

    Return 1 if its mean increased, -1 if it decreased, and 0 if nothing was dropped.
    """
    window, is_cut = get_window(state, offset), False
    previous_mean = window.total / window.count
    while _has_cut_point(state, offset, delta):
        _drop_oldest_bucket(state, offset)
        is_cut = True
    return (1 if window.total / window.count > previous_mean else -1) if is_cut else 0


@kernel
def _scan_values(state: FloatArray, values: FloatArray, alarms: BoolArray, delta: float, clock: float) -> None:
    for index, value in enumerate(values):
        if not math.isfinite(value):
            continue
        append_bucket(state, _WINDOW, _CAPACITY, 1.0, value, 0.0)
        state[_UNTESTED_COUNT] += 1
        if state[_UNTESTED_COUNT] >= clock:
            state[_UNTESTED_COUNT] = 0
            direction = shrink_window(state, _WINDOW, delta)
            if direction:
                alarms[index], state[_DIRECTION] = True, direction


class ADWINConfig(Config, frozen=True, kw_only=True):
    """The settings of `ADWIN`."""

    delta: Annotated[Significance, describe_setting("The probability of a false alarm in one test.")] = 0.002
    clock: Annotated[_Interval, describe_setting("The number of values between tests.")] = 32


class ADWIN(Detector[ADWINConfig]):
    """Keeps the longest recent window with one mean: Bifet and Gavaldà, "Learning from Time-Changing Data" (2007).

    >>> detector = ADWIN()
    >>> int(detector.update([0] * 1000 + [1] * 1000).argmax()), detector.direction, round(detector.mean, 1)
    (1023, 1, 1.0)
    """

    config_type = ADWINConfig
    _state_length = _WINDOW + HEADER_WORDS + _CAPACITY * BUCKET_WORDS

    @property
    def width(self) -> int:
        """The number of values in the window."""
        return int(self._get_header_field("count"))

    @property
    def mean(self) -> float:
        """The window's mean; 0 while it is empty."""
        return self._get_header_field("total") / max(self.width, 1)

    @property
    def direction(self) -> int:
        """1 if the last alarm was for a rise, -1 for a fall, and 0 before any."""
        return int(self.state[_DIRECTION])

    def _validate_state(self) -> None:
        bucket_count = int(self._get_header_field("bucket_count"))
        require_valid(0 <= bucket_count <= _CAPACITY, "bucket_count of ADWIN")
        counts = self.state[_WINDOW + HEADER_WORDS :: BUCKET_WORDS][:bucket_count]
        require_valid((counts > 0).all() and counts.sum() == self._get_header_field("count"), "bucket sizes of ADWIN")

    def _get_header_field(self, name: str) -> float:
        return float(self.state[_WINDOW : _WINDOW + HEADER_WORDS].view(WINDOW)[name][0])

    def _scan_values(self, values: FloatArray, alarms: BoolArray) -> None:
        config = self.config
        _scan_values(self.state, values, alarms, config.delta, float(config.clock))
