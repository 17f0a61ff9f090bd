"""When and where a model's pending rebuild is fitted."""

from collections.abc import Callable
from typing import Self

import numpy as np

from driftline.arrays import IntArray, Vector
from driftline.data.row_batch import NO_ROWS
from driftline.engine.arrival import AT_WINDOW_END, NEVER
from driftline.models.protocol import Model, TrainingTask
from driftline.state import State, require_valid


class RebuildSchedulerState(State):
    """The stored form of a `RebuildScheduler`."""

    due_time: float
    awaited_rows: Vector[np.int64]


class RebuildScheduler:
    """Starts the pending rebuild of `model` once the labels that it requested have arrived.

    Attributes:
        due_time: The tick at which the rebuild starts at the latest.
        submit_task: If set, it is given each task to run elsewhere. It must copy the task before the model changes
            again, and later pass the outcome to the model's `finish_rebuild`. Otherwise tasks run in line.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._awaited_rows = model, NO_ROWS
        self.due_time = NEVER
        self.submit_task: Callable[[TrainingTask], None] | None = None

    def await_labels(self, row_numbers: IntArray) -> None:
        """Start the rebuild once all `row_numbers` are labelled, or else at the end of the window."""
        self._awaited_rows, self.due_time = row_numbers, AT_WINDOW_END
        self.start_if_labelled()

    def remove_awaited_rows(self, row_numbers: IntArray) -> None:
        """Record that `row_numbers` are labelled."""
        if len(self._awaited_rows):
            self._awaited_rows = np.setdiff1d(self._awaited_rows, row_numbers, assume_unique=True)

    def start_if_labelled(self) -> None:
        """Start the rebuild if it was awaiting labels, and all have arrived."""
        if self.due_time == AT_WINDOW_END and not len(self._awaited_rows):
            self.start_rebuild()

    def start_rebuild(self) -> None:
        """Fit the pending rebuild on the labels that it has by now."""
        self.due_time, self._awaited_rows = NEVER, NO_ROWS
        if (task := self._model.prepare_rebuild()) is None:
            return
        if self.submit_task:
            self.submit_task(task)
        else:
            self._model.finish_rebuild(task())

    def export_state(self) -> RebuildSchedulerState:
        """Return the schedule for a checkpoint. A rebuild that is running elsewhere is stored as due."""
        is_running = self._model.has_pending_rebuild and self.due_time == NEVER
        return RebuildSchedulerState(AT_WINDOW_END if is_running else self.due_time, self._awaited_rows)

    @classmethod
    def from_state(cls, state: RebuildSchedulerState, model: Model) -> Self:
        """Return the scheduler in `state`, for the loaded `model`."""
        require_valid(model.has_pending_rebuild or state.due_time == NEVER, "due time of a rebuild")
        scheduler = cls(model)
        scheduler.due_time, scheduler._awaited_rows = state.due_time, state.awaited_rows
        return scheduler
