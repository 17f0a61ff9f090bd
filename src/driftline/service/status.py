"""The monitor's status: as JSON, as Prometheus metrics, and as the page's charts."""

from collections.abc import Iterator
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from driftline.engine.records import OUTCOMES
from driftline.monitor import Monitor
from driftline.report.run import build_timeline_sections, format_headline_metrics, format_run_summary
from driftline.runtime.durable_runtime import DurableRuntime

_COUNTERS = {
    "rows": "Rows predicted, each once",
    "retried": "Retried rows, which got their first prediction again",
    "labels_requested": "Labels requested",
    "rebuilds": "Fits of the base model after its first",
    "expired": "Rows that expired with no label",
    "rows_shed": "Rows that were predicted but not monitored",
}
_GAUGES = {
    "accuracy": "Estimated from the labels so far",
    "balanced_accuracy": "Estimated from the labels so far",
    "open_requests": "Requests that await a label",
    "held": "Rows stored until their labels arrive",
    "version": "Base models installed so far",
    "rebuilding": "1 while a base model is being fitted",
}


def build_status(runtime: DurableRuntime) -> dict[str, Any]:
    """Return the counts and estimated metrics of the monitor in `runtime`."""
    model, engine, counts = runtime.monitor.model, runtime.monitor.engine, runtime.monitor.counts
    estimate = engine.estimate_metrics()
    return {
        "model": model.name,
        "rows": counts.pop("predicted"),
        "labels": counts["learned"],
        "labels_requested": engine.sampler.request_count,
        "budget": engine.sampler.rate,
        "classes": engine.classes.values,
        "rebuilds": model.rebuilds,
        "rebuilding": runtime.is_training,
        "version": model.version,
        **{name: getattr(estimate.overall, name) for name in ("accuracy", "balanced_accuracy", "kappa")},
        "estimate": estimate.note,
        "rows_shed": engine.shedder.shed,
        **counts,
    }


class MetricsCollector:
    """A Prometheus collector of the status of `runtime`."""

    def __init__(self, runtime: DurableRuntime) -> None:
        self._runtime = runtime

    def collect(self) -> Iterator[Metric]:
        """Yield the current value of each metric."""
        status = build_status(self._runtime)
        for family, help_texts in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            yield from (family(f"driftline_{name}", text, float(status[name])) for name, text in help_texts.items())
        labels = CounterMetricFamily("driftline_labels", "Labels received, by outcome", labels=["outcome"])
        for outcome in OUTCOMES:
            labels.add_metric([outcome], status[outcome])
        yield labels


def build_view(monitor: Monitor) -> dict[str, object]:
    """Return the summary, headline metrics and timeline charts of the report of `monitor`, for the page."""
    result = monitor.result()
    sections = build_timeline_sections(result)
    return {
        "lead": format_run_summary(result),
        "figures": [("Rows", f"{result.rows:,}"), *format_headline_metrics(result)],
        "sections": [{"title": each.title, "text": each.text, "chart": each.charts[0]} for each in sections],
    }
