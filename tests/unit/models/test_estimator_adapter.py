"""Unfitted and fitted scikit-learn estimators as the base model."""

import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support.events import filter_events
from support.streams import generate_mixed_stream

import driftline as dl


@pytest.mark.parametrize(
    "base",
    [
        "boosted",
        "sklearn.linear_model:LogisticRegression",
        RidgeClassifier,
        make_pipeline(StandardScaler(), LogisticRegression()),
        DecisionTreeClassifier(class_weight={"high": 2, "low": 1}),
        make_pipeline(
            make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["proto"]), (SimpleImputer(), ["size"])),
            LogisticRegression(),
        ),
    ],
)
def test_any_classifier_can_be_the_base(base):
    model = dl.DeferredClassifier(base=base, policy="periodic", window=500)
    result = dl.replay(generate_mixed_stream(), model, warmup=500)
    assert result.recall["low"] > 0.8
    assert result.curve["window_accuracy"][-1] > 0.8
    assert not filter_events(result, "notice")


def test_fitted_pipeline_predicts_from_the_first_row_and_its_failure_does_not_end_the_stream():
    frame, labels = generate_mixed_stream(4000, missing_rate=0)
    frame = frame.to_pandas()
    encoder = make_column_transformer((OneHotEncoder(), ["proto"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, LogisticRegression()).fit(frame[:1000], labels[:1000])
    model = dl.DeferredClassifier(base=pipeline)
    assert model.predict(frame[:50]).tolist() == pipeline.predict(frame[:50]).tolist()
    result = dl.replay((frame, labels), model)  # `encoder` raises on the unseen category "icmp"
    assert result.accuracy > 0.93
    assert "failed to predict" in filter_events(result, "notice")[0].message


def test_estimator_fitted_on_an_array_predicts_a_dict():
    frame, labels = generate_mixed_stream(4000, missing_rate=0)
    estimator = LogisticRegression().fit(frame.select("size").to_numpy(), labels)
    assert dl.DeferredClassifier(base=estimator).predict_one({"size": 3.0}) == "high"
