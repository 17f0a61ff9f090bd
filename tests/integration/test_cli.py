"""The command line, each command in a process of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from support.commands import run_command
from support.streams import generate_mixed_stream

import driftline


@pytest.fixture
def input_path(tmp_path):
    frame, labels = generate_mixed_stream(2500)
    frame.fill_nan(None).with_columns(kind=pl.Series(list(labels))).write_csv(tmp_path / "rows.csv")
    return tmp_path / "rows.csv"


def test_run_prints_json_and_writes_a_prediction_for_each_row(input_path, tmp_path):
    options = "run - --model periodic --set base.max_depth=4 --window 500 --warmup 500 --labelled 0.5 --json"
    process = run_command(*options.split(), "--predictions", tmp_path / "p.csv", input=input_path.read_text())
    result, predictions = json.loads(process.stdout), pl.read_csv(tmp_path / "p.csv", infer_schema_length=None)
    assert result["model"] == "periodic"
    assert result["rows"] == 2500
    assert result["scored"] == 2000
    assert result["rebuilds"] == 4
    assert predictions.columns == ["row", "prediction", "confidence", "label"]
    assert len(predictions) == 2500
    assert result["accuracy"] == (predictions["prediction"] == predictions["label"]).sum() / 2000 > 0.8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "hoefding-tree"], "Did you mean hoeffding-tree?"),
        (["--model", "vfdt", "--set", "grase=5"], "Did you mean grace?"),
        (["--labelled", "10"], "--labelled must be a number in [0, 1]; got 10.0."),
        (["--window", "1h"], "--time"),
        (["--assume-label", "low"], "--after"),
        (["--assume-label", "low", "--after", "60d"], "--time"),
        (["--target", "knd"], "kind"),
        (["--predictions", "rows.csv"], "named twice"),
    ],
)
def test_invalid_option_gives_an_error_message_and_no_output(input_path, arguments, message):
    content = input_path.read_bytes()
    process = run_command("run", "rows.csv", *arguments, cwd=input_path.parent, exit_code=2)
    assert message in process.stderr
    assert not process.stdout
    assert input_path.read_bytes() == content


def test_run_learns_from_one_sided_labels_with_arrival_times():
    def format_line(day):
        is_fraud = day % 5 == 0
        label_time, amount, label = ((day + 3) * 86_400, 900, "fraud") if is_fraud else ("", 20, "")
        return f"{day * 86_400},{label_time},{amount},{label}\n"

    rows = "ts,reported,amount,kind\n" + "".join(map(format_line, range(200)))
    options = "run - --model naive-bayes --time ts --label-time reported --window 4w --assume-label ok --after 10d"
    result = json.loads(run_command(*options.split(), "--json", input=rows).stdout)
    assert result["labels_given"] == 40
    assert result["labels_assumed"] == 152
    assert result["scored"] == 192
    assert result["recall"]["fraud"] > 0.9
    assert result["roc_auc"] > 0.9
    assert result["base_accuracy"] is None
    assert "PR AUC of 'fraud'" in run_command(*options.split(), input=rows).stdout


def test_failed_run_preserves_the_previous_output(input_path, tmp_path):
    input_path.write_text(input_path.read_text() + "oops,1,tcp,low\n")
    (output_path := tmp_path / "p.csv").write_text("old")
    process = run_command("run", input_path, "--model", "naive-bayes", "--predictions", output_path, exit_code=2)
    assert "line 2502" in process.stderr.replace(",", "")
    assert "size" in process.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"rows.csv", "p.csv"}
    assert output_path.read_text() == "old"


def test_predictions_escape_spreadsheet_formulas():
    options = "run - --model no-change --predictions - --header"
    process = run_command(*options.split(), input="a,y\n1,=1+1\n2,-1\n3,007\n")
    assert process.stdout.splitlines()[1:] == ["1,,,'=1+1", "2,'=1+1,1.0,-1", "3,-1,1.0,007"]


def test_generate_writes_the_prototype_paper_stream(tmp_path):
    run_command("generate", "prototype-paper", "--output", tmp_path / "s.csv")
    frame = pl.read_csv(tmp_path / "s.csv")
    last = frame.tail(7500).filter(pl.col("class") == "B")
    assert len(frame) == 750_000
    assert len(last) == 2500
    assert (last["x"].mean(), last["y"].mean(), last["y"].var()) == pytest.approx((3, 2, 0.5), abs=0.05)


@pytest.mark.parametrize("command", ["run", "serve"])
def test_help_imports_no_slow_library(command):
    code = (
        f"import sys; from driftline.cli import app; app([{command!r}, '--help'], standalone_mode=False); "
        "print(*{'numpy', 'numba', 'polars', 'sklearn'} & set(sys.modules), file=sys.stderr)"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "--pending-bytes" in process.stdout
    assert process.stderr.strip() == ""


def test_kernel_cache_is_reused_until_any_kernel_source_changes(tmp_path):
    shutil.copytree(Path(driftline.__file__).parent, tmp_path / "driftline")
    code = "import numpy; from driftline.kernels.numerics import draw_uniforms as draw; draw(0, 0, numpy.arange(3))"

    def is_compiled_again(cache_directory=tmp_path / "cache"):
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache_directory)}
        command = [sys.executable, "-c", code]
        process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=True)
        return b"Compiling" in process.stderr

    assert is_compiled_again()
    assert not is_compiled_again()
    with (tmp_path / "driftline/learners/tree/layout.py").open("a") as source:
        source.write("# edited\n")
    assert is_compiled_again()
    assert is_compiled_again(tmp_path / "driftline" / "errors.py" / "uncreatable")


@pytest.mark.parametrize(("model", "max_error_percent"), [("auto", 6.5), ("deferred-active", 11)])
def test_error_on_kdd_is_bounded(reference_data, model, max_error_percent):
    files = reference_data / "kddcup.data_10_percent.gz", reference_data / "corrected.gz"
    options = f"--model {model} --window 10000 --warmup 10000 --labelled 0.1 --delay window"
    output = run_command("run", *files, *options.split()).stdout
    assert float(re.search(r"^Error +([\d.]+)%$", output, re.MULTILINE)[1]) < max_error_percent
    assert "805,050" in output
    assert "'mailbomb.' (row" in output
    assert "Rebuilds" in output
    assert "Labels requested" in output
