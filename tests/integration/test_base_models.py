"""LightGBM, XGBoost and a pipeline that names columns, each as the base model, through save and resume."""

import io
import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support.base_models import build_lightgbm, build_pipeline, build_verbose_lightgbm, build_xgboost
from support.commands import run_command
from support.streams import generate_mixed_stream

import driftline as dl

FRAME, LABELS = generate_mixed_stream(1200)  # the class "late" first appears after row 600
TABLE = FRAME.with_columns(label=pl.Series(list(LABELS)))


@pytest.mark.parametrize("policy", ["periodic", "auto"])
@pytest.mark.parametrize("build_base", [build_lightgbm, build_xgboost, build_pipeline])
def test_loaded_model_matches_an_uninterrupted_one(build_base, policy, tmp_path, caplog, capfd):
    reference, model = (dl.DeferredClassifier(base=build_base(), policy=policy, window=200) for _ in range(2))
    expected = reference.test_then_train(FRAME, LABELS)
    predictions = []
    for rows in (slice(500), slice(500, 900), slice(900, None)):  # saved before the late class, and after it
        predictions.extend(model.test_then_train(FRAME[rows], LABELS[rows]))
        dl.save(model, tmp_path / "model.dl")
        model = dl.load(tmp_path / "model.dl")
    assert predictions == list(expected)
    np.testing.assert_allclose(model.predict_proba(FRAME), reference.predict_proba(FRAME), atol=1e-12)
    assert len(model.registry.current_model.classes) == 3
    assert np.mean(expected[1000:] == LABELS[1000:]) > 0.85
    assert caplog.text == ""
    assert capfd.readouterr().out == ""


def run_on_table(directory, table, *arguments):
    table.write_csv(directory / "rows.csv")
    return run_command("run", "rows.csv", *arguments, cwd=directory)


@pytest.mark.parametrize("build_base", [build_verbose_lightgbm, build_xgboost, build_pipeline])
def test_resumed_run_matches_an_uninterrupted_one_and_logs_only_to_stderr(build_base, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    options = ["--model", "periodic", "--window", "200", "--base", f"support.base_models:{build_base.__name__}"]
    first_run = run_on_table(tmp_path, TABLE[:500], *options, "--save", "run.dl", "--json")
    resumed_run = run_on_table(tmp_path, TABLE[500:], "--resume", "run.dl", "--predictions", "-")

    reference = dl.DeferredClassifier(base=build_base(), policy="periodic", window=200)
    expected = reference.test_then_train(FRAME, LABELS)[500:].tolist()
    assert json.loads(first_run.stdout)["rows"] == 500
    assert pl.read_csv(io.StringIO(resumed_run.stdout))["prediction"].to_list() == expected
    assert "late" in expected
    for process in (first_run, resumed_run):
        assert "trust" not in process.stderr
        assert "fitted again" not in process.stderr
        assert "Warning:" not in process.stderr
        assert ("[LightGBM]" in process.stderr) == (build_base is build_verbose_lightgbm)
