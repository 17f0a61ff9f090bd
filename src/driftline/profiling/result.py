"""The result of profiling, and its conversions to JSON, tables and CSV."""

import collections
from dataclasses import dataclass
from typing import Any

import polars as pl

from driftline.data.files import FilePath, escape_formulas, open_atomic
from driftline.errors import SettingError
from driftline.profiling.column import ColumnProfile, Shift
lazy from driftline.report.profile import Page, build_profile_page

_MAX_LISTED_SHIFTS, _MAX_TEXT_LENGTH = 12, 24


def format_value(value: float | str | None) -> str:
    """Return `value` as a rounded number, or as truncated, quoted text with its control characters escaped."""
    if value is None:
        return "-"
    if isinstance(value, str):
        return repr(value if len(value) <= _MAX_TEXT_LENGTH else value[: _MAX_TEXT_LENGTH - 1] + "…")
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


@dataclass(repr=False)
class Profile:
    """The profile of a stream.

    Attributes:
        rows: The number of rows.
        columns: The statistics of each column, by name.
        sample: The uniformly sampled rows in stream order, or None if none were requested.
    """

    rows: int
    columns: dict[str, ColumnProfile]
    sample: pl.DataFrame | None

    def __repr__(self) -> str:
        return f"<Profile of {self.rows:,} rows and {len(self.columns):,} columns: see .table, .shifts and .report()>"

    def to_dict(self) -> dict[str, Any]:
        """Return the statistics as JSON-serializable data."""
        return {"rows": self.rows, "columns": {name: column.to_dict() for name, column in self.columns.items()}}

    @property
    def table(self) -> pl.DataFrame:
        """A row of formatted text for each column. `to_dict` returns the unformatted values."""
        return pl.DataFrame([self._format_column(name, column) for name, column in self.columns.items()])

    def _format_column(self, name: str, column: ColumnProfile) -> dict[str, str]:
        modes = [item for item in column.frequent_items[:1] if item[1] > column.frequency_error + 1]
        return {
            "Column": name,
            "Kind": column.kind,
            "Missing": "<0.1%" if 0 < column.missing_fraction < 0.001 else f"{column.missing_fraction:.1%}",
            "Distinct": f"{'' if column.is_distinct_count_exact else '~'}{column.distinct_count:,}",
            "Mean": format_value(column.statistics["mean"]),
            "Std": format_value(column.statistics["std"]),
            "5%": format_value(column.quantiles.get("0.05")),
            "Median": format_value(column.quantiles.get("0.5")),
            "95%": format_value(column.quantiles.get("0.95")),
            "Commonest": f"{format_value(modes[0][0])} ({modes[0][1] / self.rows:.0%})" if modes else "-",
            "Moved": f"{column.movement.distance:.2f}" if column.movement.row else "-",
            "From row": format_value(column.movement.row),
        }

    @property
    def shifts(self) -> pl.DataFrame:
        """The abrupt changes with the largest total distance over all columns, in stream order."""
        by_row: dict[int, list[tuple[str, Shift]]] = collections.defaultdict(list)
        for name, column in self.columns.items():
            for shift in column.movement.shifts:
                by_row[shift.row].append((name, shift))
        largest = sorted(by_row, key=lambda row: -sum(shift.distance for _, shift in by_row[row]))[:_MAX_LISTED_SHIFTS]
        records = [(row, len(by_row[row]), self._format_examples(by_row[row])) for row in sorted(largest)]
        return pl.DataFrame(records, {"Near row": pl.Int64, "Columns": pl.Int64, "Such as": pl.String}, orient="row")

    def _format_examples(self, shifts: list[tuple[str, Shift]]) -> str:
        """Describe two of `shifts`, preferring changed values, nominal columns, and last columns, such as a label."""
        ranks = {name: (shift.before != shift.after, self.columns[name].kind != "numeric") for name, shift in shifts}
        return "; ".join(
            f"{name}: {format_value(before)} to {format_value(after)}" if before != after else name
            for name, (_, _, before, after) in sorted(shifts, key=lambda pair: ranks[pair[0]])[::-1][:2]
        )

    def report(self, path: FilePath | None = None, command: str = "") -> Page | None:
        """Write the HTML report, which quotes `command`, to `path`. Without a `path`, return it for a notebook."""
        page = build_profile_page(self, command)
        if path is None:
            return page
        page.write_html(path)
        return None

    def write_sample(self, path: FilePath) -> None:
        """Write `sample` to `path` as CSV, with an apostrophe before text that a spreadsheet would run as a formula."""
        if self.sample is None:
            raise SettingError("write_sample requires a profile with sample > 0; got sample=0.")
        names = escape_formulas(pl.Series(self.sample.columns))
        with open_atomic(path) as file:
            pl.DataFrame([[name] for name in names], orient="col").write_csv(file, include_header=False)
            pl.DataFrame([_to_csv_text(column) for column in self.sample]).write_csv(file, include_header=False)


def _to_csv_text(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_numeric() else escape_formulas(text)
