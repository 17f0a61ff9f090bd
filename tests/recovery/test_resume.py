"""`--save`, `--resume` and `inspect`, each step in a process of its own."""

import gzip
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE

import polars as pl
import pytest
from support.commands import COMMAND, run_command
from support.models import build_test_model
from support.streams import generate_mixed_stream

import driftline as dl

FRAME, LABELS = generate_mixed_stream(2400, flip_row=900)
ROWS = FRAME.with_columns(label=pl.Series(list(LABELS))).with_row_index("id")
REPLAY_OPTIONS = ["--window", "250", "--warmup", "200", "--labelled", "0.4", "--delay", "70", "--budget", "0.1"]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in {"all": ROWS, "first": ROWS[:1111], "rest": ROWS[1111:]}.items():
        rows.write_csv(f"{name}.csv")


def compute_metrics(*arguments):
    return json.loads(run_command("run", *arguments, "--json").stdout) | {"seconds": 0, "model_bytes": 0}


def get_run_error(*arguments):
    return run_command("run", "rest.csv", *arguments, exit_code=2).stderr


@pytest.mark.parametrize("name", ["auto", "cvfdt"])
def test_resumed_run_matches_an_uninterrupted_run(name):
    expected = compute_metrics("all.csv", "--model", name, *REPLAY_OPTIONS, "--predictions", "whole.csv")
    compute_metrics("first.csv", "--model", name, *REPLAY_OPTIONS, "--save", "m.dl")
    assert compute_metrics("rest.csv", "--resume", "m.dl", "--predictions", "resumed.csv") == expected
    assert Path("resumed.csv").read_text().splitlines()[1:] == Path("whole.csv").read_text().splitlines()[1112:]


def test_input_is_identified_by_its_rows():
    expected = compute_metrics("all.csv", "--model", "efdt", *REPLAY_OPTIONS)
    compute_metrics("first.csv", "--model", "efdt", *REPLAY_OPTIONS, "--save", "m.dl")
    with gzip.open("extended.csv.gz", "wt") as file:
        file.write(ROWS.write_csv())
    assert compute_metrics("extended.csv.gz", "--resume", "m.dl", "--model", "efdt", *REPLAY_OPTIONS) == expected
    assert compute_metrics("first.csv", "rest.csv", "--resume", "m.dl", "--save", "m.dl") == expected
    assert compute_metrics("rest.csv", "--resume", "m.dl") == expected
    pl.concat([ROWS[:1], ROWS[1200:]]).write_csv("same-first-row.csv")
    assert compute_metrics("same-first-row.csv", "--resume", "m.dl")["rows"] == 2400 + 1201


def test_resume_rejects_changed_settings_and_conflicting_paths():
    run_command("run", "first.csv", "--model", "majority", "--labelled", "0.5", "--save", "m.dl")
    assert "it has --labelled 0.5" in get_run_error("--resume", "m.dl", "--labelled", "1")
    assert "named twice" in get_run_error("--resume", "m.dl", "--curve", "m.dl")
    assert "named twice" in get_run_error("--save", "rest.csv")
    assert "not a Driftline checkpoint" in get_run_error("--resume", "first.csv")
    assert dl.load("m.dl").predict_one({"size": 0.0}) in ("low", "high")


def test_resumed_model_accepts_a_repeated_reduce_option_and_new_replay_options():
    dl.save(dl.NaiveBayes(reduce="subset:1"), "m.dl")
    assert compute_metrics("rest.csv", "--resume", "m.dl", "--reduce", "subset:1", "--warmup", 289)["scored"] == 1000
    assert "it has --reduce subset:1" in get_run_error("--resume", "m.dl", "--reduce", "pca:1")


def test_unserializable_base_is_rejected_before_any_row(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from sklearn.pipeline import make_pipeline\n"
        "from sklearn import dummy, preprocessing\n"
        "model = make_pipeline(preprocessing.FunctionTransformer(lambda rows: rows), dummy.DummyClassifier())\n"
    )
    process = run_command("run", "all.csv", "--base", "mine:model", "--save", "m.dl", "--predictions", "-", exit_code=2)
    assert "cannot be saved" in process.stderr
    assert not process.stdout


def test_sigint_during_a_blocked_read_saves():
    arguments = ["run", "-", "--model", "naive-bayes", "--save", "m.dl", "--predictions", "-"]
    with subprocess.Popen([*COMMAND, *arguments], stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True) as process:
        process.stdin.write(ROWS[:300].write_csv())
        process.stdin.flush()
        for _ in range(301):
            process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert "Stopped after row 300" in process.stderr.read()
    assert dl.load("m.dl").schema.row_count == 300


def test_inspect_shows_settings_columns_history_and_the_tree_or_the_regions():
    run_command("run", "all.csv", "--model", "efdt", "--set", "grace=50", "--save", "tree.dl")
    output = run_command("inspect", "tree.dl").stdout
    for expected in ("grace: 50", "proto: nominal, 3 categories", "rows: 2,400", "Tree:", "size <"):
        assert expected in output
    run_command("run", "all.csv", "--window", "250", "--save", "auto.dl")
    fields = json.loads(run_command("inspect", "auto.dl", "--json").stdout)
    assert fields["regions"][0].startswith("region ")
    assert fields["history"]["rebuilds"]
    assert fields["events"]


# For each input line, forks a child that prints its id and saves the models in a loop, and waits for its exit.
SAVE_LOOP_SCRIPT = """
import os, sys, driftline as dl
models = [dl.load(path) for path in sys.argv[1:]]
while sys.stdin.readline():
    if not (child := os.fork()):
        print(os.getpid(), flush=True)
        while True:
            for model in models:
                dl.save(model, "m.dl")
    os.waitpid(child, 0)
    print("ended", flush=True)
"""


def test_checkpoint_is_valid_after_each_of_100_kills_during_saving():
    names = ["cvfdt", "forest"]
    for name in names:
        (model := build_test_model(name)).learn(FRAME, LABELS)
        dl.save(model, name)
    dl.save(model, "m.dl")
    generator, loaded_names, command = random.Random(0), set(), [sys.executable, "-c", SAVE_LOOP_SCRIPT, *names]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, bufsize=1) as process:
        for _ in range(100):
            print(file=process.stdin)
            child_id = int(process.stdout.readline())
            time.sleep(generator.random() * 0.06)
            os.kill(child_id, signal.SIGKILL)
            process.stdout.readline()
            loaded_names.add(dl.load("m.dl").name)
    assert loaded_names == set(names)
    assert any(name.endswith(".part") for name in os.listdir())
