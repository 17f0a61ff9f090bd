"""The policies `auto` and `on-error`: when they rebuild, what they report, and which labels they request."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier
from support.events import filter_events

import driftline as dl
from benchmarks import scenarios


def run_replay(stream, window=1000, model=None, **settings):
    settings = {"window": window, "warmup": window, "labelled": 0.1, "delay": "window", **settings}
    return dl.replay(stream, model or dl.DeferredClassifier(), **settings)


def generate_flip_stream(row_count=40_000, flip_row=20_000):
    features, labels = scenarios.generate_stationary_stream(row_count, 0)
    return features, labels ^ (np.arange(row_count) >= flip_row)


def test_stationary_stream_causes_few_rebuilds():
    result = run_replay(scenarios.generate_stationary_stream(130_000, 3))
    assert sum(event.row > 30_000 for event in filter_events(result, "rebuild")) <= 3
    assert result.error < 0.16


def test_one_drift_with_delayed_labels_causes_few_rebuilds_that_report_held_out_errors():
    result = run_replay(generate_flip_stream(), delay=5000)
    rebuilds = [event for event in filter_events(result, "rebuild") if event.row > 20_000]
    assert 1 <= len(rebuilds) <= 3
    assert "held-out" in rebuilds[0].message
    assert rebuilds[0].row <= 27_000
    assert result.points[-1].window.accuracy > 0.8


def test_stale_region_event_describes_the_region():
    result = run_replay(scenarios.generate_corner_flip_stream(115_000, 100_000, 0, feature_count=2), 5000)
    event = filter_events(result, "stale region")[0]
    assert 100_000 < event.row <= 115_000
    assert f"region {event.region} (0 ≈ 0.1" in event.message.replace("≈ 0.0", "≈ 0.1")


def test_new_region_is_detected_without_labels():
    features, labels = scenarios.generate_stationary_stream(6000, 0)
    features[4000::5] += 50
    event = filter_events(run_replay((features, labels), labelled=0), "new region")[0]
    assert event.row == 5000
    assert "≈ 5" in event.message.replace("≈ 4", "≈ 5")


def test_cold_start_requests_labels_immediately_and_within_the_budget():
    features, labels = scenarios.generate_stationary_stream(8000, 0)
    monitor = dl.Monitor(dl.DeferredClassifier(), budget=0.05)
    for start in range(0, 8000, 100):
        predictions = monitor.predict(features[start : start + 100])
        requested_ids = [request.id for request in monitor.requests()]
        monitor.label(requested_ids, labels[requested_ids])
        assert monitor.result().labels_requested <= 0.05 * (start + 100)
        if start >= 500:
            assert predictions.labels[0] is not None
    assert monitor.result().labels_requested > 370
    assert (predictions.labels == labels[-100:]).mean() > 0.75


def test_requests_oversample_regions_with_high_error():
    features, labels = scenarios.generate_stationary_stream(60_000, 0, feature_count=2, noise_rate=0)
    is_noisy = features[:, 0] < 0.2  # a fifth of the rows
    labels = np.where(is_noisy, labels, features[:, 0] > 0.6) ^ (is_noisy & (np.arange(60_000) % 2 > 0))
    monitor = dl.Monitor(dl.DeferredClassifier(), budget=0.02)
    monitor.model.learn(features[:5000], labels[:5000])
    all_requested_ids, reasons = [], set()
    for start in range(5000, 60_000, 1000):
        monitor.predict(features[start : start + 1000], ids=range(start, start + 1000))
        requests = monitor.requests()
        requested_ids = [request.id for request in requests]
        monitor.label(requested_ids, labels[requested_ids])
        all_requested_ids += requested_ids
        reasons |= {request.reason for request in requests}
    assert is_noisy[all_requested_ids].mean() > 0.25
    assert len(reasons) >= 3


def test_class_cost_lowers_the_cost_weighted_error():
    stream = scenarios.generate_moving_fraud_stream(200_000, 1)
    unweighted = run_replay(stream, 10_000)
    weighted = run_replay(stream, 10_000, dl.DeferredClassifier(class_cost={"FRAUD": 200}))
    assert scenarios.compute_fraud_cost(weighted, 200) < 0.9 * scenarios.compute_fraud_cost(unweighted, 200)


def test_only_the_base_model_predicts_without_the_companion():
    base_only = run_replay(generate_flip_stream(), model=dl.DeferredClassifier(companion=False))
    blended = run_replay(generate_flip_stream())
    assert base_only.accuracy == pytest.approx(base_only.base_accuracy)
    assert blended.base_accuracy == pytest.approx(base_only.base_accuracy)
    assert blended.accuracy > base_only.accuracy


class LabelInvertingTree(DecisionTreeClassifier):
    """Fits inverted labels, except on the 1,000 rows of the warm-up."""

    def fit(self, X, y):
        return super().fit(X, y if len(y) == 1000 else 1 - y)


def test_worse_model_is_refused_and_counted_as_a_rebuild():
    model = dl.DeferredClassifier(base=LabelInvertingTree(max_depth=2), rebuild_cost=0)
    result = run_replay(scenarios.generate_stationary_stream(12_000, 0), model=model, labelled=0.5)
    assert result.rebuilds > 0
    assert result.rebuilds == len(filter_events(result, "rebuild refused"))
    assert model.version == 1


def test_rare_class_has_high_recall_and_precision():
    true_positives = false_negatives = false_positives = 0
    for seed in range(5):
        generator = np.random.default_rng(seed)
        is_fraud = generator.random(8000) < 0.005
        features = (generator.normal(size=8000) + 8 * is_fraud)[:, None]
        is_flagged = dl.DeferredClassifier().test_then_train(features, is_fraud)[4000:].astype(bool)
        is_fraud = is_fraud[4000:]
        true_positives += (is_flagged & is_fraud).sum()
        false_negatives += (~is_flagged & is_fraud).sum()
        false_positives += (is_flagged & ~is_fraud).sum()
    assert true_positives >= 9 * false_negatives
    assert true_positives >= 9 * false_positives


def test_on_error_rebuilds_only_when_the_error_rises():
    result = run_replay(generate_flip_stream(), model=dl.DeferredClassifier(policy="on-error"))
    assert [event.row for event in filter_events(result, "rebuild")] == [21_000]
