"""Load shedding: selecting the rows to drop under overload."""

import math
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from driftline.arrays import BoolArray, FloatArray, Vector
from driftline.config import Config, Fraction, describe_setting
from driftline.errors import InputError
from driftline.kernels import kernel
from driftline.kernels.numerics import draw_uniforms
from driftline.state import Count, require_valid
from driftline.summaries.base import CountingSummary, CountingSummaryState, SeedSetting

_SHED_STREAM = 9  # the identifier of an independent random stream
_SMOOTHING_ROW_COUNT = 1000  # the time constant of the moving average of the labelled fraction
_LABELLED_FRACTION, _BUCKET_LEVEL, _LATEST_TIME, _STATISTIC_COUNT = range(4)  # indices of the kernels' `state`
type _Rate = Annotated[float, Meta(ge=1e-9, le=10**12)]


@kernel
def _shed_fraction(
    share: float, first_row: int, state: FloatArray, draws: FloatArray, labelled: BoolArray, shed: BoolArray
) -> None:
    """Set `shed` for the fraction `share` of rows, taking unlabelled rows first."""
    for row in range(len(shed)):
        fraction = state[_LABELLED_FRACTION]
        fraction += (labelled[row] - fraction) / min(first_row + row + 1, _SMOOTHING_ROW_COUNT)
        state[_LABELLED_FRACTION], unlabelled = fraction, 1 - fraction
        shed[row] = draws[row] * fraction < share - unlabelled if labelled[row] else draws[row] * unlabelled < share
        shed[row] |= share == 1


@kernel
def _limit_rate(capacity: float, state: FloatArray, times: FloatArray, labelled: BoolArray, shed: BoolArray) -> None:
    """Set `shed` by a leaky bucket of rate `capacity` and one second's size. Its upper half is for labelled rows."""
    bucket_size = max(capacity, 4.0)
    for row in range(len(shed)):
        if times[row] > state[_LATEST_TIME]:
            state[_BUCKET_LEVEL] = max(0.0, state[_BUCKET_LEVEL] - (times[row] - state[_LATEST_TIME]) * capacity)
            state[_LATEST_TIME] = times[row]
        shed[row] |= state[_BUCKET_LEVEL] + 1 > (bucket_size if labelled[row] else bucket_size / 2)
        state[_BUCKET_LEVEL] += not shed[row]


class LoadShedderConfig(Config, frozen=True):
    """The settings of a `LoadShedder`."""

    share: Annotated[Fraction, describe_setting("The fraction of rows to shed at random.", is_mutable=True)] = 0.0
    run: Annotated[int, Meta(ge=1, le=10**9), describe_setting("The number of consecutive rows per random draw.")] = 1
    capacity: Annotated[_Rate | None, describe_setting("The rate limit, in rows a second.")] = None
    seed: SeedSetting = 0


class LoadShedderState(CountingSummaryState):
    """The stored form of a `LoadShedder`."""

    shed: Count
    labelled_shed: Count
    statistics: Vector[np.float64]  # the labelled fraction, the bucket level and the latest time


class LoadShedder(CountingSummary[LoadShedderConfig, LoadShedderState]):
    """Sheds a random `share` of rows, and any further rows that exceed `capacity`. Unlabelled rows are shed first.

    Of the `count` rows taken, `shed` were shed, of which `labelled_shed` were labelled.

    >>> shedder = LoadShedder(0.5)
    >>> shed = shedder.update(np.arange(10_000) % 10 == 0)
    >>> round(shedder.shed / shedder.count, 1), shedder.labelled_shed < 3
    (0.5, True)
    """

    def _initialize_state(self) -> None:
        self.shed = self.labelled_shed = 0
        self._statistics = np.array([0, 0, -math.inf])

    @property
    def nbytes(self) -> int:
        """The size of the rate estimates."""
        return self._statistics.nbytes

    def update(self, labelled: ArrayLike = False, times: ArrayLike | None = None) -> Any:
        """Return whether to shed the next row, or a mask of the next rows.

        Args:
            labelled: Whether the row, or each row, has a label.
            times: The time of each row in seconds. Required with a `capacity`.
        """
        config, flags = self.config, np.array(labelled, ndmin=1)
        if flags.ndim > 1 or (flags.size and flags.dtype != bool):
            raise InputError(f"labelled must be a boolean or a series of booleans; got {labelled!r:.100}.")
        flags, shed = flags.astype(bool), np.zeros(len(flags), bool)
        if config.capacity is not None:
            seconds = np.array(times, ndmin=1)
            if seconds.dtype.kind not in "fiu" or seconds.shape != flags.shape or not np.isfinite(seconds).all():
                expected = f"a finite number of seconds for each row when capacity={config.capacity:g}"
                raise InputError(f"times must have {expected}; got {times!r:.100}.")
        if config.share:
            runs = np.arange(self.count, self.count + len(flags)) // config.run
            draws = draw_uniforms(config.seed, _SHED_STREAM, runs)
            _shed_fraction(config.share, self.count, self._statistics, draws, flags, shed)
        if config.capacity is not None:
            _limit_rate(config.capacity, self._statistics, seconds.astype(np.float64), flags, shed)
        self.count += len(shed)
        self.shed += int(np.count_nonzero(shed))
        self.labelled_shed += int(np.count_nonzero(shed & flags))
        return shed if np.ndim(labelled) else bool(shed[0])

    def _restore_state(self, state: LoadShedderState) -> None:
        require_valid(len(state.statistics) == _STATISTIC_COUNT, "length of statistics")
        self._statistics = state.statistics.copy()  # updated in place
