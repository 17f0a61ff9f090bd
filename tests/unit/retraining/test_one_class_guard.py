"""A model that has seen one class never replaces or outvotes a model that knows more."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import driftline as dl

POLICIES = ["auto", "on-error", "periodic", "sliding", "deferred", "deferred-bootstrap", "deferred-active"]


def generate_payments(row_count, seed):
    """Return features and labels with 1% fraud, which the first feature separates."""
    generator = np.random.default_rng(seed)
    labels = (generator.random(row_count) < 0.01).astype(int)
    return generator.normal(size=(row_count, 3)) + np.outer(labels, [4, 0, 0]), labels


@pytest.fixture(scope="module")
def fitted_base():
    return LogisticRegression().fit(*generate_payments(20_000, seed=0))


def test_two_fraud_labels_do_not_change_predictions(fitted_base):
    features, labels = generate_payments(7000, seed=1)
    monitor = dl.Monitor(dl.DeferredClassifier(base=fitted_base), assume_label=0, after=100_000)
    monitor.predict(features[:5000])
    monitor.label(np.flatnonzero(labels)[:2], [1, 1])
    predictions = monitor.predict(features[5000:])
    np.testing.assert_allclose(predictions.probabilities, fitted_base.predict_proba(features[5000:]))


@pytest.mark.parametrize("companion", [True, False])
@pytest.mark.parametrize("policy", POLICIES)
def test_fraud_labels_alone_do_not_replace_the_model(fitted_base, policy, companion):
    features, labels = generate_payments(30_000, seed=2)
    model = dl.DeferredClassifier(base=fitted_base, policy=policy, companion=companion)
    monitor = dl.Monitor(model, assume_label=0, after=100_000)
    for start in range(0, len(labels), 500):
        predictions = monitor.predict(features[start : start + 500])
        assert predictions.labels.tolist() == fitted_base.predict(features[start : start + 500]).tolist()
        assert set(predictions.versions) == {1}
        fraud_ids = start + np.flatnonzero(labels[start : start + 500])
        monitor.label(fraud_ids, labels[fraud_ids])
    assert monitor.rebuilds == 0


def test_consecutive_refusals_emit_one_event(fitted_base):
    features, _ = generate_payments(1000, seed=3)
    model = dl.DeferredClassifier(base=fitted_base, policy="periodic", window=100)
    result = dl.replay((features, np.ones(1000, int)), model)
    assert [event.kind for event in result.events] == ["rebuild refused"]


@pytest.mark.parametrize("batch_size", [1, 7, 300])
def test_companion_votes_from_its_second_class_at_any_batch_size(fitted_base, batch_size):
    features, _ = generate_payments(300, seed=4)
    labels = (np.arange(300) != 100).astype(int)
    model = dl.DeferredClassifier(base=fitted_base)
    batches = [slice(start, start + batch_size) for start in range(0, 300, batch_size)]
    predictions = np.concatenate([model.test_then_train(features[rows], labels[rows]) for rows in batches])
    assert predictions[:101].tolist() == fitted_base.predict(features[:101]).tolist()
    assert predictions[101:].mean() > 0.9


def test_a_new_class_that_fills_whole_windows_is_added_to_the_known_classes():
    features = np.append(np.tile([0.0, 1.0], 100), np.full(300, 5.0))[:, None]
    labels = ["low", "high"] * 100 + ["flood"] * 300
    model = dl.DeferredClassifier(policy="periodic", window=100)
    model.learn(features, labels)
    assert model.predict([[0.0], [1.0], [5.0]]).tolist() == ["low", "high", "flood"]


@pytest.mark.parametrize("companion", [True, False])
def test_a_one_class_base_model_does_not_outvote_a_companion_that_knows_more(companion):
    model = dl.DeferredClassifier(companion=companion)
    model.learn(np.zeros((1000, 1)), ["low"] * 1000)
    model.learn(np.tile([0.0, 1.0], 400)[:, None], ["low", "high"] * 400)
    assert model.version == 1
    assert model.predict([[0.0], [1.0]]).tolist() == ["low", "high"]
