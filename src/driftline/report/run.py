"""The report on one run."""

import math
from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from driftline.data import events
from driftline.data.files import FilePath
from driftline.evaluation.metric_kernels import ACTUAL
from driftline.evaluation.result import Result
from driftline.report import charts
from driftline.report.charts import Figure, build_category_axis, format_count, format_percent, truncate_text
from driftline.report.page import Page, Section
from driftline.report.prototypes import CHANGE_KINDS, build_prototype_map, describe_prototype_shift
from driftline.retraining.classifier import DeferredClassifier

_EVENT_NAMES = {events.REBUILD: "Rebuild", events.REBUILD_REFUSED: "Refused", events.NEW_CLASS: "New class"}
_EVENT_NAMES |= {events.NEW_REGION: "New region", events.STALE_REGION: "Stale region"}
_MAX_MARKERS_PER_KIND, _MAX_LISTED_CHANGES = 200, 300
_MAX_MATRIX_CLASSES, _MAX_TABLE_CLASSES, _MAX_ANNOTATED_CLASSES = 40, 500, 8
_COLOR_SCALE = [[0, "#E3EFF8"], [0.5, "#6BAED6"], [1, "#08457E"]]


def format_baseline_errors(result: Result) -> str:
    """Return a phrase with the errors of the no-change and majority baselines in `result`."""
    no_change, majority = format_percent(1 - result.no_change_accuracy), format_percent(1 - result.majority_accuracy)
    return f"{no_change} for repeating the last label and {majority} for naming the commonest class"


def format_run_summary(result: Result) -> str:
    """Return the summary paragraph of `result`: its error, the baselines, its rebuilds and its labels."""
    name = f"The {result.model.name} model"
    if math.isnan(result.error):
        rows = format_count(result.rows, "row")
        return f"{name} saw {rows}. None was scored against a label, so its error is unknown."
    labels = format_count(result.labels_given + result.labels_requested, "label")
    labels += f", {result.labels_requested:,} of them on request" if result.labels_requested else ""
    rebuilds = f"was rebuilt {format_count(result.rebuilds, 'time')}" if result.rebuilds else "was never rebuilt"
    error = f"{name} was wrong on {format_percent(result.error)} of {format_count(result.scored, 'scored row')}"
    return f"{error}, against {format_baseline_errors(result)}. It {rebuilds} and used {labels}."


def format_headline_metrics(result: Result) -> list[tuple[str, str]]:
    """Return the names and formatted values of the main metrics of `result`."""
    rates = [("Error", format_percent(result.error)), ("Balanced accuracy", format_percent(result.balanced_accuracy))]
    label_count = result.labels_given + result.labels_requested
    return [*rates, ("Rebuilds", f"{result.rebuilds:,}"), ("Labels used", f"{label_count:,}")]


def build_run_sections(result: Result, command: str | None = None) -> list[Section]:
    """Return the sections for which `result` has data. `command` is the command line that repeats the run."""
    settings = build_settings_section({"model": result.model.name, **result.settings, **result.model.settings}, command)
    sections = (*build_timeline_sections(result), _build_change_section(result), *_build_class_sections(result))
    return [*filter(None, sections), settings]


def build_timeline_sections(result: Result) -> list[Section]:
    """Return the sections of `result` that the live page also shows. Each has exactly one chart."""
    return list(filter(None, (_build_error_section(result), _build_label_section(result), _build_map_section(result))))


def render_inline_report(result: Result, command: str | None = None) -> Page:
    """Return the report on `result` for a notebook. `command` is the command line that repeats the run."""
    title = f"{result.model.name} on {format_count(result.rows, 'row')}"
    return Page(title, format_run_summary(result), build_run_sections(result, command), format_headline_metrics(result))


def write_run_report(result: Result, path: FilePath, command: str | None = None) -> None:
    """Write the report on `result` to `path`. `command` is the command line that repeats the run."""
    render_inline_report(result, command).write_html(path)


