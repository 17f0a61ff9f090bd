"""Replay: the order of predictions and labels, the absence of label leakage, the budget and the metrics."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from support.models import MODEL_NAMES, build_test_model
from support.prediction_files import replay_to_file
from support.streams import generate_mixed_stream, iterate_chunks

import driftline as dl
from driftline.backtest.output_files import convert_to_moa_columns
from driftline.backtest.replay import Replay
from driftline.evaluation import metric_series
from driftline.kernels.numerics import draw_uniforms


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    delay=st.sampled_from([0, 1, 7, 130, "window"]),
    labelled=st.sampled_from([0.1, 0.6, 1]),
    warmup=st.integers(0, 90),
    chunk_size=st.integers(1, 400),
)
def test_replay_matches_a_row_by_row_reference_loop(tmp_path_factory, delay, labelled, warmup, chunk_size):
    frame, labels = generate_mixed_stream(400)
    rows, model, expected, pending_rows = frame.to_dicts(), dl.NaiveBayes(), [], []
    is_given = draw_uniforms(0, 0, np.arange(400)) < labelled
    for row in range(400):
        expected.append(None if row < warmup else model.predict_one(rows[row]))
        pending_rows += [row] if row < warmup or is_given[row] else []
        while pending_rows and (
            row < warmup or ((row - warmup) % 50 == 49 if delay == "window" else pending_rows[0] + delay <= row)
        ):
            model.learn_one(rows[pending_rows[0]], labels[pending_rows.pop(0)])
    options = {"delay": delay, "labelled": labelled, "warmup": warmup, "window": 50}
    chunks = iterate_chunks(frame, labels, chunk_size)
    result, output = replay_to_file(tmp_path_factory.mktemp("replay"), chunks, dl.NaiveBayes(), **options)
    assert output["prediction"].to_list() == expected
    assert result.labels_given == is_given[warmup:].sum() - len(pending_rows)
    assert result.scored == 400 - warmup


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_accuracy_on_random_labels_is_one_half(name):
    generator = np.random.default_rng(0)
    stream = generator.random((4000, 3)), generator.integers(0, 2, 4000)
    result = dl.replay(stream, build_test_model(name), labelled=0.5, budget=0.2)
    assert result.accuracy == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_predictions_are_independent_of_hidden_labels(tmp_path, name):
    frame, labels = generate_mixed_stream(2000)
    is_hidden = draw_uniforms(0, 0, np.arange(2000)) >= 0.3
    altered_labels = np.where(is_hidden, np.random.default_rng(0).choice(["late", "low", "unseen", None], 2000), labels)
    options = {"labelled": 0.3, "delay": 40, "budget": 0}
    _, expected = replay_to_file(tmp_path, (frame, labels), build_test_model(name), **options)
    _, output = replay_to_file(tmp_path, (frame, altered_labels), build_test_model(name), **options)
    assert output.drop("label").equals(expected.drop("label"))


@pytest.mark.parametrize("delay", [0, 333, "window"])
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_output_is_independent_of_chunk_size(tmp_path, name, delay):
    frame, labels = generate_mixed_stream(2000, flip_row=900)
    options = {"labelled": 0.2, "delay": delay, "budget": 0.1, "warmup": 130}
    (expected_result, expected_output), (result, output) = (
        replay_to_file(tmp_path, iterate_chunks(frame, labels, chunk_size), build_test_model(name), **options)
        for chunk_size in (2000, 37)
    )
    assert output.equals(expected_output)
    assert result.events == expected_result.events
    assert result.labels_requested == expected_result.labels_requested


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_budget_holds_at_every_row(name):
    replay = Replay(build_test_model(name), labelled=0, budget=0.05, warmup=10)
    for chunk in iterate_chunks(*generate_mixed_stream(600), 1):
        replay.feed_chunk(chunk)
        assert replay.engine.sampler.request_count <= 0.05 * max(replay.engine.row_count - 10, 0)
    assert replay.result().labels_requested >= 10
    assert replay.result().labels_given == 0


def test_metrics_match_scikit_learn(tmp_path):
    frame, labels = generate_mixed_stream(2500)
    labels[5::3] = None
    curve_path = tmp_path / "curve.csv"
    result, output = replay_to_file(tmp_path, (frame, labels), dl.NaiveBayes(), curve=curve_path, probabilities=True)
    scored = output.drop_nulls("label")
    truth, predictions = scored["label"].to_numpy(), scored["prediction"].fill_null("none").to_numpy()
    assert len(output) == 2500
    assert result.scored == len(scored)
    assert result.accuracy == pytest.approx(metrics.accuracy_score(truth, predictions))
    assert result.kappa == pytest.approx(metrics.cohen_kappa_score(truth, predictions))
    macro_recall = metrics.recall_score(truth, predictions, labels=result.classes, average="macro")
    assert result.balanced_accuracy == pytest.approx(macro_recall)
    assert result.no_change_accuracy == (truth[1:] == truth[:-1]).sum() / len(truth)
    assert np.allclose(output[1:].select("p_high", "p_low", "p_late").sum_horizontal(), 1)
    curve = pl.read_csv(curve_path)
    assert curve[:, 0].to_list() == [1000, 2000, 2500]
    assert curve.equals(convert_to_moa_columns(result.curve))


def test_curve_is_downsampled_at_max_points(monkeypatch):
    monkeypatch.setattr(metric_series, "MAX_POINTS", 8)
    result = dl.replay(generate_mixed_stream(1000), dl.Majority(), window=10)
    assert result.curve["rows"].to_list() == [160, 320, 480, 640, 800, 960, 1000]
    assert result.curve["accuracy"][-1] == result.accuracy


def test_labels_of_expired_rows_are_counted_and_reported():
    result = dl.replay(iterate_chunks(*generate_mixed_stream(), 100), dl.NaiveBayes(), delay=2000, pending_bytes=20_000)
    assert result.labels_lost > 2000
    assert "expiring" in result.events[0].message


def test_new_class_is_reported_only_after_the_first_window():
    result = dl.replay(generate_mixed_stream(3000), dl.NaiveBayes())
    assert [event.label for event in result.events] == ["late"]
    assert np.isnan(result.roc_auc)
