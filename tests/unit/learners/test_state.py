"""Export, validation and loading of each learner's state."""

import copy

import numpy as np
import pytest
from msgspec import structs
from support.models import BASELINE_NAMES, INCREMENTAL_NAMES, build_test_model
from support.streams import generate_mixed_stream

import driftline as dl
from driftline.checkpoint import dump_checkpoint, parse_checkpoint

FRAME, LABELS = generate_mixed_stream(6000, flip_row=2500)
for_each_learner = pytest.mark.parametrize("name", [*BASELINE_NAMES, *INCREMENTAL_NAMES])


def train_model(name, **settings):
    """Return the model `name` with `settings`, trained on the first 4,000 rows."""
    model = build_test_model(name, **settings)
    model.learn(FRAME[:4000], LABELS[:4000])
    return model


@for_each_learner
@pytest.mark.parametrize("max_bytes", [100_000, 256_000_000])
def test_restored_model_continues_identically(name, max_bytes):
    model = train_model(name, max_bytes=max_bytes)
    restored = parse_checkpoint(dump_checkpoint(model)).content
    assert restored.settings == model.settings
    assert restored.nbytes == model.nbytes
    expected = model.test_then_train(FRAME[4000:], LABELS[4000:])
    assert restored.test_then_train(FRAME[4000:], LABELS[4000:]).tolist() == expected.tolist()
    assert restored.predict_proba(FRAME).tobytes() == model.predict_proba(FRAME).tobytes()


@for_each_learner
def test_untrained_model_round_trips(name):
    restored = parse_checkpoint(dump_checkpoint(build_test_model(name))).content
    assert restored.predict_one({"size": 1.0}) is None


@for_each_learner
def test_parameters_load_into_a_model_that_shares_the_schema(name):
    model, target = train_model(name), build_test_model(name)
    target.set_schema(model.schema)
    target.load_parameters(model.export_parameters())
    assert target.predict_proba(FRAME).tobytes() == model.predict_proba(FRAME).tobytes()


@for_each_learner
def test_parameters_with_classes_that_the_schema_lacks_are_rejected(name):
    with pytest.raises(ValueError, match="invalid"):
        build_test_model(name).load_parameters(train_model(name).export_parameters())


@pytest.mark.parametrize("name", INCREMENTAL_NAMES)
def test_out_of_range_label_is_rejected(name):
    model = train_model(name)
    state = model.export_state()
    state.parameters.trees[-1].classes.label[0] = len(model.classes)
    with pytest.raises(ValueError, match=r"classes\.label"):
        type(model).from_state(state)


@pytest.fixture(scope="module")
def adaptive_tree_state():
    return train_model("adaptive-tree", grace=30, tie=0.3).export_state()


@pytest.mark.parametrize("value", [-2, 2**40])
@pytest.mark.parametrize(
    "path",
    [
        "header.used_words", "header.word_limit", "header.evicted_count", "nodes.parent", "nodes.branch",
        "nodes.branch_count", "nodes.class_count", "nodes.table_count", "nodes.flag_count", "nodes.split_type",
        "nodes.column", "nodes.default_branch", "nodes.depth", "classes.label", "classes.moment_count",
        "tables.class_capacity", "tables.slot_count", "tables.category_count", "categories.slot", "categories.code",
        "detectors.owner", "detectors.bucket_count",
    ],
)  # fmt: skip
def test_corrupt_index_is_rejected(adaptive_tree_state, path, value):
    state, (table, column) = copy.deepcopy(adaptive_tree_state), path.split(".")
    getattr(getattr(state.parameters.trees[0], table), column)[:] = value
    with pytest.raises(ValueError, match="invalid"):
        dl.AdaptiveTree.from_state(state)


def test_columns_of_unequal_length_are_rejected(adaptive_tree_state):
    state = copy.deepcopy(adaptive_tree_state)
    state.parameters.trees[0].nodes.weight = np.ones(1)
    with pytest.raises(ValueError, match=r"nodes\.weight"):
        dl.AdaptiveTree.from_state(state)


def test_cvfdt_window_must_match_the_tree():
    model = train_model("cvfdt", window=500)
    parameters = model.export_parameters()
    with pytest.raises(ValueError, match="window"):
        model.load_parameters(structs.replace(parameters, window=None))
    parameters.trees[0].header.evicted_count[0] -= 1
    with pytest.raises(ValueError, match="window"):
        model.load_parameters(parameters)
