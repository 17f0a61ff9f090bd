"""The paper's policies on its three kinds of change: a drifting, an evolving and an emerging cluster."""

from typing import get_args

import pytest
from support.clusters import CLUSTER_ROW_COUNT, STATIONARY_CLUSTERS, generate_cluster_stream
from support.events import filter_events

import driftline as dl
from driftline.retraining.config import Clustering


def collect_rebuild_messages(*windows, **settings):
    model = dl.DeferredClassifier(policy="deferred", window=CLUSTER_ROW_COUNT * len(windows[0]), **settings)
    model.learn(*generate_cluster_stream(*windows))
    return [event.message for event in filter_events(model, "rebuild")]


@pytest.mark.parametrize("clustering", get_args(Clustering.__value__))
def test_only_a_class_swap_causes_a_rebuild(clustering):
    swapped = [("B", 0, 100), ("A", 40, 100), ("C", 20, 0)]
    assert len(collect_rebuild_messages(*[STATIONARY_CLUSTERS] * 8, swapped, swapped, clustering=clustering)) == 1


def test_drifting_cluster_fails_the_label_test():
    windows = [[*STATIONARY_CLUSTERS[:2], ("C", 20, depth)] for depth in range(0, 70, 2)]
    message = collect_rebuild_messages(*windows)[0]
    assert "label test" in message
    assert "still holds 'C'" in message
    assert 40 < float(message.split("depth ≈ ")[1].split(")")[0]) < 60


@pytest.mark.parametrize("threshold", [None, 60])
def test_evolving_cluster_fails_the_chi_square_test(threshold):
    before, after = [*STATIONARY_CLUSTERS, ("C", 20, 0)], [*STATIONARY_CLUSTERS, ("A", 20, 0)]
    (message,) = collect_rebuild_messages(before, before, after, prototypes=8, chi_square_threshold=threshold)
    assert "chi-square test" in message
    assert "'A' went from 0%" in message
    assert "width ≈" in message


def test_emerging_cluster_fails_the_label_test():
    before, after = [*STATIONARY_CLUSTERS, STATIONARY_CLUSTERS[0]], [*STATIONARY_CLUSTERS, ("A", 90, -60)]
    (message,) = collect_rebuild_messages(before, after)
    assert "label test" in message
    assert "is new and holds 'A'" in message


def test_active_policy_discovers_a_class_from_requested_labels_alone():
    before, after = [*STATIONARY_CLUSTERS, STATIONARY_CLUSTERS[0]], [*STATIONARY_CLUSTERS, ("D", 90, -60)]
    model = dl.DeferredClassifier(policy="deferred-active", window=1200)
    result = dl.replay(generate_cluster_stream(before, after, after, after), model, labelled=0, warmup=1200)
    assert [event.label for event in filter_events(result, "new class")] == ["D"]
    assert result.rebuilds == 1
    assert 0 < result.labels_requested < 600
    assert result.curve["window_accuracy"][-1] > 0.99


def test_active_policy_waits_for_delayed_labels():
    model = dl.DeferredClassifier(policy="deferred-active", window=900)
    result = dl.replay(generate_cluster_stream(*[STATIONARY_CLUSTERS] * 3), model, labelled=0, delay=500)
    (event,) = filter_events(result, "first fit")
    assert 1350 < event.row <= 1400
    assert f"on {result.labels_requested} labels" in event.message
