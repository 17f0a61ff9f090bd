"""Counts of correct and wrong predictions, and the metrics that follow from them."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import field

from driftline.arrays import CodeArray, FloatArray, Matrix, Vector
from driftline.evaluation import metric_kernels
from driftline.evaluation.metric_kernels import ACTUAL, CORRECT, PREDICTED, SCORE_BIN_COUNT, SCORED, TOTAL_COUNT
from driftline.state import Count, State, is_in_range, require_valid

_ROUNDING_TOLERANCE = 1e-9  # what may remain of a weight that was added and then subtracted


def _compute_ratio(numerator: float | FloatArray, denominator: float) -> float:
    return float(numerator / denominator) if denominator else math.nan


def sum_tables(tables: Sequence[FloatArray], factors: Sequence[float]) -> FloatArray:
    """Return the sum of `tables` times `factors`. A table from when there were fewer classes is zero-padded."""
    total = np.zeros(tuple(map(max, zip(*(table.shape for table in tables), strict=True))))
    for table, factor in zip(tables, factors, strict=True):
        total[tuple(map(slice, table.shape))] += factor * table
    if min(factors) < 0:
        total[total < _ROUNDING_TOLERANCE] = 0
    return total


class MetricCounts(State):
    """The counts behind every metric, for some rows; its own stored form. A metric of no rows is NaN."""

    class_counts: Matrix[np.float64] = field(default_factory=lambda: np.zeros((3, 0)))
    totals: Vector[np.float64] = field(default_factory=lambda: np.zeros(TOTAL_COUNT))
    score_histogram: Matrix[np.float64] = field(default_factory=lambda: np.zeros((2, 0)))  # while there are two classes

    def add_rows(
        self, labels: CodeArray, records: CodeArray, weights: FloatArray, class_count: int, confusion: FloatArray
    ) -> None:
        """Count `records` against `labels` of `class_count` classes, by `weights`, here and in `confusion`."""
        if self.class_counts.shape[1] < class_count:
            self.class_counts = np.hstack([self.class_counts, np.zeros((3, class_count - self.class_counts.shape[1]))])
        if self.score_histogram.shape[1] != (bin_count := SCORE_BIN_COUNT if class_count <= 2 else 0):
            self.score_histogram = np.zeros((2, bin_count))
        tables = confusion, self.class_counts, self.totals, self.score_histogram
        metric_kernels.accumulate_counts(labels, records, weights, *tables)

    @classmethod
    def from_weighted_sum(cls, terms: Sequence[MetricCounts], factors: Sequence[float]) -> MetricCounts:
        """Return the sum of `terms` times `factors`, with the row count of the first term."""
        counts = cls(*(sum_tables([getattr(term, name) for term in terms], factors) for name in cls.__struct_fields__))
        counts.totals[SCORED] = terms[0].totals[SCORED]
        return counts

    def __add__(self, other: MetricCounts) -> MetricCounts:
        counts = MetricCounts.from_weighted_sum((self, other), (1, 1))
        counts.totals[SCORED] += other.totals[SCORED]
        return counts

    def validate_shapes(self, class_count: int) -> None:
        """Raise `ValueError` unless loaded counts are finite, and shaped for at most `class_count` classes."""
        tables = self.class_counts, self.totals, self.score_histogram
        require_valid(tuple(map(len, tables)) == (3, TOTAL_COUNT, 2), "shape of metric counts")
        require_valid(self.class_counts.shape[1] <= class_count, "class count of metric counts")
        require_valid(self.score_histogram.shape[1] in (0, SCORE_BIN_COUNT), "score histogram")
        require_valid(all(is_in_range(table, -1e100, 1e100) for table in tables), "metric counts")

    @property
    def scored(self) -> int:
        """The number of rows counted."""
        return int(self.totals[SCORED])

    @property
    def total_weight(self) -> float:
        """The weight of the rows counted."""
        return float(self.class_counts[ACTUAL].sum())

    @property
    def accuracy(self) -> float:
        """The weighted fraction of correct predictions."""
        return _compute_ratio(self.class_counts[CORRECT].sum(), self.total_weight)

    @property
    def base_accuracy(self) -> float:
        """The accuracy of the base model alone, on the rows for which there was one."""
        return _compute_ratio(self.totals[metric_kernels.BASE_CORRECT], self.totals[metric_kernels.BASE_SCORED])

    @property
    def no_change_accuracy(self) -> float:
        """The accuracy of repeating the previous label."""
        return _compute_ratio(self.totals[metric_kernels.NO_CHANGE_CORRECT], self.total_weight)

    @property
    def majority_accuracy(self) -> float:
        """The accuracy of predicting the most frequent class so far."""
        return _compute_ratio(self.totals[metric_kernels.MAJORITY_CORRECT], self.total_weight)

    @property
    def recall(self) -> list[float]:
        """The recall of each class."""
        return list(map(_compute_ratio, self.class_counts[CORRECT], self.class_counts[ACTUAL], strict=True))

    @property
    def precision(self) -> list[float]:
        """The precision of each class."""
        return list(map(_compute_ratio, self.class_counts[CORRECT], self.class_counts[PREDICTED], strict=True))

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur."""
        recalls = [recall for recall in self.recall if not math.isnan(recall)]
        return _compute_ratio(sum(recalls), len(recalls))

    @property
    def kappa(self) -> float:
        """Cohen's kappa."""
        chance = _compute_ratio(self.class_counts[ACTUAL] @ self.class_counts[PREDICTED], self.total_weight**2)
        return self._compute_gain(chance)

    @property
    def kappa_temporal(self) -> float:
        """The gain in accuracy over repeating the previous label."""
        return self._compute_gain(self.no_change_accuracy)

    def _compute_gain(self, baseline_accuracy: float) -> float:
        return _compute_ratio(self.accuracy - baseline_accuracy, 1 - baseline_accuracy)

    @property
    def minority_class(self) -> int | None:
        """The code of the rarer class, if there are two."""
        actual = self.class_counts[ACTUAL]
        return int(actual[1] <= actual[0]) if len(actual) == 2 else None

    def _has_both_classes(self) -> bool:
        return self.minority_class is not None and bool(self.class_counts[ACTUAL].all())

    @property
    def roc_auc(self) -> float:
        """The area under the ROC curve, for two classes."""
        if not self._has_both_classes():
            return math.nan
        negatives, positives = self.score_histogram
        return _compute_ratio(positives @ (negatives.cumsum() - negatives / 2), negatives.sum() * positives.sum())

    def compute_average_precision(self, positive_class: int | None) -> float:
        """Return the average precision of the code `positive_class`, for two classes."""
        if positive_class is None or not self._has_both_classes():
            return math.nan
        histogram = self.score_histogram[:, ::-1] if positive_class else self.score_histogram  # highest scores first
        positives, flagged = histogram[positive_class], histogram.sum(axis=0).cumsum()
        is_used = positives > 0
        return _compute_ratio(positives[is_used] @ (positives.cumsum()[is_used] / flagged[is_used]), positives.sum())

    @property
    def pr_auc(self) -> float:
        """The average precision of the rarer of two classes."""
        return self.compute_average_precision(self.minority_class)


class CurvePoint(State):
    """One window of the learning curve; its own stored form. All but `window` are totals since the start."""

    rows: Count
    window: MetricCounts
    labels_given: Count
    labels_requested: Count
    rebuilds: Count
