"""Rendering of sections to one HTML file with inline charts, styles and scripts, which opens offline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files

import jinja2
from markupsafe import Markup, escape
lazy import polars as pl

from driftline.data.files import FilePath, open_atomic
from driftline.report.charts import Figure

type NamedValues = Sequence[tuple[str, str]]

_JSON_OPTIONS = {"separators": (",", ":"), "allow_nan": False, "ensure_ascii": False}


@dataclass
class Section:
    """One section of a page. All text is escaped, and empty fields are omitted.

    Attributes:
        title: The heading.
        text: Paragraphs, separated by blank lines.
        charts: Plotly figures.
        table: A table.
        properties: Name-value pairs, rendered as a compact list.
        code: Preformatted text, such as a command line.
    """

    title: str
    text: str = ""
    charts: list[Figure] = field(default_factory=list)
    table: pl.DataFrame | None = None
    properties: NamedValues = ()
    code: str = ""


def read_chart_script() -> str:
    """Return the JavaScript source of Plotly and of `drawFigure(element, figure)`."""
    paths = files("plotly") / "package_data" / "plotly.min.js", files("driftline.report") / "assets" / "draw.js"
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def _format_cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if type(value) is int else str(value)


def _is_numeric_column(column: pl.Series) -> bool:
    """Return whether `column` holds numbers, possibly formatted as text, and is therefore right-aligned."""
    return bool(column.cast(str).str.contains(r"^[-+\d][\d.,%± ]*$").all()) or column.dtype.is_numeric()


@dataclass(repr=False)
class Page:
    """A page with a `title`, a `summary` paragraph, `sections` and headline `metrics`. A notebook displays it."""

    title: str
    summary: str
    sections: Sequence[Section]
    metrics: NamedValues = ()

    @property
    def html(self) -> str:
        """The page as an HTML document."""
        loader = jinja2.PackageLoader("driftline.report", "assets")
        environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        environment.policies["json.dumps_kwargs"] = _JSON_OPTIONS
        environment.filters["cell"], environment.tests["numeric"] = _format_cell, _is_numeric_column
        return environment.get_template("page.html").render(vars(self), script=Markup(read_chart_script()))

    def write_html(self, path: FilePath) -> None:
        """Write the HTML document to `path` atomically."""
        with open_atomic(path) as file:
            file.write(self.html.encode(errors="replace"))

    def _repr_html_(self) -> str:
        """Return the document in an iframe, which isolates its styles and scripts."""
        style = "width:100%;height:900px;border:0"
        return f'<iframe title="Report" sandbox="allow-scripts" style="{style}" srcdoc="{escape(self.html)}"></iframe>'

    def __repr__(self) -> str:
        return "<A report, which a notebook shows here. For a file, give a path: result.report('report.html')>"
