"""The `shed` setting of `replay` and `Monitor`."""

import pytest
from support.models import build_test_model
from support.streams import generate_mixed_stream, iterate_chunks

import driftline as dl
from driftline.backtest.replay import Replay
from driftline.checkpoint.archive import dump_checkpoint, parse_checkpoint


@pytest.mark.parametrize("name", ["hoeffding-tree", "auto", "deferred-active"])
@pytest.mark.parametrize(
    "settings", [{}, {"labelled": 0.2, "budget": 0.1, "delay": 30}, {"assume_label": "low", "after": 40, "delay": 60}]
)
def test_replay_is_independent_of_batch_size_and_checkpoints(name, settings):
    frame, labels = generate_mixed_stream(1500, flip_row=800)
    expected = dl.replay(iterate_chunks(frame, labels, 1500), build_test_model(name), shed=0.5, **settings)
    replay = Replay(build_test_model(name), shed=0.5, **settings)
    for index, chunk in enumerate(iterate_chunks(frame, labels, 37)):
        replay = parse_checkpoint(dump_checkpoint(replay)).content if index == 20 else replay
        replay.feed_chunk(chunk)
    ignored_fields = {"seconds": 0, "model_bytes": 0}
    assert replay.result().to_dict() | ignored_fields == expected.to_dict() | ignored_fields
    assert expected.scored == 1500
    assert 680 < expected.rows_shed < 820


def test_shed_rows_are_not_learned():
    result = dl.replay(generate_mixed_stream(4000), dl.Majority(), shed=0.5)
    assert result.model.class_weights.sum() == result.labels_given
    assert result.labels_given == 4000 - result.rows_shed


def test_unlabelled_rows_are_shed_first():
    stream = generate_mixed_stream(4000)
    baseline, result = (dl.replay(stream, dl.Majority(), labelled=0.1, shed=shed) for shed in (0, 0.5))
    assert result.labels_given >= baseline.labels_given - 1
    assert result.rows_shed > 1900


@pytest.mark.parametrize("name", ["auto", "deferred-active", "forest"])
def test_monitor_shed_is_mutable_between_calls(name):
    (frame, labels), monitor = generate_mixed_stream(1800), dl.Monitor(build_test_model(name), budget=0.2)
    monitor.predict(frame[:600])
    monitor.label(range(600), labels[:600])
    monitor.shed = 1
    assert None not in [answer.prediction for answer in monitor.predict(frame[600:1200])]
    assert monitor.result().rows_shed == 600
    assert all(request.id < 600 for request in monitor.requests())
    assert monitor.label([700], [labels[700]]).outcomes == ["learned"]
    monitor = parse_checkpoint(dump_checkpoint(monitor)).content
    assert monitor.shed == 1
    monitor.shed = 0
    monitor.predict(frame[1200:])
    assert monitor.result().rows_shed == 600
    with pytest.raises(dl.DriftlineError, match=r"shed must be a number in \[0, 1\]; got 50"):
        monitor.shed = 50
