"""A replay, model, monitor or detector that is saved and loaded continues as an uninterrupted one does."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.checkpoints import FRAME, LABELS, save_and_load
from support.models import INCREMENTAL_NAMES, MODEL_NAMES, build_test_model
from support.streams import iterate_chunks

import driftline as dl
from driftline.backtest.replay import Replay


def assert_equal_results(actual, expected):
    """Assert that two results are equal, apart from their timing, model size and AUC columns."""
    ignored_fields = {"seconds": 0, "model_bytes": 0}
    assert actual.to_dict() | ignored_fields == expected.to_dict() | ignored_fields
    assert actual.events == expected.events
    assert actual.curve.drop("^.*_auc$").to_dicts() == expected.curve.drop("^.*_auc$").to_dicts()


def run_replay(name, save_rows, **options):
    """Return the result, predictions and confidence of a replay that is saved and loaded at each of `save_rows`."""
    replay, outputs = Replay(build_test_model(name), window=250, **options), []
    for start, stop in pairwise([0, *save_rows, len(LABELS)]):
        for chunk in iterate_chunks(FRAME[start:stop], LABELS[start:stop], 10_000):
            outputs += [(output.predictions, output.confidence) for output in replay.feed_chunk(chunk)]
        replay = save_and_load(replay) if save_rows else replay
    return replay.result(), *map(np.concatenate, zip(*outputs, strict=True))


@pytest.mark.parametrize("name", MODEL_NAMES)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(
    save_rows=st.lists(st.integers(0, 2000), min_size=2, max_size=5).map(sorted),
    options=st.sampled_from(
        [
            {"labelled": 0.3, "delay": 130, "budget": 0.1, "warmup": 100},
            {"labelled": 0.5, "delay": "window"},
            {"labelled": 0.3, "delay": 20, "assume_label": "low", "after": 90},
        ]
    ),
)
def test_replay_continues_from_any_row(name, save_rows, options):
    expected_result, expected_predictions, expected_confidence = run_replay(name, [], **options)
    result, predictions, confidence = run_replay(name, [*save_rows, 2000], **options)
    np.testing.assert_array_equal(predictions, expected_predictions)
    np.testing.assert_allclose(confidence, expected_confidence, atol=1e-12)
    assert_equal_results(result, expected_result)


@pytest.mark.parametrize("name", INCREMENTAL_NAMES)
def test_learner_at_max_bytes_continues(name):
    generator, row_count = np.random.default_rng(1), 12_000
    a, b, c = generator.random(row_count), generator.random(row_count), generator.integers(40, size=row_count)
    columns = {"a": a, "b": b, "c": c.astype(str)}
    labels = (a * 5).astype(int) + (b > np.linspace(0, 1, row_count)) + c % 3
    fast_growth = {} if name == "naive-bayes" else {"grace": 20, "tie": 0.5}
    reference, model = (build_test_model(name, max_bytes=120_000, **fast_growth) for _ in range(2))
    expected = reference.test_then_train(columns, labels)
    for start in range(0, row_count, 750):
        rows = slice(start, start + 750)
        predictions = model.test_then_train({key: column[rows] for key, column in columns.items()}, labels[rows])
        assert predictions.tolist() == expected[rows].tolist()
        model = save_and_load(model)
    assert model.nbytes == reference.nbytes


@pytest.mark.parametrize("name", ["auto", "deferred-active", "efdt"])
def test_monitor_keeps_its_pending_rows_requests_budget_and_metrics(name):
    def run_monitor(copy_monitor):
        monitor, predictions = dl.Monitor(build_test_model(name), budget=0.2, window=250), []
        for start in range(0, 2000, 170):
            ids = [f"r{row}" if row % 2 else row for row in range(start, min(start + 170, 2000))]
            predictions += monitor.predict(FRAME[start : start + 170], ids).labels.tolist()
            monitor = copy_monitor(monitor)
            requested_ids = [request.id for request in monitor.requests(25)]
            monitor.label(requested_ids, [LABELS[int(str(row_id).lstrip("r"))] for row_id in requested_ids])
        return monitor, predictions

    monitor, predictions = run_monitor(save_and_load)
    reference, expected = run_monitor(lambda monitor: monitor)
    assert predictions == expected
    assert monitor.requests() == reference.requests()
    assert monitor.counts == reference.counts
    assert_equal_results(monitor.result(), reference.result())


@pytest.mark.parametrize("detector_type", [dl.ADWIN, dl.DDM, dl.PageHinkley])
def test_detector_continues(detector_type):
    values, detector = (np.random.default_rng(0).random(4000) < np.repeat([0.1, 0.6], 2000)) * 1.0, detector_type()
    detector.update(values[:1990])
    alarms = save_and_load(detector).update(values[1990:])
    assert alarms.any()
    assert alarms.tolist() == detector.update(values[1990:]).tolist()
