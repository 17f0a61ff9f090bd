"""Monitors by key, and scoring, on a real cluster."""

from unittest import mock

import numpy as np
import polars as pl
import pytest
from support.reference_replay import replay_rows
from support.requirements import require_component
from support.spark_cluster import create_file_stream, find_missing_requirement, start_cluster
from support.streams import generate_mixed_stream

import driftline as dl
from driftline.checkpoint import dump_checkpoint, parse_checkpoint
from driftline.errors import InputError, SettingError
lazy from driftline.connectors.spark import monitor_by_key, score
lazy from driftline.connectors.spark.processor import KeyedMonitor

FIRST_ID = 2**60  # a float would round these ids


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    require_component(not (reason := find_missing_requirement()), reason)
    with start_cluster(tmp_path_factory.mktemp("spark")) as session:
        session.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 300)
        yield session


def collect_output(stream, directory):
    writer = stream.writeStream.option("checkpointLocation", str(directory / "state")).trigger(availableNow=True)
    assert writer.start(str(directory / "out"), "parquet").awaitTermination(150)
    return pl.read_parquet(directory / "out" / "*.parquet").sort("key", "order")


def generate_messages(shop, row_count, delay):
    frame, labels = generate_mixed_stream(row_count, seed=shop, flip_row=500)
    indices = np.arange(row_count)
    parts = [
        frame.with_columns(id=FIRST_ID + indices, offset=2 * indices),
        pl.DataFrame({"id": FIRST_ID + indices, "offset": 2 * (indices + delay) + 1, "label": labels.tolist()}),
    ]
    return pl.concat(parts, how="diagonal").with_columns(shop=shop)


def test_each_key_matches_a_replay(spark, tmp_path):
    delays = {1: 0, 2: 70, 3: 400}
    messages = pl.concat(generate_messages(shop, 1200, delay) for shop, delay in delays.items()).sort("offset")
    batches = [part.sample(fraction=1, shuffle=True, seed=0) for part in messages.iter_slices(2500)]
    model, stream = dl.DeferredClassifier(window=250), create_file_stream(spark, tmp_path / "in", batches)
    output = collect_output(monitor_by_key(stream, model, key="shop", order="offset"), tmp_path)

    assert set(output["kind"]) == {"prediction", "event"}
    assert not model.schema.row_count
    for shop, delay in delays.items():
        rows = generate_mixed_stream(1200, seed=shop, flip_row=500)
        expected, confidence = replay_rows(dl.DeferredClassifier(window=250, max_bytes=2_000_000), *rows, delay=delay)
        predictions = output.filter(key=shop, kind="prediction")
        assert predictions["id"].to_list() == list(range(FIRST_ID, FIRST_ID + 1200))
        assert predictions["prediction"].to_list() == expected
        assert predictions["confidence"].to_numpy() == pytest.approx(confidence, nan_ok=True)


def test_invalid_messages_requests_and_expiry_are_reported(spark, tmp_path):
    def build_row(shop, id, x="1", at="2024-01-01", **columns):
        return {"shop": shop, "id": id, "values": {"x.y": x}, "at": at, **columns}

    first_batch = [
        {"shop": "a", "id": "early", "label": 7},
        build_row("a", "early"),
        build_row("a", "text", x="one"),
        build_row("a", "undated", at="soon"),
        build_row(None, "keyless"),
        build_row("a", None),
        {"shop": "a", "id": "bare"},
        build_row("a", "torn", raw="{oops"),
        build_row("a", "asked", x=None),
        build_row("a", "both", label=8),
        *(build_row("full", f"r{index}") for index in range(200)),
    ]
    late_labels = [{"shop": "full", "id": f"r{index}", "label": 7} for index in range(60)]
    messages = pl.DataFrame(first_batch + late_labels, infer_schema_length=None).with_columns(
        offset=pl.int_range(pl.len())
    )
    model = dl.NaiveBayes(max_bytes=100_000)
    model.learn([{"x.y": 50}], [9])
    stream = create_file_stream(spark, tmp_path / "in", messages.iter_slices(len(first_batch)))
    roles = {"key": "shop", "order": "offset", "time": "at", "corrupt": "raw"}
    output = collect_output(monitor_by_key(stream, model, **roles, budget=1, pending_bytes=20_000), tmp_path)

    errors = dict(output.filter(kind="error").drop_nulls("order").select("order", "error").iter_rows())
    reasons = ["'x.y' is numeric", "not a time", "key is empty", "id is empty", "neither features", "{oops"]
    assert len(errors) == 6
    for offset, reason in enumerate(reasons, 2):
        assert reason in errors[offset]
    predictions = output.filter(key="a", kind="prediction")
    assert predictions.select("id", "requested").rows() == [("early", False), ("asked", True), ("both", False)]
    assert predictions["prediction"].gather([0, 2]).to_list() == [9, 7]
    assert "at random" in predictions["reason"][1]

    losses = output.filter(kind="losses")
    assert set(losses["key"]) == {"full"}
    assert 100 < losses["rows_expired"].max() < 200
    assert losses["labels_unmatched"].max() == 60
    assert sorted(output.filter(key="full", kind="error")["id"]) == [f"r{index}" for index in range(10)]


