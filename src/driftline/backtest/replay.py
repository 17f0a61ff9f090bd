"""Replay of a labelled stream as it would have run live, with scarce labels, late labels and a budget."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from driftline.backtest.replay_joiner import ReplayLabelJoiner
from driftline.config import build_config, document_settings, get_declarations
from driftline.data.chunk import Chunk
from driftline.data.columns import ColumnLike, Table
from driftline.data.files import FilePath
from driftline.data.row_batch import MISSING, RowBatch
from driftline.engine.arrival import AT_WINDOW_END, NEVER, ModelOutput, RowArrival
from driftline.engine.config import ReplayConfig
from driftline.engine.stream_engine import EngineFacade, StreamEngine
from driftline.errors import InputError, SettingError, format_option, logger, validate_keywords
from driftline.evaluation.result import Result
from driftline.kernels.numerics import draw_uniforms
from driftline.models.protocol import Model
lazy from driftline.backtest.output_files import CurveFile, PredictionsFile

_LABEL_STREAM = 0  # of the random hash

type ReplaySource = Iterable[Chunk] | tuple[Table, ColumnLike]


class Replay(EngineFacade[ReplayConfig, ReplayLabelJoiner]):
    """Feeds an engine for `model` from chunks with their ground truth. `settings` are those of `ReplayConfig`."""

    _config_type, _joiner_type = ReplayConfig, ReplayLabelJoiner

    def __init__(self, model: Model, **settings: object) -> None:
        self.engine = StreamEngine.from_model(
            model, build_config(ReplayConfig, "replay", **settings), ReplayLabelJoiner
        )

    def feed_chunk(self, chunk: Chunk) -> list[ModelOutput]:
        """Replay `chunk`, the stream's next rows, and return the model's output for those past the warm-up."""
        start_time, engine = time.perf_counter(), self.engine
        batch = self.model.encoder.encode_rows(chunk.features, None, chunk.weights, grow=True).to_batch()
        if chunk.labels is not None:
            labels = engine.classes.encode_column(chunk.labels)
            if len(labels) != batch.row_count:
                raise InputError(f"There are {batch.row_count:,} rows but {len(labels):,} labels.")
            batch = batch._replace(labels=np.where(batch.weights > 0, labels, MISSING).astype(np.int32))
        arrival = self._simulate_arrival(chunk, batch)
        if warmup_count := min(max(self.config.warmup - engine.row_count, 0), batch.row_count):
            engine.warm_up(batch.take(slice(warmup_count)))
            if engine.row_count == self.config.warmup:
                engine.run_check()
        outputs = engine.apply_events(arrival.take(slice(warmup_count, None)))
        if engine.clock.is_window_full():
            engine.close_window()
        engine.elapsed_seconds += time.perf_counter() - start_time
        return outputs

    def _simulate_arrival(self, chunk: Chunk, batch: RowBatch) -> RowArrival:
        """Decide which labels of `batch`, the encoded `chunk`, are given, and when each is available."""
        config, delay, first_row = self.config, self.config.label_delay, self.engine.row_count
        row_numbers = np.arange(first_row, first_row + batch.row_count)
        times = self.engine.clock.clamp_times(chunk.times)
        is_given = batch.labels != MISSING
        if config.labelled < 1:
            is_given &= draw_uniforms(config.seed, _LABEL_STREAM, row_numbers) < config.labelled
        spans = delay, self.engine.joiner.maturity_delay
        are_durations = [span.is_duration for span in spans if span and span.length]
        if chunk.label_times is not None:
            if delay is None or delay.length:
                conflict = format_option("delay", config.delay)
                raise SettingError(f"{format_option('label_time')} sets each delay, so it cannot go with {conflict}.")
            are_durations.append(True)
        ticks = row_numbers.astype(np.float64)
        if any(are_durations):
            if not all(are_durations):
                after = format_option("after", config.after)
                raise SettingError(f"{after} must be in the unit in which labels arrive: both rows, or both time.")
            if times is None:
                raise SettingError(f"Labels due by time need each row's time: set {format_option('time', 'COLUMN')}.")
            ticks = times
        if chunk.label_times is not None:
            available_times = np.nan_to_num(chunk.label_times, nan=NEVER, posinf=NEVER)
        else:
            available_times = ticks + delay.length if delay else np.full(batch.row_count, AT_WINDOW_END)
        return RowArrival(batch, ticks, times, is_given, available_times)

    def run(
        self,
        stream: ReplaySource,
        *,
        predictions: FilePath | None = None,
        probabilities: bool = False,
        curve: FilePath | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> Result:
        """Do as `replay` with `stream`, `predictions`, `probabilities` and `curve`. `progress` gets each row count."""
        engine, paths = self.engine, getattr(stream, "paths", ())
        with contextlib.ExitStack() as files:
            row_file = predictions and files.enter_context(PredictionsFile(predictions, paths, engine, probabilities))
            curve_file = curve and files.enter_context(CurveFile(curve, [*paths, predictions], engine))
            for chunk in iterate_chunks(stream):
                first_row = engine.row_count
                outputs = self.feed_chunk(chunk)
                if row_file:
                    row_file.write_chunk(chunk, first_row, outputs)
                if progress:
                    progress(engine.row_count)
            if curve_file:
                curve_file.write_remaining_points()
        if engine.row_count <= self.config.warmup > 0:
            logger.warning("The warm-up took all %s rows, so none was scored.", f"{engine.row_count:,}")
        return self.result()

    def result(self) -> Result:
        """Return the metrics so far."""
        delay = span.to_setting() if (span := self.config.label_delay) else "window"
        settings = {"warmup": self.config.warmup, "labelled": self.config.labelled, "delay": delay}
        return self.engine.build_result(settings | self.engine.effective_settings)


def iterate_chunks(stream: Any) -> Iterable[Chunk]:
    """Return the chunks of `stream`, a `ReplaySource`."""
    if isinstance(stream, tuple) and len(stream) == 2 and not isinstance(stream[0], Chunk):
        return [Chunk(*stream)]
    if isinstance(stream, str | os.PathLike) or hasattr(stream, "columns") or not isinstance(stream, Iterable):
        expected = "dl.read(path), a generator's stream, or a pair (rows, labels)"
        raise InputError(f"stream must be {expected}; got a {type(stream).__name__}.")
    return stream


def replay(
    stream: ReplaySource,
    model: Model,
    *,
    predictions: FilePath | None = None,
    probabilities: bool = False,
    curve: FilePath | None = None,
    **settings: object,
) -> Result:
    """Run a model over a stream, predicting each row before its label is seen.

    >>> from driftline import NoChange
    >>> replay(([[0]] * 6, list("aaabbb")), NoChange(), delay=1).accuracy
    0.3333333333333333

    Args:
        stream: `dl.read(...)`, a generator's stream, or a pair of rows and labels.
        model: The model, which is trained in place.
        predictions: A CSV file to write, with a line for every row.
        probabilities: Whether those lines include each class's probability.
        curve: A CSV file to write, with a line for every window.
        **settings: Those of `driftline run`. `seed` selects the labelled and requested rows; the model has its own.
    """
    validate_keywords("replay", settings, ["predictions", "probabilities", "curve", *get_declarations(ReplayConfig)])
    return Replay(model, **settings).run(stream, predictions=predictions, probabilities=probabilities, curve=curve)


replay.__doc__ = document_settings(replay.__doc__, ReplayConfig)
