"""The River adapter, under River's estimator checks and in its pipelines."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from river import checks, compose, evaluate, metrics, preprocessing
from support.models import MODEL_NAMES, build_test_model
from support.streams import generate_mixed_stream

import driftline as dl
from driftline.compat import RiverClassifier

FRAME, LABELS = generate_mixed_stream(1200)
ROWS, PANDAS_FRAME = FRAME.to_dicts(), FRAME.to_pandas()


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_river_estimator_checks_pass(name):
    checks.check_estimator(RiverClassifier(build_test_model(name)))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_a_river_pipeline_has_the_accuracy_of_the_unwrapped_model(name):
    pipeline = compose.Pipeline(compose.Discard("id"), RiverClassifier(build_test_model(name)))
    stream = [({"id": index, **row}, label) for index, (row, label) in enumerate(zip(ROWS[:700], LABELS, strict=False))]
    predictions = build_test_model(name).test_then_train(FRAME[:700].select(sorted(FRAME.columns)), LABELS[:700])
    accuracy = evaluate.progressive_val_score(stream, pipeline, metrics.Accuracy()).get()
    assert accuracy == pytest.approx(np.mean(predictions[1:] == LABELS[1:700]))


def test_a_river_clone_has_the_settings_but_no_learned_state():
    adapter = RiverClassifier(dl.HoeffdingTree(grace=70))
    adapter.learn_many(PANDAS_FRAME, pd.Series(LABELS))
    for cloned in (adapter.clone(), (preprocessing.StandardScaler() | adapter).clone()[-1]):
        assert cloned.model.grace == 70
        assert cloned.predict_one(ROWS[0]) is None
    assert adapter.clone({"grace": 9}).model.grace == 9
    assert adapter.clone(include_attributes=True).predict_proba_one(ROWS[0]) == adapter.predict_proba_one(ROWS[0])
    assert adapter.predict_many(PANDAS_FRAME[5:9]).to_dict() == {
        index: adapter.predict_one(ROWS[index]) for index in range(5, 9)
    }


def test_river_adapter_accepts_weights_and_rows_with_only_unknown_features():
    adapter = RiverClassifier(dl.NaiveBayes())
    evaluate.progressive_val_score([({"a": 1}, "x"), ({"a": 2}, "y", {"w": 9.0})], adapter, metrics.Accuracy())
    assert adapter.predict_one({"b": 1}) == "y"
    assert adapter.predict_proba_one({"b": 1})["y"] > 0.8
    with pytest.raises(dl.DriftlineError, match="is numeric"):
        adapter.predict_one({"a": "text"})


def test_only_the_river_adapter_imports_river():
    code = "import sys, driftline as dl; sys.modules['river'] = None; dl.compat.SklearnClassifier; print('imported')"
    process = subprocess.run(
        [sys.executable, "-c", f"{code}; dl.compat.RiverClassifier"], capture_output=True, text=True
    )
    assert process.stdout == "imported\n"
    assert 'pip install ".[river]"' in process.stderr


def test_river_adapter_rejects_a_model_class():
    with pytest.raises(dl.DriftlineError, match="must be a Driftline model"):
        RiverClassifier(dl.HoeffdingTree)
