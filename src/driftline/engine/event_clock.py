"""The engine's position in rows and in event time, and the boundaries of its windows."""

import math
from typing import Self

import numpy as np

from driftline.arrays import FloatArray
from driftline.data.spans import Span
from driftline.engine.arrival import NEVER, RowArrival
from driftline.errors import InputError
from driftline.state import Count, State, require_valid


class EventClockState(State):
    """The stored form of an `EventClock`."""

    row_count: Count
    window_row_count: Count
    tick: float
    latest_time: float
    window_end: float


class EventClock:
    """Counts rows, follows their times, and divides them into windows of the length `window`."""

    def __init__(self, window: Span) -> None:
        self.window = window
        self.row_count = self.window_row_count = 0
        self.tick = self._latest_time = -math.inf  # of the newest row
        self._window_end = NEVER  # a time, once a window of time has begun

    def clamp_times(self, times: FloatArray | None) -> FloatArray | None:
        """Return `times` made non-decreasing: a row that is out of order arrives at the latest time so far."""
        if times is None or not len(times):
            return times
        clamped = np.fmax.accumulate(np.fmax(times, self._latest_time))
        if not np.isfinite(clamped[0]):
            raise InputError("The first row has no time. Give every row its time.")
        return clamped

    def is_window_full(self, next_time: float | None = None) -> bool:
        """Return whether the window must close before the next row, whose time is `next_time` if that is known."""
        if self.window.is_duration:
            return next_time is not None and next_time >= self._window_end
        return self.window_row_count >= self.window.length

    def admit_rows(self, times: FloatArray | None) -> int:
        """Return how many of the next rows, which have `times`, the window can take. This begins a window of time."""
        if not self.window.is_duration or times is None:
            return int(self.window.length) - self.window_row_count
        first_time, length = times[0], self.window.length
        if self._window_end == NEVER:
            self._window_end = float(first_time + length)
        elif first_time >= self._window_end:
            self._window_end += float(((first_time - self._window_end) // length + 1) * length)
        return int(np.searchsorted(times, self._window_end))

    def advance_past(self, arrival: RowArrival) -> None:
        """Move to the last row of `arrival`."""
        row_count, self.tick = len(arrival.ticks), float(arrival.ticks[-1])
        self.row_count += row_count
        self.window_row_count += row_count
        if arrival.times is not None:
            self._latest_time = float(arrival.times[-1])

    def export_state(self) -> EventClockState:
        """Return the position for a checkpoint."""
        return EventClockState(self.row_count, self.window_row_count, self.tick, self._latest_time, self._window_end)

    @classmethod
    def from_state(cls, state: EventClockState, window: Span) -> Self:
        """Return the clock in `state`, with the constructor's `window`."""
        require_valid(~np.isnan([state.tick, state.latest_time, state.window_end]), "event clock")
        clock = cls(window)
        clock.row_count, clock.window_row_count, clock.tick = state.row_count, state.window_row_count, state.tick
        clock._latest_time, clock._window_end = state.latest_time, state.window_end
        return clock
