"""The drift detection method, for a classifier's errors."""

import math
from typing import Annotated

from msgspec import Meta

from driftline.arrays import BoolArray, FloatArray
from driftline.config import Config, describe_setting
from driftline.detectors.base import Detector, Warmup
from driftline.errors import InputError
from driftline.kernels import kernel

_COUNT, _ERROR_COUNT, _MIN_RATE, _MIN_DEVIATION, _WARNING, _STATE_LENGTH = range(6)
type _Level = Annotated[float, Meta(ge=1)]


@kernel
def _scan_values(
    state: FloatArray, values: FloatArray, alarms: BoolArray, warmup: float, warning_level: float, alarm_level: float
) -> int:
    """Return -1; or, with `state` unchanged, the index of the first of `values` that is out of range."""
    for index, value in enumerate(values):
        if math.isfinite(value) and not 0 <= value <= 1:
            return index
    for index, value in enumerate(values):
        if not math.isfinite(value):
            continue
        state[_COUNT] += 1
        state[_ERROR_COUNT] += value
        if state[_COUNT] <= warmup:
            continue
        rate = state[_ERROR_COUNT] / state[_COUNT]
        deviation = math.sqrt(rate * (1 - rate) / state[_COUNT])
        if state[_COUNT] <= warmup + 1 or rate + deviation <= state[_MIN_RATE] + state[_MIN_DEVIATION]:
            state[_MIN_RATE], state[_MIN_DEVIATION] = rate, deviation
        excess = rate + deviation - state[_MIN_RATE]
        state[_WARNING] = excess > warning_level * state[_MIN_DEVIATION]
        if excess > alarm_level * state[_MIN_DEVIATION]:
            alarms[index] = True
            state[:] = 0.0
    return -1


class DDMConfig(Config, frozen=True, kw_only=True):
    """The settings of `DDM`."""

    warmup: Warmup = 30
    warning_level: Annotated[_Level, describe_setting("The level above which `warning` is true.")] = 2.0
    alarm_level: Annotated[_Level, describe_setting("The level above which an alarm is raised.")] = 3.0


class DDM(Detector[DDMConfig]):
    """Detects a rise of an error rate from its minimum: Gama et al., "Learning with Drift Detection" (2004).

    A level is a number of standard deviations above the lowest error rate.

    >>> int(DDM().update([1, 0, 0, 0, 0] * 200 + [1] * 100).argmax())
    1032
    """

    config_type, _state_length = DDMConfig, _STATE_LENGTH

    @property
    def warning(self) -> bool:
        """Whether the error rate is between `warning_level` and `alarm_level`."""
        return bool(self.state[_WARNING])

    def _scan_values(self, values: FloatArray, alarms: BoolArray) -> None:
        config = self.config
        index = _scan_values(self.state, values, alarms, float(config.warmup), config.warning_level, config.alarm_level)
        if index >= 0:
            expected = "in [0, 1], with 1 for an error"
            raise InputError(f"values for DDM must be {expected}; got {values[index]:g}. Use PageHinkley instead.")
