"""The base class of the detectors: a flat state array, and one method for a value or a series."""

from typing import Annotated, ClassVar, Self, overload

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from driftline.arrays import BoolArray, FloatArray, Vector
from driftline.config import Config, Configurable, StoredSettings, describe_setting
from driftline.errors import InputError
from driftline.state import State, require_valid

type Significance = Annotated[float, Meta(ge=1e-300, le=1)]
type _Length = Annotated[float, Meta(ge=0)] | Annotated[int, Meta(ge=0)]  # an integer stays an integer
type Warmup = Annotated[_Length, describe_setting("The number of values before the first test, and after each alarm.")]


class DetectorState(State):
    """The stored form of a `Detector`. Each detector's module defines the layout of `statistics`."""

    settings: StoredSettings
    statistics: Vector[np.float64]


class Detector[C: Config](Configurable[C]):
    """A change detector. A subclass supplies `_state_length` and `_scan_values`."""

    _state_length: ClassVar[int]

    def _initialize_state(self) -> None:
        self._single_value, self._single_alarm = np.zeros(1), np.zeros(1, np.bool_)
        self.reset()

    def reset(self) -> None:
        """Return to the initial state. This is not needed after an alarm."""
        self.state: FloatArray = np.zeros(self._state_length)

    @overload
    def update(self, values: float) -> bool: ...
    @overload
    def update(self, values: ArrayLike) -> BoolArray: ...
    def update(self, values: ArrayLike) -> bool | BoolArray:
        """Add `values`, a number or a series, and return whether each raised an alarm. Skip NaN and infinities."""
        if isinstance(values, (float, int)):  # allocating two arrays would cost more than the test
            self._single_value[0], self._single_alarm[0] = values, False
            self._scan_values(self._single_value, self._single_alarm)
            return bool(self._single_alarm[0])
        try:
            series = np.array(values, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"values for {type(self).__name__} must be numeric: {error}.") from None
        if series.ndim > 1:
            raise InputError(f"values for {type(self).__name__} must be one-dimensional; got shape {series.shape}.")
        alarms = np.zeros(series.size, np.bool_)
        self._scan_values(series.ravel(), alarms)
        return alarms if series.ndim else bool(alarms[0])

    def _scan_values(self, values: FloatArray, alarms: BoolArray) -> None:
        """Update the state with `values`, and set the entries of `alarms` at which a change is detected."""
        raise NotImplementedError

    def _validate_state(self) -> None:
        """Raise `ValueError` if the kernel cannot index the loaded state."""

    def export_state(self) -> DetectorState:
        """Return the detector for a checkpoint."""
        return DetectorState(self.export_settings(), self.state)

    @classmethod
    def from_state(cls, state: DetectorState) -> Self:
        """Return the detector in `state`."""
        require_valid(len(state.statistics) == cls._state_length, "length of a detector's statistics")
        detector = cls.from_settings(state.settings)
        detector.state[:] = state.statistics
        detector._validate_state()
        return detector
