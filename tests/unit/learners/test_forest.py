"""Threads, feature sampling and settings of the adaptive forest."""

import numpy as np
import pytest
from support.streams import generate_mixed_stream

import driftline as dl


def test_predictions_do_not_depend_on_the_thread_count():
    frame, labels = generate_mixed_stream(6000, flip_row=2500)
    forests = [dl.AdaptiveForest(threads=threads) for threads in (1, 2, 3)]
    assert len({tuple(forest.test_then_train(frame, labels)) for forest in forests}) == 1
    assert len({forest.predict_proba(frame).tobytes() for forest in forests}) == 1


def test_feature_sampling_ignores_features_without_values():
    forest, values = dl.AdaptiveForest(), np.random.default_rng(0).random(400)
    forest.learn_one({f"f{offset}": 1.0 for offset in range(16)}, True)
    forest.learn([{"f3": value} for value in values], values > 0.5)
    assert forest.feature_importances()["f3"] == 1
    assert forest.predict([{"f3": 0.1}, {"f3": 0.9}]).tolist() == [False, True]


def test_only_threads_is_mutable():
    forest = dl.AdaptiveForest()
    forest.threads = 2
    assert forest.settings["threads"] == 2
    with pytest.raises(dl.DriftlineError, match="trees is immutable"):
        forest.trees = 3


def test_tree_count_is_limited_by_max_bytes():
    with pytest.raises(dl.DriftlineError, match=r"trees must be an integer in \[1, 5\] with max_bytes=50000; got 6"):
        dl.AdaptiveForest(trees=6, max_bytes=50_000)
