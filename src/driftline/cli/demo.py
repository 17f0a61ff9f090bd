"""`driftline demo`."""

from typing import Annotated

from typer import Option

from driftline.cli import display
from driftline.cli.compare import DEFAULT_MODELS
lazy from driftline.backtest.compare import compare
lazy from driftline.catalog import build_model
lazy from driftline.data.files import validate_output_path
lazy from driftline.generators import prototype_paper

_WINDOW = 7500


def run_demo(report: Annotated[str, Option(metavar="FILE", help="The HTML report.")] = "driftline-demo.html") -> None:
    """Compare four ways to keep a model current, on a built-in drifting stream."""
    validate_output_path(report)
    print("750,000 rows in three classes, one of them drifting. A fifth of the labels are shown, a window late.\n")
    models = [build_model(name, {}, window=_WINDOW) for name in DEFAULT_MODELS]
    comparison = compare(prototype_paper(), models, window=_WINDOW, warmup=_WINDOW, labelled=0.2, delay="window")
    comparison.report(report, "driftline demo")
    print(f"{display.format_ranking(comparison)}\n\nOpen {report} to see the curves.")
