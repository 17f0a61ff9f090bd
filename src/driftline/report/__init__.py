"""Self-contained HTML reports.

`page` renders sections to HTML, `charts` builds Plotly figures, and the other modules build the sections of each
report.
"""
