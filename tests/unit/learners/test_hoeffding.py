"""Split decisions and memory limits of the Hoeffding tree, and the behaviour that all learners on its core share."""

import numpy as np
import polars as pl
import pytest
from support.models import INCREMENTAL_NAMES, build_test_model
from support.streams import generate_mixed_stream

import driftline as dl
from driftline.learners.tree import layout
from driftline.learners.tree.explain import TreeReader

TREE_NAMES = [name for name in INCREMENTAL_NAMES if name != "naive-bayes"]


def list_nodes(model):
    tree = TreeReader(model.pools[0], model.schema)
    return [tree.get_node(offset) for offset, _, _ in tree.iterate_nodes()]


@pytest.mark.parametrize("name", INCREMENTAL_NAMES)
def test_tiny_weights_determine_the_probabilities(name):
    model = build_test_model(name)
    model.learn([{"a": None}] * 200, ["x", "y"] * 100, [3e-9, 1e-9] * 100)
    assert model.predict_proba([{}])[0] == pytest.approx([0.75, 0.25], abs=0.03 if name == "forest" else 1e-6)


@pytest.mark.parametrize("name", TREE_NAMES)
def test_rare_class_has_high_precision_and_recall(name):
    true_positives = false_negatives = false_positives = 0
    for seed in range(5):
        generator = np.random.default_rng(seed)
        fraud = generator.random(8000) < 0.005
        predicted = (
            build_test_model(name)
            .test_then_train((generator.normal(size=8000) + 8 * fraud)[:, None], fraud)[4000:]
            .astype(bool)
        )
        true_positives += (predicted & fraud[4000:]).sum()
        false_negatives += (~predicted & fraud[4000:]).sum()
        false_positives += (predicted & ~fraud[4000:]).sum()
    assert true_positives >= 9 * false_negatives
    assert true_positives >= 9 * false_positives


@pytest.mark.parametrize("name", TREE_NAMES)
def test_single_class_causes_no_split(name):
    model = build_test_model(name)
    model.learn(np.random.default_rng(0).random((5000, 3)), ["a"] * 5000)
    assert len(list_nodes(model)) == 1


@pytest.mark.parametrize("name", INCREMENTAL_NAMES)
def test_integer_categories_are_not_used_as_indices(name):
    model = build_test_model(name, nominal=["port"])
    ports = np.random.default_rng(0).permutation([-7, 80, 443] * 300).tolist() + [8080] * 300
    model.learn([{"port": port} for port in ports], [f"class {port}" for port in ports])
    assert [model.predict_one({"port": port}) for port in (-7, 80.0, "443", 8080)] == [
        f"class {p}" for p in (-7, 80, 443, 8080)
    ]


@pytest.mark.parametrize("criterion", ["info-gain", "gini"])
def test_root_splits_on_the_informative_feature(criterion):
    rows = np.random.default_rng(0).random((1000, 6))
    model = dl.HoeffdingTree(criterion=criterion, max_depth=1)
    model.learn(rows, rows[:, 5] > 0.45)
    root = list_nodes(model)[0]
    assert (root["split_type"], root["column"]) == (layout.THRESHOLD, 5)
    assert root["split_value"] == pytest.approx(0.45, abs=0.05)
    assert len(list_nodes(model)) == 3


def test_duplicate_features_split_only_by_the_tie_rule_after_the_grace_period():
    rows = np.random.default_rng(0).random((5000, 1)).repeat(2, axis=1)

    def count_nodes(row_count, **settings):
        model = dl.HoeffdingTree(**settings)
        model.learn(rows[:row_count], rows[:row_count, 0] > 0.5)
        return len(list_nodes(model))

    assert count_nodes(5000, tie=0) == count_nodes(3000) == count_nodes(4999, grace=5000) == 1
    assert count_nodes(3400) == count_nodes(5000, grace=5000) == 3


def test_pre_pruning_rejects_a_split_without_gain():
    rows, labels = [{"a": "pq"[i // 2 % 2]} for i in range(4000)], [0, 1] * 2000
    for pre_prune, splits in ((True, False), (False, True)):
        model = dl.HoeffdingTree(pre_prune=pre_prune)
        model.learn(rows, labels)
        assert (len(list_nodes(model)) > 1) == splits


def test_vfdt_drops_poor_features():
    generator = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"a": (values := generator.random(1000)), "b": values, "noise": generator.integers(0, 200, 1000).astype(str)}
    )
    with_dropping, without_dropping = dl.HoeffdingTree.vfdt(), dl.HoeffdingTree.vfdt(drop_poor=False)
    for model in (with_dropping, without_dropping):
        model.learn(frame, values > 0.5)
    assert with_dropping.state_bytes < without_dropping.state_bytes / 10


def test_inactive_leaves_predict_within_the_memory_limit():
    rows = np.random.default_rng(0).random((60_000, 20))
    labels = (rows[:, :3].sum(axis=1) > 1.5).astype(int)
    model = dl.HoeffdingTree(max_bytes=40_000, grace=50, tie=0.3)
    model.learn(rows, labels)
    assert sum(node["is_inactive"] for node in list_nodes(model)) > 5
    assert model.nbytes <= 40_000
    assert (model.predict(rows) == labels).mean() > 0.8


@pytest.mark.parametrize("name", INCREMENTAL_NAMES)
def test_high_cardinality_features_cost_little_accuracy_and_memory(name):
    frame, labels = generate_mixed_stream(20_000)
    shops = np.random.default_rng(1).integers(0, 600, 20_000).astype(str)
    extended = frame.with_columns(id=pl.int_range(20_000).cast(pl.String), shop=shops)
    baseline, model = build_test_model(name), build_test_model(name)
    assert (model.test_then_train(extended, labels) == labels).mean() > (
        baseline.test_then_train(frame, labels) == labels
    ).mean() - 0.03
    assert model.nbytes < baseline.nbytes + (15e6 if name == "forest" else 3e6)


def test_depth_is_limited_to_max_depth():
    model = dl.HoeffdingTree(grace=2, tie=10)
    for level in range(2000):  # each concept is above the previous threshold
        model.learn([[level], [level + 1]] * 2, [level % 2, 1 - level % 2] * 2)
    assert len(model.explain({"0": 1e9})) == layout.MAX_DEPTH + 1
    assert len(model.describe().splitlines()) > layout.MAX_DEPTH
    assert model.predict([[0.0]])[0] in (0, 1)


@pytest.mark.parametrize(("name", "low", "high"), [("naive-bayes", 0.7329, 0.7349), ("hoeffding-tree", 0.888, 1)])
def test_accuracy_on_the_random_tree_reference_stream(reference_data, name, low, high):
    assert (
        low <= dl.replay(dl.read(reference_data / "random_tree_100k.arff.gz"), build_test_model(name)).accuracy <= high
    )
