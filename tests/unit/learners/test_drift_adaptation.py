"""Accuracy and memory use of the learners on drifting streams."""

import numpy as np
import pytest
from support.models import INCREMENTAL_NAMES, build_test_model

import driftline as dl
from driftline.generators import agrawal, join
from driftline.learners.tree.memory import view_header

TREE_NAMES = [name for name in INCREMENTAL_NAMES if name != "naive-bayes"]


def generate_drifting_stream(row_count, period, **settings):
    return join(
        agrawal(row_count, function=3, **settings), agrawal(row_count, seed=1, function=7, **settings), every=period
    )


@pytest.mark.parametrize(
    "model", [dl.AdaptiveTree(), dl.AdaptiveForest(), dl.CVFDT(window=5000, check_every=1000)], ids=repr
)
def test_recovers_from_drift_faster_than_a_hoeffding_tree(model):
    frame, labels = generate_drifting_stream(60_000, 40_000).collect()
    accuracy, baseline_accuracy = (
        (m.test_then_train(frame, labels) == labels.to_numpy())[-8000:].mean() for m in (model, dl.HoeffdingTree())
    )
    assert accuracy > 0.85
    assert accuracy > baseline_accuracy + 0.05


def test_efdt_splits_earlier_and_replaces_its_split():
    rows = np.random.default_rng(0).random((60_000, 2))
    efdt, hoeffding_tree = dl.EFDT(), dl.HoeffdingTree()
    for model in (efdt, hoeffding_tree):
        model.learn(rows[:1000, [0, 0]], rows[:1000, 0] > 0.5)
    assert efdt.describe().startswith("0 <=")
    assert hoeffding_tree.describe().startswith("all")
    efdt.learn(rows, rows[:, 1] > 0.5)
    assert efdt.describe().startswith("1 <=")


@pytest.mark.parametrize("name", TREE_NAMES)
def test_frequent_split_checks_respect_a_small_memory_limit(name):
    settings = {"check_every": 10} if name in ("cvfdt", "efdt") else {}
    model = build_test_model(
        name, grace=10, max_bytes=300_000, **settings, **({"window": 500} if name == "cvfdt" else {})
    )
    assert dl.replay(generate_drifting_stream(60_000, 7000, noise=0.05), model).accuracy > 0.55
    assert model.nbytes <= 300_000


@pytest.mark.parametrize("name", ["adaptive-tree", "cvfdt"])
def test_freed_nodes_are_reclaimed_over_two_million_rows(name):
    model = build_test_model(name)
    assert dl.replay(generate_drifting_stream(2_000_000, 200_000), model).accuracy > 0.8
    assert view_header(model.pools[0])["created_node_count"] > 3 * len(model.describe().splitlines())
    assert model.pools.nbytes < 30e6
