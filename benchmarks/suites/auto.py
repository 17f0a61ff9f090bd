"""The `auto` policy against baselines with the same labels, and in scenarios with known drift."""

import time
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple
from unittest import mock

import numpy as np

import driftline as dl
from benchmarks import markdown, scenarios, streams
from benchmarks.markdown import Target, check_at_least, check_at_most
from benchmarks.measure import time_best_call
from benchmarks.options import Options
from benchmarks.peers import moa
from benchmarks.suites.framework import KDD_FILES, generate_paper_stream, replay_stream
from driftline import generators
from driftline.catalog import build_model
from driftline.retraining import training_job
from driftline.retraining.policies import auto
from driftline.retraining.prototypes.region_errors import RegionErrors

SEED_COUNT = 3


class Case(NamedTuple):
    """A `stream`, its `window` size and its `labelled` fraction."""

    stream: streams.Stream
    window: int
    labelled: float


class Measurement(NamedTuple):
    """Means over seeds of the error in percent, rebuild count, label count and CPU seconds."""

    error: float
    rebuilds: float
    labels: float
    seconds: float


# The model name, its parameters and the label regime, by variant name.
VARIANTS = {
    **{name: (name, {}, "all") for name in ("auto", "periodic", "sliding", "forest", "on-error")},
    "auto, no companion": ("auto", {"companion": False}, "all"),
    "auto, chosen quarter": ("auto", {}, "chosen"),
    **{f"{name}, random quarter": (name, {}, "quarter") for name in ("auto", "forest")},
    **{f"{name}, late": (name, {}, "late") for name in ("auto", "sliding")},
    **{f"{name}, boosted": (name, {"base": "boosted"}, "all") for name in ("auto", "periodic", "sliding")},
}


def _load_reference_cases(options: Options) -> dict[str, Case]:
    windows = {"electricity": 500, "weather": 500, "covertype": 5000}
    return {
        "synthetic": Case(generate_paper_stream(0), 7500, 0.2),
        "kdd": Case(streams.load_stream(options.data_directory, *KDD_FILES), 10_000, 0.1),
        **{
            name: Case(streams.load_stream(options.data_directory, streams.FILES[name]), window, 0.1)
            for name, window in windows.items()
        },
    }


def _generate_held_out_cases() -> dict[str, Case]:
    generated = {
        "recurring sea": generators.join(
            generators.sea(200_000, 11), generators.sea(seed=12, concept=3), every=40_000, width=4000
        ),
        "two random trees": generators.join(
            generators.random_tree(200_000, 13, noise=0.05), generators.random_tree(seed=14, noise=0.05)
        ),
        "moving rbf": generators.rbf(200_000, 15),
    }
    return {name: Case(streams.Stream.from_frame(*stream.collect()), 2000, 0.1) for name, stream in generated.items()}


def _measure_variant(variant: str, case: Case) -> Measurement:
    name, parameters, labels = VARIANTS[variant]
    settings = {
        "all": {"labelled": case.labelled},
        "late": {"labelled": case.labelled, "delay": 5 * case.window},
        "quarter": {"labelled": case.labelled / 4},
        "chosen": {"labelled": 0, "budget": case.labelled / 4},
    }[labels]
    runs = []
    for seed in range(SEED_COUNT):
        model, start = build_model(name, {"seed": seed, **parameters}, threads=1), time.process_time()
        result = replay_stream(case.stream, model, case.window, seed=seed, **settings)
        label_count = result.labels_given + result.labels_requested
        runs.append((100 * result.error, result.rebuilds, label_count, time.process_time() - start))
    return Measurement(*map(fmean, zip(*runs, strict=True)))


def _print_measurements(measured: dict[str, list[Measurement]], cases: dict[str, Case]) -> None:
    rows = [
        [name, *(f"{each.error:.2f} / {each.rebuilds:.0f}" for each in row), fmean(each.error for each in row)]
        + [f"{sum(part):,.0f}" for part in list(zip(*row, strict=True))[1:]]
        for name, row in measured.items()
    ]
    markdown.print_table(["Error % / rebuilds", *cases, "Mean error", "Rebuilds", "Labels", "CPU seconds"], rows)


def run_suite(options: Options) -> None:
    """Compare all variants on the reference streams in `options` and on held-out generated streams."""
    markdown.print_paragraph(
        f"## The auto policy\n\nMeans of {SEED_COUNT} seeds; a warm-up of one window; labels at its end."
    )
    cases = _load_reference_cases(options)
    measured = {name: [_measure_variant(name, case) for case in cases.values()] for name in VARIANTS}
    _print_measurements(measured, cases)
    markdown.print_targets([*_check_comparisons(measured), *_check_scenarios()])
    held_out_cases = _generate_held_out_cases()
    _print_measurements(
        {name: [_measure_variant(name, case) for case in held_out_cases.values()] for name in VARIANTS}, held_out_cases
    )


