"""One ordered log of rows and labels, at any batch size."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.models import build_test_model
from support.reference_replay import replay_rows
from support.streams import generate_mixed_stream

import driftline as dl
from driftline.checkpoint import dump_checkpoint, parse_checkpoint
from driftline.event_applier import EarlyLabelMetadata, EventApplier, EventBatch

FRAME, LABELS = generate_mixed_stream(1200, flip_row=500)
ROWS = FRAME.to_dicts()


def build_batch(events):
    """Return `events`, which are pairs of an id and either a row or a label, as an `EventBatch`."""
    is_row = np.array([isinstance(value, dict) for _, value in events], bool)
    ids, values = (np.fromiter(column, object) for column in zip(*events, strict=True))
    return EventBatch(is_row, *map(list, (values[is_row], ids[is_row], ids[~is_row], values[~is_row])))


def apply_events(monitor, events, batch_size):
    """Apply `events` to `monitor` in batches of `batch_size`, and return each row's id and prediction."""
    applier, predictions = EventApplier(monitor), []
    for start in range(0, len(events), batch_size):
        result = applier.apply_batch(build_batch(events[start : start + batch_size]))
        predictions += [(each.id, each.prediction) for part in result.predictions for each in part]
    return predictions


@pytest.mark.parametrize("name", ["auto", "periodic", "adaptive-tree"])
@pytest.mark.parametrize("delay", [0, 70])
def test_predictions_match_a_replay(name, delay):
    pairs = ([(index, ROWS[index]), (index - delay, LABELS[index - delay])] for index in range(1200))
    events = [event for pair in pairs for event in pair if event[0] >= 0]
    expected, _ = replay_rows(build_test_model(name), FRAME, LABELS, delay=delay)
    assert apply_events(dl.Monitor(build_test_model(name)), events, 777) == list(enumerate(expected))


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 99),
    batch_size=st.integers(2, 3000),
    name=st.sampled_from(["auto", "deferred-active", "efdt"]),
    assumption=st.sampled_from([{}, {}, {"assume_label": "low", "after": 40}]),
)
def test_any_batch_size_matches_single_calls_with_retries_and_early_labels(seed, batch_size, name, assumption):
    generator = np.random.default_rng(seed)
    timed_events = [(index, index, ROWS[index]) for index in range(700)]
    timed_events += [(index + 9.5, index, ROWS[index]) for index in generator.integers(700, size=10).tolist()]
    for index in generator.integers(700, size=500).tolist():
        time = index + generator.uniform(-20, 80)
        timed_events.append((time, index, LABELS[index] if generator.random() < 0.9 else "low"))
    events = [event[1:] for event in sorted(timed_events, key=lambda event: event[0])]

    single, batched = (dl.Monitor(build_test_model(name), budget=0.2, window=250, **assumption) for _ in range(2))
    expected, early_labels, predicted_ids = [], {}, set()
    for id, value in events:
        if isinstance(value, dict):
            expected.append((id, single.predict([value], [id]).labels[0]))
            predicted_ids.add(id)
        else:
            early_labels[id] = value
        if id in predicted_ids and id in early_labels:
            single.label([id], [early_labels.pop(id)])
    assert apply_events(batched, events, batch_size) == expected
    assert batched.counts == single.counts
    assert batched.result().accuracy == pytest.approx(single.result().accuracy)


def test_invalid_events_are_rejected_and_early_labels_survive_a_checkpoint():
    applier = EventApplier(dl.Monitor(dl.NaiveBayes(), budget=1), max_early_labels=1)
    events = [("a", {"x": 1}), ("y", "lost"), ("b", {"x": "one"}), ("z", "odd"), ("", {"x": 2}), ("a", " ")]
    result = applier.apply_batch(build_batch([*events, ("c", {"x": 3})]))
    assert [index for index, _ in result.rejected] == [2, 4, 5]
    assert "'x' is numeric" in result.rejected[0][1]
    assert [each.id for part in result.predictions for each in part] == ["a", "c"]
    assert result.evicted == [("y", "lost")]
    assert [request.id for request in applier.collect_new_requests()] == ["a", "c"]
    assert not applier.collect_new_requests()
    checkpoint = parse_checkpoint(dump_checkpoint(applier.monitor, applier.export_metadata()))
    restored = EventApplier(checkpoint.content, EarlyLabelMetadata(**checkpoint.metadata))
    (predictions,) = restored.apply_batch(build_batch([("z", {"x": 9}), ("w", {"x": 9})])).predictions
    assert predictions.labels.tolist() == [None, "odd"]
