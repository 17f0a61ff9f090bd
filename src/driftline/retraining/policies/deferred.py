"""The three policies of Valizadegan and Tan (2007), which rebuild only when a change test fires."""

from typing import NamedTuple, Self

import numpy as np

from driftline.arrays import FloatArray, IntArray, Vector
from driftline.data.row_batch import MISSING
from driftline.data.schema import Schema
from driftline.models.fitted_model import FittedModel
from driftline.retraining.config import DeferredConfig
from driftline.retraining.policies import change_tests
from driftline.retraining.policies.base import RetrainingPolicy, WindowSnapshot
from driftline.retraining.policies.selective_sampling import compute_quotas, draw_bootstrap, select_within_quotas
from driftline.retraining.prototypes.regions import Regions
from driftline.retraining.region_queues import draw_priorities
from driftline.retraining.training_job import TrainingJob
from driftline.state import Int64, State, require_valid

_MIN_NEW_REGION_FRACTION, _MIN_NEW_REGION_ROWS = 0.01, 10  # for requesting labels from an unlabelled region


class _Change(NamedTuple):
    slot: int
    test_name: str
    description: str


class DeferredPolicyState(State, tag="deferred"):
    """The stored form of a `DeferredPolicy`."""

    region_labels: dict[Int64, Int64]
    previous_counts: dict[Int64, Vector[np.float64]]


class DeferredPolicy(RetrainingPolicy):
    """DEFERRED: rebuild on the last window's labels."""

    uses_regions = True

    def __init__(self, config: DeferredConfig) -> None:
        super().__init__(config)
        self._region_labels: dict[int, int] = {}  # each region's class, by its id
        self._previous_counts: dict[int, FloatArray] = {}  # and its class counts in the previous window

    def evaluate_window(self, window: WindowSnapshot) -> TrainingJob | None:
        """Return the job for this policy's rule on `window`, or None."""
        regions, labelled, model = window.regions, window.labelled, window.current_model
        assert regions is not None
        slots, class_count = regions.find_slots(labelled["region"], labelled.batch), max(len(window.costs), 1)
        cells = np.bincount(slots * class_count + labelled["labels"], minlength=len(regions) * class_count)
        counts, ids = cells.reshape(-1, class_count).astype(np.float64), regions.ids.tolist()
        change = None if model is None else self._detect_change(model, regions, counts)
        self._previous_counts = dict(zip(ids, counts, strict=True))
        if change:
            region = regions.describe_region(change.slot, window.schema)
            reason = f"the {change.test_name} fired in {region}: {change.description}"
            job = TrainingJob(reason, window.labelled_batch, ids[change.slot])
        elif model is None:
            job = TrainingJob("there was no model", window.labelled_batch)
        else:
            return None
        if change or (self.requests_at_window_end and not len(slots)):
            self._sample_rows(job, window, slots, counts)
        return job

    def record_installation(self, model: FittedModel, regions: Regions | None) -> None:
        """Restart the policy's statistics for the new base `model`, in the current `regions`."""
        assert regions is not None
        self._region_labels = dict(
            zip(regions.ids.tolist(), _classify_prototypes(model, regions).tolist(), strict=True)
        )

    def _detect_change(self, model: FittedModel, regions: Regions, counts: FloatArray) -> _Change | None:
        classes, predictions = model.schema.classes.values, _classify_prototypes(model, regions)
        ids = regions.ids.tolist()
        labels = np.array([self._region_labels.get(region, MISSING) for region in ids])
        is_new = labels == MISSING
        labels[is_new] = np.where(counts.any(axis=1), counts.argmax(axis=1), predictions)[is_new]
        self._region_labels = dict(zip(ids, labels.tolist(), strict=True))
        for slot in change_tests.find_flipped_regions(labels, predictions, counts)[:1]:
            content = f"{'is new and holds' if is_new[slot] else 'still holds'} {classes[labels[slot]]!r}"
            return _Change(slot, "label test", f"it {content}, but the model says {classes[predictions[slot]]!r}")

        previous = np.zeros_like(counts)
        for slot, region in enumerate(ids):
            if region in self._previous_counts:
                previous[slot, : len(self._previous_counts[region])] = self._previous_counts[region]
        if self._config.chi_square_threshold is None:
            margins = self._config.significance - change_tests.compute_homogeneity_p_values(previous, counts)
        else:
            margins = change_tests.compute_published_statistic(previous, counts) - self._config.chi_square_threshold
        if margins.max() > 0:
            slot = int(margins.argmax())
            old_mix, new_mix = previous[slot] / previous[slot].sum(), counts[slot] / counts[slot].sum()
            label = int((new_mix - old_mix).argmax())
            description = f"{classes[label]!r} went from {old_mix[label]:.0%} to {new_mix[label]:.0%} of its labels"
            return _Change(slot, "chi-square test", description)

        sizes = np.where(is_new & ~counts.any(axis=1), regions.row_counts, 0)
        min_size = max(_MIN_NEW_REGION_ROWS, _MIN_NEW_REGION_FRACTION * regions.row_counts.sum())
        if self.requests_at_window_end and sizes.max() >= min_size:
            return _Change(int(sizes.argmax()), "label test", f"it is new, with {sizes.max():,.0f} rows and no label")
        return None

    def _sample_rows(self, job: TrainingJob, window: WindowSnapshot, slots: IntArray, counts: FloatArray) -> None:
        """Select the training rows of `job`, given the `slots` of the labelled rows and the class `counts`."""

    def export_state(self) -> DeferredPolicyState:
        """Return the policy for a checkpoint."""
        return DeferredPolicyState(self._region_labels, self._previous_counts)

    @classmethod
    def from_state(cls, state: DeferredPolicyState, config: DeferredConfig, schema: Schema) -> Self:
        """Return the policy in `state`, with `config`, validated against `schema`."""
        policy, class_count = cls(config), len(schema.classes)
        require_valid([MISSING <= label < class_count for label in state.region_labels.values()], "region_labels")
        require_valid([len(each) <= max(class_count, 1) for each in state.previous_counts.values()], "previous_counts")
        policy._region_labels, policy._previous_counts = state.region_labels, state.previous_counts
        return policy


