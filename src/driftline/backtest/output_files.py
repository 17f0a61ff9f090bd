"""A replay's CSV files, written as it runs."""

import contextlib
import io
import tempfile
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import polars as pl

from driftline.data.chunk import Chunk
from driftline.data.files import FilePath, escape_formulas, open_atomic
from driftline.data.row_batch import MISSING
from driftline.engine.arrival import ModelOutput
from driftline.engine.stream_engine import StreamEngine
from driftline.evaluation.metrics import CurvePoint
from driftline.evaluation.result import build_curve_row

type _Paths = Iterable[FilePath | None]
type _Engine = StreamEngine[Any, Any]

_MOA_NAMES = {
    "rows": "learning evaluation instances",
    "scored": "classified instances",
    "accuracy": "classifications correct (percent)",
    "kappa": "Kappa Statistic (percent)",
    "kappa_temporal": "Kappa Temporal Statistic (percent)",
}


def convert_to_moa_columns(curve: pl.DataFrame) -> pl.DataFrame:
    """Return the learning `curve` with MOA's names and units for the metrics that MOA has too."""
    percents = [pl.col(name).cast(pl.Float64) * 100 for name in curve.columns if "percent" in _MOA_NAMES.get(name, "")]
    return curve.with_columns(percents).rename(_MOA_NAMES, strict=False)


class _CsvFile(contextlib.ExitStack):
    def __init__(self, path: FilePath, other_paths: _Paths, engine: _Engine) -> None:
        super().__init__()
        self._file, self._engine, self._has_header = self.enter_context(open_atomic(path, other_paths)), engine, False

    def _append_frame(self, frame: pl.DataFrame) -> None:
        self._file.write(frame.write_csv(include_header=not self._has_header).encode())
        self._file.flush()
        self._has_header = True


class CurveFile(_CsvFile):
    """A line for every window of `engine`, written atomically to `path`, which must not be one of `other_paths`."""

    def __enter__(self) -> Self:
        engine = self._engine
        self._cumulative, self._first_row = engine.joiner.metrics.labelled.closed_windows, engine.row_count
        if not engine.joiner.maturity_delay:  # an assumed label is scored in an earlier window
            engine.on_window_closed = self._write_point
            self.callback(setattr, engine, "on_window_closed", None)
        return self

    def _write_point(self, point: CurvePoint) -> None:
        self._cumulative += point.window
        self._append_frame(convert_to_moa_columns(pl.DataFrame([build_curve_row(point, self._cumulative)])))

    def write_remaining_points(self) -> None:
        """Write the open window, or the whole curve if assumed labels have held it back."""
        engine = self._engine
        if engine.joiner.maturity_delay:
            curve = engine.build_result({}).curve
            curve = curve.filter(pl.col("rows") > self._first_row) if len(curve) else curve
            self._append_frame(convert_to_moa_columns(curve))
        elif engine.clock.window_row_count:
            self._write_point(engine.build_curve_point())


class PredictionsFile(_CsvFile):
    """A line for every row of `engine`, written atomically to `path`, which must not be one of `other_paths`.

    A warm-up row has no prediction. If it `has_probabilities`, lines wait on disk until the header's classes are known.
    """

    def __init__(self, path: FilePath, other_paths: _Paths, engine: _Engine, has_probabilities: bool) -> None:
        super().__init__(path, other_paths, engine)
        self._spool = self.enter_context(tempfile.TemporaryFile()) if has_probabilities else None  # noqa: SIM115
        self._spooled_sizes: list[int] = []
        self.push(self._write_spooled_frames)

    def write_chunk(self, chunk: Chunk, first_row: int, outputs: list[ModelOutput]) -> None:
        """Write the lines of `chunk`, which starts at the row number `first_row`, from the model's `outputs`."""
        classes, row_count = self._engine.classes, self._engine.row_count - first_row
        predictions, confidence = np.full(row_count, MISSING, np.int32), np.full(row_count, np.nan)
        probabilities = np.zeros((row_count, max(len(self._engine.model.schema.classes), 1)))
        for output in outputs:
            rows = slice(output.first_row - first_row, output.first_row - first_row + len(output.predictions))
            predictions[rows], confidence[rows] = output.predictions, output.confidence
            probabilities[rows, : output.probabilities.shape[1]] = output.probabilities
        probabilities[predictions == MISSING] = np.nan
        names = escape_formulas(pl.Series([*map(str, classes.values), None], dtype=pl.String))
        labels = np.full(row_count, MISSING) if chunk.labels is None else classes.encode_column(chunk.labels)
        columns: dict[str, pl.Series | np.ndarray] = {"row": np.arange(first_row + 1, first_row + row_count + 1)}
        if chunk.ids is not None:
            columns["id"] = escape_formulas(chunk.ids.cast(pl.String))
        columns.update(prediction=names.gather(predictions), confidence=confidence.round(6), label=names.gather(labels))
        if self._spool is None:
            self._append_frame(pl.DataFrame(columns, nan_to_null=True))
        else:
            columns.update({str(code): column.round(9) for code, column in enumerate(probabilities.T)})
            buffer = pl.DataFrame(columns, nan_to_null=True).write_ipc(None).getbuffer()
            self._spooled_sizes.append(self._spool.write(buffer))

    def _write_spooled_frames(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._spool is None or error_type:
            return
        self._spool.seek(0)
        for size in self._spooled_sizes:
            frame = pl.read_ipc(io.BytesIO(self._spool.read(size)))
            unlearned = pl.col("confidence") * 0  # zero, or empty where there is no prediction
            probabilities = [
                (pl.col(str(code)) if str(code) in frame.columns else unlearned).alias(f"p_{label}")
                for code, label in enumerate(self._engine.model.classes)
            ]
            self._append_frame(frame.select(pl.exclude(r"^\d+$"), *probabilities))
