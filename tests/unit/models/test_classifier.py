"""The contract of `Classifier`, which every model fulfils."""

import copy
import pickle
from collections import OrderedDict
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.models import BASELINE_NAMES, INCREMENTAL_NAMES, MODEL_NAMES, build_test_model
from support.streams import generate_mixed_stream

from driftline.errors import InputError, SettingError

for_each_model = pytest.mark.parametrize("name", MODEL_NAMES)


@for_each_model
def test_untrained_model_predicts_none(name):
    model = build_test_model(name)
    assert model.predict([{"a": 1.0}]).tolist() == [None]
    assert model.predict_one({"a": 1.0}) is None
    assert model.predict_proba([{"a": 1.0}]).shape == (1, 0)
    assert model.test_then_train([{"a": 1.0}] * 2, ["x", "y"]).tolist() == [None, "x"]
    assert model.test_then_train([], []).tolist() == []


@pytest.mark.parametrize("name", [name for name in MODEL_NAMES if name not in [*BASELINE_NAMES, "static"]])
def test_model_learns_mixed_features_and_a_late_class(name):
    frame, labels = generate_mixed_stream(12_000)
    predictions = build_test_model(name).test_then_train(frame, labels)
    assert (predictions == labels)[-2000:].mean() > 0.82
    assert (predictions == "late")[-2000:][labels[-2000:] == "late"].mean() > 0.8
    assert "late" not in predictions[: list(labels).index("late") + 1]


@for_each_model
def test_predictions_are_independent_of_batch_size(name):
    frame, labels = generate_mixed_stream(1000)
    reference, batch_model, row_model = (build_test_model(name) for _ in range(3))
    expected = reference.test_then_train(frame, labels).tolist()
    batches = [slice(start, start + 7) for start in range(0, 1000, 7)]
    batch_predictions = [batch_model.test_then_train(frame[rows], labels[rows]) for rows in batches]
    row_predictions = []
    for row, label in zip(frame.iter_rows(named=True), labels, strict=True):
        row_predictions.append(row_model.predict_one(row))
        row_model.learn_one(row, label)
    assert np.concatenate(batch_predictions).tolist() == expected
    assert row_predictions == expected
    assert np.array_equal(reference.predict_proba(frame), row_model.predict_proba(frame))


@for_each_model
def test_table_types_agree_and_columns_match_by_name(name):
    frame, labels = generate_mixed_stream(800)
    reference = build_test_model(name)
    expected = reference.test_then_train(frame, labels).tolist()
    categorical = frame.with_columns(pl.col("proto").cast(pl.Categorical))
    for table in (
        frame.to_pandas(),
        frame.to_arrow(),
        frame.to_dicts(),
        frame.to_numpy(),
        categorical,
        categorical.to_pandas(),
    ):
        assert build_test_model(name).test_then_train(table, pd.Series(labels)).tolist() == expected
    reordered = frame.select(pl.lit(1.0).alias("extra"), "proto", "noise", "size")
    assert np.array_equal(reference.predict_proba(reordered), reference.predict_proba(frame))


@for_each_model
def test_probabilities_have_a_column_for_each_class(name):
    frame, labels = generate_mixed_stream()
    model = build_test_model(name)
    model.learn(frame, labels)
    probabilities = model.predict_proba(frame)
    assert probabilities.shape == (3000, 3)
    assert np.allclose(probabilities.sum(axis=1), 1)
    assert probabilities.min() >= 0
    assert model.classes == list(dict.fromkeys(labels))
    assert np.array(model.classes)[probabilities.argmax(axis=1)].tolist() == model.predict(frame).tolist()
    expected = dict(zip(model.classes, probabilities[5], strict=True))
    assert model.predict_proba_one(frame.row(5, named=True)) == pytest.approx(expected)


@for_each_model
def test_prediction_has_no_side_effects(name):
    frame, labels = generate_mixed_stream(800)
    model, reference = build_test_model(name), build_test_model(name)
    model.learn(frame[:600], labels[:600])
    reference.learn(frame[:600], labels[:600])
    outlier = {"size": 1e300, "noise": float("inf"), "proto": "never seen", "other": "x"}
    assert model.predict_proba_one(outlier) == model.predict_proba_one(outlier)
    assert model.nbytes == reference.nbytes
    assert model.test_then_train(frame, labels).tolist() == reference.test_then_train(frame, labels).tolist()


@for_each_model
def test_all_missing_value_markers_are_equivalent(name):
    model = build_test_model(name)
    model.learn(*generate_mixed_stream())
    for column, row in (("size", {"noise": 0.0, "proto": "tcp"}), ("proto", {"noise": 0.0, "size": 0.1})):
        expected = model.predict_proba_one(row)
        for marker in (None, float("nan"), "", pd.NA):
            assert model.predict_proba_one({column: marker, **row}) == expected


