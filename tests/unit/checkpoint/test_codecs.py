"""The encoding of a user's values."""

import datetime

import driftline as dl


def test_labels_and_settings_keep_their_types(tmp_path):
    model = dl.DeferredClassifier(window=4, class_cost={7: 3.0}, nominal=("port",))
    model.learn([{"port": 80}] * 5, ["007", 7, 2.5, True, datetime.date(2024, 1, 31)])
    dl.save(model, tmp_path / "model.dl")
    loaded = dl.load(tmp_path / "model.dl")
    assert repr(loaded.classes) == repr(model.classes)
    assert loaded.settings == model.settings