def _check_comparisons(measured: dict[str, list[Measurement]]) -> Iterator[Target]:
    error = {name: np.array([measurement.error for measurement in row]) for name, row in measured.items()}
    rebuilds = {name: sum(measurement.rebuilds for measurement in row) for name, row in measured.items()}
    error["the best baseline"] = np.min([error[name] for name in ("periodic", "sliding", "forest")], axis=0)
    for variant, baseline, limit in (("auto", "the best baseline", 0.3), ("auto, chosen quarter", "periodic", 0)):
        yield check_at_most(
            f"{variant}: points above {baseline}, worst stream", (error[variant] - error[baseline]).max(), limit
        )
    for variant, baselines in {
        "auto": ["the best baseline"],
        "auto, boosted": ["periodic, boosted", "sliding, boosted"],
        "auto, chosen quarter": ["auto, random quarter", "forest, random quarter"],
        "auto, no companion": ["periodic", "on-error"],
        "auto, late": ["sliding, late"],
    }.items():
        yield from (
            check_at_most(f"{variant}: mean points above {baseline}", (error[variant] - error[baseline]).mean(), 0)
            for baseline in baselines
        )
    for variant, limit in (("auto", 0.25), ("auto, no companion", 0.5)):
        yield check_at_most(f"{variant}: rebuilds over periodic's", rebuilds[variant] / rebuilds["periodic"], limit)


def _check_scenarios() -> Iterator[Target]:
    def replay_scenario(stream, window: int, model=None, **settings):
        settings = {"window": window, "warmup": window, "labelled": 0.1, "delay": "window", **settings}
        return dl.replay(stream, model or dl.DeferredClassifier(threads=1), **settings)

    def count_rebuilds_after(row: int, result) -> int:
        return sum(event.kind.startswith("rebuild") and event.row > row for event in result.events)

    stationary_streams = [
        generators.sea(130_000),
        generators.led(130_000),
        generators.hyperplane(130_000, speed=0),
        scenarios.generate_stationary_stream(130_000, 0),
    ]
    yield check_at_most(
        "Rebuilds in 100 stationary windows, worst of 4",
        max(count_rebuilds_after(30_000, replay_scenario(stream, 1000)) for stream in stationary_streams),
        3,
    )
    pairs = ((1, 2), (3, 7), (2, 5), (7, 1))
    changes = [
        generators.join(*(generators.agrawal(80_000, number, function=number, noise=0.05) for number in pair), 40_000)
        for pair in pairs
    ]
    rebuild_count = max(count_rebuilds_after(40_000, replay_scenario(stream, 1000, delay=5000)) for stream in changes)
    yield check_at_most("Rebuilds for one abrupt change with late labels, worst of 4", rebuild_count, 3)
    for feature_count in (2, 4, 10):
        results = (
            replay_scenario(
                scenarios.generate_corner_flip_stream(270_000, 255_000, seed, feature_count), 5000, seed=seed
            )
            for seed in range(20)
        )
        detection_count = sum(
            any(event.kind == "stale region" and event.row > 255_000 for event in result.events) for result in results
        )
        yield check_at_least(f"Seeds of 20 that detect a changed corner, {feature_count} features", detection_count, 18)
    auto_cost = boosted_cost = 0.0
    for seed in range(SEED_COUNT):
        stream = scenarios.generate_moving_fraud_stream(500_000, seed)
        auto_model = dl.DeferredClassifier(class_cost={"fraud": 100})
        auto_result = replay_scenario(stream, 10_000, auto_model, labelled=0, budget=0.02)
        auto_cost += scenarios.compute_fraud_cost(auto_result, 100)
        boosted = dl.DeferredClassifier(policy="periodic", base="boosted")
        boosted_cost += scenarios.compute_fraud_cost(replay_scenario(stream, 10_000, boosted, labelled=0.02), 100)
    yield check_at_most("Cost of fraud over refitted boosted trees'", auto_cost / boosted_cost, 1)


def run_speed_suite(options: Options) -> None:
    """Compare the throughput of `auto` and MOA's forest on the KDD files in `options`."""
    case = Case(streams.load_stream(options.data_directory, *KDD_FILES), 10_000, 0.1)
    label_mask = np.random.default_rng(0).random(len(case.stream)) < case.labelled
    peer = moa.score_learner(
        moa.FOREST, case.stream, options.pass_count, warmup=case.window, window=case.window, label_mask=label_mask
    )
    _, seconds = time_best_call(
        options.pass_count + 1,
        lambda: replay_stream(case.stream, dl.DeferredClassifier(threads=1), case.window, labelled=0.1),
    )
    markdown.print_targets(
        [check_at_least("auto on KDD, times MOA's forest", len(case.stream) / seconds / peer.rows_per_second, 5)]
    )


def run_ablation_suite(options: Options) -> None:
    """Measure `auto` with one mechanism disabled at a time, on the streams in `options` and generated ones."""
    markdown.print_paragraph("## Ablation of the auto policy")
    cases = _load_reference_cases(options) | _generate_held_out_cases()
    patches = {
        "stale regions": mock.patch.object(RegionErrors, "extract_rises", lambda _: []),
        "the choice of horizon": mock.patch.object(training_job, "_select_horizon", lambda rows, *_: rows),
        "backing off": mock.patch.object(auto, "_BACKOFF_FACTOR", 1.0),
    }
    measured = {"no companion": [_measure_variant("auto, no companion", case) for case in cases.values()]}
    for part, patch in patches.items():
        with patch:
            measured[f"nor {part}"] = [_measure_variant("auto, no companion", case) for case in cases.values()]
    _print_measurements(measured, cases)
