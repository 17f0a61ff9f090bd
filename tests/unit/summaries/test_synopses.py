"""Each synopsis and window, compared with the exact result."""

import collections
import datetime
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

import driftline as dl
from driftline import summaries
from driftline.errors import CheckpointError, InputError, SettingError

VALUE_COUNT = 100_000
QUERIES = {
    summaries.Aggregates: lambda summary: [summary.mean, summary.variance, summary.min, summary.max],
    summaries.Histogram: lambda summary: [*summary.edges, *summary.counts],
    summaries.Quantiles: lambda summary: list(summary.quantile([0.1, 0.5, 0.9])),
    summaries.DistinctCount: lambda summary: summary.estimate,
    summaries.SecondMoment: lambda summary: summary.estimate,
    summaries.FrequentItems: lambda summary: summary.most_common(),
    summaries.HaarSynopsis: lambda summary: summary.range_sum(1, summary.count - 1),
    summaries.SlidingWindow: lambda summary: list(summary.values),
    summaries.ExponentialHistogram: lambda summary: summary.sum,
    summaries.TiltedWindow: lambda summary: summary.buckets.rows(),
}


@pytest.fixture(params=["skewed", "sorted", "drifting"])
def values(request):
    random = np.random.default_rng(1)
    means, deviations = np.linspace(0, 30_000, VALUE_COUNT), np.linspace(3, 900, VALUE_COUNT)
    return {
        "skewed": np.minimum(random.zipf(1.2, VALUE_COUNT), 10**6),
        "sorted": np.sort(random.integers(50_000, size=VALUE_COUNT)),
        "drifting": np.abs(random.normal(means, deviations)).round(),
    }[request.param].astype(float)


def split_into_batches(values):
    return np.split(values, np.sort([1, 2, 2, *np.random.default_rng(2).integers(len(values), size=60)]))


def update_in_batches(summary, values):
    for batch in split_into_batches(values):
        summary.update(batch)
    return summary


def merge_halves(empty_summary, values):
    first, second = (update_in_batches(empty_summary.clone(), half) for half in np.array_split(values, 2))
    first.merge(second)
    return first


with_and_without_merge = pytest.mark.parametrize("summarize_values", [update_in_batches, merge_halves])


@with_and_without_merge
def test_aggregates_are_accurate_with_a_large_offset(values, summarize_values):
    summary = summarize_values(summaries.Aggregates(), values + 1e12)
    assert summary.count == VALUE_COUNT
    assert summary.min == values.min() + 1e12
    assert summary.max == values.max() + 1e12
    assert summary.mean - 1e12 == pytest.approx(values.mean(), rel=1e-6)
    assert summary.variance == pytest.approx(values.var(ddof=1), rel=1e-6)


@with_and_without_merge
@pytest.mark.parametrize("scale", [1, -1e-7])
def test_histogram_counts_are_exact_at_the_minimum_bin_width(values, summarize_values, scale):
    summary = summarize_values(summaries.Histogram(), values * scale)
    assert np.array_equal(summary.counts, np.histogram(values * scale, summary.edges)[0])
    assert 32 <= len(summary.counts) <= 64
    assert summary.count == VALUE_COUNT


@with_and_without_merge
def test_quantiles_are_within_the_rank_error(values, summarize_values):
    summary, levels = summarize_values(summaries.Quantiles(256), values), np.linspace(0, 1, 501)
    low, high = (np.searchsorted(np.sort(values), summary.quantile(levels), side) for side in ("left", "right"))
    assert np.maximum(low / VALUE_COUNT - levels, levels - high / VALUE_COUNT).max() <= summary.rank_error
    assert summary.rank_error <= (2 + math.log2(VALUE_COUNT / 256)) / 256


@with_and_without_merge
def test_distinct_count_is_exact_below_size_and_within_three_standard_errors_above(values, summarize_values):
    for items in (values, values.astype(str)):
        estimate = summarize_values(summaries.DistinctCount(), items).estimate
        assert estimate == pytest.approx(len(set(values)), rel=3 / 64)
        assert summarize_values(summaries.DistinctCount(), items[:4000]).estimate == len(set(values[:4000]))


@with_and_without_merge
def test_second_moment_is_within_three_standard_errors(values, summarize_values):
    expected = np.square(np.unique(values, return_counts=True)[1]).sum()
    estimate = summarize_values(summaries.SecondMoment(), values).estimate
    assert estimate == pytest.approx(expected, rel=3 * math.sqrt(2 / 4096))


@with_and_without_merge
def test_frequent_items_underestimate_by_at_most_the_error(values, summarize_values):
    summary = summarize_values(summaries.FrequentItems(), values)
    estimates = dict(summary.most_common())
    underestimates = [count - estimates.get(item, 0) for item, count in collections.Counter(values).items()]
    assert min(underestimates) >= 0
    assert max(underestimates) <= summary.error
    assert summary.error <= VALUE_COUNT / 129


