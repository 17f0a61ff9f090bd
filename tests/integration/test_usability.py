"""Suggestions for misspelled names, and the settings that a `repr` or a report shows."""

import re

import pytest

import driftline as dl
from driftline.catalog import build_model

STREAM = ([[0], [1]] * 5, list("ab") * 5)


@pytest.mark.parametrize(
    ("invalid_call", "expected_keyword"),
    [
        (lambda: dl.HoeffdingTree(grase=1), "grace"),
        (lambda: dl.HoeffdingTree.vfdt(grase=1), "grace"),
        (lambda: dl.DeferredClassifier(polcy="static"), "policy"),
        (lambda: dl.replay(STREAM, dl.Majority(), labeled=0.1), "labelled"),
        (lambda: dl.replay(STREAM, dl.Majority(), prediction="out.csv"), "predictions"),
        (lambda: dl.compare(STREAM, [dl.Majority()], labeled=0.1), "labelled"),
        (lambda: dl.Monitor(dl.Majority(), budgt=0.1), "budget"),
    ],
)
def test_misspelled_keyword_gets_a_suggestion(invalid_call, expected_keyword):
    with pytest.raises(TypeError, match=rf"Did you mean {expected_keyword}\?") as raised:
        invalid_call()
    assert isinstance(raised.value, dl.DriftlineError)


def test_misspelled_attribute_gets_a_suggestion():
    with pytest.raises(AttributeError, match=r"Did you mean HoeffdingTree\?"):
        dl.HoefdingTree()


def test_repr_shows_the_settings():
    assert repr(build_model("auto", {}, window="10000")) == "DeferredClassifier(window=10000)"
    monitor = dl.Monitor(dl.Majority(), budget=1, assume_label="ok", after="60d")
    monitor.predict([[1], [2]], times=[0, 1])
    assert repr(monitor) == (
        "<Monitor of Majority(), budget=1.0, window=1000, seed=0, assume_label='ok', after='60d': "
        "2 rows, 2 open requests, 0 rebuilds>"
    )


def test_report_from_python_lists_the_replay_settings(tmp_path):
    result = dl.replay(STREAM, dl.Majority(), labelled=0.37, delay=3, seed=5)
    result.report(tmp_path / "report.html")
    text = " ".join(re.sub(r"<[^<>]*>", " ", (tmp_path / "report.html").read_text()).split())
    for setting in ("labelled 0.37", "delay 3", "loop_seed 5", " seed 0"):
        assert setting in text
