"""The default policy: rebuild when the errors that a new model would have avoided exceed the cost of a rebuild."""

import math
from typing import Self

import numpy as np

from driftline.arrays import CodeArray, FloatArray, IntArray, Vector
from driftline.data import events
from driftline.data.row_batch import NO_PROBABILITIES, NO_ROWS
from driftline.data.row_metadata import HIGH_ERROR_REGION, NOT_REQUESTED, SPARSE_REGION, UNCERTAIN_PREDICTION
from driftline.data.row_store import RowStoreState
from driftline.data.schema import Schema
from driftline.kernels import kernel
from driftline.models.ensemble import expand_top_predictions
from driftline.models.fitted_model import FittedModel
from driftline.retraining.config import DeferredConfig
from driftline.retraining.policies.base import RetrainingPolicy, WindowSnapshot
from driftline.retraining.prototypes.region_errors import RegionErrors, RegionErrorsState
from driftline.retraining.prototypes.regions import Regions
from driftline.retraining.region_queues import draw_priorities
from driftline.retraining.training_buffer import TrainingBuffer
from driftline.retraining.training_job import TrainingJob
from driftline.state import Int64, State, require_valid

_BUFFER_ROWS = 10_000
_DEFAULT_COST_FRACTION = 0.15  # of a window's rows
_BACKOFF_FACTOR, _MAX_BACKOFF = 3.0, 1000.0
_HELD_OUT_FRACTION = 0.15  # of the window's labels, for validating a new model
_SPARSE_LABEL_COUNT = 3  # a region with fewer counts as unlabelled
_RARE_LABEL_COUNT = 20  # a class with no more has none held out
_MIN_NEW_REGION_FRACTION, _MIN_NEW_REGION_ROWS = 0.01, 10  # for reporting a new region
_MAX_STALE_EVENTS = 3  # in one window


def _compute_lower_bound(gains: FloatArray, deviations: float) -> float:
    """Return the sum of `gains`, less that many standard `deviations`."""
    return float(gains.sum() - deviations * math.sqrt(gains @ gains))


@kernel
def _compute_utilities(
    ids: IntArray,
    loss_rates: FloatArray,
    regions: IntArray,
    probabilities: FloatArray,
    costs: FloatArray,
    utilities: FloatArray,
    reasons: CodeArray,
) -> None:
    min_cost = math.inf
    for cost in costs:
        min_cost = min(min_cost, cost)
    for row in range(len(regions)):
        slot = len(ids)
        for index in range(len(ids)):
            slot = min(slot, index if ids[index] == regions[row] else slot)
        total_risk = max_risk = 0.0
        for label in range(probabilities.shape[1]):
            risk = probabilities[row, label] * (costs[label] / min_cost)
            total_risk, max_risk = total_risk + risk, max(max_risk, risk)
        uncertainty = max(2 * total_risk - max_risk - 1, 0.0)  # the expected loss, plus any costly class's risk
        region_loss = loss_rates[slot, 1]
        utilities[row] = math.sqrt(region_loss + uncertainty + 1e-3)
        reason = UNCERTAIN_PREDICTION if uncertainty > region_loss else HIGH_ERROR_REGION
        reasons[row] = SPARSE_REGION if loss_rates[slot, 0] < _SPARSE_LABEL_COUNT else reason


class AutoPolicyState(State, tag="auto"):
    """The stored form of an `AutoPolicy`."""

    buffer: RowStoreState
    region_errors: RegionErrorsState
    cumulative_regret: float
    backoff_multiplier: float
    needs_previous_model: bool
    stalest_region: tuple[Int64, str] | None
    newest_region: Int64
    unreported_regions: Vector[np.int64]


