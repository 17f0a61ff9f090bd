"""The rates, priorities and persistence of `LoadShedder`."""

import numpy as np
import pytest

from driftline.checkpoint.archive import dump_checkpoint, parse_checkpoint
from driftline.errors import SettingError
from driftline.summaries import LoadShedder

IS_LABELLED = np.random.default_rng(0).random(100_000) < 0.2


@pytest.mark.parametrize(("share", "labelled_fraction"), [(0, 0), (0.5, 0), (0.9, 0.5), (1, 1)])
def test_shed_fraction_equals_share_and_unlabelled_rows_are_shed_first(share, labelled_fraction):
    shedder = LoadShedder(share)
    is_shed = shedder.update(IS_LABELLED)
    assert is_shed.mean() == pytest.approx(share, abs=0.01)
    assert is_shed[IS_LABELLED].mean() == pytest.approx(labelled_fraction, abs=0.02)
    assert shedder.count == len(is_shed)
    assert shedder.shed == is_shed.sum()
    assert shedder.labelled_shed == is_shed[IS_LABELLED].sum()


def test_rows_of_one_run_share_a_decision():
    runs = LoadShedder(0.3, run=50).update(np.zeros(100_000, bool)).reshape(-1, 50)
    assert np.array_equal(runs.all(axis=1), runs.any(axis=1))
    assert runs.mean() == pytest.approx(0.3, abs=0.03)


def test_only_rows_above_the_capacity_are_shed():
    times = np.cumsum(np.repeat([1 / 100, 1 / 2000], 50_000))
    is_shed = LoadShedder(capacity=500).update(IS_LABELLED, times)
    assert not is_shed[:50_000].any()
    assert not is_shed[IS_LABELLED].any()
    assert 25 * 500 <= np.count_nonzero(~is_shed[50_000:]) <= 26 * 500


def test_decisions_are_independent_of_batch_size_and_checkpoints():
    times, shedder, decisions = np.arange(100_000) / 1000, LoadShedder(0.3, 3, 400), []
    for rows in np.array_split(np.arange(100_000), 13):
        shedder = parse_checkpoint(dump_checkpoint(shedder)).content
        decisions += list(shedder.update(IS_LABELLED[rows], times[rows]))
    assert decisions == list(LoadShedder(0.3, 3, 400).update(IS_LABELLED, times))


def test_share_is_mutable_and_validated():
    shedder = LoadShedder()
    shedder.share = 1
    with pytest.raises(SettingError, match=r"share must be a number in \[0, 1\]; got 50"):
        shedder.share = 50
    assert shedder.update(True) is True