@for_each_model
def test_missing_labels_add_no_class(name):
    frame, labels = generate_mixed_stream(900)
    labels[::3] = [None, float("nan"), ""] * 100
    model = build_test_model(name)
    assert None not in model.test_then_train(frame, labels)[2:]
    assert sorted(model.classes) == ["high", "late", "low"]


@for_each_model
def test_columns_may_appear_later_in_the_stream(name):
    frame, labels = generate_mixed_stream(1200)
    rows = frame.to_dicts()
    rows[700:] = [{**row, "kind": "a", **dict.fromkeys("pqrst", float(index))} for index, row in enumerate(rows[700:])]
    model = build_test_model(name)
    predictions = [model.test_then_train(rows[batch], labels[batch]) for batch in (slice(650), slice(650, None))]
    assert (np.concatenate(predictions) == labels)[-300:].mean() > (0.25 if name in BASELINE_NAMES else 0.6)


@for_each_model
def test_invalid_input_is_rejected_and_leaves_the_schema_unchanged(name):
    model = build_test_model(name)
    model.learn([{"a": 1.0, "b": "x"}], ["yes"])
    original_schema = pickle.dumps(model.schema)
    for arguments, message in [
        (([{"a": "text", "b": "new", "c": 1}], ["no"]), "'a' is numeric, but holds 'text'"),
        (([{"a": 1.0, "b": "new"}], ["no", "no"]), "1 rows but 2 labels"),
        (([{"a": 1.0}], ["no"], [-1.0]), r"weights\[0\] must be .*; got -1\.0"),
        ((np.zeros((1, 3)), ["no"]), "3 columns"),
        (([{"a": 1.0}] * 99, np.linspace(0, 1, 99)), "continuous"),
    ]:
        with pytest.raises(InputError, match=message):
            model.learn(*arguments)
    assert pickle.dumps(model.schema) == original_schema


@for_each_model
def test_negative_max_bytes_is_rejected(name):
    with pytest.raises(SettingError, match="max_bytes"):
        build_test_model(name, max_bytes=-1)


@pytest.mark.parametrize("name", [*INCREMENTAL_NAMES, "majority", "periodic"])
def test_weights_shift_probabilities(name):
    generator = np.random.default_rng(0)
    rows, labels = generator.normal(size=(500, 2)), np.arange(500) % 2
    unweighted, weighted = build_test_model(name), build_test_model(name)
    unweighted.learn(rows, labels)
    weighted.learn(rows, labels, np.where(labels == 1, 100.0, 1.0))
    rows = generator.normal(size=(500, 2))
    assert weighted.predict_proba(rows)[:, 1].mean() > 0.75
    assert unweighted.predict_proba(rows)[:, 1].mean() < 0.75


@pytest.mark.parametrize("name", INCREMENTAL_NAMES)
def test_learner_stays_within_max_bytes_and_continues_to_learn(name):
    model = build_test_model(name, max_bytes=200_000)
    for seed in range(12):
        frame, labels = generate_mixed_stream(5000, seed)
        frame = frame.with_columns(pl.format("id{}-{}", pl.lit(seed), pl.int_range(5000)).alias("id"))
        predictions = model.test_then_train(frame, labels)
        assert model.nbytes <= 200_000
        assert model.pools.nbytes <= 200_000
    assert (predictions == labels).mean() > 0.8
    model.learn(frame, ["other"] * 5000, np.full(5000, 1000.0))
    assert model.predict_one(frame.row(0, named=True)) == "other"


@pytest.mark.parametrize("name", ["hoeffding-tree", "forest", "cvfdt"])
def test_irregular_dicts_are_encoded_identically_by_row_and_by_batch(name):
    irregular_rows = [
        {"size": -1, "proto": None},
        {"size": np.float32(0.5), "noise": "1.5", "proto": " tcp "},
        {"noise": Decimal("2.5"), "proto": 7},
        OrderedDict(proto="sctp", size=True),
        MappingProxyType({"size": 10**20, "proto": float("nan")}),
        {"size": 1.0, "extra": 2.0},
        {},
    ]
    frame, labels = generate_mixed_stream(1400)
    rows = frame.to_dicts()
    rows[4::5] = irregular_rows * 40
    model, predictions = build_test_model(name), []
    for row, label in zip(rows, labels, strict=True):
        predictions.append(model.predict_one(row))
        model.learn_one(row, label)
        if len(predictions) == 700:
            model = copy.deepcopy(model)
    assert predictions == build_test_model(name).test_then_train(rows, labels).tolist()
    for invalid_row in ([1.0, 2.0], {"size": "large"}, {"size": 10**400}, None):
        with pytest.raises(InputError):
            model.predict_one(invalid_row)
