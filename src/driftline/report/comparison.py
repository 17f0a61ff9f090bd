"""The report on a comparison of several models."""

from itertools import pairwise
from typing import Any

import polars as pl

from driftline.data import events
from driftline.data.files import FilePath
from driftline.evaluation.comparison import Comparison
from driftline.evaluation.result import Result
from driftline.report import charts
from driftline.report.charts import Figure, format_count, format_percent, to_json_numbers
from driftline.report.page import Page, Section
from driftline.report.run import build_settings_section, format_baseline_errors

_COST_TITLES = {"rebuilds": "Rebuilds", "labels": "Labels", "cpu_seconds": "CPU seconds"}


def format_comparison_summary(comparison: Comparison) -> str:
    """Return the summary paragraph of `comparison`: the two best models and the baselines."""
    best, *others = comparison.table.iter_rows(named=True)
    result = comparison.results[best["model"]]
    if best["error"] is None:
        return "No row was scored against a label, so the models cannot be ranked."
    costs = f"{format_count(best['rebuilds'], 'rebuild')} and {format_count(best['labels'], 'label')}"
    text = f"The lowest error was {format_percent(best['error'])}, from {best['model']}, with {costs}."
    for second in others[:1]:
        text += f" Next came {second['model']}, at {format_percent(second['error'])}."
    return f"{text} The baselines' error was {format_baseline_errors(result)}."


def _find_rebuild_rows(result: Result) -> list[int]:
    """Return the rows of the rebuilds in `result`, from the learning curve if the event log has overflowed."""
    if len(result.events) < events.MAX_EVENTS:
        return [event.row for event in result.events if event.is_rebuild]
    return [point.rows for previous, point in pairwise(result.points) if point.rebuilds > previous.rebuilds]


def build_comparison_sections(comparison: Comparison, command: str | None = None) -> list[Section]:
    """Return the sections for `comparison`. `command` is the command line that repeats it."""
    results, ranking = comparison.results, [_format_ranking_row(row) for row in comparison.table.to_dicts()]
    seed_count = max(map(len, comparison.runs.values()))
    ranking_text = "Every model was shown the same rows and labels."
    ranking_text += f" Figures are means over {seed_count} seeds, and ± is their standard deviation." * (seed_count > 1)
    sections = [Section("Ranking", ranking_text, table=pl.DataFrame(ranking))]
    if any(result.scored for result in results.values()):
        error_chart = charts.build_error_chart(results)
        rebuild_rows = {name: _find_rebuild_rows(result) for name, result in results.items()}
        row_count = max(result.rows for result in results.values())
        rebuild_chart = charts.build_rebuild_chart(rebuild_rows, title="Rebuilds", end=row_count)
        timeline_charts = [error_chart, rebuild_chart] if any(rebuild_rows.values()) else [error_chart]
        for chart in timeline_charts:  # equal margins align the row axes
            chart["layout"]["margin"]["l"] = min(150, max(72, 28 + 8 * max(map(len, results))))
        text = f"The fraction of wrong predictions in each window{', for the first seed' * (seed_count > 1)}."
        sections.append(Section("Error over time", text, timeline_charts))
        costs = [_build_cost_chart(comparison, cost) for cost in _COST_TITLES]
        sections.append(Section("Error against cost", "Lower and further left is better.", costs))
    settings = build_settings_section(comparison.settings, command)
    settings.table = pl.DataFrame({"Model": list(results), "In Python": [repr(run.model) for run in results.values()]})
    return [*sections, settings]


def write_comparison_report(comparison: Comparison, path: FilePath, command: str | None = None) -> None:
    """Write the report on `comparison` to `path`. `command` is the command line that repeats it."""
    row_count = max(result.rows for result in comparison.results.values())
    title = f"{format_count(len(comparison.runs), 'model')} on {format_count(row_count, 'row')}"
    Page(title, format_comparison_summary(comparison), build_comparison_sections(comparison, command)).write_html(path)


def _format_ranking_row(row: dict[str, Any]) -> dict[str, object]:
    spread = row["error_spread"]
    return {
        "Model": row["model"],
        "Error": format_percent(row["error"]) + ("" if spread is None else f" ± {100 * spread:.2f}"),
        "Rebuilds": round(row["rebuilds"], 1),
        "Labels": round(row["labels"]),
        "CPU seconds": f"{row['cpu_seconds']:,.2f}",
        "Balanced accuracy": format_percent(row["balanced_accuracy"]),
        "Temporal kappa": "-" if row["kappa_temporal"] is None else f"{row['kappa_temporal']:.3f}",
    }


def _build_cost_chart(comparison: Comparison, cost: str) -> Figure:
    rows = {row["model"]: row for row in comparison.table.iter_rows(named=True)}
    series = {name: ([rows[name][cost]], [rows[name]["error"]]) for name in comparison.runs}
    chart = charts.build_scatter_chart(series, _COST_TITLES[cost], "Error", as_percent=True, height=280)
    for trace, name in zip(chart["data"], series, strict=True):
        if rows[name]["error_spread"] is not None:
            trace["error_y"] = {"array": to_json_numbers([rows[name]["error_spread"]]), "thickness": 1}
    chart["layout"]["xaxis"]["rangemode"], chart["layout"]["yaxis"]["rangemode"] = "tozero", "nonnegative"
    return chart
