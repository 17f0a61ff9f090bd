"""`driftline reproduce`, at the smallest scale."""

import subprocess
import sys

import polars as pl
import pytest
from support.requirements import REFERENCE_DATA, requires_reference_data

from driftline.experiments import survey
from driftline.experiments.streams import KDD_FILES, RANDOM_TREE_FILE, find_reference_files, load_stream
from driftline.io import read


def run_reproduce(*arguments):
    command = [sys.executable, "-m", "driftline", "reproduce", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def generated_run(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("papers") / "new"
    process = run_reproduce("--scale", 0.06, "--output", output_directory)
    assert process.returncode == 0, process.stderr
    return output_directory, process


def test_both_papers_run_on_generated_rows_and_report_the_source(generated_run):
    output_directory, process = generated_run
    assert "Driftline's generator" in process.stdout
    assert "KDD is left out" in process.stdout
    assert "survey: time and memory" in process.stderr
    assert "prototype: speed" in process.stderr
    assert "KDD is left out" in (output_directory / "prototype.html").read_text(encoding="utf-8")
    assert not list(output_directory.glob("*kdd*"))
    for paper in ("survey", "prototype"):
        assert set(pl.read_csv(output_directory / f"{paper}-claims.csv")["verdict"]) == {"not judged"}


def test_csv_tables_contain_each_experiment(generated_run):
    def read_table(name):
        return pl.read_csv(generated_run[0] / f"{name}.csv")

    assert read_table("survey-accuracy").height == 10
    assert read_table("survey-costs").height == 6 * 4
    assert read_table("prototype-synthetic").filter(model="periodic")["rebuilds", "paper_updates"].row(0) == (5, 100)
    assert read_table("prototype-synthetic-updates").filter(model="periodic")["window"].to_list() == [2, 3, 4, 5, 6]
    assert read_table("prototype-sampling").filter(window=1)["sampled"].sum() == 4000
    assert set(read_table("prototype-speed")["parameter"]) == {"clusters", "neighbours", "dimensions"}
    for name in ("learning-rate", "clusters", "neighbours", "window-fixed", "window-proportional"):
        assert read_table(f"prototype-{name}")["error"].n_unique() > 1, name


@pytest.mark.parametrize(("paper", "width"), [("survey", 1200), ("prototype", 390)])
def test_reports_render_offline_within_viewport(generated_run, open_report, paper, width):
    page = open_report(generated_run[0] / f"{paper}.html", width)
    assert page.locator("figure:has(svg)").count() == page.locator("figure").count() > 5
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@requires_reference_data
def test_survey_accuracy_matches_published_table():
    table = survey.measure_accuracy(
        load_stream(read(REFERENCE_DATA / RANDOM_TREE_FILE)), is_paper_stream=True, scale=1
    ).tables["accuracy"]
    assert table["naive-bayes"].to_list() == pytest.approx(survey.PUBLISHED["naive-bayes"], abs=0.05)
    assert (table["hoeffding-tree"] - table["hoeffding-tree (paper)"]).is_between(0, 1).all()


@requires_reference_data
def test_data_option_accepts_one_kdd_file(tmp_path):
    assert find_reference_files(REFERENCE_DATA / KDD_FILES[1], KDD_FILES) == [
        REFERENCE_DATA / name for name in KDD_FILES
    ]
    process = run_reproduce("prototype", "--data", REFERENCE_DATA / KDD_FILES[0], "--scale", 0.06, "--output", tmp_path)
    assert "KDD is 48,303 rows" in process.stdout, process.stderr
    assert pl.read_csv(tmp_path / "prototype-kdd.csv").height == 7
    assert not (tmp_path / "survey.html").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["servey"], "Did you mean survey?"),
        (["--scale", "nan"], "--scale must be"),
        (["--data", "no-such-directory"], "does not exist"),
        (["--data", sys.prefix], f"does not contain {RANDOM_TREE_FILE}"),
        (["--data", __file__], "not a reference file"),
        (["--output", __file__], "is a file"),
    ],
)
def test_invalid_arguments_exit_before_creating_output(tmp_path, arguments, message):
    process = run_reproduce("--output", tmp_path / "out", *arguments)
    assert process.returncode == 2
    assert message in process.stderr
    assert not (tmp_path / "out").exists()
