"""The comparison of several models in one pass."""

import pytest
from support.models import build_test_model
from support.streams import generate_mixed_stream, iterate_chunks

import driftline as dl
from driftline.errors import SettingError

FRAME, LABELS = generate_mixed_stream(2000, flip_row=1000)
SETTINGS = {"labelled": 0.3, "delay": 40, "window": 250}


def test_each_model_and_seed_matches_a_separate_replay():
    names = ["static", "forest", "auto"]
    comparison = dl.compare(iterate_chunks(FRAME, LABELS, 700), map(build_test_model, names), seeds=2, **SETTINGS)
    for name in names:
        assert len(comparison.runs[name]) == 2
        for seed, result in enumerate(comparison.runs[name]):
            expected = dl.replay((FRAME, LABELS), build_test_model(name, seed=seed), seed=seed, **SETTINGS)
            assert result.accuracy == expected.accuracy
            assert result.labels_given == expected.labels_given
    assert comparison.table["error"].is_sorted()
    assert comparison.table["model"][-1] == "static"
    assert comparison.table["error_spread"].min() > 0


def test_duplicate_model_names_are_rejected():
    with pytest.raises(SettingError, match="named twice"):
        dl.compare((FRAME, LABELS), [dl.EFDT(), dl.EFDT(grace=5)])
