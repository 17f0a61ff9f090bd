"""The numbering, retention and stored form of a base model's versions."""

from functools import partial

import numpy as np
import pytest
from support.checkpoints import FRAME, LABELS, save_and_load, train_periodic_model

import driftline as dl
from driftline.models.estimator_adapter import EstimatorAdapter, build_estimator
from driftline.models.registry import ModelRegistry

ENCODER = dl.Majority().encoder
BATCH = ENCODER.encode_rows(FRAME[:300], LABELS[:300], grow=True).to_batch()


@pytest.fixture(scope="module")
def adapter():
    return EstimatorAdapter(build_estimator("tree"), ENCODER.schema, 0)


@pytest.fixture(scope="module")
def models(adapter):
    return [adapter.fit_model(BATCH.take(slice(row_count))) for row_count in (100, 200, 300)]


def build_registry(models):
    registry = ModelRegistry()
    for model in models:
        registry.install_model(model)
    return registry


def load_registry(state, adapter):
    return ModelRegistry.from_state(state, partial(adapter.load_fitted_model, costs=None))


def test_new_registry_is_empty():
    registry = ModelRegistry()
    assert registry.latest_number == 0
    assert registry.current_model is None
    assert registry.previous_model is None


def test_first_model_is_version_1_and_has_no_predecessor(models):
    registry = build_registry(models[:1])
    assert registry.latest_number == 1
    assert registry.current_model is models[0]
    assert registry.previous_model is None


def test_only_the_two_latest_versions_are_retained(models):
    registry = build_registry(models)
    assert registry.latest_number == 3
    assert registry.current_model is models[2]
    assert registry.previous_model is models[1]


def test_release_previous_keeps_the_current_version(models):
    registry = build_registry(models)
    registry.release_previous()
    assert registry.previous_model is None
    assert registry.current_model is models[2]
    assert registry.latest_number == 3


def test_disabled_version_keeps_its_number_and_does_not_become_the_predecessor(models):
    registry = build_registry(models[:2])
    registry.disable_current()
    assert registry.current_model is None
    assert registry.latest_number == 2
    registry.install_model(models[2])
    assert registry.export_state().current.number == 3
    assert registry.previous_model is None


def test_state_restores_both_versions(models, adapter):
    restored = load_registry(build_registry(models).export_state(), adapter)
    assert restored.latest_number == 3
    assert restored.export_state().current.number == 3
    assert restored.export_state().previous.number == 2
    np.testing.assert_array_equal(restored.current_model.predict_proba(BATCH), models[2].predict_proba(BATCH))
    np.testing.assert_array_equal(restored.previous_model.predict_proba(BATCH), models[1].predict_proba(BATCH))


def test_state_restores_the_number_of_a_disabled_version(models, adapter):
    registry = build_registry(models[:1])
    registry.disable_current()
    restored = load_registry(registry.export_state(), adapter)
    assert restored.current_model is None
    assert restored.latest_number == 1


@pytest.mark.parametrize("field_name", ["current", "previous"])
def test_version_number_above_the_latest_is_rejected(models, adapter, field_name):
    state = build_registry(models).export_state()
    getattr(state, field_name).number = 4
    with pytest.raises(ValueError, match="invalid version number"):
        load_registry(state, adapter)


def test_version_numbers_continue_after_a_checkpoint():
    model = save_and_load(train_periodic_model(row_count=600))
    assert model.version == 2
    model.learn(FRAME[600:750], LABELS[600:750])
    assert model.version == 3