def test_state_size_of_a_key_is_bounded(spark):
    state, sizes = dump_checkpoint(dl.Monitor(dl.NaiveBayes(), window=10, pending_bytes=20_000, budget=0.5)), []
    for indices in np.arange(3000).reshape(3, -1):
        texts = {"id": indices.astype(str), "label": (indices % 2).astype(str), "error": ""}
        messages = pl.DataFrame({**texts, "order": indices, "is_row": True, "feature0": indices / 2}).to_pandas()
        processor = KeyedMonitor(state, ["x"], ())
        processor.state = mock.Mock(get=lambda: None)
        list(processor.handleInputRows(("key",), iter([messages]), None))
        (state,) = processor.state.update.call_args.args[0]
        sizes.append(len(state))
    assert sizes[-1] < 1.02 * sizes[0]
    assert parse_checkpoint(state).content.counts["learned"] == 3000


def test_invalid_arguments_are_rejected_before_the_job_starts(spark):
    stream = spark.readStream.format("rate").load().selectExpr("1 shop", "value id", "value n", "'a' label", "2 x")
    trained_model = dl.NaiveBayes()
    trained_model.learn([{"size": 1}], ["a"])
    for model, changes, message in [
        (dl.NaiveBayes(), {"key": "shops"}, "Did you mean shop"),
        (dl.NaiveBayes(), {"order": "label"}, "integers or timestamps"),
        (dl.NaiveBayes(), {"features": ["x", "label"]}, "another role"),
        (dl.NaiveBayes(), {"window": "1h"}, "time="),
        (trained_model, {}, "max_bytes"),
    ]:
        with pytest.raises((InputError, SettingError), match=message):
            monitor_by_key(stream, model, **{"key": "shop", "order": "n", **changes})
    with pytest.raises(SettingError, match="no column named 'size'"):
        score(stream.drop("label"), trained_model)


def test_score_matches_the_models_predictions(spark, tmp_path):
    frame, labels = generate_mixed_stream(2000)
    model = dl.HoeffdingTree()
    model.learn(frame, labels)
    dl.save(model, tmp_path / "model.dl")
    table = frame.with_columns(n=pl.int_range(2000), noise=frame["noise"].cast(pl.String).scatter(5, "loud"))
    stream = create_file_stream(spark, tmp_path / "in", [table])
    scored = pl.DataFrame(score(spark.read.parquet(str(tmp_path / "in")), tmp_path / "model.dl").toArrow())

    invalid, valid = scored.filter(n=5), scored.remove(n=5).sort("n")
    assert "'loud'" in invalid["error"].item()
    assert invalid["prediction"].item() is None
    assert valid["error"].is_null().all()
    assert valid["prediction"].to_list() == np.delete(model.predict(frame), 5).tolist()
    assert valid["confidence"].to_numpy() == pytest.approx(np.delete(model.predict_proba(frame).max(axis=1), 5))
    streamed = collect_output(score(stream, model).selectExpr("0 key", "n order", "prediction"), tmp_path)
    assert streamed["prediction"].equals(scored.sort("n")["prediction"])
