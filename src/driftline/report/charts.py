"""Plotly figures as JSON-serializable dicts, with their shared styles. All names and titles are escaped."""

import html
import itertools
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsFloat

import numpy as np

lazy from driftline.evaluation.metrics import CurvePoint
lazy from driftline.evaluation.result import Result

type PlotlyObject = dict[str, Any]  # the JSON of a trace, a marker or a line
type Axis = dict[str, Any]
type Figure = dict[str, Any]  # "data", "layout" and optionally "frames"
type Numbers = Iterable[SupportsFloat | None]
type Series = Mapping[str, tuple[Numbers, Numbers]]  # x and y values by series name
type GroupedSeries = Mapping[str, tuple[Iterable[object], Numbers]]  # group names and values by series name

# The Okabe-Ito palette, which is safe for color blindness. Dashes and symbols encode the series redundantly.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
DASHES = ("solid", "6px,3px", "2px,2px", "9px,2px,2px,2px", "12px,4px")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross", "triangle-down", "x", "pentagon")
GRAY = "#8A929B"
TEXT_COLOR = "#1F2933"
HEAT_MAP_STYLE = {"type": "heatmap", "zmin": 0, "zmax": 1, "ygap": 1}
_AXIS_STYLE = {"automargin": True, "gridcolor": "#E9ECEF", "zeroline": False, "ticks": "", "ticklabelstandoff": 4}
MAX_CURVE_POINTS = 200  # adjacent windows are merged above this count
MAX_REBUILD_TICKS = 1000  # per model
_BAR_PATTERNS = ("", "/", ".", "x", "-")


def get_color(index: int) -> str:
    """Return the color of the series at `index`."""
    return COLORS[index % len(COLORS)]


def build_marker_style(index: int, size: float = 10) -> PlotlyObject:
    """Return the marker of the series at `index`, `size` pixels wide."""
    return {"color": get_color(index), "symbol": SYMBOLS[index % len(SYMBOLS)], "size": size}


def truncate_text(value: object, max_length: int) -> str:
    """Return `value` as text of at most `max_length` characters, ending in an ellipsis if it was longer."""
    text = str(value)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def escape_text(value: object, max_length: int = 60) -> str:
    """Truncate `value` to `max_length`, and escape the tags, entities and %{templates} that Plotly interprets."""
    return html.escape(truncate_text(value, max_length), quote=False).replace("%{", "%&#123;")


def format_hover_text(*paragraphs: str) -> str:
    """Return `paragraphs` escaped and wrapped to the width of a mobile viewport."""
    return "<br>".join(escape_text(line) for text in paragraphs for line in textwrap.wrap(truncate_text(text, 400), 42))


def to_json_numbers(values: Numbers) -> list[int | float | None]:
    """Return `values` with integers exact, other numbers at five significant digits, and None if not finite."""
    floats = (math.nan if value is None else float(value) for value in values)
    return [None if not math.isfinite(x) else int(x) if x.is_integer() else float(f"{x:.5g}") for x in floats]


def format_percent(fraction: float | None) -> str:
    """Return `fraction` as a percentage, or "-" if it is None or NaN."""
    return "-" if fraction is None or math.isnan(fraction) else f"{fraction:.2%}"


def format_count(count: float, noun: str) -> str:
    """Return the rounded `count` followed by `noun`, in the plural unless it is 1."""
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def build_axis(title: str = "", *, as_percent: bool = False, log: bool = False, **attributes: object) -> Axis:
    """Return a numeric axis.

    Args:
        title: The axis title.
        as_percent: Whether to format fractions as percentages.
        log: Whether the scale is logarithmic.
        **attributes: Plotly axis attributes, which override the defaults.
    """
    scale = {"type": "log", "dtick": "D2"} if log else {"type": "linear"}
    formats = {"tickformat": ".2~%", "hoverformat": ".2%"} if as_percent else {}
    return {"title": {"text": escape_text(title), "standoff": 8}, **_AXIS_STYLE, **scale, **formats, **attributes}


def build_category_axis(names: Iterable[object], title: str = "", reverse: bool = False, **attributes: object) -> Axis:
    """Return an axis with `names` at the positions 0, 1, 2, ..., so that Plotly parses none as a number or a date.

    `reverse` puts the first name at the top. `title` and `attributes` are as in `build_axis`.
    """
    labels = [escape_text(name, 20) for name in names]
    bounds = [-0.5, len(labels) - 0.5]
    ticks = {"tickvals": list(range(len(labels))), "ticktext": labels, "range": bounds[::-1] if reverse else bounds}
    return build_axis(title) | {"showgrid": False, "fixedrange": True} | ticks | attributes


