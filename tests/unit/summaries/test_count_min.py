"""The error bound, merging and hashing of `CountMin`."""

import subprocess
import sys

import numpy as np
import pytest

import driftline as dl
from driftline.summaries import CountMin


@pytest.mark.parametrize("distribution", ["skewed", "sorted", "drifting"])
def test_estimates_are_within_the_error_bound_and_merge_exactly(distribution):
    items = np.random.default_rng(0).zipf(1.2, 60_000) % 10**6
    items = {"skewed": items, "sorted": np.sort(items), "drifting": items + np.arange(60_000) // 5000}[distribution]
    combined, first, second = (CountMin(512, 4) for _ in range(3))
    for sketch, values in ((combined, items), (first, items[:30_000]), (second, items[30_000:].astype(float))):
        sketch.update(values)
    first.merge(second)
    distinct_items, exact_counts = np.unique(items, return_counts=True)
    overestimates = combined.estimate(distinct_items) - exact_counts
    assert overestimates.min() >= 0
    assert np.mean(overestimates > combined.error) < np.exp(-4)
    assert np.array_equal(first.export_state().table, combined.export_state().table)


def test_hashes_are_identical_in_another_process(tmp_path):
    sketch = CountMin()
    for value in ["card7"] * 100 + [None, np.nan, [], np.array(["é", None], object)]:
        sketch.update(value)
    dl.save(sketch, tmp_path / "counts.dl")
    code = "import sys, driftline as dl; print(dl.load(sys.argv[1]).estimate('card7'))"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "counts.dl"], text=True) == "100\n"
    assert sketch.count == 101