def build_settings_section(settings: Mapping[str, object], command: str | None) -> Section:
    """Return a section with `command` and the entries of `settings` that are neither None nor empty."""
    values = {name: value for name, value in settings.items() if not isinstance(value, tuple | list | None) or value}
    properties = [(name, truncate_text(" ".join(str(value).split()), 500)) for name, value in values.items()]
    text = "This command repeats the run." if command else ""
    return Section("Settings", text, properties=properties, code=command or "")


def _build_error_section(result: Result) -> Section | None:
    if not result.scored:
        return None
    chart = charts.build_error_chart({result.model.name: result}, baseline=True)
    text = "The fraction of wrong predictions in each window. The baseline repeats the last label."
    return Section("Error over time", f"{text} {_add_event_markers(chart, result)}\n\n{result.estimate}", [chart])


def _add_event_markers(chart: Figure, result: Result) -> str:
    """Add one track of markers per event kind in `result` above `chart`, and return their caption."""
    tracks = {kind: [event for event in result.events if event.kind == kind] for kind in _EVENT_NAMES}
    tracks = {kind: track_events for kind, track_events in tracks.items() if track_events}
    for track_index, (kind, track_events) in enumerate(tracks.items()):
        selected = charts.sample_evenly(track_events, _MAX_MARKERS_PER_KIND)
        marker = charts.build_marker_style(list(_EVENT_NAMES).index(kind) + 1, 8)
        trace = {"name": _EVENT_NAMES[kind], "mode": "markers", "marker": marker}
        coordinates = {"x": [event.row for event in selected], "y": [track_index] * len(selected), "yaxis": "y2"}
        hover_texts = [charts.format_hover_text(f"Row {event.row:,}", event.message) for event in selected]
        chart["data"].append(trace | coordinates | {"cliponaxis": False, "hovertext": hover_texts, "hoverinfo": "text"})
    if not tracks:
        return ""
    layout, tracks_height = chart["layout"], 16 * len(tracks)
    layout.update(height=layout["height"] + tracks_height + 30, hovermode="closest")
    boundary = 1 - tracks_height / (layout["height"] - 80)
    layout["yaxis"]["domain"] = [0, boundary - 0.03]
    track_range = [len(tracks) - 0.5, -0.5]
    layout["yaxis2"] = charts.build_axis(domain=[boundary, 1], range=track_range, visible=False, fixedrange=True)
    is_sampled = max(map(len, tracks.values())) > _MAX_MARKERS_PER_KIND or len(result.events) >= events.MAX_EVENTS
    return "Point at a mark for its reason." + " There are too many to mark them all." * is_sampled


def _build_label_section(result: Result) -> Section | None:
    if not result.labels_given + result.labels_requested or not result.points:
        return None
    points = [group[-1] for group in charts.group_curve_points(result.points)]
    rows = [0, *(point.rows for point in points)]
    given, requested = [point.labels_given for point in points], [point.labels_requested for point in points]
    series = {"given": (rows, [0, *given]), "requested": (rows, [0, *requested])}
    text = f"{result.labels_given:,} were given to the model, and it requested {result.labels_requested:,}."
    return Section("Labels", text, [charts.build_line_chart(series, "Rows", "Labels so far", height=240)])


def _build_map_section(result: Result) -> Section | None:
    model = result.model
    if not (isinstance(model, DeferredClassifier) and model.tracker.history.snapshots):
        return None
    text = (
        "Each mark stands for a region of the data. Colour and shape give its commonest label, and size the rows "
        "sampled from it: those labelled or asked for. A ring marks a change. Move the slider to go through the stream."
    )
    return Section("Map of the prototypes", text, [build_prototype_map(model)])


def _build_change_section(result: Result) -> Section | None:
    changes = [event for event in result.events if event.kind in (*CHANGE_KINDS, events.REBUILD_REFUSED, events.NOTICE)]
    if not changes:
        return None
    # Rebuilds and notices take priority, then recent events.
    ranked = sorted(changes, key=lambda event: event.kind in (events.REBUILD, events.NOTICE))
    selected = sorted(ranked[-_MAX_LISTED_CHANGES:], key=lambda event: event.row)
    shifts = [truncate_text(describe_prototype_shift(result.model, event.region, event.row), 300) for event in selected]
    messages = (truncate_text(event.message, 500) for event in selected)
    descriptions = [text + (shift and f"\nMoved: {shift}.") for text, shift in zip(messages, shifts, strict=True)]
    text = "A region is compared with where it was before, or with its nearest neighbour if it is new." * any(shifts)
    if len(selected) < len(changes):
        text += f" These are {len(selected)} of {len(changes):,} changes: the latest rebuilds, then the latest others."
    table = pl.DataFrame({"Row": [event.row for event in selected], "What happened": descriptions})
    return Section("What changed", text, table=table)


