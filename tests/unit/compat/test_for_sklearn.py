"""The scikit-learn adapter, under scikit-learn's estimator checks and in its model selection."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator
from support.models import MODEL_NAMES, build_test_model
from support.streams import generate_mixed_stream

import driftline as dl
from driftline.compat import SklearnClassifier

FRAME, LABELS = generate_mixed_stream(1200)
PANDAS_FRAME = FRAME.to_pandas()
ORDER_DEPENDENT = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "It shuffles rows and repeats them, and a stream model depends on row order and count.",
)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_scikit_learn_estimator_checks_pass(name):
    check_estimator(SklearnClassifier(build_test_model(name)), expected_failed_checks=ORDER_DEPENDENT)


@pytest.mark.parametrize(
    "rows", [PANDAS_FRAME, FRAME, PANDAS_FRAME.to_numpy(), PANDAS_FRAME.to_numpy().tolist()], ids=type
)
def test_probabilities_match_the_model_in_sorted_class_order_with_mixed_columns_and_a_late_class(rows):
    adapter, model = SklearnClassifier(dl.HoeffdingTree()), dl.HoeffdingTree()
    assert list(adapter.partial_fit(rows[:500], LABELS[:500]).classes_) == ["high", "low"]
    assert list(adapter.partial_fit(rows[500:], LABELS[500:]).classes_) == ["high", "late", "low"]
    model.learn(FRAME, LABELS)
    np.testing.assert_allclose(adapter.predict_proba(rows), model.predict_proba(FRAME)[:, np.argsort(model.classes)])
    assert list(adapter.predict(rows)) == list(model.predict(FRAME))
    assert list(adapter.fit(rows[:500], LABELS[:500]).classes_) == ["high", "low"]
    assert adapter.model.classes == []


def test_a_declared_class_has_a_column_before_it_is_learned():
    adapter = SklearnClassifier(dl.Majority()).partial_fit([[0.0], [1.0]], [5, 5], classes=[9, 5, 1])
    assert adapter.predict_proba([[0.0]]).tolist() == [[0, 1, 0]]
    assert adapter.partial_fit([[0.0]] * 3, [1] * 3).predict([[0.0]]).tolist() == [1]


def test_class_costs_weight_the_prediction():
    adapter = SklearnClassifier(dl.DeferredClassifier(window=300, class_cost={"low": 30})).fit(PANDAS_FRAME, LABELS)
    assert list(adapter.predict(PANDAS_FRAME)) == list(adapter.model_.predict(PANDAS_FRAME))
    assert (adapter.predict(PANDAS_FRAME) != adapter.classes_[adapter.predict_proba(PANDAS_FRAME).argmax(axis=1)]).any()


def test_a_grid_search_sets_parameters_of_the_model_and_its_base():
    model = dl.DeferredClassifier(base=DecisionTreeClassifier(), policy="periodic")
    columns = make_column_transformer((StandardScaler(), ["size"]), remainder="passthrough")
    pipeline = make_pipeline(columns.set_output(transform="pandas"), SklearnClassifier(model))
    grid = {"sklearnclassifier__model__base__max_depth": [1, 5], "sklearnclassifier__model__window": [2000]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(PANDAS_FRAME, LABELS)
    best = search.best_estimator_[-1].model_
    assert best.window == 2000
    assert best.registry.current_model.estimator.max_depth == 5
    assert model.base.max_depth is None
    assert search.best_score_ > 0.9


def test_unknown_parameters_and_case_variant_labels_are_rejected():
    adapter = clone(SklearnClassifier(dl.HoeffdingTree(grace=70)))
    assert adapter.get_params()["model__grace"] == 70
    with pytest.raises(dl.DriftlineError, match="Did you mean grace"):
        adapter.set_params(model__grac=1)
    with pytest.raises(dl.DriftlineError, match="letter case"):
        adapter.fit([[0], [1]], ["a", "A"])


def test_refitting_the_users_base_does_not_change_a_fitted_adapter():
    rows = [[0.0], [1.0], [8.0], [9.0]]
    base = DecisionTreeClassifier().fit(rows, ["low", "low", "high", "high"])
    adapter = SklearnClassifier(dl.DeferredClassifier(base=base, policy="static")).fit(rows, base.predict(rows))
    base.fit(rows, ["high", "high", "low", "low"])
    assert list(adapter.predict(rows)) == ["low", "low", "high", "high"]
