"""Experiment results: their charts, their comparison with a paper's claims, and their output files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from driftline.data.files import escape_formulas, open_atomic
from driftline.report import charts
from driftline.report.charts import Figure
from driftline.report.page import Page, Section

HOLDS, FAILS, NOT_JUDGED = "holds", "does not hold", "not judged"
_VERDICT_SYMBOLS = {HOLDS: "✓", FAILS: "✗", NOT_JUDGED: "○"}
_MAX_MARKED_POINTS = 12  # a line with more points has no markers
_MAX_MARKER_SIZE = 14


@dataclass(frozen=True)
class Claim:
    """A claim of the `paper`, the `observed` result, and whether it `holds` (None if this run cannot test it)."""

    paper: str
    observed: str
    holds: bool | None


@dataclass(frozen=True)
class Finding:
    """The result of one experiment.

    Attributes:
        title: The section heading.
        method: The description of the experiment.
        tables: The CSV tables, by file name suffix.
        charts: The figures of the section.
        claims: The claims that the experiment tests.
        displayed_table: The table of the section, if any.
    """

    title: str
    method: str
    tables: dict[str, pl.DataFrame]
    charts: Sequence[Figure] = ()
    claims: Sequence[Claim] = ()
    displayed_table: pl.DataFrame | None = None


def format_values(values: Mapping[str, float], template: str) -> str:
    """Return the names and `values`, each formatted with `template`, separated by commas.

    >>> format_values({"a": 1.5, "b": 2}, "{:.1f}%")
    'a 1.5%, b 2.0%'
    """
    return ", ".join(f"{name} {template.format(value)}" for name, value in values.items())


def write_findings(
    output_directory: Path, name: str, title: str, source: str, findings: Sequence[Finding], scale: float
) -> str:
    """Write `findings` to `name`.html and `name`-*.csv in `output_directory`, and return the page's summary.

    `title` is the page title and `source` describes the input data. No claim is judged if `scale` is below 1.
    """

    rows, sections = [], []
    for finding in findings:
        paragraphs, displayed = [finding.method], finding.displayed_table
        for claim in finding.claims:
            verdict = NOT_JUDGED if claim.holds is None or scale < 1 else HOLDS if claim.holds else FAILS
            rows.append((finding.title, verdict, claim.paper, claim.observed))
            heading = f"{_VERDICT_SYMBOLS[verdict]} {verdict.capitalize()}."
            paragraphs.append(f"{heading} Paper: {claim.paper} Here: {claim.observed}")
        rounded = None if displayed is None else displayed.with_columns(pl.col(pl.Float64).round(2))
        sections.append(Section(finding.title, "\n\n".join(paragraphs), list(finding.charts), rounded))
    claims = pl.DataFrame(rows, ["experiment", "verdict", "paper", "driftline"], orient="row")
    tables = {"claims": claims} | {key: table for finding in findings for key, table in finding.tables.items()}
    for key, table in tables.items():
        columns = [escape_formulas(column) if column.dtype == pl.String else column for column in table]
        with open_atomic(output_directory / f"{name}-{key}.csv") as file:
            pl.DataFrame(columns).write_csv(file)

    verdicts = claims["verdict"].to_list()
    summary = f"Of {len(verdicts) - verdicts.count(NOT_JUDGED)} claims tested, {verdicts.count(HOLDS)} hold."
    if scale < 1:
        summary = f"This run used {scale:.0%} of the rows, so it judges no claim."
    Page(title, f"{summary} {source}", sections).write_html(output_directory / f"{name}.html")
    return f"{summary} {source}"


def _group_series(table: pl.DataFrame, x: str, y: str, group_column: str) -> charts.Series:
    return {name: (group[x], group[y]) for (name,), group in table.group_by(group_column, maintain_order=True)}


def build_table_chart(table: pl.DataFrame, x: str, y: str, group_column: str, y_title: str, **options: Any) -> Figure:
    """Plot the columns `x` and `y` of `table`, with one line per value of `group_column`.

    `y_title` and `options` are as in `charts.build_line_chart`.
    """
    series, x_title = _group_series(table, x, y, group_column), x.replace("_", " ").capitalize()
    range_mode = "normal" if y == "accuracy" else "tozero"  # zero would hide differences of a few percentage points
    chart = charts.build_line_chart(series, x_title, y_title, rangemode=range_mode, **options)
    for trace in chart["data"] if table[x].n_unique() <= _MAX_MARKED_POINTS else ():
        trace["mode"] = "lines+markers"
    return chart


def build_class_scatter_chart(table: pl.DataFrame, title: str) -> Figure:
    """Plot the columns x and y of `table` by class, captioned `title`; a `sampled` column sets the marker areas."""
    table = table.sort("class")
    chart = charts.build_scatter_chart(_group_series(table, "x", "y", "class"), "x", "y", title=title, height=300)
    chart["layout"]["xaxis"]["range"], chart["layout"]["yaxis"]["range"] = [-0.3, 6.3], [-3.8, 3.8]
    relative_area = pl.col("sampled") / pl.col("sampled").max()
    size = 2 + _MAX_MARKER_SIZE * relative_area.sqrt() if "sampled" in table.columns else pl.lit(5)
    for trace, group in zip(chart["data"], table.with_columns(size=size).partition_by("class"), strict=True):
        trace["marker"]["size"] = group["size"].to_list()
    return chart


def share_y_axis(*figures: Figure) -> list[Figure]:
    """Make `figures` half-width with a common y range, and return them."""
    values = [y for chart in figures for trace in chart["data"] for y in trace["y"]]
    for chart in figures:
        chart["layout"]["meta"]["small"] = True
        chart["layout"]["yaxis"]["range"] = [min(values) - 1, max(values) + 1]
    return list(figures)
