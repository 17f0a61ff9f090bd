"""Reports as rendered in a browser, and the snapshot history of the prototype map."""

import dataclasses
import json
import shlex
import subprocess
import sys

import msgspec
import numpy as np
import polars as pl
import pytest
from support.models import MODEL_NAMES, build_test_model
from support.streams import generate_mixed_stream

import driftline as dl
from driftline.data import events
from driftline.evaluation.metric_series import MAX_POINTS
from driftline.report import comparison, prototypes, run
from driftline.retraining.prototypes.history import MAX_SNAPSHOTS, PrototypeHistory

MOBILE_WIDTH = 360
TAG, SCRIPT, COLUMN = "<b>a</b>&amp;", "</script><img src=x>", "<i>%{x}{{7}}</i>"


def replay_drifting_stream(model="auto", **settings):
    return dl.replay(generate_mixed_stream(flip_row=2000), build_test_model(model), window=250, **settings)


def get_sections_by_title(result):
    return {section.title: section for section in run.build_run_sections(result)}


def generate_multiclass_stream(class_count, row_count=6000, template="class {}"):
    generator = np.random.default_rng(0)
    codes = generator.integers(class_count, size=row_count)
    return np.c_[codes, codes % 7, codes % 3] + generator.normal(0, 0.4, (row_count, 3)), list(
        map(template.format, codes)
    )


def run_cli(*arguments):
    return subprocess.run([sys.executable, "-m", "driftline", *map(str, arguments)], capture_output=True, text=True)


