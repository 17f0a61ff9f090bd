"""The policies that use no regions: `periodic`, `static`, `sliding` and `on-error`."""

from typing import Self

import numpy as np

from driftline.data.row_batch import RowBatch, RowBatchState
from driftline.data.row_store import RowStoreState
from driftline.data.schema import Schema
from driftline.detectors.adwin import ADWIN
from driftline.detectors.base import DetectorState
from driftline.models.fitted_model import FittedModel
from driftline.retraining.config import DeferredConfig
from driftline.retraining.policies.base import RetrainingPolicy, WindowSnapshot
from driftline.retraining.prototypes.regions import Regions
from driftline.retraining.training_buffer import TrainingBuffer
from driftline.retraining.training_job import TrainingJob
from driftline.state import State

_MAX_WINDOWS, _MAX_ROWS = 6, 3000


class PeriodicPolicy(RetrainingPolicy):
    """Rebuild at the end of every window, on that window's labels."""

    def evaluate_window(self, window: WindowSnapshot) -> TrainingJob | None:
        """Return the job for this policy's rule on `window`, or None."""
        return TrainingJob("the window ended", window.labelled_batch)


class StaticPolicy(PeriodicPolicy):
    """Fit once."""

    def evaluate_window(self, window: WindowSnapshot) -> TrainingJob | None:
        """Return the job for this policy's rule on `window`, or None."""
        return None if window.current_model else super().evaluate_window(window)


class SlidingPolicyState(State, tag="sliding"):
    """The stored form of a `SlidingPolicy`."""

    recent_batches: list[RowBatchState]


class SlidingPolicy(RetrainingPolicy):
    """Rebuild every window on the newest 3,000 labels of the last six windows, or on the last window's if more."""

    def __init__(self, config: DeferredConfig) -> None:
        super().__init__(config)
        self._recent_batches: list[RowBatch] = []

    def observe_window(self, window: WindowSnapshot) -> None:
        """Add the labelled rows of `window` to the policy's buffer."""
        newest = window.labelled_batch.take(slice(-_MAX_ROWS, None))
        self._recent_batches = [*self._recent_batches[1 - _MAX_WINDOWS :], newest]

    def evaluate_window(self, window: WindowSnapshot) -> TrainingJob | None:
        """Return the job for this policy's rule on `window`, or None."""
        training = window.labelled_batch
        if 0 < training.row_count < _MAX_ROWS:
            training = RowBatch.concatenate(self._recent_batches).take(slice(-_MAX_ROWS, None))
        return TrainingJob("the window ended", training)

    @property
    def nbytes(self) -> int:
        """The size of the rows and arrays held."""
        return sum(batch.nbytes for batch in self._recent_batches)

    def export_state(self) -> SlidingPolicyState:
        """Return the policy for a checkpoint."""
        return SlidingPolicyState([batch.export_state() for batch in self._recent_batches])

    @classmethod
    def from_state(cls, state: SlidingPolicyState, config: DeferredConfig, schema: Schema) -> Self:
        """Return the policy in `state`, with `config`, validated against `schema`."""
        policy = cls(config)
        policy._recent_batches = list(map(schema.load_labelled_batch, state.recent_batches))
        return policy


class OnErrorPolicyState(State, tag="on-error"):
    """The stored form of an `OnErrorPolicy`."""

    detector: DetectorState
    buffer: RowStoreState


class OnErrorPolicy(RetrainingPolicy):
    """Rebuild when ADWIN detects a rise in the error rate, on the labels in ADWIN's window."""

    def __init__(self, config: DeferredConfig) -> None:
        super().__init__(config)
        self._detector, self._buffer = ADWIN(), TrainingBuffer()

    def observe_window(self, window: WindowSnapshot) -> None:
        """Add the labelled rows of `window` to the policy's buffer."""
        self._buffer.add_rows(window.labelled, min(_MAX_ROWS, window.row_capacity))

    def evaluate_window(self, window: WindowSnapshot) -> TrainingJob | None:
        """Return the job for this policy's rule on `window`, or None."""
        newest, detector = window.labelled_batch, self._detector
        if window.current_model is None:
            return TrainingJob("there was no model", newest)
        old_rate = detector.mean
        alarms = detector.update(window.current_model.find_errors(newest))
        if not np.any(alarms) or detector.mean <= old_rate:
            return None
        reason = f"ADWIN saw the error rise from {old_rate:.0%} to {detector.mean:.0%}"
        recent = self._buffer.batch.take(np.arange(len(self._buffer.row_numbers))[-detector.width :])
        return TrainingJob(reason, recent if recent.row_count > newest.row_count else newest)

    def record_installation(self, model: FittedModel, regions: Regions | None) -> None:
        """Restart the policy's statistics for the new base `model`, in the current `regions`."""
        self._detector.reset()

    @property
    def nbytes(self) -> int:
        """The size of the rows and arrays held."""
        return self._buffer.nbytes

    def export_state(self) -> OnErrorPolicyState:
        """Return the policy for a checkpoint."""
        return OnErrorPolicyState(self._detector.export_state(), self._buffer.export_state())

    @classmethod
    def from_state(cls, state: OnErrorPolicyState, config: DeferredConfig, schema: Schema) -> Self:
        """Return the policy in `state`, with `config`, validated against `schema`."""
        policy = cls(config)
        policy._detector = ADWIN.from_state(state.detector)
        policy._buffer = TrainingBuffer.from_state(state.buffer, schema)
        return policy