def build_figure(
    traces: list[PlotlyObject], axes: Sequence[Axis], title: str = "", height: int = 340, **attributes: object
) -> Figure:
    """Return a figure of `traces` on the x and y `axes`, `height` pixels high, with further layout `attributes`.

    `title` is stored in `layout.meta` and rendered as an HTML caption, because Plotly does not wrap titles.
    """
    layout = {"meta": {"title": title}, "height": height, "xaxis": axes[0], "yaxis": axes[1]}
    layout["margin"] = {"l": 8, "r": 12, "t": 12, "b": 8}
    layout["font"] = {"family": "system-ui, sans-serif", "size": 12, "color": TEXT_COLOR}
    layout["legend"] = {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"}
    hover_colors = {"bgcolor": "white", "bordercolor": GRAY, "font": {"color": TEXT_COLOR}}
    layout["hoverlabel"] = hover_colors | {"namelength": -1, "align": "left"}
    return {"data": traces, "layout": layout | attributes}


def build_line_chart(
    series: Series, x_title: str, y_title: str, title: str = "", height: int = 340, **y_options: Any
) -> Figure:
    """Return a chart with one line per entry of `series`. A series with an isolated point also has markers.

    Args:
        series: The x and y values by series name.
        x_title: The title of the x axis.
        y_title: The title of the y axis.
        title: The caption.
        height: The height in pixels.
        **y_options: The arguments of `build_axis` for the y axis, which by default starts at zero.
    """
    traces = []
    for index, (name, (x, y)) in enumerate(series.items()):
        y = to_json_numbers(y)
        line = {"color": get_color(index), "dash": DASHES[index % len(DASHES)], "width": 2}
        runs = itertools.groupby(y, lambda value: value is not None)  # no line segment reaches a run of one point
        mode = "lines+markers" if any(is_defined and len(list(run)) == 1 for is_defined, run in runs) else "lines"
        styles = {"line": line, "marker": build_marker_style(index, 7), "mode": mode}
        traces.append({"name": escape_text(name), "x": to_json_numbers(x), "y": y, **styles})
    y_options.setdefault("rangemode", "tozero")
    axes = build_axis(x_title), build_axis(y_title, **y_options)
    return build_figure(traces, axes, title, height, hovermode="x unified", showlegend=len(traces) > 1)


def build_scatter_chart(series: Series, x_title: str, y_title: str, **options: Any) -> Figure:
    """Plot `series` as points, at half width. `x_title`, `y_title` and `options` are as in `build_line_chart`."""
    chart = build_line_chart(series, x_title, y_title, **options)
    for index, trace in enumerate(chart["data"]):
        trace.update(mode="markers", marker=build_marker_style(index, 12) | {"opacity": 0.85}, cliponaxis=False)
    chart["layout"]["hovermode"], chart["layout"]["meta"]["small"] = "closest", True
    return chart


def build_bar_chart(series: GroupedSeries, y_title: str, title: str = "", as_percent: bool = False) -> Figure:
    """Return a grouped bar chart of `series`, each of which has group names and one value per group.

    `title` is the caption. `y_title` and `as_percent` configure the y axis, as in `build_axis`.
    """
    heights = {name: dict(zip(map(str, x), to_json_numbers(y), strict=True)) for name, (x, y) in series.items()}
    groups = list(dict.fromkeys(group for values in heights.values() for group in values))
    traces: list[PlotlyObject] = []
    for index, (name, values) in enumerate(heights.items()):
        pattern = {"shape": _BAR_PATTERNS[index % len(_BAR_PATTERNS)], "solidity": 0.15}
        marker = {"color": get_color(index), "pattern": pattern}
        coordinates = {"x": list(range(len(groups))), "y": [values.get(group) for group in groups]}
        traces.append({"type": "bar", "name": escape_text(name), **coordinates, "marker": marker})
    axes = build_category_axis(groups), build_axis(y_title, as_percent=as_percent)
    return build_figure(traces, axes, title, showlegend=len(traces) > 1)


def sample_evenly[T](items: Sequence[T], max_count: int) -> list[T]:
    """Return at most `max_count` evenly spaced `items`, including the first and the last."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(max_count, len(items))).round().astype(int)]


def build_rebuild_chart(rebuild_rows: Mapping[str, Sequence[int]], title: str = "", end: int | None = None) -> Figure:
    """Return a rug plot of `rebuild_rows` by model name (figure 5 of the prototype paper).

    `title` is the caption, and `end` the upper bound of the row axis.
    """
    traces = []
    for index, (name, rows) in enumerate(rebuild_rows.items()):
        x = to_json_numbers(sample_evenly(rows, MAX_REBUILD_TICKS))
        tick = {"symbol": "line-ns-open", "size": 14, "color": get_color(index), "line": {"width": 2}}
        hover = {"name": escape_text(name), "hovertemplate": "row %{x:,}", "cliponaxis": False}
        traces.append({"mode": "markers", "x": x, "y": [index] * len(x), "marker": tick, **hover})
    x_axis = build_axis("Rows", range=[0, end]) if end else build_axis("Rows", rangemode="tozero")
    y_axis = build_category_axis(rebuild_rows, reverse=True, showgrid=True)
    return build_figure(traces, (x_axis, y_axis), title, 70 + 32 * len(rebuild_rows), showlegend=False)


def group_curve_points(points: Sequence[CurvePoint]) -> list[tuple[CurvePoint, ...]]:
    """Split `points` into at most `MAX_CURVE_POINTS` groups of adjacent points."""
    return list(itertools.batched(points, max(1, math.ceil(len(points) / MAX_CURVE_POINTS)), strict=False))


def _compute_window_errors(result: Result, metric: str = "accuracy") -> tuple[list[int], list[float]]:
    """Return the last row of each group of windows in `result`, and 1 minus `metric` within the group."""
    groups = group_curve_points(result.points)
    group_counts = (sum((point.window for point in group[1:]), group[0].window) for group in groups)
    return [group[-1].rows for group in groups], [1 - getattr(counts, metric) for counts in group_counts]


def build_error_chart(results: Mapping[str, Result], *, baseline: bool = False) -> Figure:
    """Return the error per window of each of `results`. `baseline` adds that of the no-change classifier."""
    series = {name: _compute_window_errors(result) for name, result in results.items()}
    if baseline:
        series["baseline"] = _compute_window_errors(next(iter(results.values())), "no_change_accuracy")
    chart = build_line_chart(series, "Rows", "Error", as_percent=True)
    chart["layout"]["xaxis"].update(range=[0, max(1, *(result.rows for result in results.values()))], hoverformat=",")
    if baseline:
        chart["data"][-1].update(line={"color": GRAY, "width": 1}, marker={"color": GRAY}, zorder=-1)
    return chart
