"""Metric counts overall and for each window of a stream."""

import bisect
from operator import attrgetter
from typing import Self

import numpy as np
from msgspec.structs import replace

from driftline.arrays import CodeArray, FloatArray, IntArray, Matrix, Vector
from driftline.data.row_batch import MISSING
from driftline.evaluation import metric_kernels
from driftline.evaluation.metrics import CurvePoint, MetricCounts
from driftline.state import Count, State, is_in_range, require_valid

MAX_POINTS = 2048
_NO_CONFUSION = np.zeros((0, 0))


class MetricSeriesState(State):
    """The stored form of a `MetricSeries`."""

    closed_windows: MetricCounts
    open_window: MetricCounts
    confusion: Matrix[np.float64]
    class_weights: Vector[np.float64]
    baselines: Vector[np.int32]
    points: list[CurvePoint]
    window_count: Count
    windows_per_point: Count


class MetricSeries:
    """Scores predictions against labels, beside the no-change and majority baselines."""

    def __init__(self) -> None:
        self.closed_windows, self.open_window = MetricCounts(), MetricCounts()
        self.confusion: FloatArray = np.zeros((0, 0))  # [actual class, predicted class]
        self.points: list[CurvePoint] = []
        self.window_count, self.windows_per_point = 0, 1
        self._class_weights: FloatArray = np.zeros(0)
        self._baselines: CodeArray = np.full(2, MISSING, np.int32)  # the previous and the majority label

    @property
    def overall(self) -> MetricCounts:
        """The counts of all windows."""
        return self.closed_windows + self.open_window

    def _add_classes(self, class_count: int) -> None:
        if len(self._class_weights) < class_count:
            padding = (0, class_count - len(self._class_weights))
            self._class_weights, self.confusion = np.pad(self._class_weights, padding), np.pad(self.confusion, padding)

    def update_baselines(self, labels: CodeArray, records: CodeArray, weights: FloatArray, class_count: int) -> None:
        """Write the baselines to `records` as they learn `labels` of `class_count` classes, by `weights`."""
        self._add_classes(class_count)
        metric_kernels.update_baselines(labels, weights, self._baselines, self._class_weights, records)

    def score_rows(self, labels: CodeArray, records: CodeArray, weights: FloatArray, class_count: int) -> None:
        """Count prediction `records` of the open window against `labels` of `class_count` classes, by `weights`."""
        self._add_classes(class_count)
        self.open_window.add_rows(labels, records, weights, class_count, self.confusion)

    def score_late_rows(
        self, row_numbers: IntArray, labels: CodeArray, records: CodeArray, weights: FloatArray, class_count: int
    ) -> None:
        """Count each of the ascending `row_numbers` in the window that predicted it.

        `labels`, `records`, `weights` and `class_count` are as for `score_rows`.
        """
        late_count = int(row_numbers.searchsorted(self.points[-1].rows)) if self.points else 0
        self.score_rows(labels[late_count:], records[late_count:], weights[late_count:], class_count)
        if late_count:
            late = slice(late_count)
            self.closed_windows.add_rows(labels[late], records[late], weights[late], class_count, self.confusion)
        start = 0
        while start < late_count:
            point = self.points[bisect.bisect(self.points, int(row_numbers[start]), key=attrgetter("rows"))]
            rows = slice(start, int(row_numbers.searchsorted(point.rows)))
            point.window.add_rows(labels[rows], records[rows], weights[rows], class_count, _NO_CONFUSION)
            start = rows.stop

    def close_window(self, point: CurvePoint) -> None:
        """Add the open window to the curve, with the totals of `point`. A full curve merges neighbouring points."""
        point = replace(point, window=self.open_window)
        self.closed_windows, self.open_window = self.overall, MetricCounts()
        if len(self.points) == MAX_POINTS and self.window_count % self.windows_per_point == 0:
            self.points = list(map(_merge_points, self.points[::2], self.points[1::2], strict=True))
            self.windows_per_point *= 2
        is_partial = self.window_count % self.windows_per_point
        self.points.append(_merge_points(self.points.pop(), point) if is_partial else point)
        self.window_count += 1

    def compact_curve(self) -> None:
        """Merge all closed windows into one point."""
        self.points = [replace(last, window=self.closed_windows + MetricCounts()) for last in self.points[-1:]]

    def export_state(self) -> MetricSeriesState:
        """Return the counts for a checkpoint."""
        counts = self.closed_windows, self.open_window, self.confusion, self._class_weights, self._baselines
        return MetricSeriesState(*counts, self.points, self.window_count, self.windows_per_point)

    @classmethod
    def from_state(cls, state: MetricSeriesState, class_count: int) -> Self:
        """Return the counts in `state`, which may have at most `class_count` classes."""
        size, row_counts = len(state.class_weights), [point.rows for point in state.points]
        require_valid(size <= class_count and state.confusion.shape == (size, size), "confusion matrix")
        require_valid(len(state.baselines) == 2 and is_in_range(state.baselines, MISSING, size), "baselines")
        require_valid(row_counts == sorted(row_counts) and bool(row_counts or not state.window_count), "curve points")
        require_valid(state.windows_per_point > 0, "windows_per_point")
        for counts in (state.closed_windows, state.open_window, *(point.window for point in state.points)):
            counts.validate_shapes(class_count)
        series = cls()
        series.closed_windows, series.open_window = state.closed_windows, state.open_window
        series.confusion = state.confusion
        series._class_weights, series._baselines, series.points = state.class_weights, state.baselines, state.points
        series.window_count, series.windows_per_point = state.window_count, state.windows_per_point
        return series


def _merge_points(earlier: CurvePoint, later: CurvePoint) -> CurvePoint:
    return replace(later, window=earlier.window + later.window)
