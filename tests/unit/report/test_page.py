"""Pages built directly from sections."""

import polars as pl

from driftline.report import charts
from driftline.report.page import Page, Section

TAG, SCRIPT, COLUMN = "<b>a</b>&amp;", "</script><img src=x>", "<i>%{x}{{7}}</i>"


def test_page_escapes_names_in_headings_tables_and_charts(open_report, tmp_path):
    series = {TAG: ([1, 2], [0.5, float("nan")]), SCRIPT: ([1, 2], [0.1, 0.2])}
    figures = [
        charts.build_line_chart(series, COLUMN, TAG, title=SCRIPT, log=True),
        charts.build_scatter_chart(series, COLUMN, TAG),
        charts.build_bar_chart({TAG: ([COLUMN, "2020-01-01"], [1, 2]), SCRIPT: ([COLUMN], [3])}, ""),
        charts.build_rebuild_chart({TAG: [1, 2], COLUMN: [], SCRIPT: [3]}),
    ]
    section = Section(TAG, SCRIPT, figures, pl.DataFrame({COLUMN: [SCRIPT]}))
    Page(SCRIPT, TAG, [section]).write_html(tmp_path / "page.html")
    page = open_report(tmp_path / "page.html")
    assert [page.inner_text(part) for part in ("h1", "h2", "th", "td")] == [SCRIPT, TAG, COLUMN, SCRIPT]
    for figure in page.locator("figure").all():
        assert {TAG, COLUMN, SCRIPT} <= set(figure.locator("svg text").all_text_contents())
