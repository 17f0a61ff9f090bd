"""The Page-Hinkley test."""

import math
from typing import Annotated, Literal

from msgspec import Meta

from driftline.arrays import BoolArray, FloatArray
from driftline.config import Config, Fraction, describe_setting
from driftline.detectors.base import Detector, Warmup
from driftline.kernels import kernel

_COUNT, _MEAN, _RISE, _FALL, _STATE_LENGTH = range(5)


@kernel
def _scan_values(state: FloatArray, values: FloatArray, alarms: BoolArray, settings: tuple[float, ...]) -> None:
    delta, threshold, fading, warmup, detects_rise, detects_fall = settings
    for index, value in enumerate(values):
        if not math.isfinite(value):
            continue
        state[_COUNT] += 1
        state[_MEAN] += (value - state[_MEAN]) / state[_COUNT]
        # A sum clipped at zero equals the paper's sum minus its running minimum.
        state[_RISE] = max(0.0, fading * state[_RISE] + value - state[_MEAN] - delta)
        state[_FALL] = max(0.0, fading * state[_FALL] + state[_MEAN] - value - delta)
        if state[_COUNT] >= warmup and max(detects_rise * state[_RISE], detects_fall * state[_FALL]) > threshold:
            alarms[index] = True
            state[:] = 0.0


class PageHinkleyConfig(Config, frozen=True, kw_only=True):
    """The settings of `PageHinkley`."""

    delta: Annotated[float, Meta(ge=0), describe_setting("The tolerated deviation, in the values' units.")] = 0.005
    threshold: Annotated[float, Meta(ge=0), describe_setting("The cumulative deviation that raises an alarm.")] = 50.0
    fading: Annotated[Fraction, describe_setting("The factor by which the sum decays at each value.")] = 0.9999
    warmup: Warmup = 30
    watch: Annotated[Literal["both", "rise", "fall"], describe_setting("The direction of change to detect.")] = "both"


class PageHinkley(Detector[PageHinkleyConfig]):
    """Accumulates deviations from the running mean: Page, "Continuous Inspection Schemes" (1954).

    >>> int(PageHinkley().update([0] * 1000 + [1] * 100).argmax())
    1051
    """

    config_type, _state_length = PageHinkleyConfig, _STATE_LENGTH

    def _initialize_state(self) -> None:
        super()._initialize_state()
        config = self.config
        directions = float(config.watch != "fall"), float(config.watch != "rise")
        self._kernel_settings = config.delta, config.threshold, config.fading, float(config.warmup), *directions

    def _scan_values(self, values: FloatArray, alarms: BoolArray) -> None:
        _scan_values(self.state, values, alarms, self._kernel_settings)
