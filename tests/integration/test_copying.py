"""A copy made by `pickle` or `copy.deepcopy` continues as the original does, and shares no state with it."""

import copy
import pickle

import numpy as np
import pytest
from fixtures.continuation import continue_summary, copy_fixture, list_fixtures
from support.checkpoints import save_and_load
from support.models import MODEL_NAMES, build_test_model
from support.streams import generate_mixed_stream

import driftline as dl

FRAME, LABELS = generate_mixed_stream()


def pickle_and_unpickle(content):
    return pickle.loads(pickle.dumps(content))


pytestmark = pytest.mark.parametrize("copy_object", [pickle_and_unpickle, copy.deepcopy])


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_copied_model_continues_identically(copy_object, name):
    model = build_test_model(name)
    model.learn(FRAME[:1400], LABELS[:1400])
    copied = copy_object(model)
    assert copied.test_then_train(FRAME, LABELS).tolist() == model.test_then_train(FRAME, LABELS).tolist()
    np.testing.assert_array_equal(copied.predict_proba(FRAME), model.predict_proba(FRAME))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_copied_model_continues_identically_row_by_row(copy_object, name):
    """The single-row methods cache buffers that refer to the model's arrays."""

    def process_rows(model, rows):
        probabilities = []
        for row, label in zip(FRAME[rows].to_dicts(), LABELS[rows], strict=True):
            probabilities.append((model.predict_one(row), model.predict_proba_one(row)))
            model.learn_one(row, label)
        return probabilities

    model = build_test_model(name)
    process_rows(model, slice(300))
    assert process_rows(copy_object(model), slice(300, 600)) == process_rows(model, slice(300, 600))


@pytest.mark.parametrize("stage", ["saved", "loaded"])
@pytest.mark.parametrize("base", ["tree", "sklearn.linear_model:LogisticRegression"])
def test_saved_or_loaded_model_can_be_copied(copy_object, base, stage):
    """Saving and loading both cache the serialized base model."""
    model = dl.DeferredClassifier(base=base, window=250)
    model.learn(FRAME[:600], LABELS[:600])
    loaded = save_and_load(model)
    copied = copy_object(loaded if stage == "loaded" else model)
    expected = model.predict_proba(FRAME)
    np.testing.assert_allclose(copied.predict_proba(FRAME), expected, atol=1e-12)
    np.testing.assert_allclose(save_and_load(copied).predict_proba(FRAME), expected, atol=1e-12)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_copied_monitor_continues_identically(copy_object, name):
    def serve_rows(monitor, start, stop):
        predictions = []
        for offset in range(start, stop, 170):
            predictions += list(monitor.predict(FRAME[offset : offset + 170]))
            requested_ids = [request.id for request in monitor.requests(25)]
            monitor.label(requested_ids, LABELS[requested_ids])
        return predictions

    monitor = dl.Monitor(build_test_model(name), budget=0.2, window=250)
    serve_rows(monitor, 0, 850)
    copied = copy_object(monitor)
    assert serve_rows(copied, 850, 1700) == serve_rows(monitor, 850, 1700)
    assert copied.requests() == monitor.requests()
    assert copied.counts == monitor.counts
    assert copied.events == monitor.events
    assert copied.result().accuracy == monitor.result().accuracy


@pytest.mark.parametrize("name", list_fixtures("summaries"))
def test_copied_summary_or_detector_continues_identically(copy_object, name, tmp_path):
    summary = dl.load(copy_fixture("summaries", name, tmp_path))
    assert continue_summary(copy_object(summary), name) == continue_summary(summary, name)
