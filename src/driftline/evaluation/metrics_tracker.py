"""An engine's metrics, and their estimation for all rows from labels that the model partly chose."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from driftline.arrays import FloatArray
from driftline.evaluation.metric_series import MetricSeries, MetricSeriesState
from driftline.evaluation.metrics import CurvePoint, MetricCounts, sum_tables
from driftline.state import State, require_valid


class Estimate(NamedTuple):
    """Metrics as the sum of `series` times `factors`, with a `note` on what they rest on."""

    series: list[MetricSeries]  # the first counts every label once
    factors: list[float]
    note: str

    @property
    def overall(self) -> MetricCounts:
        """The counts of all windows."""
        return MetricCounts.from_weighted_sum([series.overall for series in self.series], self.factors)

    def compute_confusion(self, class_count: int) -> FloatArray:
        """Return the confusion matrix of `class_count` classes."""
        tables = [np.zeros((class_count, class_count)), *(series.confusion for series in self.series)]
        return sum_tables(tables, [1, *self.factors])

    def compute_curve(self, open_point: CurvePoint | None) -> list[CurvePoint]:
        """Return a point for each closed window, and `open_point` for the open one unless that is None."""
        points = self.series[0].points + ([open_point] if open_point else [])
        windows = ([*(point.window for point in series.points), series.open_window] for series in self.series)
        pairs = zip(points, zip(*windows, strict=True), strict=False)
        return [replace(point, window=MetricCounts.from_weighted_sum(terms, self.factors)) for point, terms in pairs]


class MetricsTrackerState(State):
    """The stored form of a `MetricsTracker`."""

    labelled: MetricSeriesState
    sampled: list[MetricSeriesState]


class MetricsTracker:
    """Counts every label in `labelled`. If it `is_estimating`, it also counts those requested with known probability.

    The weight of such a row is the inverse of its probability of being labelled. That depends on how often labels
    arrive unrequested, which is known only afterwards, so the terms of the weight are counted separately.
    """

    def __init__(self, *, is_estimating: bool) -> None:
        self.labelled = MetricSeries()
        # The requested rows themselves; then the similar rows that the draw left out.
        self._sampled = [MetricSeries(), MetricSeries()] if is_estimating else []

    def score_sampled_rows(self, columns: Sequence[NDArray[Any]], sign: int, class_count: int) -> None:
        """Count sampled rows of `class_count` classes, or remove them if `sign` is -1.

        `columns` are their row numbers, labels, prediction records and request probabilities.
        """
        row_numbers, labels, records, probabilities = columns
        weights = np.full(len(row_numbers), float(sign))
        for series, term in zip(self._sampled, (weights, weights * (1 / probabilities - 1)), strict=True):
            series.score_late_rows(row_numbers, labels, records, term, class_count)

    def close_window(self, point: CurvePoint) -> None:
        """End the open window at the totals of `point`."""
        for series in (self.labelled, *self._sampled):
            series.close_window(point)

    def compact_curve(self) -> None:
        """Merge all closed windows into one point."""
        for series in (self.labelled, *self._sampled):
            series.compact_curve()

    def estimate_metrics(self, row_count: int, request_count: int) -> Estimate:
        """Return the metrics of `row_count` rows, of which `request_count` were requested with known probability."""
        if not self._sampled:
            return Estimate([self.labelled], [1], "")
        label_count, answered_count = self.labelled.overall.scored, self._sampled[0].overall.scored
        if label_count == row_count:
            return Estimate([self.labelled], [1], "Exact: every row has its label.")
        unrequested_count, unanswered_count = label_count - answered_count, request_count - answered_count
        notes = [f"Estimated from the labels of {label_count:,} of {row_count:,} rows."]
        if answered_count:
            notes.append("Requested labels are weighted by their chance of being requested.")
        if unanswered_count > 0:
            notes.append(f"Not corrected for {unanswered_count:,} unanswered requests, if they are unlike the rest.")
        if unrequested_count:
            notes.append("Labels that came unasked are taken to be a random sample.")
        if not answered_count or request_count in (0, row_count):
            return Estimate([self.labelled], [1], " ".join(notes))
        request_rate = request_count / row_count
        unrequested_rate = unrequested_count / (row_count - request_count) / (answered_count / request_count)
        requested_weight = max(unrequested_rate, request_rate + (1 - request_rate) * unrequested_rate)
        factors = [1, requested_weight - 1, request_rate * max(0, 1 - unrequested_rate)]
        return Estimate([self.labelled, *self._sampled], factors, " ".join(notes))

    def export_state(self) -> MetricsTrackerState:
        """Return the counts for a checkpoint."""
        return MetricsTrackerState(self.labelled.export_state(), [series.export_state() for series in self._sampled])

    @classmethod
    def from_state(cls, state: MetricsTrackerState, class_count: int, *, is_estimating: bool) -> Self:
        """Return the counts in `state`, of at most `class_count` classes. `is_estimating` is the constructor's."""
        tracker, states = cls(is_estimating=is_estimating), (state.labelled, *state.sampled)
        require_valid(len(state.sampled) == len(tracker._sampled), "number of metric series")
        lengths = {(len(each.points), each.window_count, each.windows_per_point) for each in states}
        require_valid(len(lengths) == 1, "length of the metric series")
        tracker.labelled, *tracker._sampled = (MetricSeries.from_state(each, class_count) for each in states)
        return tracker
