"""The detectors on stationary and changing input, and ADWIN against a reference implementation."""

import math
import pickle

import numpy as np
import pytest

from driftline.checkpoint import dump_checkpoint, parse_checkpoint
from driftline.detectors import ADWIN, DDM, PageHinkley
from driftline.detectors.adwin import HEADER_WORDS, WINDOW
from driftline.errors import InputError, SettingError

for_each_detector = pytest.mark.parametrize("detector_type", [ADWIN, DDM, PageHinkley])


def generate_errors(*rates, segment_length=1000):
    return np.random.default_rng(0).random(segment_length * len(rates)) < np.repeat(rates, segment_length)


def run_reference_adwin(values, delta=0.002):
    """Return ADWIN's alarms and final width, keeping all `values` and testing every bucket boundary after each."""
    sizes, alarms = [], []

    def has_cut_point(window):
        for boundary in np.cumsum(sizes[:-1]):
            if min(boundary, len(window) - boundary) >= 5:
                scale = math.log(2 * math.log(len(window)) / delta) * (
                    1 / (boundary - 4) + 1 / (len(window) - boundary - 4)
                )
                bound = math.sqrt(2 * scale * window.var()) + 2 / 3 * scale
                if abs(window[:boundary].mean() - window[boundary:].mean()) > bound:
                    return True
        return False

    for end in range(1, len(values) + 1):
        sizes.append(1)
        for size in (2**power for power in range(12)):
            if sizes.count(size) > 5:
                oldest = sizes.index(size)
                sizes[oldest : oldest + 2] = [2 * size]
        alarms.append(False)
        while has_cut_point(values[end - sum(sizes) : end]):
            alarms[-1] = True
            del sizes[0]
    return alarms, sum(sizes)


@pytest.mark.parametrize("values", [np.repeat([0.0, 1.0], 200), generate_errors(0.1, 0.8, 0.2, segment_length=200)])
def test_adwin_matches_the_reference_implementation(values):
    detector, (alarms, width) = ADWIN(clock=1), run_reference_adwin(values)
    assert any(alarms)
    assert detector.update(values).tolist() == alarms
    assert detector.width == width
    assert detector.mean == pytest.approx(values[-width:].mean())


def test_adwin_reports_the_direction_of_change():
    detector, directions = ADWIN(), []
    for values in generate_errors(0.2, 0.8, 0.2).reshape(3, -1):
        detector.update(values)
        directions.append(detector.direction)
    assert directions == [0, 1, -1]


def test_adwin_keeps_all_of_a_stationary_series():
    detector = ADWIN()
    assert not detector.update(generate_errors(0.2, segment_length=200_000)).any()
    assert detector.width == 200_000
    assert detector.mean == pytest.approx(0.2, abs=0.003)


@for_each_detector
@pytest.mark.parametrize("missing_value", [math.nan, math.inf, None])
def test_non_finite_values_are_skipped(detector_type, missing_value):
    step = [0] * 1000 + [1] * 1000
    alarms = detector_type().update([missing_value, *step])
    assert 1001 <= alarms.argmax() < 1060
    assert alarms[1:].tolist() == detector_type().update(step).tolist()


@for_each_detector
def test_scalar_updates_and_pickling_match_an_array_update(detector_type):
    values, batched, incremental = generate_errors(0.2, 0.7, 0.2, 0.9), detector_type(), detector_type()
    alarms = [incremental.update(value) for value in values[:1010]]
    incremental = pickle.loads(pickle.dumps(incremental))
    alarms += [incremental.update(value) for value in values[1010:].tolist()]
    assert alarms == batched.update(values).tolist()
    assert any(alarms)
    assert type(alarms[0]) is bool
    assert incremental.state.tobytes() == batched.state.tobytes()


def test_ddm_warns_before_its_alarm():
    detector = DDM()
    assert not detector.update([1, 0, 0, 0, 0] * 200).any()
    assert not detector.warning
    assert not detector.update([1] * 25).any()
    assert detector.warning
    assert detector.update([1] * 25).sum() == 1
    assert not detector.warning


@pytest.mark.parametrize(("watch", "expected"), [("both", [1051]), ("fall", [1051]), ("rise", [])])
def test_page_hinkley_detects_only_the_configured_direction(watch, expected):
    assert np.flatnonzero(PageHinkley(watch=watch).update([5] * 1000 + [4] * 500)).tolist() == expected


@pytest.mark.parametrize("values", ["high", [[0, 1]], [0, 2]])
def test_invalid_values_raise_and_leave_the_state_unchanged(values):
    detector = DDM()
    with pytest.raises(InputError, match="DDM"):
        detector.update(values)
    assert not detector.state.any()


@pytest.mark.parametrize(
    ("detector_type", "name", "value"), [(ADWIN, "delta", 0), (ADWIN, "clock", "1"), (PageHinkley, "watch", "up")]
)
def test_setting_error_names_the_parameter(detector_type, name, value):
    with pytest.raises(SettingError, match=name):
        detector_type(**{name: value})


@for_each_detector
def test_state_round_trips(detector_type):
    values, detector = generate_errors(0.2, 0.7, 0.2, 0.9), detector_type()
    detector.update(values[:1010])
    restored = parse_checkpoint(dump_checkpoint(detector)).content
    assert restored.settings == detector.settings
    assert restored.update(values[1010:]).tolist() == detector.update(values[1010:]).tolist()
    assert restored.state.tobytes() == detector.state.tobytes()


@for_each_detector
def test_truncated_state_is_rejected(detector_type):
    state = detector_type().export_state()
    state.statistics = state.statistics[:-1]
    with pytest.raises(ValueError, match="length"):
        detector_type.from_state(state)


@pytest.mark.parametrize(("field", "value"), [("bucket_count", 257), ("bucket_count", -1), ("count", 99)])
def test_corrupt_adwin_header_is_rejected(field, value):
    detector = ADWIN()
    detector.update(generate_errors(0.2))
    state = detector.export_state()
    state.statistics[2 : 2 + HEADER_WORDS].view(WINDOW)[field] = value
    with pytest.raises(ValueError, match="bucket"):
        ADWIN.from_state(state)


def test_repr_shows_every_setting():
    assert repr(ADWIN()) == "ADWIN(delta=0.002, clock=32)"
