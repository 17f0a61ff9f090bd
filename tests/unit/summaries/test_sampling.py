"""Inclusion probabilities, merging and persistence of the samplers."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import chisquare

import driftline as dl
from driftline.summaries import ClassReservoir, IntervalSample, RecentReservoir, Reservoir, WeightedReservoir

SAMPLER_TYPES = [Reservoir, WeightedReservoir, RecentReservoir, ClassReservoir, IntervalSample]
RANDOM = np.random.default_rng(0)
STREAMS = {
    "skewed": RANDOM.lognormal(0, 2, 50_000),
    "sorted": np.arange(50_000.0),
    "drifting": RANDOM.normal(np.linspace(0, 9, 50_000)),
}


def update_sampler(sampler, values, start=0):
    """Return `sampler` after adding `values`, with weights or labels derived from their positions from `start`."""
    positions = np.arange(start, start + len(values))
    arguments = {WeightedReservoir: [1 + positions % 3], ClassReservoir: [positions % 2]}.get(type(sampler), [])
    sampler.update(values, *arguments)
    return sampler


def count_inclusions(build_sampler, item_count, seed_count=1500):
    samples = [build_sampler(seed).sample for seed in range(seed_count)]
    return np.bincount(np.concatenate(samples), minlength=item_count)


@pytest.mark.parametrize("sampler_type", [Reservoir, ClassReservoir])
def test_inclusion_probability_is_uniform(sampler_type):
    counts = count_inclusions(lambda seed: update_sampler(sampler_type(4, seed), np.arange(60)), 60)
    assert chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("split", [2, 10, 38])
def test_reservoir_stays_uniform_after_merge_and_further_updates(split):
    def build_merged_reservoir(seed):
        reservoir = update_sampler(Reservoir(4, seed), np.arange(split))
        reservoir.merge(update_sampler(Reservoir(4, seed), np.arange(split, 40)))
        update_sampler(reservoir, np.arange(40, 60))
        assert reservoir.count == 60
        assert np.array_equal(reservoir.sample, reservoir.positions)
        return reservoir

    assert chisquare(count_inclusions(build_merged_reservoir, 60, 1000)).pvalue > 0.001


@pytest.mark.parametrize("split", [12, 6])
@pytest.mark.parametrize(
    ("create_sampler", "weights"),
    [
        (lambda seed: WeightedReservoir(1, seed), 1 + np.arange(12) % 3),
        (lambda seed: RecentReservoir(1, seed, half_life=4), 2 ** (np.arange(12) / 4)),
        (lambda seed: ClassReservoir(1, seed), np.ones(12)),
    ],
)
def test_inclusion_probability_is_proportional_to_weight(create_sampler, weights, split):
    def build_merged_sampler(seed):
        sampler = update_sampler(create_sampler(seed), np.arange(split))
        sampler.merge(update_sampler(create_sampler(seed + 10**6), np.arange(split, 12), split))
        return sampler

    counts = count_inclusions(build_merged_sampler, 12, 1000)
    assert chisquare(counts, counts.sum() * weights / weights.sum()).pvalue > 0.001


@pytest.mark.parametrize("stream_name", STREAMS)
def test_reservoir_distribution_is_within_the_kolmogorov_smirnov_bound(stream_name):
    values = STREAMS[stream_name]
    ranks = np.searchsorted(np.sort(values), np.sort(update_sampler(Reservoir(2000), values).sample)) / len(values)
    assert np.abs(ranks - np.arange(2000) / 2000).max() < 1.63 / np.sqrt(2000)


@pytest.mark.parametrize("sampler_type", SAMPLER_TYPES)
@pytest.mark.parametrize("item_type", ["numbers", "text", "rows", "frame"])
def test_sample_is_independent_of_batch_size_and_checkpoints(sampler_type, item_type, tmp_path):
    rows = np.arange(500)
    frame = pl.DataFrame({"row": rows, "name": rows.astype(str)}).with_columns(day=pl.col("row").cast(pl.Date))
    values = {"numbers": rows, "text": list(map(str, rows)), "rows": np.c_[rows, -rows], "frame": frame}[item_type]
    expected, batched = update_sampler(sampler_type(20), values).sample, sampler_type(20)
    for start in range(0, 500, 7):
        if start in (0, 14, 210):
            dl.save(batched, tmp_path / "sample.dl")
            batched = dl.load(tmp_path / "sample.dl")
        update_sampler(batched, values[start : start + 7], start)
    assert batched.count == 500
    assert 0 < batched.nbytes < 5000
    assert 10 < len(batched.sample) <= 40
    assert batched.sample.equals(expected) if item_type == "frame" else np.array_equal(batched.sample, expected)
    assert np.all(np.diff(batched.positions) > 0)


def test_missing_values_are_skipped():
    reservoir = Reservoir(10)
    for value in (1.5, None, np.nan, [2.5, np.nan], ["a", None, ""], []):
        reservoir.update(value)
    assert reservoir.sample.tolist() == [1.5, 2.5, "a"]
    assert reservoir.count == 3


def test_class_reservoir_retains_a_rare_class():
    reservoir = ClassReservoir(5)
    reservoir.update(np.arange(10_002), ["ok"] * 10_000 + ["fraud", None])
    assert list(reservoir.labels) == ["ok"] * 5 + ["fraud"]
    assert reservoir.sample[-1] == 10_000


def test_interval_doubles_when_the_sample_would_exceed_its_size():
    sampler = update_sampler(IntervalSample(4, every=10), np.arange(40))
    assert sampler.sample.tolist() == [0, 10, 20, 30]
    assert update_sampler(sampler, [40]).sample.tolist() == [0, 20, 40]
    assert sampler.interval == 20


@pytest.mark.parametrize(
    ("make_invalid_call", "message"),
    [
        (lambda _: Reservoir(0), "size must be an integer in .*; got 0"),
        (lambda reservoir: reservoir.update(pl.DataFrame({"a": [1]})), "must be scalars.*; got frame rows"),
        (lambda reservoir: reservoir.merge(Reservoir(4)), r"same type and size .*; got Reservoir\(size=4, seed=0\)"),
        (lambda _: WeightedReservoir(3).update([1, 2], [1, -1]), r"weights\[1\] must be .*; got -1.0"),
        (lambda _: ClassReservoir(3).update([1, 2], ["a"]), "labels must have the length of values, 2; got 1"),
    ],
)
def test_invalid_call_raises_and_leaves_the_sample_unchanged(make_invalid_call, message):
    reservoir, expected = update_sampler(Reservoir(3), np.arange(9)), update_sampler(Reservoir(3), np.arange(50))
    with pytest.raises(dl.DriftlineError, match=message):
        make_invalid_call(reservoir)
    assert np.array_equal(update_sampler(reservoir, np.arange(9, 50)).sample, expected.sample)
