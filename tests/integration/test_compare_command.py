"""`driftline compare`."""

import json

import polars as pl
import pytest
from support.streams import generate_mixed_stream
from typer.testing import CliRunner

from driftline.cli import app


@pytest.fixture
def arguments(tmp_path):
    frame, labels = generate_mixed_stream(2000, flip_row=1000)
    frame.with_columns(label=pl.Series(list(labels))).write_csv(path := tmp_path / "rows.csv")
    return ["compare", str(path), "--model", "efdt", "--model", "periodic", "--set", "base.max_depth=1"]


def test_json_has_an_object_for_each_run_and_the_curve_has_moa_columns(arguments, tmp_path):
    curve_path = tmp_path / "curve.csv"
    runs = json.loads(CliRunner().invoke(app, [*arguments, "--json", "--curve", str(curve_path)]).stdout)
    assert [run["model"] for run in runs] == ["efdt", "periodic"]
    last_point = pl.read_csv(curve_path).row(-1, named=True)
    assert last_point["classifications correct (percent)"] == pytest.approx(100 * runs[1]["accuracy"])
    assert last_point["learning evaluation instances"] == 2000


def test_misspelled_parameter_gets_a_suggestion(arguments):
    assert "Did you mean grace?" in str(CliRunner().invoke(app, [*arguments, "--set", "grac=1"]).exception)
