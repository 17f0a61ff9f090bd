"""`DeferredClassifier` under any policy: its settings, and windows that cannot be fitted."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from support.clusters import STATIONARY_CLUSTERS, generate_cluster_stream

import driftline as dl


class FailingClassifier(LogisticRegression):
    """Raises when it is fitted on exactly two classes."""

    def fit(self, X, y):
        if len(set(y)) == 2:
            raise ValueError("y has two classes")
        return super().fit(X, y)


def test_negative_class_cost_is_rejected():
    with pytest.raises(dl.DriftlineError, match=r"class_cost must be .*; got \{'fraud': -1\}"):
        dl.DeferredClassifier(class_cost={"fraud": -1})


@pytest.mark.parametrize(
    ("base", "second_window_labels", "expected_kind", "expected_text"),
    [
        (FailingClassifier, ["A", "B"] * 450, "notice", "failed"),
        (LogisticRegression, ["A"] * 900, "rebuild refused", "every training label has the class 'A'"),
        ("tree", [None] * 900, "notice", "no labels"),
    ],
    ids=["fit-raises", "one-class", "no-labels"],
)
def test_window_that_cannot_be_fitted_keeps_the_model(base, second_window_labels, expected_kind, expected_text, caplog):
    frame, labels = generate_cluster_stream(STATIONARY_CLUSTERS, STATIONARY_CLUSTERS)
    model = dl.DeferredClassifier(base=base, policy="periodic", window=900)
    model.learn(frame, labels[:900] + second_window_labels)
    assert model.events[-1].kind == expected_kind
    assert expected_text in model.events[-1].message
    assert (expected_text in caplog.text) == (expected_kind == "notice")
    assert model.predict(frame).tolist() == labels


def test_one_class_refusal_is_not_a_rebuild_event():
    model = dl.DeferredClassifier(policy="periodic", window=100)
    model.learn(np.arange(300.0)[:, None], ["A", "B"] * 50 + ["A"] * 100 + ["A", "B"] * 50)
    assert [(event.kind, event.is_rebuild) for event in model.events] == [
        ("first fit", False),
        ("rebuild refused", False),
        ("rebuild", True),
    ]
    assert model.rebuilds == 1


def test_first_fit_on_one_class_is_reported():
    model = dl.DeferredClassifier(policy="periodic", window=100)
    model.learn(np.arange(100.0)[:, None], ["A"] * 100)
    assert "one class" in model.events[-1].message
    assert model.predict_proba([[1.0]]).tolist() == [[1.0]]
