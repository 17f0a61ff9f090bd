"""The one loop that replay, Python, HTTP, Kafka and Spark share."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Self

import numpy as np

from driftline.arrays import BoolArray, IntArray
from driftline.config import StoredSettings, build_config, export_config, unwrap_settings, update_config
from driftline.data.events import Event
from driftline.data.row_batch import RowBatch
from driftline.data.row_metadata import FOR_REBUILD, RowMetadata
from driftline.data.spans import Span
from driftline.data.vocabulary import ClassVocabulary
from driftline.engine.arrival import AT_WINDOW_END, ModelOutput, RowArrival, Segment
from driftline.engine.config import EngineConfig
from driftline.engine.event_clock import EventClock, EventClockState
from driftline.engine.label_joiner import LabelJoiner, LabelJoinerState
from driftline.engine.label_sampler import LabelSampler, LabelSamplerState
from driftline.engine.model_runner import ModelRunner, ModelRunnerState
from driftline.engine.prediction_store import UNLABELLED
from driftline.engine.rebuild_scheduler import RebuildScheduler, RebuildSchedulerState
from driftline.errors import SettingError, format_option
from driftline.evaluation.metric_kernels import RECORD_WIDTH
from driftline.evaluation.metrics import CurvePoint
from driftline.evaluation.metrics_tracker import Estimate
from driftline.evaluation.result import Result
from driftline.models.protocol import Model
from driftline.state import State, require_valid
from driftline.summaries.shedding import LoadShedder, LoadShedderState

_MAX_SEGMENT_PROBABILITIES = 2_000_000


class EngineState(State):
    """The stored form of a `StreamEngine`, without its model."""

    settings: StoredSettings
    elapsed_seconds: float
    runner: ModelRunnerState
    clock: EventClockState
    sampler: LabelSamplerState
    shedder: LoadShedderState
    scheduler: RebuildSchedulerState
    joiner: LabelJoinerState


def _get_window(config: EngineConfig, model: Model) -> Span:
    return Span.parse("window", model.default_window if config.window is None else config.window, require_positive=True)


def _get_request_rate(config: EngineConfig, model: Model) -> float:
    return float(model.requests_at_window_end) if config.budget is None else config.budget


@dataclass(eq=False, repr=False)
class StreamEngine[C: EngineConfig, J: LabelJoiner[Any]]:
    """For each row: predict it, decide on a request, learn the labels that are due, and close the window if full.

    Rows are processed in segments, each the longest run that one base model predicts in one schedule.

    Attributes:
        config: The settings.
        runner, clock, sampler, shedder, scheduler, joiner: The components, which `from_model` creates.
        elapsed_seconds: The time spent so far, which the caller adds to.
        on_window_closed: If set, it is given each point of the curve.
    """

    config: C
    runner: ModelRunner
    clock: EventClock
    sampler: LabelSampler
    shedder: LoadShedder
    scheduler: RebuildScheduler
    joiner: J
    elapsed_seconds: float = 0.0
    on_window_closed: Callable[[CurvePoint], None] | None = None

    @classmethod
    def from_model(cls, model: Model, config: C, joiner_type: type[J]) -> Self:
        """Return a new engine for `model` under `config`, which gets its labels through a `joiner_type`."""
        if not isinstance(model, Model):
            hint = "Wrap any other in dl.DeferredClassifier(base=model)."
            raise SettingError(f"model must be a Driftline model; got a {type(model).__name__}. {hint}")
        runner, clock, scheduler = ModelRunner(model), EventClock(_get_window(config, model)), RebuildScheduler(model)
        sampler = LabelSampler(_get_request_rate(config, model), config.seed)
        shedder = LoadShedder(config.shed, seed=config.seed)
        return cls(config, runner, clock, sampler, shedder, scheduler, joiner_type(config, (runner, clock, scheduler)))

    @property
    def model(self) -> Model:
        """The model."""
        return self.runner.model

    @property
    def classes(self) -> ClassVocabulary:
        """Every class seen, whether or not the model was shown it."""
        return self.runner.classes

    @property
    def row_count(self) -> int:
        """The number of rows so far."""
        return self.clock.row_count

    @property
    def requires_times(self) -> bool:
        """Whether `window` or `after` is a duration."""
        return self.clock.window.is_duration or bool((delay := self.joiner.maturity_delay) and delay.is_duration)

    @property
    def has_due_requests(self) -> bool:
        """Whether closing the window now, instead of at the next row, may make requests."""
        return self.model.requests_at_window_end and self.clock.is_window_full()

    @property
    def events(self) -> list[Event]:
        """The newest events of the engine and its model, oldest first."""
        return sorted([*self.runner.events, *self.model.events], key=attrgetter("row"))

    @property
    def effective_settings(self) -> dict[str, object]:
        """The settings that affect predictions, with defaults resolved, as they would be typed."""
        window, delay = self.clock.window.to_setting(), self.joiner.maturity_delay
        settings: dict[str, object] = {"budget": self.sampler.rate, "window": window, "seed": self.config.seed}
        if delay:
            settings.update(assume_label=self.classes.values[self.joiner.assumed_class], after=delay.to_setting())
        return settings

    def update_config(self, owner: str, changes: dict[str, object]) -> None:
        """Validate and apply `changes` to mutable settings, from the next row. `owner` is named in errors."""
        self.config = update_config(self.config, owner, changes)
        self.sampler.set_rate(_get_request_rate(self.config, self.model))
        self.shedder.update_config(share=self.config.shed)

    def warm_up(self, batch: RowBatch) -> None:
        """Learn `batch` with all its labels, without predicting or scoring it. `run_check` ends the warm-up."""
        metadata = RowMetadata.create_unrequested(self.row_count, self.model.observe_rows(batch, None))
        records = np.empty((batch.row_count, RECORD_WIDTH), np.int32)
        self.joiner.metrics.labelled.update_baselines(batch.labels, records, batch.weights, len(self.classes))
        self.runner.learn_rows(batch, metadata, self.row_count)
        self.clock.row_count += batch.row_count

    def apply_events(self, arrival: RowArrival) -> list[ModelOutput]:
        """Process the rows `arrival`, and the labels that the joiner has between them. Return each segment's output.

        A full window is closed when the next row arrives, so labels given until then count in it.
        """
        if self.clock.window.is_duration and arrival.times is None:
            window = format_option("window", self.clock.window.to_setting())
            raise SettingError(f"{window} needs each row's time: set {format_option('time', 'COLUMN')}.")
        outputs, start, row_count = [], 0, len(arrival.ticks)
        while start < row_count:
            remaining = arrival.take(slice(start, None)) if start else arrival
            if self.clock.is_window_full(None if remaining.times is None else remaining.times[0]):
                self.close_window()
            length = self._compute_segment_length(remaining)
            rows = remaining.take(slice(length)) if start + length < row_count else remaining
            outputs.append(self._process_segment(rows))
            start += length
        return outputs

    def _compute_segment_length(self, arrival: RowArrival) -> int:
        """Return the number of leading rows in `arrival` before the next window boundary, rebuild or label barrier."""
        length = self.joiner.limit_segment(arrival, self.clock.admit_rows(arrival.times))
        if self.scheduler.due_time < AT_WINDOW_END:
            length = min(length, int(np.searchsorted(arrival.ticks, self.scheduler.due_time)) + 1)
        return max(1, min(length, len(arrival.ticks), _MAX_SEGMENT_PROBABILITIES // (len(self.runner.classes) + 8)))

    def _process_segment(self, arrival: RowArrival) -> ModelOutput:
        joiner = self.joiner
        is_shed = self.shedder.update(arrival.is_given) if self.config.shed else None
        segment = Segment(arrival, self._request_labels(arrival, is_shed), is_shed)
        output = self.runner.predict_rows(segment, joiner.plan_labels(segment), joiner.store)
        self.clock.advance_past(arrival)
        joiner.store_rows(segment, output)
        joiner.finish_segment(self.config.pending_bytes)
        return output

    def _request_labels(self, arrival: RowArrival, is_shed: BoolArray | None) -> RowMetadata:
        """Show the model the rows `arrival`, and return their metadata, with the requests made as they arrive."""
        batch, model = arrival.batch, self.runner.model
        metadata = RowMetadata.create_unrequested(self.clock.row_count, model.observe_rows(batch, is_shed))
        if not self.sampler.rate or model.requests_at_window_end:
            self.sampler.skip_rows(batch.row_count)
            return metadata
        utilities, reasons = model.estimate_label_utility(batch, metadata.region)
        is_excluded = arrival.is_given if is_shed is None else arrival.is_given | is_shed
        probabilities = self.sampler.sample_rows(metadata.row_number, is_excluded, utilities, reasons)
        return RowMetadata(metadata.row_number, metadata.region, probabilities, reasons, metadata.top_predictions)

    def close_window(self) -> None:
        """Deliver the labels that are due at the end of the window, run the check, and add a point to the curve."""
        self.joiner.deliver_window_labels()
        self.run_check()
        self.joiner.metrics.close_window(point := self.build_curve_point())
        if self.on_window_closed:
            self.on_window_closed(point)

    def run_check(self) -> None:
        """Let the model decide on a rebuild, and request the labels that it needs."""
        self.clock.window_row_count, self.runner.reports_new_classes = 0, True
        if self.scheduler.due_time == AT_WINDOW_END:
            self.scheduler.start_rebuild()
        was_pending = self.model.has_pending_rebuild
        requested_rows = self.model.close_window()
        if self.model.has_pending_rebuild and not was_pending:
            self._request_rebuild_labels(requested_rows - self.runner.row_offset)
        self.joiner.release_rows()

    def _request_rebuild_labels(self, row_numbers: IntArray) -> None:
        store = self.joiner.store
        indices = store.find_rows(row_numbers)
        is_shed, is_given, status = store.get_columns(indices, "is_shed", "is_given", "label_status")
        indices = indices[~is_shed & ~is_given & (status == UNLABELLED)]
        indices = np.sort(indices[: self.sampler.grant_requests(len(indices))])
        store["request_reason"][indices] = FOR_REBUILD
        self.joiner.await_labels(indices)

    def build_curve_point(self) -> CurvePoint:
        """Return the open window as a point of the curve."""
        window, given_count = self.joiner.metrics.labelled.open_window, self.joiner.counts["given"]
        return CurvePoint(self.row_count, window, given_count, self.sampler.request_count, self.model.rebuilds)

    def estimate_metrics(self) -> Estimate:
        """Return the metrics so far. A monitor's are estimated from the labels that have arrived."""
        metrics, request_count = self.joiner.metrics, self.sampler.request_count
        sampled_count = 0 if self.model.requests_at_window_end else request_count
        estimate = metrics.estimate_metrics(self.row_count, sampled_count)
        if not (note := estimate.note):
            return estimate
        if metrics.labelled.overall.scored < self.row_count and request_count > sampled_count:
            note += " Not corrected for the labels that rebuilds asked for, which are not a random sample."
        if self.joiner.maturity_delay:
            assumed_count = self.joiner.counts["assumed"]
            note += f" {assumed_count:,} labels were assumed; rows not yet mature count only if labelled."
        return estimate._replace(note=note)

    def build_result(self, settings: dict[str, object]) -> Result:
        """Return the result so far. Its report shows the engine's `settings`."""
        estimate, counts, model_settings = self.estimate_metrics(), self.joiner.counts, self.model.settings
        # The model has a seed and perhaps a window too, and a report must show both where they differ.
        is_shared = {name: model_settings.get(name, value) == value for name, value in settings.items()}
        return Result(
            model=self.model,
            rows=self.row_count,
            classes=list(self.classes.values),
            overall=estimate.overall,
            points=estimate.compute_curve(self.build_curve_point() if self.clock.window_row_count else None),
            confusion=estimate.compute_confusion(len(self.classes)),
            events=self.events,
            rebuilds=self.model.rebuilds,
            labels_given=counts["given"],
            labels_requested=self.sampler.request_count,
            labels_assumed=counts["assumed"],
            labels_lost=counts["lost"],
            labels_waiting=self.joiner.waiting_label_count,
            rows_shed=self.shedder.shed,
            model_bytes=self.model.nbytes,
            seconds=self.elapsed_seconds,
            estimate=estimate.note,
            settings={name if is_shared[name] else f"loop_{name}": value for name, value in settings.items()},
        )

    def compact_history(self) -> None:
        """Merge the curve into one point and remove all events, on neither of which any prediction depends."""
        self.joiner.metrics.compact_curve()
        self.runner.events.clear()
        self.model.clear_events()

    def export_state(self) -> EngineState:
        """Return the engine for a checkpoint."""
        components = self.runner, self.clock, self.sampler, self.shedder, self.scheduler, self.joiner
        states: list[Any] = [component.export_state() for component in components]
        return EngineState(export_config(self.config), self.elapsed_seconds, *states)

    @classmethod
    def from_state(cls, state: EngineState, model: Model, config_type: type[C], joiner_type: type[J]) -> Self:
        """Return the engine in `state`, for the loaded `model`, with a `config_type` and a `joiner_type`."""
        config = build_config(config_type, "the checkpoint", **unwrap_settings(state.settings))
        runner = ModelRunner.from_state(state.runner, model)
        scheduler = RebuildScheduler.from_state(state.scheduler, model)
        clock = EventClock.from_state(state.clock, _get_window(config, model))
        sampler = LabelSampler.from_state(state.sampler, _get_request_rate(config, model), config.seed)
        shedder = LoadShedder.from_state(state.shedder)
        require_valid(shedder.config.capacity is None and shedder.config.share == config.shed, "load shedder")
        joiner = joiner_type.from_state(state.joiner, config, (runner, clock, scheduler))
        return cls(config, runner, clock, sampler, shedder, scheduler, joiner, state.elapsed_seconds)


class EngineFacade[C: EngineConfig, J: LabelJoiner[Any]]:
    """Holds an `engine` with the `_config_type` and `_joiner_type` that a subclass sets."""

    engine: StreamEngine[C, J]
    _config_type: type[C]
    _joiner_type: type[J]

    @property
    def model(self) -> Model:
        """The model, which learns in place."""
        return self.engine.model

    @property
    def config(self) -> C:
        """The settings."""
        return self.engine.config

    @property
    def events(self) -> list[Event]:
        """The newest events, oldest first."""
        return self.engine.events

    def export_state(self) -> EngineState:
        """Return the engine, without its model, for a checkpoint."""
        return self.engine.export_state()

    @classmethod
    def from_state(cls, state: EngineState, model: Model) -> Self:
        """Return the facade of the engine in `state`, around the loaded `model`."""
        facade = cls.__new__(cls)
        facade.engine = StreamEngine.from_state(state, model, cls._config_type, cls._joiner_type)
        return facade