class BootstrapPolicy(DeferredPolicy):
    """DEFERRED-Bootstrap: fill each region's quota from its labelled rows, with repeats where there are too few."""

    def _sample_rows(self, job: TrainingJob, window: WindowSnapshot, slots: IntArray, counts: FloatArray) -> None:
        seed, quotas = self._config.seed, compute_quotas(counts, self._config.training_share * window.window_row_count)
        priorities = draw_priorities(seed, window.labelled["row_number"])
        generator = np.random.default_rng([seed, window.row_count])
        job.training = job.training.take(draw_bootstrap(slots, priorities, quotas, generator))


class ActivePolicy(DeferredPolicy):
    """DEFERRED-Active: fill each region's quota by requesting the labels of its unlabelled rows."""

    requests_at_window_end = True

    def _sample_rows(self, job: TrainingJob, window: WindowSnapshot, slots: IntArray, counts: FloatArray) -> None:
        assert window.regions is not None
        seed, quotas = self._config.seed, compute_quotas(counts, self._config.training_share * window.window_row_count)
        labelled_rows = window.labelled["row_number"]
        job.training = job.training.take(select_within_quotas(slots, draw_priorities(seed, labelled_rows), quotas))
        rows, row_slots = window.unlabelled["row_number"], window.regions.find_slots(window.unlabelled["region"])
        is_candidate = (row_slots >= 0) & ~np.isin(rows, labelled_rows)
        rows, row_slots = rows[is_candidate], row_slots[is_candidate]
        deficits = quotas - counts.sum(axis=1).astype(np.int64)
        job.requested_rows = rows[select_within_quotas(row_slots, draw_priorities(seed, rows), deficits)]


def _classify_prototypes(model: FittedModel, regions: Regions) -> IntArray:
    return model.predict_proba(regions.to_batch()).argmax(axis=1)
