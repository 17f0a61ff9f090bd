"""`driftline profile`."""

import csv
import json

import pytest
from support.commands import run_command
from support.streams import PROFILE_ROW_COUNT, UNSAFE_NAME, UNSAFE_VALUE, generate_profile_frame

import driftline as dl


@pytest.fixture(scope="module")
def frame():
    return generate_profile_frame()


@pytest.fixture
def input_path(frame, tmp_path):
    frame.write_csv(tmp_path / "in.csv")
    return tmp_path / "in.csv"


def test_json_has_the_statistics_and_shifts_of_every_column(frame, input_path):
    process = run_command("profile", input_path, "--json")
    output = json.loads(process.stdout)
    columns, stationary = output["columns"], frame["stationary"]
    assert output["rows"] == PROFILE_ROW_COUNT
    assert list(columns) == frame.columns
    assert "so it is ignored" not in process.stderr
    assert columns["abrupt"]["kind"] == "numeric"
    assert columns[UNSAFE_NAME]["kind"] == "nominal"
    assert columns[UNSAFE_NAME]["distinct"] == 3
    assert columns["stationary"]["missing"] == pytest.approx(stationary.null_count() / PROFILE_ROW_COUNT)
    assert columns["stationary"]["mean"] == pytest.approx(stationary.mean())
    assert columns["stationary"]["std"] == pytest.approx(stationary.std())
    assert columns["stationary"]["quantiles"]["0.5"] == pytest.approx(stationary.median(), abs=0.01)
    assert columns["stationary"]["moved"] == {"distance": 0, "row": None, "shifts": []}
    assert columns["gradual"]["moved"]["distance"] > 0.6
    assert not columns["gradual"]["moved"]["shifts"]
    assert [shift["row"] for shift in columns[UNSAFE_NAME]["moved"]["shifts"]] == [8001, 10_001]
    assert columns["abrupt"]["moved"]["row"] == 15_001
    assert dl.profile(input_path).to_dict() == output


@pytest.mark.parametrize("viewport_width", [360, 1200])
def test_text_is_escaped_in_the_terminal_the_sample_and_the_report(frame, input_path, open_report, viewport_width):
    sample_path, report_path = input_path.with_name("sample.csv"), input_path.with_name("report.html")
    process = run_command("profile", input_path, "--sample", 300, "--output", sample_path, "--report", report_path)
    assert "\x1b" not in process.stdout
    assert "=<b>\\x1b[31m" in process.stdout
    assert "8,001" in process.stdout
    header, *rows = csv.reader(sample_path.read_text().splitlines())
    assert header[4] == f"'{UNSAFE_NAME}"
    assert {row[4] for row in rows} == {"a", "b", f"'{UNSAFE_VALUE}"}
    assert len(rows) == 300
    assert [float(row[5]) for row in rows] == [frame["abrupt"][int(row[0])] for row in rows]
    page = open_report(report_path, viewport_width)
    assert page.locator("main img, main b").count() == 0
    assert UNSAFE_NAME in page.locator("h2").all_text_contents()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_column_that_appears_late_in_a_pipe_is_missing_in_earlier_rows(tmp_path):
    lines = '{"a": 1}\n' * 600_000 + '{"a": 2, "late": "x"}\n'
    process = run_command("profile", "-", "--json", "--report", tmp_path / "r.html", input=lines)
    assert json.loads(process.stdout)["columns"]["late"]["missing"] == pytest.approx(600_000 / 600_001, abs=1e-12)


def test_invalid_options_exit_with_an_error_and_leave_the_input_unchanged(input_path):
    original_bytes = input_path.read_bytes()
    for options in (["--sample", 5], ["--sample", 5, "--output", input_path]):
        assert run_command("profile", input_path, *options, exit_code=2).stderr.startswith("Error: ")
    assert input_path.read_bytes() == original_bytes
