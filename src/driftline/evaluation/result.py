"""The result of a replay or a monitor."""

import math
import os
from dataclasses import dataclass
from typing import Any

lazy import polars as pl

from driftline.arrays import FloatArray
from driftline.data.columns import Label
from driftline.data.events import Event
from driftline.evaluation.metrics import CurvePoint, MetricCounts
from driftline.models.protocol import Model
lazy from driftline.report.run import render_inline_report, write_run_report

_ACCURACY_NAMES = ("accuracy", "balanced_accuracy", "kappa", "kappa_temporal", "no_change_accuracy")
_METRIC_NAMES = (*_ACCURACY_NAMES, "roc_auc", "pr_auc", "base_accuracy")

_CURVE_COUNT_NAMES = ("rebuilds", "labels_given", "labels_requested")
_TOTAL_NAMES = ("rows_shed", "labels_assumed", "labels_lost", "labels_waiting", "model_bytes", "seconds")


def to_optional(value: float) -> float | None:
    """Return `value` as a float, or None if it is NaN."""
    return None if math.isnan(value) else float(value)


def build_curve_row(point: CurvePoint, cumulative: MetricCounts) -> dict[str, float | None]:
    """Return one row of the learning curve: the `cumulative` metrics, then those of the window of `point`."""
    return {
        "rows": point.rows,
        "scored": cumulative.scored,
        **{name: to_optional(getattr(cumulative, name)) for name in _METRIC_NAMES},
        **{f"window_{name}": to_optional(getattr(point.window, name)) for name in _METRIC_NAMES},
        "window_pr_auc": to_optional(point.window.compute_average_precision(cumulative.minority_class)),
        **{name: getattr(point, name) for name in _CURVE_COUNT_NAMES},
    }


@dataclass(repr=False)
class Result:
    """The metrics, counts and events of a run.

    The metrics of `MetricCounts`, such as `accuracy`, are attributes too: from 0 to 1, and NaN if nothing was scored.
    `precision` and `recall` are dicts by class.

    Attributes:
        model: The model itself.
        rows: The number of rows, the warm-up included.
        classes: Every class seen, whether or not the model was shown it.
        overall, points: The metric counts of all rows, and of each window.
        confusion: The weight of each actual class by predicted class, in the order of `classes`.
        events: The newest events, oldest first.
        rebuilds: The number of fits of the base model after its first.
        labels_given, labels_requested, labels_assumed: The numbers of labels by how they arrived.
        labels_lost: The number of labels whose rows had expired when they were due.
        labels_waiting: The number of labels not yet due in a replay, or of open requests in a monitor.
        rows_shed: The number of rows that were predicted, but not monitored or learned.
        model_bytes: The size of the model.
        seconds: The time spent in the engine and the model.
        estimate: For a monitor, what the metrics rest on.
        settings: The engine's settings, for the report.
    """

    model: Model
    rows: int
    classes: list[Label]
    overall: MetricCounts
    points: list[CurvePoint]
    confusion: FloatArray
    events: list[Event]
    rebuilds: int
    labels_given: int
    labels_requested: int
    labels_assumed: int
    labels_lost: int
    labels_waiting: int
    rows_shed: int
    model_bytes: int
    seconds: float
    estimate: str
    settings: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        if name in (*_METRIC_NAMES, "scored", "majority_accuracy"):
            return getattr(self.overall, name)
        if name in ("precision", "recall"):
            return dict(zip(self.classes, getattr(self.overall, name), strict=False))
        raise AttributeError(f"Result has no attribute {name!r}.")

    @property
    def base_accuracy(self) -> float | None:
        """The accuracy of the base model alone, on the rows for which there was one."""
        return to_optional(self.overall.base_accuracy)

    @property
    def positive_class(self) -> Label:
        """The rarer of two classes, which `pr_auc` refers to."""
        return None if self.overall.minority_class is None else self.classes[self.overall.minority_class]

    @property
    def error(self) -> float:
        """One minus the accuracy."""
        return 1 - self.overall.accuracy

    @property
    def curve(self) -> pl.DataFrame:
        """The learning curve, with a row for each window."""
        cumulative, rows = MetricCounts(), []
        for point in self.points:
            cumulative += point.window
            rows.append(build_curve_row(point, cumulative))
        return pl.DataFrame(rows, infer_schema_length=None)

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints. An undefined metric is None."""
        return {
            "model": self.model.name,
            "rows": self.rows,
            "scored": self.overall.scored,
            **{name: to_optional(getattr(self.overall, name)) for name in _METRIC_NAMES},
            "precision": {str(label): to_optional(value) for label, value in self.precision.items()},
            "recall": {str(label): to_optional(value) for label, value in self.recall.items()},
            **{name: getattr(self, name) for name in (*_CURVE_COUNT_NAMES, *_TOTAL_NAMES)},
            **({"estimate": self.estimate} if self.estimate else {}),
        }

    def report(self, path: str | os.PathLike[str] | None = None, command: str | None = None) -> Any:
        """Write an HTML report to `path`, quoting any `command`. With no path, return it for a notebook."""
        if path is None:
            return render_inline_report(self, command)
        write_run_report(self, path, command)
        return None

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def __repr__(self) -> str:
        scalars = {name: value for name, value in self.to_dict().items() if not isinstance(value, dict | None)}
        items = (f"{key}={round(value, 4) if isinstance(value, float) else value!r}" for key, value in scalars.items())
        return f"Result({', '.join(items)})"
