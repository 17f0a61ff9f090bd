"""Throughput of the samples, sketches and load shedder on arrays, against River's counterparts."""

import numpy as np
import polars as pl

from benchmarks import markdown
from benchmarks.measure import time_best_call
from benchmarks.options import Options
from benchmarks.peers import river
from driftline import summaries

VALUE_COUNT, ROW_COUNT, WIDTH, SIZE = 1_000_000, 20_000, 100, 10


def run_suite(options: Options) -> None:
    """Time each summary, with the pass count in `options`."""
    generator = np.random.default_rng(0)
    values, rows, items = (
        generator.random(VALUE_COUNT),
        generator.random((ROW_COUNT, WIDTH)),
        generator.zipf(1.3, VALUE_COUNT),
    )
    flags, words = values < 0.1, pl.Series(items).cast(pl.String)
    cases = {
        "Reservoir": (VALUE_COUNT, lambda: summaries.Reservoir(1000).update(values), None),
        "WeightedReservoir": (VALUE_COUNT, lambda: summaries.WeightedReservoir(1000).update(values, values), None),
        "RecentReservoir": (VALUE_COUNT, lambda: summaries.RecentReservoir(1000).update(values), None),
        "ClassReservoir": (VALUE_COUNT, lambda: summaries.ClassReservoir(1000).update(values, flags), None),
        "IntervalSample": (VALUE_COUNT, lambda: summaries.IntervalSample(1000).update(values), None),
        "LoadShedder": (VALUE_COUNT, lambda: summaries.LoadShedder(0.5).update(flags), None),
        "CountMin": (VALUE_COUNT, lambda: summaries.CountMin().update(words), "count-min"),
        "RandomProjection": (ROW_COUNT, lambda: summaries.RandomProjection(SIZE).transform(rows), "projection"),
        "RandomSubset": (ROW_COUNT, lambda: summaries.RandomSubset(SIZE).transform(rows), None),
        "IncrementalPCA": (ROW_COUNT, lambda: summaries.IncrementalPCA(SIZE).update(rows), None),
    }
    table_rows, targets = [], []
    for name, (count, function, counterpart) in cases.items():
        function()  # compiles
        rate = count / time_best_call(options.pass_count, function)[1]
        river_rate = counterpart and river.run_driver("river_sketch_driver.py", counterpart, WIDTH, SIZE)
        table_rows.append([name, rate / 1000, river_rate and river_rate / 1000])
        targets += [markdown.check_at_least(f"{name} against River", rate / river_rate, 10, "x")] if river_rate else []
    markdown.print_paragraph(f"Thousands of values a second, or of rows of {WIDTH} numbers reduced to {SIZE}.")
    markdown.print_table(["Summary", "Arrays", "River"], table_rows)
    markdown.print_targets(targets)
