"""The `reduce` setting, through models, checkpoints and `Monitor`."""

import numpy as np
import polars as pl
import pytest
from support.models import build_test_model
from support.streams import generate_wide_stream, iterate_chunks

import driftline as dl


@pytest.fixture
def stream():
    """A wide frame and its labels. One column appears during the fit of the reduction, and one after it."""
    rows, labels = generate_wide_stream()
    rows[:100, 0] = rows[:600, 1] = rows[::9, 2] = np.nan
    return pl.DataFrame(rows * np.geomspace(1, 1e6, 40)).with_columns(site=pl.lit("a")), labels.astype(int)


@pytest.mark.parametrize("reduce", ["projection:8", "pca:3", "subset:8"])
@pytest.mark.parametrize("name", ["naive-bayes", "auto"])
def test_predictions_are_independent_of_batch_size_and_checkpoints(stream, name, reduce, tmp_path):
    frame, labels = stream
    unbatched, batched = build_test_model(name, reduce=reduce), build_test_model(name, reduce=reduce)
    expected, predictions = unbatched.test_then_train(frame, labels), []
    for index, chunk in enumerate(iterate_chunks(frame, labels, 70)):
        if index in (0, 2, 12):
            dl.save(batched, tmp_path / "model.dl")
            batched = dl.load(tmp_path / "model.dl")
        predictions += list(batched.test_then_train(chunk.features, chunk.labels))
    assert predictions == list(expected)
    assert np.mean(expected[750:] == labels[750:]) > 0.75
    assert batched.schema.shape == (int(reduce[-1]), 1)
    assert [batched.predict_one(row) for row in frame[:20].to_dicts()] == list(unbatched.predict(frame[:20]))


def test_retried_and_single_rows_fit_the_same_matrix_as_a_batch(stream):
    frame, labels = stream
    batch_model, row_model, monitored_model = (dl.NaiveBayes(reduce="pca:3") for _ in range(3))
    monitor = dl.Monitor(monitored_model)
    batch_model.learn(frame, labels)
    for row, label in zip(frame[:260].to_dicts(), labels, strict=False):
        row_model.predict_one(row)
        row_model.learn_one(row, label)
    for stop in (100, 300):
        monitor.predict(frame[:stop], range(stop))
    expected = batch_model.schema.export_reduction().matrix
    assert np.array_equal(row_model.schema.export_reduction().matrix, expected)
    assert np.array_equal(monitor.model.schema.export_reduction().matrix, expected)


@pytest.mark.parametrize("reduce", ["pca", "pca:0", "pca:250", "svd:3"])
def test_invalid_reduction_is_rejected(reduce):
    with pytest.raises(dl.DriftlineError, match="K"):
        dl.NaiveBayes(reduce=reduce)


def test_reduction_that_is_not_a_string_is_rejected():
    with pytest.raises(dl.DriftlineError, match=r"reduce must be .*; got 3"):
        dl.NaiveBayes(reduce=3)