class AutoPolicy(RetrainingPolicy):
    """Estimates the gain of a rebuild from the lead of a companion forest, and from regions whose error has risen."""

    uses_regions = True
    uses_forest = True

    def __init__(self, config: DeferredConfig) -> None:
        super().__init__(config)
        self._buffer, self._region_errors = TrainingBuffer(), RegionErrors()
        self._cumulative_regret = 0.0  # avoidable errors since the last rebuild
        self._backoff_multiplier = 1.0  # of the rebuild cost; it grows while rebuilds gain nothing
        self._stalest_region: tuple[int, str] | None = None  # its id and description
        self._loss_rates: FloatArray | None = None  # cached until `_region_errors` changes
        self._newest_region = -1
        self._unreported_regions = NO_ROWS  # created in the last window, perhaps at its very end, and still small

    @property
    def nbytes(self) -> int:
        """The size of the rows and arrays held."""
        return self._buffer.nbytes + self._region_errors.nbytes

    def estimate_label_utility(
        self, base_probabilities: FloatArray | None, regions: IntArray, costs: FloatArray
    ) -> tuple[FloatArray, CodeArray]:
        """Return each label's utility and request reason, from `base_probabilities`, `regions` and class `costs`.

        The utility is the root of the expected loss, as in Neyman allocation, from what is fixed within a window.
        """
        if self._loss_rates is None:
            self._loss_rates = self._region_errors.compute_loss_rates()
        utilities, reasons = np.empty(len(regions)), np.empty(len(regions), np.int32)
        probabilities = NO_PROBABILITIES if base_probabilities is None else base_probabilities
        _compute_utilities(self._region_errors.ids, self._loss_rates, regions, probabilities, costs, utilities, reasons)
        return utilities, reasons

    def observe_window(self, window: WindowSnapshot) -> None:
        """Add the labelled rows of `window` to the policy's buffer."""
        self._buffer.add_rows(window.labelled, min(max(_BUFFER_ROWS, len(window.labelled)), window.row_capacity))
        if window.regions is None:
            return
        ids, sizes = window.regions.ids, window.regions.row_counts
        if self._newest_region >= 0:
            is_new = ids > self._newest_region
            is_large = sizes >= max(_MIN_NEW_REGION_ROWS, _MIN_NEW_REGION_FRACTION * sizes.sum())
            for slot in np.flatnonzero(is_large & (is_new | np.isin(ids, self._unreported_regions))).tolist():
                description = window.regions.describe_region(slot, window.schema)
                message = f"{sizes[slot]:,.0f} rows came from the new {description}."
                window.emit_event(events.NEW_REGION, message, int(ids[slot]))
            self._unreported_regions = ids[is_new & ~is_large]
        self._newest_region = max(self._newest_region, int(ids.max()))

    def evaluate_window(self, window: WindowSnapshot) -> TrainingJob | None:
        """Return the job for this policy's rule on `window`, or None."""
        if not len(window.labelled):
            return None
        if window.current_model is None:
            return self._create_job(window, "there was no model")
        rebuild_cost = self._config.rebuild_cost
        rebuild_cost = _DEFAULT_COST_FRACTION * window.window_row_count if rebuild_cost is None else rebuild_cost
        self._update_regret(window, window.current_model, rebuild_cost)
        if self._cumulative_regret <= rebuild_cost * self._backoff_multiplier:
            return None
        region, description = self._stalest_region or (None, "")
        reason = f"a fresh model would have avoided about {self._cumulative_regret:,.0f} mistakes"
        reason += ", each counted at its class's cost" if self._config.class_cost else ""
        return self._create_job(window, reason + (description and f", above all in {description}"), region)

    def record_installation(self, model: FittedModel, regions: Regions | None) -> None:
        """Restart the policy's statistics for the new base `model`, in the current `regions`."""
        self.needs_previous_model, self._loss_rates = True, None
        self._region_errors.discount_counts()

    def record_refusal(self) -> None:
        """Raise the cost of the next rebuild."""
        self._backoff_multiplier = min(self._backoff_multiplier * _BACKOFF_FACTOR, _MAX_BACKOFF)

    def _update_regret(self, window: WindowSnapshot, model: FittedModel, rebuild_cost: float) -> None:
        """Score the current base `model` on the window's labels, whichever model predicted their rows."""
        labelled, batch, costs = window.labelled, window.labelled_batch, window.costs
        unrequested_count = np.count_nonzero(labelled["request_reason"] == NOT_REQUESTED)
        unrequested_rate = min(unrequested_count / max(window.window_row_count, 1), 1)
        label_probabilities = unrequested_rate + (1 - unrequested_rate) * labelled["request_probability"]
        sampling_weights = batch.weights / np.maximum(label_probabilities, 1e-9)
        weights = sampling_weights * (window.window_row_count / sampling_weights.sum()) * costs[batch.labels]
        is_error = model.find_errors(batch, costs).astype(np.int64)

        self.needs_previous_model = False
        if window.previous_model is not None:
            if _compute_lower_bound(weights * (window.previous_model.find_errors(batch, costs) - is_error), 1.5) > 0:
                self._backoff_multiplier = max(1.0, self._backoff_multiplier / (_BACKOFF_FACTOR + 1))
            else:
                self.record_refusal()

        companion_predictions = (expand_top_predictions(labelled["top_predictions"], len(costs)) * costs).argmax(axis=1)
        regret = _compute_lower_bound(weights * (is_error - (companion_predictions != batch.labels)), 0.5)
        if stale_loss := self._process_stale_regions(window, is_error, weights):
            regret = max(regret, stale_loss)
            if stale_loss > rebuild_cost / 2:  # after a real change, the gain of earlier rebuilds is weak evidence
                self._backoff_multiplier = min(self._backoff_multiplier, 2.0)
        self._cumulative_regret = max(0.0, self._cumulative_regret + regret)

    def _process_stale_regions(self, window: WindowSnapshot, is_error: IntArray, weights: FloatArray) -> float:
        """Report the regions whose error has risen, evict their older labels, and return their excess loss."""
        regions, batch, stale_loss = window.regions, window.labelled_batch, 0.0
        assert regions is not None
        slots = regions.find_slots(window.labelled["region"], batch)
        self._loss_rates = None
        self._region_errors.add_window(regions.ids, slots, is_error, window.costs[batch.labels])
        for rank, rise in enumerate(self._region_errors.extract_rises()):
            region = int(regions.ids[rise.slot])
            if rank < _MAX_STALE_EVENTS:
                description = regions.describe_region(rise.slot, window.schema)
                change = f"its error rose from {rise.old_rate:.0%} to {rise.new_rate:.0%}"
                window.emit_event(events.STALE_REGION, f"The model has gone stale in {description}: {change}.", region)
                self._stalest_region = self._stalest_region if rank else (region, description)
            stale_loss += weights[slots == rise.slot].sum() * (rise.new_rate - rise.old_rate) * rise.window_count
            self._buffer.evict_region(region, rise.window_count * window.window_row_count)
        return stale_loss

    def _create_job(self, window: WindowSnapshot, reason: str, region: int | None = None) -> TrainingJob:
        batch, rows = self._buffer.batch.pad_columns(*window.schema.shape), self._buffer.row_numbers
        is_held_out = np.isin(rows, window.labelled["row_number"])
        is_held_out &= draw_priorities(self._config.seed, rows) < _HELD_OUT_FRACTION
        is_held_out &= np.bincount(batch.labels)[batch.labels] > _RARE_LABEL_COUNT
        is_held_out &= window.current_model is not None
        self._cumulative_regret, self._stalest_region = 0.0, None
        ages = (rows[-1] - rows[~is_held_out]) / max(window.window_row_count, 1)
        return TrainingJob(reason, batch.take(~is_held_out), region, held_out=batch.take(is_held_out), ages=ages)

    def export_state(self) -> AutoPolicyState:
        """Return the policy for a checkpoint."""
        regret = self._cumulative_regret, self._backoff_multiplier, self.needs_previous_model
        regions = self._stalest_region, self._newest_region, self._unreported_regions
        return AutoPolicyState(self._buffer.export_state(), self._region_errors.export_state(), *regret, *regions)

    @classmethod
    def from_state(cls, state: AutoPolicyState, config: DeferredConfig, schema: Schema) -> Self:
        """Return the policy in `state`, with `config`, validated against `schema`."""
        require_valid(state.cumulative_regret >= 0 and state.backoff_multiplier >= 1, "regret or back-off")
        policy = cls(config)
        policy._buffer = TrainingBuffer.from_state(state.buffer, schema)
        policy._region_errors = RegionErrors.from_state(state.region_errors)
        policy._cumulative_regret, policy._backoff_multiplier = state.cumulative_regret, state.backoff_multiplier
        policy.needs_previous_model, policy._stalest_region = state.needs_previous_model, state.stalest_region
        policy._newest_region, policy._unreported_regions = state.newest_region, state.unreported_regions
        return policy