def _build_class_sections(result: Result) -> list[Section]:
    """Return the class table and the confusion matrix of `result`, or nothing if no row was scored."""
    true_counts = result.overall.class_counts[ACTUAL]
    order = np.argsort(-true_counts, kind="stable")
    order = order[(true_counts + result.confusion.sum(axis=0)[: len(true_counts)])[order] > 0]
    if not len(order):
        return []
    precision, recall = ([*map(format_percent, each)] for each in (result.overall.precision, result.overall.recall))
    rows = [
        (truncate_text(result.classes[code], 100), round(true_counts[code]), precision[code], recall[code])
        for code in order[:_MAX_TABLE_CLASSES]
    ]
    table = pl.DataFrame(rows, ["Class", "Rows", "Precision", "Recall"], orient="row")
    table_text = "Precision is the fraction of a class's predictions that are right; recall, of its rows found."
    if len(order) > len(rows):
        table_text += f" These are the {len(rows)} commonest of {len(order):,} classes."
    matrix_text = "Each row shows where one class's rows went. A dark diagonal is good."
    if len(order) > _MAX_ANNOTATED_CLASSES:
        matrix_text += " On a narrow screen it scrolls sideways."
    if len(order) > _MAX_MATRIX_CLASSES:
        matrix_text += f" The {len(order) - _MAX_MATRIX_CLASSES + 1:,} rarest classes are joined as one."
    chart = _build_confusion_chart(result, order)
    return [Section("Classes", table_text, table=table), Section("Confusion", matrix_text, [chart])]


def _build_confusion_chart(result: Result, order: NDArray[np.intp]) -> Figure:
    """Return the row-normalized confusion matrix for the class codes in `order`, with the last classes merged."""
    starts = np.arange(min(len(order), _MAX_MATRIX_CLASSES))
    counts = np.add.reduceat(np.add.reduceat(result.confusion[np.ix_(order, order)], starts, 0), starts, 1)
    names = [truncate_text(result.classes[index], 30) for index in order[starts]]
    if len(order) > len(names):
        names[-1] = "(all others)"
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    hover = np.full(counts.shape, "", object)
    for row, column in np.argwhere(counts):
        count_text = f"Rows: {counts[row, column]:,.0f} ({fractions[row, column]:.1%})"
        hover[row, column] = charts.format_hover_text(f"True: {names[row]}", f"Predicted: {names[column]}", count_text)
    values = [charts.to_json_numbers(row) for row in np.where(counts > 0, fractions, np.nan)]
    trace = {**charts.HEAT_MAP_STYLE, "z": values, "xgap": 1, "colorscale": _COLOR_SCALE}
    trace["colorbar"] = {"tickformat": ".0%", "thickness": 10, "outlinewidth": 0, "len": 160, "lenmode": "pixels"}
    trace.update(hovertext=hover.tolist(), hoverinfo="text", hoverongaps=False)
    if is_annotated := len(names) <= _MAX_ANNOTATED_CLASSES:
        trace.update(texttemplate="%{text}", showscale=False)
        trace["text"] = [[f"{fraction:.0%}" if fraction else "" for fraction in row] for row in fractions]
    x_axis = build_category_axis(names, "Predicted class", side="top", tickangle="auto" if is_annotated else -90)
    y_axis = build_category_axis(names, "True class", reverse=True)
    height, min_width = (110 + 40 * len(names), 0) if is_annotated else (200 + 15 * len(names), 240 + 14 * len(names))
    chart = charts.build_figure([trace], (x_axis, y_axis), height=height)
    chart["layout"]["meta"].update(minWidth=min_width, maxWidth=260 + 70 * len(names))
    return chart
