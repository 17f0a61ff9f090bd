"""The HTML report of a `Profile`."""

from driftline.profiling.column import ColumnProfile
from driftline.profiling.result import Profile, format_value
from driftline.report import charts
from driftline.report.charts import COLORS, Figure, build_axis, build_figure, format_count, to_json_numbers
from driftline.report.page import Page, Section

_MAX_CHARTED_COLUMNS, _CHART_HEIGHT = 60, 220
_STATISTIC_TITLES = {"mean": "Mean", "recent_mean": "Recent mean", "std": "Std", "min": "Min", "max": "Max"}


def build_profile_page(profile: Profile, command: str) -> Page:
    """Return the report of `profile`, quoting the `command` that produced it."""
    columns, row_text = profile.columns, format_count(profile.rows, "row")
    top_names = set(sorted(columns, key=lambda name: -columns[name].movement.distance)[:_MAX_CHARTED_COLUMNS])
    charted = {name: column for name, column in columns.items() if name in top_names}
    moved_count = sum(bool(column.movement.distance) for column in columns.values())
    movement = next(iter(columns.values())).movement
    summary = f"{moved_count:,} of {format_count(len(columns), 'column')} moved over {row_text}."
    if len(movement.segment_starts) < 2:
        summary = f"With {row_text}, the stream is too short to show movement."
    sections = []
    if moved := {name: column for name, column in charted.items() if column.movement.distance}:
        text = "Each segment of rows is compared with the first. A distance of 0 is the same distribution, and 1 is no "
        text += f"value in common. Distances under {movement.threshold:.2f} are not significant, and are left blank."
        sections.append(Section("When the columns moved", text, [_build_heat_map(moved, profile.rows)]))
    if (shifts := profile.shifts).height:
        text = "Where adjacent segments differ most, with the median or mode before and after."
        sections.append(Section("The largest shifts", text, table=shifts))
    text = f"The {_MAX_CHARTED_COLUMNS} that moved furthest are charted below." if len(charted) < len(columns) else ""
    sections.append(Section("Columns", text, table=profile.table))
    sections += [_build_column_section(name, column, profile.rows) for name, column in charted.items()]
    if command:
        sections.append(Section("Run it again", code=command))
    metrics = {"Rows": profile.rows, "Columns": len(columns), "Columns that moved": moved_count}
    return Page("Profile", summary, sections, [(name, f"{value:,}") for name, value in metrics.items()])


def _build_heat_map(columns: dict[str, ColumnProfile], row_count: int) -> Figure:
    movements = [column.movement for column in columns.values()]
    significant = (each.distances_from_first * (each.distances_from_first > each.threshold) for each in movements)
    trace = {**charts.HEAT_MAP_STYLE, "x": [*to_json_numbers(movements[0].segment_starts), row_count]}
    trace["z"] = [to_json_numbers(distances.round(2)) for distances in significant]
    trace.update(colorscale=[[0, "#FFFFFF"], [1, COLORS[0]]], colorbar={"thickness": 8, "outlinewidth": 0, "xpad": 2})
    trace["hovertemplate"] = "%{y}, near row %{x:,.0f}: %{z}<extra></extra>"
    y_axis = charts.build_category_axis(columns, reverse=True)
    return build_figure([trace], (build_axis("Rows"), y_axis), height=120 + 16 * len(movements))


def _build_column_section(name: str, column: ColumnProfile, row_count: int) -> Section:
    distinct = f"{'' if column.is_distinct_count_exact else 'about '}{column.distinct_count:,}"
    properties = [("Kind", column.kind), ("Missing", f"{column.missing_fraction:.2%}"), ("Distinct", distinct)]
    figures = []
    if column.quantiles:
        properties += [(title, format_value(column.statistics[key])) for key, title in _STATISTIC_TITLES.items()]
        properties += [(f"{float(key):.0%} quantile", format_value(value)) for key, value in column.quantiles.items()]
        figures.append(_build_histogram(column))
    elif items := column.frequent_items[:8]:
        bars = {name: ([value for value, _ in items], [count / row_count for _, count in items])}
        figures.append(charts.build_bar_chart(bars, "Share of rows", title="Commonest values", as_percent=True))
    if items := column.frequent_items[:3]:
        text = ", ".join(f"{format_value(value)} ({count:,})" for value, count in items)
        properties.append(("Commonest (at least)" if column.frequency_error else "Commonest", text))
    if (movement := column.movement).distance:
        series = {name: (movement.segment_starts, movement.distances_from_first)}
        figure = charts.build_line_chart(series, "Rows", "Distance", "Distance from the first segment", range=[0, 1.03])
        labels = [charts.escape_text(format_value(value)) for value in movement.typical_values]
        figure["data"][0].update(text=labels, hovertemplate="%{y:.2f}, typically %{text}")
        figures.append(figure)
    for figure in figures:
        figure["layout"]["height"], figure["layout"]["meta"]["small"] = _CHART_HEIGHT, True
    return Section(name, charts=figures, properties=properties)


def _build_histogram(column: ColumnProfile) -> Figure:
    edges, counts = column.bin_edges, column.bin_counts
    if len(counts) == 1:
        series = {"Rows": ([format_value(column.statistics["min"])], counts)}
        return charts.build_bar_chart(series, "Rows", title="Histogram")
    bars = {"type": "bar", "x": edges[:-1], "y": counts, "offset": 0, "width": edges[1] - edges[0]}
    trace = {**bars, "marker": {"color": COLORS[0]}, "hovertemplate": "from %{x}: %{y:,} rows<extra></extra>"}
    return build_figure([trace], (build_axis(), build_axis("Rows")), "Histogram")
