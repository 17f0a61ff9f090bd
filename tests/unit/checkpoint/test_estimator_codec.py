"""Stored base models: exact loading, refitting as a fallback, and the types that need `trust`."""

import json
import logging
import re

import numpy as np
import pytest
import skops.io
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier
from support.checkpoints import FRAME, LABELS, read_document, replace_entries, save_and_load, train_periodic_model

import driftline as dl
from driftline.checkpoint import dump_checkpoint, parse_checkpoint
from driftline.checkpoint.archive import validate_savable
from driftline.errors import CheckpointError, command_options


class CustomClassifier(DummyClassifier):
    """An estimator whose type is not trusted by default."""


CUSTOM_TYPE_NAME = f"{__name__}.CustomClassifier"


@pytest.mark.parametrize("base", ["boosted", "sklearn.ensemble:ExtraTreesClassifier", LogisticRegression(tol=0.01)])
def test_base_model_is_loaded_without_a_refit(base, caplog):
    model = train_periodic_model(base)
    assert np.array_equal(save_and_load(model).predict_proba(FRAME), model.predict_proba(FRAME))
    assert not caplog.records


def test_base_model_fitted_by_the_user_is_preserved():
    features = FRAME.select("noise").to_pandas()
    model = dl.DeferredClassifier(base=LogisticRegression().fit(features, LABELS))
    assert np.array_equal(save_and_load(model).predict_proba(features), model.predict_proba(features))


def test_unloadable_base_model_is_refitted_with_a_warning(caplog):
    model = train_periodic_model()
    data = replace_entries(dump_checkpoint(model), {"base/0.skops": b"not a skops archive"})
    assert np.array_equal(parse_checkpoint(data).content.predict_proba(FRAME), model.predict_proba(FRAME))
    assert "fitted again on its 250 rows" in caplog.text


def test_base_tree_with_an_out_of_range_child_index_is_not_used(caplog):
    model = train_periodic_model(DecisionTreeClassifier())
    data, estimator = dump_checkpoint(model), model.registry.current_model.estimator
    estimator.tree_.children_left[0] = 10**9
    parse_checkpoint(replace_entries(data, {"base/1.skops": skops.io.dumps(estimator)}))
    assert "invalid child index of a base model's tree" in caplog.text


@pytest.mark.parametrize(
    ("option_names", "expected_hint"),
    [({"trust"}, f"--trust {CUSTOM_TYPE_NAME}"), ((), f"trust=['{CUSTOM_TYPE_NAME}']")],
    ids=["command-line", "python"],
)
def test_custom_estimator_type_requires_trust(tmp_path, caplog, option_names, expected_hint):
    caplog.set_level(logging.WARNING)
    model, path = train_periodic_model(CustomClassifier()), tmp_path / "model.dl"
    with command_options.set(option_names):
        validate_savable(model.stored_base)
        assert expected_hint in caplog.text
        dl.save(model, path)
        with pytest.raises(CheckpointError, match=re.escape(expected_hint)):
            dl.load(path)
    assert isinstance(dl.load(path, trust=[CUSTOM_TYPE_NAME]).registry.current_model.estimator, CustomClassifier)


def test_stored_base_setting_cannot_name_a_callable():
    data = dump_checkpoint(dl.DeferredClassifier())
    document = read_document(data)
    document["content"]["state"]["classifier"]["settings"]["base"] = "sklearn.dummy:DummyClassifier"
    with pytest.raises(CheckpointError, match="invalid base"):
        parse_checkpoint(replace_entries(data, {"state.json": json.dumps(document)}))


def test_unserializable_base_model_is_rejected_and_no_file_is_written(tmp_path):
    model = dl.DeferredClassifier(base=make_pipeline(FunctionTransformer(lambda rows: rows), DummyClassifier()))
    with pytest.raises(CheckpointError, match="cannot be saved"):
        dl.save(model, tmp_path / "model.dl")
    assert not list(tmp_path.iterdir())
