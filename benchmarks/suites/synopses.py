"""Synopses and windows against River's, and `driftline profile` against plain reading."""

import tempfile
from functools import partial

import numpy as np

import driftline as dl
from benchmarks import markdown
from benchmarks.measure import time_best_call
from benchmarks.options import Options
from benchmarks.peers import river
from benchmarks.suites.process import DRIFTLINE_EXECUTABLE
from benchmarks.suites.reading import count_rows, measure_peak_megabytes
from driftline.experiments.streams import KDD_FILES

VALUE_COUNT, RIVER_VALUE_COUNT, BATCH_SIZE = 2_000_000, 100_000, 50_000
COUNTERPARTS = {
    "Aggregates": "stats.Var",
    "Histogram": "sketch.Histogram",
    "Quantiles": "stats.Quantile",
    "DistinctCount": "sketch.NUnique",
    "FrequentItems": "sketch.HeavyHitters",
    "SlidingWindow": "utils.Rolling",
    "ExponentialHistogram": "utils.Rolling",
    "TiltedWindow": None,
    "SecondMoment": None,
    "HaarSynopsis": None,
}


def run_suite(options: Options) -> None:
    """Time each synopsis, and profile the KDD files in `options`."""
    markdown.print_targets([*_check_array_throughput(options), *_check_profile_cost(options)])


def _update_summary(name: str, values: np.ndarray) -> None:
    summary = getattr(dl.summaries, name)()
    for batch in np.split(values, VALUE_COUNT // BATCH_SIZE):
        summary.update(batch)


def _check_array_throughput(options: Options) -> list[markdown.Target]:
    values = np.random.default_rng(0).lognormal(6, 2, VALUE_COUNT).round()
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, values[:RIVER_VALUE_COUNT])
        river_seconds = river.run_driver("river_summary_driver.py", file.name)
    river_rates = {name: RIVER_VALUE_COUNT / seconds / 1e6 for name, seconds in river_seconds.items()}
    rates = {
        name: VALUE_COUNT / time_best_call(options.pass_count, partial(_update_summary, name, values))[1] / 1e6
        for name in COUNTERPARTS
    }
    markdown.print_paragraph(f"Millions of values a CPU second, in arrays of {BATCH_SIZE:,}.")
    table_rows = [(name, rates[name], peer, river_rates.get(peer)) for name, peer in COUNTERPARTS.items()]
    markdown.print_table(["Summary", "Arrays", "River's counterpart", "River"], table_rows)
    return [
        markdown.check_at_least(f"{name} over River", rate / river_rate, 10, "x")
        for name, rate, _, river_rate in table_rows
        if river_rate
    ]


def _check_profile_cost(options: Options) -> list[markdown.Target]:
    paths = [options.data_directory / name for name in KDD_FILES]
    _, read_seconds = time_best_call(options.pass_count, partial(count_rows, paths))
    _, profile_seconds = time_best_call(options.pass_count, lambda: dl.profile(paths).to_dict())
    peaks = [measure_peak_megabytes(DRIFTLINE_EXECUTABLE, "profile", *paths * copies) for copies in (1, 10)]
    columns = ["CPU seconds to read KDD", "To profile it", "Peak MB", "At ten times the rows"]
    markdown.print_table(columns, [(read_seconds, profile_seconds, *peaks)])
    return [
        markdown.check_at_most("Profiling KDD over reading it", profile_seconds / read_seconds, 3, "x"),
        markdown.check_at_most("Peak memory, ten times the rows over one", peaks[1] / peaks[0], 1.3, "x"),
    ]
