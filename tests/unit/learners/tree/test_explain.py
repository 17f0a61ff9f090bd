"""The text, decision paths and feature importances of the trees."""

import pytest
from support.models import INCREMENTAL_NAMES, build_test_model
from support.streams import generate_mixed_stream

TREE_NAMES = [name for name in INCREMENTAL_NAMES if name != "naive-bayes"]


@pytest.mark.parametrize("name", TREE_NAMES)
def test_description_path_and_importances_are_consistent(name):
    model = build_test_model(name)
    assert model.describe() == "all: no rows"
    model.learn(*generate_mixed_stream(20_000, missing_rate=0))
    importances = model.feature_importances()
    assert list(importances)[-1] == "noise"
    assert sum(importances.values()) == pytest.approx(1)
    *conditions, leaf = model.explain({"size": 0.0, "noise": 0.0, "proto": "icmp"})
    assert leaf.startswith("leaf: late")
    assert any(condition.startswith("proto") for condition in conditions)
    assert all(condition in model.describe() for condition in conditions)
    assert len(model.describe(1)) < len(model.describe())
