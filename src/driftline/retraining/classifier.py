"""Keeping any batch classifier current: Valizadegan and Tan, "A Prototype-driven Framework" (2007)."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from driftline.arrays import BoolArray, CodeArray, FloatArray, IntArray
from driftline.data import events
from driftline.data.events import Event, EventLog, EventState
from driftline.data.row_batch import LEARN, MISSING, NO_ROWS, PREDICT, RowBatch
from driftline.data.row_metadata import RowMetadata
from driftline.data.spans import Span
from driftline.errors import SettingError, logger
from driftline.learners.baselines import ClassCountsState, Majority
from driftline.learners.forest import AdaptiveForest
from driftline.learners.tree.tree_state import TreePoolsState
from driftline.models.classifier import Classifier, ClassifierState
from driftline.models.ensemble import BaseOutput, Ensemble, EnsembleState
from driftline.models.estimator_adapter import EstimatorAdapter, build_estimator, is_builtin_base
from driftline.models.fitted_model import BasePredictionError, FittedModel, FittedModelState
from driftline.models.protocol import TrainingFailure, TrainingOutcome, TrainingTask
from driftline.models.registry import ModelRegistry, ModelRegistryState
from driftline.retraining.config import DeferredConfig
from driftline.retraining.policies import POLICY_TYPES, PolicyState
from driftline.retraining.policies.base import WindowSnapshot
from driftline.retraining.training_job import TrainingJob, TrainingJobState
from driftline.retraining.window_tracker import WindowTracker, WindowTrackerState
from driftline.state import Count, EstimatorPlaceholder, State, StoredEstimator, UserValue, require_valid

_NO_VALUES, _NO_CODES = np.zeros(0), np.zeros(0, np.int32)


class DeferredClassifierState(State):
    """The stored form of a `DeferredClassifier`."""

    classifier: ClassifierState
    base: StoredEstimator | None  # a user's own, whose description then replaces it in the settings
    companion: ClassCountsState | TreePoolsState
    ensemble: EnsembleState
    registry: ModelRegistryState
    policy: PolicyState
    tracker: WindowTrackerState
    pending_job: TrainingJobState | None
    rebuild_count: Count
    events: list[EventState]
    last_notice: str


class DeferredClassifier(Classifier[DeferredConfig]):
    """Tracks a stream through cluster prototypes, and rebuilds a base model when its policy decides to.

    >>> rows = [{"size": i % 50} for i in range(3000)]
    >>> labels = ["large" if (row["size"] >= 25) == (i < 2000) else "small" for i, row in enumerate(rows)]
    >>> model = DeferredClassifier(window=500)
    >>> model.learn(rows, labels)
    >>> model.rebuilds, model.predict_one({"size": 3})
    (1, 'large')
    """

    config_type = DeferredConfig

    def _initialize_state(self) -> None:
        super()._initialize_state()
        config, self._window = self.config, Span.parse("window", self.config.window)
        self._adapter = EstimatorAdapter(build_estimator(config.base), self.schema, config.seed)
        self._policy, self.tracker = POLICY_TYPES[config.policy](config), WindowTracker(config, self.schema)
        self._companion: Majority | AdaptiveForest = Majority()  # it predicts while there is no base model
        if self._policy.uses_forest:
            max_bytes = max(20_000, config.max_bytes // 2)
            trees = min(10, max_bytes // 10_000)
            self._companion = AdaptiveForest(trees=trees, max_bytes=max_bytes, seed=config.seed, threads=config.threads)
        self._companion.set_schema(self.schema)
        self._ensemble = Ensemble(self._companion, self._policy.uses_forest, config.companion)
        self.registry, self._events = ModelRegistry(), EventLog()
        if fitted := self._adapter.wrap_fitted_template():
            self.registry.install_model(fitted)
            self.schema.grows_on_predict = True
        self._pending_job: TrainingJob | None = None
        self._rebuild_count, self._last_notice = 0, ""
        self._cached_probabilities: FloatArray | None = None  # the base model's, for the rows just observed

    def update_config(self, **changes: object) -> None:
        """Validate and apply `changes`, which must be to mutable settings."""
        super().update_config(**changes)
        if self._policy.uses_forest:
            self._companion.update_config(threads=self.config.threads)

    @property
    def name(self) -> str:
        """The name of the policy, under which `--model` selects it."""
        return self.config.policy

    @property
    def state_bytes(self) -> int:
        """The size of the companion, the buffers, the prototypes and the current base model."""
        model = self.registry.current_model
        return self._companion.state_bytes + self.tracker.nbytes + self._policy.nbytes + (model.nbytes if model else 0)

    @property
    def costs(self) -> FloatArray:
        """The cost of missing each of `classes`."""
        costs = np.ones(len(self.schema.classes))
        for label, cost in (self.config.class_cost or {}).items():
            if (code := self.schema.classes.encode_value(label, None)) != MISSING:
                costs[code] = cost
        return costs

    @property
    def _custom_costs(self) -> FloatArray | None:
        return self.costs if self.config.class_cost else None

    def describe_regions(self) -> list[str]:
        """Return the name of each region, in the user's columns and units."""
        regions = self.tracker.regions
        return [] if regions is None else [regions.describe_region(slot, self.schema) for slot in range(len(regions))]

    def run_schedule(self, batch: RowBatch, steps: IntArray, predictions: CodeArray, probabilities: FloatArray) -> None:
        """Run `steps` over `batch` into `predictions` and `probabilities`, without an engine.

        Each row that is learned is the stream's next, and windows close as they fill.
        """
        if not steps[0] & LEARN:
            metadata = RowMetadata(NO_ROWS, NO_ROWS, _NO_VALUES, _NO_CODES, np.zeros((batch.row_count, 4)))
            self._predict_rows(batch, steps, predictions, probabilities, metadata)
            return
        if self._window.is_duration:
            window = self.config.window
            raise SettingError(f"window={window!r} needs each row's time: use dl.Monitor or dl.replay.")
        if self._policy.uses_forest:  # it is scored on its prediction of each row from before learning it
            steps = steps | PREDICT
        start, tracker = 0, self.tracker
        while start < batch.row_count:
            rows = slice(start, start + max(1, int(self._window.length) - tracker.window_row_count))
            segment = batch.take(rows)
            metadata = RowMetadata.create_unrequested(tracker.row_count, tracker.observe_rows(segment, None))
            self.process_rows(segment, steps[: segment.row_count], predictions[rows], probabilities[rows], metadata)
            if tracker.window_row_count >= self._window.length:
                self.close_window()
                if task := self.prepare_rebuild():
                    self.finish_rebuild(task())
            start += segment.row_count

    def _predict_rows(
        self, batch: RowBatch, steps: IntArray, predictions: CodeArray, probabilities: FloatArray, metadata: RowMetadata
    ) -> CodeArray:
        """Run `steps` on the ensemble, and return the base model's own predictions."""
        scored_count = batch.row_count if self._ensemble.is_blending else len(predictions)  # it scores what it learns
        base, self._cached_probabilities = self._cached_probabilities, None
        if base is None or base.shape != (scored_count, len(self.schema.classes)):
            base = self._predict_base(batch.take(slice(scored_count)))
        model, costs = self.registry.current_model, self._custom_costs
        base_output = BaseOutput.from_probabilities(base, model.classes, costs) if model and base is not None else None
        output = self._ensemble.run_schedule(batch, steps, predictions, metadata.top_predictions, base_output, costs)
        if len(probabilities):
            probabilities[:] = output
        return base_output.predictions[: len(predictions)] if base_output else np.full(len(predictions), MISSING, "i4")

    def _predict_base(self, batch: RowBatch) -> FloatArray | None:
        model = self.registry.current_model
        try:
            return model.predict_proba(batch) if model and batch.row_count else None
        except BasePredictionError as error:
            self._disable_base(error)
            return None

    @contextlib.contextmanager
    def _guard_policy_call(self) -> Iterator[None]:
        """Disable the base model if it raises in the block, then release its predecessor if the policy allows."""
        try:
            yield
        except BasePredictionError as error:
            self._disable_base(error)
        if not self._policy.needs_previous_model:
            self.registry.release_previous()

    def _disable_base(self, error: BasePredictionError) -> None:
        self.registry.disable_current()
        self._emit_notice(events.NOTICE, f"The base model failed to predict, so it is unused until a new fit. {error}")

    def _emit_event(self, kind: str, message: str, region: int | None = None) -> None:
        self._events.append(Event(kind, self.tracker.row_count, message, region))

    def _emit_notice(self, kind: str, message: str, region: int | None = None) -> None:
        """Report `message`, unless the previous notice since the last installation had the same cause."""
        if message[:40] != self._last_notice:
            if kind == events.NOTICE:  # a refusal is normal operation
                logger.warning("Row %s: %s", f"{self.tracker.row_count:,}", message)
            self._emit_event(kind, message, region)
        self._last_notice = message[:40]

    @property
    def default_window(self) -> object:
        """The `window` setting."""
        return self.config.window

    @property
    def requests_at_window_end(self) -> bool:
        """Whether the policy requests labels at the end of a window."""
        return self._policy.requests_at_window_end

    @property
    def observed_row_count(self) -> int:
        """The number of rows observed so far."""
        return self.tracker.row_count

    @property
    def version(self) -> int:
        """The number of base models installed so far, one that came fitted included."""
        return self.registry.latest_number

    @property
    def rebuilds(self) -> int:
        """The number of fits of the base model after its first, failed and refused ones included."""
        return self._rebuild_count

    @property
    def has_pending_rebuild(self) -> bool:
        """Whether a training job has been ordered and not finished."""
        return self._pending_job is not None

    @property
    def stored_base(self) -> StoredEstimator | None:
        """The user's own estimator as a checkpoint holds it; None for a built-in one."""
        # Constructing "module:name" would run code on load, so the estimator itself is stored.
        base = self._adapter.template
        return None if is_builtin_base(self.config.base) else StoredEstimator.from_estimator(base, is_required=True)

    @property
    def events(self) -> list[Event]:
        """The newest events, oldest first."""
        return list(self._events)

    def clear_events(self) -> None:
        """Remove all events."""
        self._events.clear()

    def observe_rows(self, batch: RowBatch, is_shed: BoolArray | None) -> IntArray:
        """Move the prototypes by the rows of `batch`, except where it `is_shed`, and return their regions."""
        return self.tracker.observe_rows(batch, is_shed)

    def estimate_label_utility(self, batch: RowBatch, regions: IntArray) -> tuple[FloatArray, CodeArray]:
        """Return the policy's utility and request reason for each row of `batch`, in `regions`."""
        self._cached_probabilities = self._predict_base(batch)
        return self._policy.estimate_label_utility(self._cached_probabilities, regions, self.costs)

    def process_rows(
        self, batch: RowBatch, steps: IntArray, predictions: CodeArray, probabilities: FloatArray, metadata: RowMetadata
    ) -> CodeArray:
        """Run `steps` over `batch` into `predictions` and `probabilities`, and queue labels with their `metadata`."""
        base_predictions = self._predict_rows(batch, steps, predictions, probabilities, metadata)
        if np.count_nonzero(learn_flags := steps & LEARN):
            learned = steps[learn_flags > 0] >> 2
            learned = learned[batch.labels[learned] != MISSING]
            if (job := self._pending_job) and len(learned):
                is_requested = np.isin(metadata.row_number[learned], job.requested_rows)
                job.training = RowBatch.concatenate([job.training, batch.take(learned[is_requested])])
                learned = learned[~is_requested]
            if len(learned):
                self.tracker.add_labelled(batch.take(learned), metadata.take(learned))
        return base_predictions

    def close_window(self) -> IntArray:
        """Show the policy the window, and return the numbers of the rows whose labels its new job requests."""
        tracker, requested_rows = self.tracker, NO_ROWS
        tracker.end_window()
        rows = tracker.queues.labelled, tracker.queues.unlabelled, tracker.regions
        counts = tracker.row_count, tracker.window_row_count, tracker.row_capacity
        models = self.registry.current_model, self.registry.previous_model
        window = WindowSnapshot(*counts, self.schema, self.costs, *rows, *models, self._emit_event)
        self._policy.observe_window(window)
        if self._pending_job is None and (tracker.regions is not None or not self._policy.uses_regions):
            with self._guard_policy_call():
                self._pending_job = self._policy.evaluate_window(window)
            requested_rows = self._pending_job.requested_rows if self._pending_job else NO_ROWS
        tracker.start_window(requested_rows)
        return requested_rows

    def prepare_rebuild(self) -> TrainingTask | None:
        """Return the pending job's fit, or None. A job of one class never replaces a model of several."""
        if (job := self._pending_job) is None:
            return None
        job.requested_rows = NO_ROWS  # labels that arrive from now on are queued as usual
        model = self.registry.current_model
        known_classes = model.classes.tolist() if model else self._ensemble.companion_classes
        if job.has_one_class and len(known_classes) > 1:
            label = job.training.labels[0]
            if model and model.training.row_count and job.ages is None and label not in known_classes:
                # A new class that fills whole windows can be learned only beside the current model's rows.
                job.training = RowBatch.concatenate([model.training, job.training])
            else:
                self._pending_job = None
                self._policy.record_refusal()
                message = f"{events.ONE_CLASS_REFUSAL} {self.classes[label]!r}."
                self._emit_notice(events.REBUILD_REFUSED, message, job.region)
                return None
        snapshot = replace(job, training=job.training.pad_columns(*self.schema.shape))
        return partial(snapshot.fit_model, self._adapter, self._custom_costs)

    def finish_rebuild(self, outcome: TrainingOutcome) -> None:
        """Install the model that is the `outcome` of the pending job, unless it failed or is worse."""
        job, self._pending_job, current = self._pending_job, None, self.registry.current_model
        assert job is not None
        self._rebuild_count += self.version > 0 and job.training.row_count > 0
        is_worse, comparison = False, ""
        if isinstance(outcome, FittedModel):
            outcome = replace(outcome, schema=self.schema)  # a fit in another process had a copy
            try:
                is_worse, comparison = job.compare_models(current, outcome, self.costs) if current else (False, "")
            except BasePredictionError as error:
                outcome = TrainingFailure(f"a base model failed to predict, with {error}")
        if isinstance(outcome, TrainingFailure):
            fallback = "The current model stays" if current else "Answers come from the labels alone"
            self._emit_notice(events.NOTICE, f"{fallback}, as {outcome.reason}")
        elif is_worse:
            self._policy.record_refusal()
            message = f"A new model was worse, so the current one stays.{comparison}"
            self._emit_event(events.REBUILD_REFUSED, message, job.region)
        else:
            self._install_model(outcome, f"{job.reason}.{comparison}", job.region)

    def _install_model(self, model: FittedModel, reason: str, region: int | None) -> None:
        kind, verb = (events.REBUILD, "Rebuilt") if self.version else (events.FIRST_FIT, "Fitted")
        self.registry.install_model(model)
        self._last_notice, self.schema.grows_on_predict = "", False
        self._ensemble.discount_base_statistics()
        with self._guard_policy_call():
            self._policy.record_installation(model, self.tracker.regions)
        message = f"{verb} on {model.training.row_count:,} labels because {reason}"
        if len(model.classes) == 1:
            message += f" They hold one class, so the model always says {self.classes[model.classes[0]]!r}."
        self._emit_event(kind, message, region)

    def load_fitted_model(self, state: FittedModelState) -> FittedModel:
        """Return the base model in `state`."""
        return self._adapter.load_fitted_model(state, self._custom_costs)

    def export_state(self) -> DeferredClassifierState:
        """Return the model for a checkpoint."""
        classifier, base = self._export_classifier(), self.stored_base
        if base:
            classifier.settings["base"] = UserValue(" ".join(repr(self._adapter.template).split())[:500])
        return DeferredClassifierState(
            classifier=classifier,
            base=base,
            companion=self._companion.export_parameters(),
            ensemble=self._ensemble.export_state(),
            registry=self.registry.export_state(),
            policy=self._policy.export_state(),
            tracker=self.tracker.export_state(),
            pending_job=self._pending_job.export_state() if self._pending_job else None,
            rebuild_count=self._rebuild_count,
            events=self._events.export_state(),
            last_notice=self._last_notice,
        )

    @classmethod
    def from_state(cls, state: DeferredClassifierState) -> Self:
        """Return the model in `state`."""
        settings = state.classifier.settings
        require_valid(state.base or is_builtin_base(settings["base"].value), "base")
        if state.base:
            base, description = state.base.load(), str(settings["base"].value)
            settings["base"] = UserValue(
                EstimatorPlaceholder(description) if type(base) is EstimatorPlaceholder else base
            )
        model = cls._from_classifier_state(state.classifier)
        config, schema, companion = model.config, model.schema, model._companion
        require_valid(isinstance(state.companion, TreePoolsState) == model._policy.uses_forest, "companion type")
        require_valid(type(state.policy) is type(model._policy.export_state()), "policy type")
        companion.load_parameters(state.companion)  # type: ignore[arg-type]
        model._ensemble = Ensemble.from_state(state.ensemble, companion, model._policy.uses_forest, config.companion)
        model.registry = ModelRegistry.from_state(state.registry, model.load_fitted_model)
        model._policy = type(model._policy).from_state(state.policy, config, schema)
        model.tracker = WindowTracker.from_state(state.tracker, config, schema)
        model._pending_job = TrainingJob.from_state(state.pending_job, schema) if state.pending_job else None
        model._rebuild_count, model._last_notice = state.rebuild_count, state.last_notice
        model._events = EventLog.from_state(state.events)
        return model
