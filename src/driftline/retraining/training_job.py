"""A rebuild: the rows that a policy selected, the fit, and the comparison with the current model."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from driftline.arrays import BoolArray, FloatArray, IntArray, Vector
from driftline.data.row_batch import NO_ROWS, RowBatch, RowBatchState
from driftline.data.schema import Schema
from driftline.models.estimator_adapter import EstimatorAdapter, build_estimator
from driftline.models.fitted_model import FittedModel
from driftline.models.protocol import TrainingFailure, TrainingOutcome
from driftline.retraining.training_buffer import find_protected_rows
from driftline.state import Int64, State, require_valid

_HORIZONS = (1, 3, np.inf)  # in windows
_VALIDATION_FRACTION = 0.3  # of the newest window, on which the horizons are compared


class TrainingJobState(State):
    """The stored form of a `TrainingJob`."""

    reason: str
    training: RowBatchState
    region: Int64 | None
    requested_rows: Vector[np.int64]
    held_out: RowBatchState
    ages: Vector[np.float64] | None


@dataclass
class TrainingJob:
    """An order to fit a new base model.

    Attributes:
        reason: Why, as the end of a sentence for the user.
        training: The training rows so far.
        region: The id of the region that caused it, if any.
        requested_rows: The numbers of the rows whose labels are to be requested and added, by priority.
        held_out: Recent labelled rows on which the new model must not be worse.
        ages: The age of each training row in windows, if the fit is to select how far back to go.
    """

    reason: str
    training: RowBatch
    region: int | None = None
    requested_rows: IntArray = field(default_factory=NO_ROWS.copy)
    held_out: RowBatch = field(default_factory=RowBatch.create_empty)
    ages: FloatArray | None = None

    @property
    def has_one_class(self) -> bool:
        """Whether there are training rows, and all have the same label."""
        return bool(self.training.row_count and (self.training.labels == self.training.labels[0]).all())

    def fit_model(self, adapter: EstimatorAdapter, costs: FloatArray | None) -> TrainingOutcome:
        """Fit a model with `adapter` and any class `costs`. Nothing is changed, so this may run in another process."""
        if not self.training.row_count:
            return TrainingFailure("there were no labels to fit on")
        training = self.training if self.ages is None else _select_horizon(self.training, self.ages, adapter.schema)
        try:
            return adapter.fit_model(training, costs)
        except Exception as error:  # a user's estimator may raise anything, and the stream must continue
            return TrainingFailure(f"fitting the base model failed with {type(error).__name__}: {error}")

    def compare_models(self, current: FittedModel, candidate: FittedModel, costs: FloatArray) -> tuple[bool, str]:
        """Return whether `candidate` is significantly worse than `current` under class `costs`, and a summary."""
        rows = self.held_out
        if not rows.row_count:
            return False, ""
        before, after = (model.find_errors(rows, costs) for model in (current, candidate))
        losses = rows.weights * costs[rows.labels] * (after.astype(int) - before)
        summary = f" Mistakes on {rows.row_count:,} held-out recent labels: {before.sum()} before, {after.sum()} after."
        return bool(losses.sum() > math.sqrt(losses @ losses)), summary if before.any() or after.any() else ""

    def export_state(self) -> TrainingJobState:
        """Return the job for a checkpoint."""
        training, held_out = self.training.export_state(), self.held_out.export_state()
        return TrainingJobState(self.reason, training, self.region, self.requested_rows, held_out, self.ages)

    @classmethod
    def from_state(cls, state: TrainingJobState, schema: Schema) -> Self:
        """Return the job in `state`, validated against `schema`."""
        training, held_out = map(schema.load_labelled_batch, (state.training, state.held_out))
        require_valid(state.ages is None or len(state.ages) == training.row_count, "ages of a training job")
        return cls(state.reason, training, state.region, state.requested_rows, held_out, state.ages)


def _select_horizon(training: RowBatch, ages: FloatArray, schema: Schema) -> RowBatch:
    """Return the rows of `training` within the horizon on which a small tree best predicts the newest labels."""
    is_protected = find_protected_rows(training.labels, ages)
    candidates = [is_protected | (ages < horizon) for horizon in _HORIZONS]
    is_validation = np.arange(len(ages), 0, -1) <= _VALIDATION_FRACTION * np.count_nonzero(ages < 1)
    if candidates[0].all() or not is_validation.any():
        return training
    validation, adapter = training.take(is_validation), EstimatorAdapter(build_estimator("tree"), schema, 0)

    def compute_losses(is_selected: BoolArray) -> FloatArray:
        model = adapter.fit_model(training.take(is_selected & ~is_validation))
        return validation.weights * model.find_errors(validation)

    losses, best = list(map(compute_losses, candidates)), 2
    for shorter in (1, 0):  # prefer more labels unless fewer are clearly better
        gains = losses[best] - losses[shorter]
        if gains.sum() > 0.5 * np.sqrt(gains @ gains):
            best = shorter
    return training.take(candidates[best])
