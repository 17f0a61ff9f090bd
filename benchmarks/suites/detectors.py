"""False alarms, delay and throughput of the change detectors, against River's on the same values."""

import tempfile
from collections.abc import Sequence

import numpy as np

from benchmarks import markdown
from benchmarks.measure import time_best_call
from benchmarks.options import Options
from benchmarks.peers import river
from driftline.detectors import ADWIN, DDM, PageHinkley

RIVER_NAMES = {ADWIN: "ADWIN", DDM: "binary.DDM", PageHinkley: "PageHinkley"}
RUN_COUNT, STATIONARY_LENGTH, LENGTH_BEFORE, LENGTH_AFTER = 50, 10_000, 2000, 3000
STATIONARY_RATES = (0.05, 0.2, 0.5)
# The final error rate and the length of the ramp to it, from a rate of 0.2.
CHANGES = {"Step to 0.3": (0.3, 1), "Step to 0.5": (0.5, 1), "Ramp to 0.5": (0.5, 2000)}

type Alarms = Sequence[Sequence[int]]  # the alarm indices in each series


def run_suite(options: Options) -> None:
    """Measure each detector and its River counterpart, with the pass count in `options`."""
    rates = [np.full(STATIONARY_LENGTH, rate) for rate in STATIONARY_RATES]
    rates += [
        np.interp(np.arange(-LENGTH_BEFORE, LENGTH_AFTER), [-1, ramp_length - 1], [0.2, rate])
        for rate, ramp_length in CHANGES.values()
    ]
    generator = np.random.default_rng(0)
    series = [(generator.random(len(rate)) < rate).astype(float) for rate in rates for _ in range(RUN_COUNT)]
    millions = sum(map(len, series)) / 1e6
    quality_rows, speed_rows = [], []
    for detector_type, river_name in RIVER_NAMES.items():
        alarms, array_seconds, single_seconds = _measure_driftline(detector_type, series, options.pass_count)
        river_alarms, river_seconds = _measure_river(river_name, series)
        quality_rows += [
            [detector_type.__name__, *_summarize_alarms(alarms)],
            [f"River's {detector_type.__name__}", *_summarize_alarms(river_alarms)],
        ]
        speed_rows.append(
            [detector_type.__name__, *(millions / each for each in (array_seconds, single_seconds, river_seconds))]
        )
    markdown.print_paragraph(
        f"False alarms in {RUN_COUNT * STATIONARY_LENGTH:,} stationary values; "
        f"median delay (runs missed, of {RUN_COUNT})."
    )
    markdown.print_table(["Detector", *(f"Stationary {rate}" for rate in STATIONARY_RATES), *CHANGES], quality_rows)
    markdown.print_paragraph("Millions of values a second.")
    markdown.print_table(["Detector", "Arrays", "One at a time", "River"], speed_rows)


def _measure_driftline(detector_type: type, series: list[np.ndarray], pass_count: int) -> tuple[Alarms, float, float]:
    """Return the alarms, the CPU seconds on arrays, and those on scalars, extrapolated from the first series."""
    detector_type().update(0)  # compiles
    alarms, seconds = time_best_call(
        pass_count, lambda: [np.flatnonzero(detector_type().update(values)) for values in series]
    )
    sample = series[0].tolist()
    _, sample_seconds = time_best_call(pass_count, lambda: list(map(detector_type().update, sample)))
    return alarms, seconds, sample_seconds * sum(map(len, series)) / len(sample)


def _measure_river(name: str, series: list[np.ndarray]) -> tuple[Alarms, float]:
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, *series)
        return tuple(river.run_driver("river_detector_driver.py", file.name, name))


def _summarize_alarms(alarms: Alarms) -> list[object]:
    cases = [alarms[start : start + RUN_COUNT] for start in range(0, len(alarms), RUN_COUNT)]
    cells: list[object] = [sum(map(len, runs)) for runs in cases[: len(STATIONARY_RATES)]]
    for runs in cases[len(STATIONARY_RATES) :]:
        delays = [
            next((index - LENGTH_BEFORE + 1 for index in indices if index >= LENGTH_BEFORE), np.inf) for indices in runs
        ]
        cells.append(f"{np.median(delays):.0f} ({np.isinf(delays).sum()})")
    return cells
