"""The prototype framework at the paper's settings: error, rebuilds, and throughput without the base model."""

import time
from statistics import fmean
from unittest import mock

import polars as pl

import driftline as dl
from benchmarks import markdown, streams
from benchmarks.markdown import Target, check_at_least, check_at_most
from benchmarks.options import Options
from benchmarks.peers import moa
from driftline.data.chunk import Chunk
from driftline.experiments.settings import KDD, POLICIES, SYNTHETIC, build_replay_options
from driftline.experiments.streams import KDD_FILES, iterate_chunks
from driftline.models.estimator_adapter import EstimatorAdapter
from driftline.models.fitted_model import FittedModel

SEED_COUNT = 5


def generate_paper_stream(seed: int) -> streams.Stream:
    """Return the prototype paper's synthetic stream for `seed`."""
    chunks = list(dl.generators.prototype_paper(seed=seed))
    return streams.Stream.from_frame(
        pl.concat(chunk.features for chunk in chunks), pl.concat(chunk.labels for chunk in chunks)
    )


def replay_stream(stream: streams.Stream, model, window: int, **settings):
    """Replay `stream` into `model` under the paper's protocol for `window`, which `settings` override."""
    return dl.replay(
        iterate_chunks(Chunk(stream.features, stream.labels)), model, **build_replay_options(window) | settings
    )


def run_suite(options: Options) -> None:
    """Compare the paper's policies, and time the framework against MOA with the data in `options`."""
    markdown.print_paragraph("## The prototype framework")
    markdown.print_paragraph(f"The paper's synthetic stream and settings; means of {SEED_COUNT} seeds.")
    results = {policy: [] for policy in POLICIES}
    for seed in range(SEED_COUNT):
        stream = generate_paper_stream(seed)
        for policy in POLICIES:
            model = SYNTHETIC.build_model(policy, seed=seed)
            results[policy].append(
                replay_stream(stream, model, SYNTHETIC.window, labelled=SYNTHETIC.labelled, seed=seed)
            )
    error = {policy: 100 * fmean(run.error for run in runs) for policy, runs in results.items()}
    rebuilds = {policy: fmean(run.rebuilds for run in runs) for policy, runs in results.items()}
    labels = {
        policy: round(fmean(run.labels_given + run.labels_requested for run in runs))
        for policy, runs in results.items()
    }
    markdown.print_table(
        ["Policy", "Error %", "Rebuilds", "Labels"],
        [[policy, error[policy], rebuilds[policy], labels[policy]] for policy in POLICIES],
    )

    markdown.print_paragraph("Thousands of rows a CPU second for `deferred`, less the base model's fit and predict.")
    speeds = {}
    for name, stream, config in (
        ("synthetic", generate_paper_stream(0), SYNTHETIC),
        ("kdd", streams.load_stream(options.data_directory, *KDD_FILES), KDD),
    ):
        seconds = min(
            _measure_framework_seconds(stream, config.window, config.labelled) for _ in range(options.pass_count)
        )
        speeds[name] = (
            len(stream) / seconds,
            moa.score_learner("trees.HoeffdingTree", stream, options.pass_count).rows_per_second,
        )
    markdown.print_table(
        ["Stream", "Framework", "MOA's Hoeffding tree"],
        [[name, rate / 1000, moa_rate / 1000] for name, (rate, moa_rate) in speeds.items()],
    )
    best = min(error, key=error.__getitem__)
    markdown.print_targets(
        [
            check_at_most("Rebuilds of deferred", rebuilds["deferred"], 40),
            check_at_most("Rebuilds of deferred-active", rebuilds["deferred-active"], 30),
            Target("Lowest error: deferred-active", best, best == "deferred-active"),
            check_at_most("Points between deferred and periodic", abs(error["deferred"] - error["periodic"]), 0.5),
            check_at_least("Times MOA, synthetic", speeds["synthetic"][0] / speeds["synthetic"][1], 2, "x"),
            check_at_least("Times MOA, KDD", speeds["kdd"][0] / speeds["kdd"][1], 5, "x"),
        ]
    )


def _measure_framework_seconds(stream: streams.Stream, window: int, labelled: float) -> float:
    base_model_seconds = []

    def add_timer(function):
        def call_with_timer(*arguments):
            start = time.process_time()
            result = function(*arguments)
            base_model_seconds.append(time.process_time() - start)
            return result

        return call_with_timer

    with (
        mock.patch.object(EstimatorAdapter, "fit_model", add_timer(EstimatorAdapter.fit_model)),
        mock.patch.object(FittedModel, "predict_proba", add_timer(FittedModel.predict_proba)),
    ):
        model, start = dl.DeferredClassifier(policy="deferred"), time.process_time()
        replay_stream(stream, model, window, labelled=labelled)
        return time.process_time() - start - sum(base_model_seconds)
