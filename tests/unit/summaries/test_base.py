"""The validation of each summary's state in `from_state`."""

import numpy as np
import pytest

from driftline import summaries

VALUES = np.arange(600.0)
ARGUMENTS = {"ClassReservoir": (VALUES, VALUES % 2), "IncrementalPCA": (VALUES.reshape(-1, 3),)}


def drop_last(array):
    return array[:-1]


@pytest.mark.parametrize(
    ("class_name", "field_name", "corrupt_value"),
    [
        ("Reservoir", "items", drop_last),
        ("Reservoir", "slots", np.zeros_like),
        ("Reservoir", "skip_state", lambda state: state * [np.nan, 1]),
        ("Reservoir", "skip_state", lambda state: state * [1, 0]),
        ("Reservoir", "skip_state", drop_last),
        ("IntervalSample", "positions", np.flip),
        ("WeightedReservoir", "priorities", drop_last),
        ("ClassReservoir", "class_codes", lambda codes: codes + 2),
        ("IncrementalPCA", "centre", drop_last),
        ("IncrementalPCA", "buffered_rows", lambda rows: rows + np.inf),
        ("CountMin", "table", np.negative),
        ("Histogram", "counts", drop_last),
        ("Quantiles", "levels", drop_last),
        ("DistinctCount", "hashes", np.flip),
        ("SecondMoment", "table", drop_last),
        ("FrequentItems", "item_counts", lambda _: [1] * 17),
        ("HaarSynopsis", "levels", lambda levels: levels + 63),
        ("HaarSynopsis", "unpaired_sums", drop_last),
        ("SlidingWindow", "times", drop_last),
        ("ExponentialHistogram", "total", lambda total: total + 1),
        ("TiltedWindow", "minima", drop_last),
    ],
)
def test_inconsistent_state_is_rejected(class_name, field_name, corrupt_value):
    summary_type = getattr(summaries, class_name)
    summary = summary_type(16)
    summary.update(*ARGUMENTS.get(class_name, [VALUES]))
    state = summary.export_state()
    assert summary_type.from_state(state).count == summary.count
    setattr(state, field_name, corrupt_value(getattr(state, field_name)))
    with pytest.raises(ValueError, match=r"^invalid "):
        summary_type.from_state(state)


def test_load_shedder_statistics_of_another_length_are_rejected():
    state = summaries.LoadShedder().export_state()
    state.statistics = drop_last(state.statistics)
    with pytest.raises(ValueError, match="invalid length of statistics"):
        summaries.LoadShedder.from_state(state)