def is_within_viewport(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_run_report_shows_errors_and_slider_selects_snapshot(open_report, tmp_path):
    result = replay_drifting_stream(labelled=0.5, budget=0.05)
    result.report(tmp_path / "run.html")
    page = open_report(tmp_path / "run.html", MOBILE_WIDTH)
    for error in (result.error, 1 - result.no_change_accuracy, 1 - result.majority_accuracy):
        assert f"{error:.2%}" in page.inner_text(".summary")
    assert page.locator(".js-plotly-plot").count() == 4
    assert is_within_viewport(page)
    for index in (0, 5):
        page.fill(".slider", str(index))
        snapshot = result.model.tracker.history.snapshots[index]
        assert f"row {snapshot.row_count:,}:" in page.inner_text(".frame-caption")
        traces = page.locator("figure:has(.slider) .scatterlayer .trace")
        assert max(trace.locator(".point").count() for trace in traces.all()) == len(snapshot.ids)


def test_comparison_report_ranks_models_and_plots_rebuilds(open_report, tmp_path):
    compared = dl.compare(
        generate_mixed_stream(flip_row=2000),
        [build_test_model("static"), build_test_model("periodic"), build_test_model("cvfdt")],
        seeds=2,
        window=250,
    )
    compared.report(tmp_path / "compared.html", "driftline compare flows.csv")
    page = open_report(tmp_path / "compared.html", MOBILE_WIDTH)
    assert page.locator("table").first.locator("td:first-child").all_inner_texts() == compared.table["model"].to_list()
    assert page.locator("figure").nth(1).locator(".point").count() == compared.results["periodic"].rebuilds > 0
    assert page.locator(".js-plotly-plot").count() == 5
    assert is_within_viewport(page)
    assert "±" in page.inner_text("table")
    assert page.inner_text("pre") == "driftline compare flows.csv"


def test_class_and_column_names_are_escaped_in_ticks_legends_and_tooltips(open_report, tmp_path):
    values = np.random.default_rng(0).random(3000)
    labels = np.where((values > 0.5) == (np.arange(3000) < 1500), TAG, SCRIPT)
    dl.replay((pl.DataFrame({COLUMN: values}), labels), build_test_model("deferred")).report(tmp_path / "names.html")
    page = open_report(tmp_path / "names.html")
    errors, _, regions, matrix = page.locator(".js-plotly-plot").all()
    assert {TAG, COLUMN} <= set(regions.locator("svg text").all_text_contents())
    assert {TAG, SCRIPT} <= set(matrix.locator(".ytick").all_text_contents())
    assert COLUMN in page.inner_text("table")
    assert not page.locator("main :is(b, i, img)").count()
    for element, expected in ((errors.locator(".point").first, COLUMN), (matrix.locator(".hm image"), TAG)):
        element.scroll_into_view_if_needed()
        box = element.bounding_box()
        page.mouse.move(box["x"] + 0.3 * box["width"], box["y"] + 0.3 * box["height"])
        page.wait_for_selector(f".hovertext:has-text('{'True' if expected == TAG else 'Row '}')")
        hover_text = page.text_content(".hovertext")
        assert expected in hover_text or f"True: {SCRIPT}" in hover_text


def test_inline_report_renders_in_iframe(open_report, tmp_path):
    result = replay_drifting_stream("naive-bayes")
    assert result._repr_html_() == result.report()._repr_html_()
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{result._repr_html_()}", encoding="utf-8")
    assert open_report(tmp_path / "notebook.html").frames[-1].locator(".js-plotly-plot").count() == 3


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_sections_match_result_for_every_model(name):
    result = replay_drifting_stream(name, labelled=0.5)
    sections = get_sections_by_title(result)
    assert ("Map of the prototypes" in sections) == (name == "auto" or name.startswith("deferred"))
    assert sections["Classes"].table["Rows"].sum() == result.scored
    curve = json.loads(json.dumps(sections["Error over time"].charts[0], allow_nan=False))["data"][0]
    assert curve["y"] == pytest.approx((1 - result.curve["window_accuracy"]).to_list(), abs=1e-4)


def test_monitor_report_renders_when_empty_unlabelled_and_labelled(open_report, tmp_path):
    (frame, labels), monitor = generate_mixed_stream(), dl.Monitor(build_test_model("auto"), budget=0.1)
    assert "0 rows" in monitor.result().report().html
    monitor.predict(frame, ids=list(range(3000)))
    monitor.result().report(tmp_path / "unlabelled.html")
    page = open_report(tmp_path / "unlabelled.html")
    assert "unknown" in page.inner_text(".summary")
    assert "no label yet" in page.locator(".legendtext").all_text_contents()
    monitor.label(list(range(1000)), labels[:1000])
    assert monitor.result().estimate in get_sections_by_title(monitor.result())["Error over time"].text


def test_unlabelled_comparison_omits_error_sections():
    compared = dl.compare(([[0]] * 5, [None] * 5), [build_test_model("majority"), build_test_model("static")])
    assert "cannot be ranked" in comparison.format_comparison_summary(compared)
    assert [section.title for section in comparison.build_comparison_sections(compared)] == ["Ranking", "Settings"]


@pytest.mark.parametrize(("class_count", "last_label"), [(40, "class"), (200, "(all others)")])
def test_confusion_matrix_has_at_most_40_rows(class_count, last_label):
    sections = get_sections_by_title(
        dl.replay(generate_multiclass_stream(class_count), build_test_model("naive-bayes"))
    )
    chart = sections["Confusion"].charts[0]
    assert sections["Classes"].table.height == class_count
    assert chart["layout"]["yaxis"]["ticktext"][39].startswith(last_label)
    assert np.nansum(np.array(chart["data"][0]["z"], float), axis=1) == pytest.approx(np.ones(40), abs=1e-3)


def test_report_is_under_8_mb_at_maximum_history_sizes(open_report, tmp_path, monkeypatch):
    """The curve, the event log and the snapshot history are all at their maximum lengths."""
    stream = generate_multiclass_stream(200, 128 * 200 + 1, "{} " + "é<" * 40)
    result = dl.replay(stream, dl.DeferredClassifier(policy="deferred", prototypes=50, window=200))
    kinds = (events.REBUILD, events.REBUILD_REFUSED, events.NEW_CLASS, events.NEW_REGION, events.STALE_REGION)
    model_events = [
        events.Event(kinds[index % 5], 5 * index, "a reason " * 60, 1) for index in range(events.MAX_EVENTS)
    ]
    monkeypatch.setattr(dl.DeferredClassifier, "events", model_events)
    points = [msgspec.structs.replace(result.points[index % 128], rows=50_000 * index) for index in range(MAX_POINTS)]
    maximal_fields = {"points": points, "events": model_events * 2, "confusion": result.confusion + 1e6}
    dataclasses.replace(result, rows=10**8, **maximal_fields).report(tmp_path / "long.html")
    assert len(result.model.tracker.history.snapshots) == MAX_SNAPSHOTS
    assert (tmp_path / "long.html").stat().st_size < 8e6
    assert is_within_viewport(open_report(tmp_path / "long.html", MOBILE_WIDTH))


def test_run_report_includes_command_and_rejects_input_path(tmp_path):
    frame, labels = generate_mixed_stream(600)
    data, report = tmp_path / "my rows.csv", tmp_path / "report.html"
    frame.with_columns(label=pl.Series(list(labels))).write_csv(data)
    rejected = run_cli("run", data, "--report", data)
    assert rejected.returncode == 2
    assert not rejected.stdout
    assert pl.read_csv(data).height == 600
    assert json.loads(run_cli("run", data, "--model", "vfdt", "--json", "--report", report).stdout)["rows"] == 600
    command = f"driftline run {shlex.quote(str(data))} --model vfdt".replace("'", "&#39;")
    assert command in report.read_text(encoding="utf-8")


def test_prototype_shift_names_shifted_feature():
    numbers = np.random.default_rng(0).random((3000, 3))
    numbers[2000:, 1] += 50
    result = dl.replay((pl.DataFrame(numbers, ["a", "b", "c"]), numbers[:, 0] > 0.5), build_test_model("auto"))
    event = next(event for event in result.events if event.kind == events.NEW_REGION)
    assert prototypes.describe_prototype_shift(result.model, event.region, event.row).startswith("b from ")


def test_snapshot_history_is_downsampled_capped_and_checkpointed(tmp_path):
    frame, labels = generate_mixed_stream(6000)
    uncapped, capped = (dl.DeferredClassifier(policy="deferred", window=20, max_bytes=cap) for cap in (10**8, 200_000))
    for model in (uncapped, capped):
        model.learn(frame, labels)
    assert [snapshot.row_count for snapshot in uncapped.tracker.history.snapshots] == list(range(20, 6000, 80))
    assert all(
        snapshot.row_counts.sum() == snapshot.label_counts.sum() == 20
        for snapshot in uncapped.tracker.history.snapshots
    )
    assert 0 < capped.tracker.history.nbytes <= 4000
    dl.save(uncapped, tmp_path / "model.dl")
    loaded = dl.load(tmp_path / "model.dl")
    assert loaded.nbytes == uncapped.nbytes
    assert prototypes.build_prototype_map(loaded) == prototypes.build_prototype_map(uncapped)


def test_snapshot_history_counts_requested_rows_and_does_not_affect_predictions(monkeypatch):
    result = replay_drifting_stream("deferred-active", labelled=0.2)
    sampled = sum(snapshot.label_counts.sum() for snapshot in result.model.tracker.history.snapshots)
    assert result.labels_requested
    assert sampled == result.labels_given + result.labels_requested
    monkeypatch.setattr(PrototypeHistory, "record_window", lambda *_: None)
    assert (replay_drifting_stream("deferred-active", labelled=0.2).confusion == result.confusion).all()