def test_range_sums_are_within_the_error_and_exact_with_all_coefficients(values):
    lossy = update_in_batches(summaries.HaarSynopsis(), values)
    lossless = update_in_batches(summaries.HaarSynopsis(VALUE_COUNT), values)
    assert lossy.error < values.sum() / 20
    for start, stop in [(0, VALUE_COUNT), *np.sort(np.random.default_rng(3).integers(VALUE_COUNT, size=(40, 2)))]:
        assert abs(lossy.range_sum(start, stop) - values[start:stop].sum()) <= lossy.error
        assert lossless.range_sum(start, stop) == pytest.approx(values[start:stop].sum())


def test_windows_match_the_latest_values(values):
    counts = np.where(np.arange(VALUE_COUNT) // 7000 % 3 == 2, 0, values)  # runs of zeros longer than the window
    window = summaries.SlidingWindow(3000)
    flag_histogram, count_histogram = (summaries.ExponentialHistogram(3000, 10) for _ in range(2))
    for batch in split_into_batches(counts):
        window.update(batch)
        flag_histogram.update(batch % 2 == 1)
        count_histogram.update(batch)
        expected = counts[max(0, window.count - 3000) : window.count]
        assert np.array_equal(window.values, expected)
        assert abs(flag_histogram.sum - (expected % 2).sum()) <= (expected % 2).sum() / 10
        assert abs(count_histogram.sum - expected.sum()) <= expected.sum() / 10


def test_tilted_window_buckets_are_exact_and_bounded_by_their_age(values):
    window = update_in_batches(summaries.TiltedWindow(), values)
    assert window.buckets["start"][0] == 0
    assert window.buckets["stop"][-1] == VALUE_COUNT
    for start, stop, *statistics in window.buckets.rows():
        assert statistics == pytest.approx([reduce(values[start:stop]) for reduce in (np.mean, np.min, np.max)])
        assert stop - start <= max(1, (VALUE_COUNT - stop) * 2 / 15)
    length, mean = window.recent(5000)
    assert 5000 <= length < 5000 * 17 / 15
    assert mean == pytest.approx(values[-length:].mean())


def test_time_of_a_missing_value_expires_older_values():
    window, noon = summaries.SlidingWindow("1h"), datetime.datetime(2024, 1, 1, 12)
    window.update([1, 2, 3], [noon + datetime.timedelta(minutes=minutes) for minutes in (0, 30, 20)])
    window.update(None, noon + datetime.timedelta(minutes=60))
    assert list(window.values) == [2, 3]
    with pytest.raises(InputError, match="times must have a finite time for each value when span='1h'"):
        window.update(4)


@pytest.mark.parametrize("summary_type", QUERIES)
def test_scalar_and_array_updates_agree_and_skip_missing_values(summary_type):
    from_scalars, from_arrays, run_query = summary_type(), summary_type(), QUERIES[summary_type]
    for value in (3, None, 1.0, math.nan, 4, 1, 5):
        from_scalars.update(value)
    from_arrays.update([])
    from_arrays.update(pl.Series([3, 1, None, 4, 1, 5]))
    assert from_scalars.count == 5
    assert from_arrays.count == 5
    assert np.allclose(run_query(from_scalars), run_query(from_arrays))
    with pytest.raises(InputError):
        from_arrays.update(np.ones((2, 2)))


@pytest.mark.parametrize("summary_type", QUERIES)
def test_loaded_summary_continues_identically_in_bounded_memory(summary_type, values, tmp_path):
    dl.save(summary_type(), tmp_path / "empty")
    summary = update_in_batches(dl.load(tmp_path / "empty"), values[:60_001])
    dl.save(summary, tmp_path / "saved")
    loaded, run_query = update_in_batches(dl.load(tmp_path / "saved"), values[60_001:]), QUERIES[summary_type]
    assert run_query(loaded) == run_query(update_in_batches(summary, values[60_001:]))
    assert 0 < loaded.nbytes < values.nbytes / 4


def test_hashes_match_those_stored_in_checkpoints():
    summary = summaries.DistinctCount()
    for values in (pd.Series(["é", None, "", math.nan]), [1, 2.5], 1):
        summary.update(values)
    assert summary.export_state().hashes.tolist() == [7033843765569497573, 10451216379200822465, 10782695345608934528]


def test_merge_rejects_different_settings():
    with pytest.raises(SettingError):
        summaries.Quantiles(64).merge(summaries.Quantiles(128))


def test_exponential_histogram_rejects_a_fraction():
    with pytest.raises(InputError):
        summaries.ExponentialHistogram().update(0.5)


def test_load_rejects_a_count_that_contradicts_the_buckets(tmp_path):
    window = update_in_batches(summaries.TiltedWindow(), np.ones(100))
    window.count = 5000
    dl.save(window, tmp_path / "corrupt")
    with pytest.raises(CheckpointError):
        dl.load(tmp_path / "corrupt")
