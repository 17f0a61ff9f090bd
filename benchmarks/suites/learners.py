"""Incremental learners in memory: accuracy and throughput against MOA and River."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import fmean, geometric_mean
from typing import NamedTuple

import polars as pl

import driftline as dl
from benchmarks import markdown, streams
from benchmarks.markdown import Target, check_at_least, check_at_most
from benchmarks.measure import Score, time_best_call
from benchmarks.options import Options
from benchmarks.peers import moa, river
from driftline.models.classifier import Classifier

WARM_UP_ROWS = 2_000
STREAM_SHORTFALL = 1.0  # points below MOA allowed on any one stream


@dataclass(frozen=True)
class Learner:
    """A Driftline learner's `factory`, its counterparts in `moa` and `river`, and its targets."""

    factory: Callable[[], Classifier]
    moa: str
    river: str
    speedup: float = 10  # over MOA, as a geometric mean; each stream must reach half of it
    mean_shortfall: float | None = 0.2  # points below MOA allowed in the mean
    accuracy_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # by stream
    streams: tuple[str, ...] = tuple(streams.FILES)


LEARNERS = {
    "naive-bayes": Learner(
        lambda: dl.NaiveBayes(),
        moa="bayes.NaiveBayes",
        river="naive_bayes.GaussianNB",
        accuracy_ranges={"random-tree": (73.29, 73.49)},
    ),
    "hoeffding-tree": Learner(
        lambda: dl.HoeffdingTree(),
        moa="trees.HoeffdingTree",
        river="tree.HoeffdingTreeClassifier",
        accuracy_ranges={"random-tree": (88.8, 100)},
    ),
    "adaptive-tree": Learner(
        lambda: dl.AdaptiveTree(),
        "trees.HoeffdingAdaptiveTree",
        "tree.HoeffdingAdaptiveTreeClassifier",
        mean_shortfall=0,
    ),
    "efdt": Learner(lambda: dl.EFDT(), "trees.EFDT", "tree.ExtremelyFastDecisionTreeClassifier", mean_shortfall=0),
    "forest": Learner(
        lambda: dl.AdaptiveForest(threads=1),
        moa.FOREST,
        "forest.ARFClassifier",
        speedup=15,
        mean_shortfall=-0.5,
        streams=("random-tree", "electricity", "weather"),
    ),
    # Neither peer has CVFDT, so it is compared with their adaptive trees.
    "cvfdt": Learner(
        lambda: dl.CVFDT(),
        "trees.HoeffdingAdaptiveTree",
        "tree.HoeffdingAdaptiveTreeClassifier",
        5,
        mean_shortfall=None,
    ),
}


class Comparison(NamedTuple):
    """The scores on one stream: Driftline's on `encoded` and on `text` columns, and those of `moa` and `river`."""

    encoded: Score
    text: Score
    moa: Score
    river: river.RiverScore

    @property
    def speedup(self) -> float:
        """Driftline's throughput divided by MOA's."""
        return self.encoded.rows_per_second / self.moa.rows_per_second

    @property
    def shortfall(self) -> float:
        """MOA's accuracy minus Driftline's, in percentage points."""
        return self.moa.accuracy - self.encoded.accuracy


def run_suite(options: Options) -> None:
    """Compare each model in `options` with its peers on each stream in `options`."""
    loaded_streams = {
        name: streams.load_stream(options.data_directory, streams.FILES[name]) for name in options.streams
    }
    markdown.print_paragraph("## Learners in memory")
    markdown.print_paragraph(
        f"Test-then-train on one thread, by CPU time, best of {options.pass_count}. Accuracy is in percent and "
        "speed in thousands of rows a second. Nominal columns and labels arrive dictionary-encoded, or as "
        f"strings under 'text'. MOA is from CapyMOA {moa.CAPYMOA_VERSION}; River is {river.VERSION}."
    )
    for model in options.models:
        learner = LEARNERS[model]
        results = {
            name: _compare_with_peers(learner, stream, options.pass_count)
            for name, stream in loaded_streams.items()
            if name in learner.streams
        }
        if not results:
            continue
        markdown.print_paragraph(f"### {model}")
        _print_table(results)
        markdown.print_targets(_check_targets(learner, results))


def score_model(
    factory: Callable[[], Classifier], features: pl.DataFrame, labels: pl.Series, pass_count: int = 3
) -> Score:
    """Score a new `factory()` per pass on `features` and `labels`, including encoding, after a warm-up call."""
    factory().test_then_train(features.head(WARM_UP_ROWS), labels.head(WARM_UP_ROWS))
    predicted, seconds = time_best_call(pass_count, lambda: factory().test_then_train(features, labels))
    return Score(100 * float((predicted == labels.to_numpy()).mean()), len(labels) / seconds)


def _compare_with_peers(learner: Learner, stream: streams.Stream, pass_count: int) -> Comparison:
    return Comparison(
        encoded=score_model(learner.factory, stream.features, stream.labels, pass_count),
        text=score_model(learner.factory, *stream.to_text(), pass_count),
        moa=moa.score_learner(learner.moa, stream, pass_count),
        river=river.score_model(learner.river, stream, pass_count),
    )


def _print_table(results: dict[str, Comparison]) -> None:
    columns: list[tuple[str, Callable[[Comparison], float], Callable[..., float]]] = [
        ("Accuracy", lambda result: result.encoded.accuracy, fmean),
        ("MOA", lambda result: result.moa.accuracy, fmean),
        ("River", lambda result: result.river.accuracy, lambda _: None),  # no mean: River omits rows of some streams
        ("Speed", lambda result: result.encoded.rows_per_second / 1000, geometric_mean),
        ("text", lambda result: result.text.rows_per_second / 1000, geometric_mean),
        ("MOA", lambda result: result.moa.rows_per_second / 1000, geometric_mean),
        ("River", lambda result: result.river.rows_per_second / 1000, geometric_mean),
        ("Times MOA", lambda result: result.speedup, geometric_mean),
        ("text", lambda result: result.text.rows_per_second / result.moa.rows_per_second, geometric_mean),
    ]
    rows = [[name, *(value(result) for _, value, _ in columns), result.river.note] for name, result in results.items()]
    means = [mean(map(value, results.values())) for _, value, mean in columns]
    titles = ["Stream", *(title for title, _, _ in columns), "River's path"]
    markdown.print_table(titles, [*rows, ["mean (geometric for speed)", *means, None]])


def _check_targets(learner: Learner, results: dict[str, Comparison]) -> Iterator[Target]:
    for name, (low, high) in learner.accuracy_ranges.items():
        if name in results:
            accuracy = results[name].encoded.accuracy
            yield Target(f"Accuracy on {name}: {low:g} to {high:g}%", f"{accuracy:.2f}%", low <= accuracy <= high)
    shortfalls = [result.shortfall for result in results.values()]
    speedups = [result.speedup for result in results.values()]
    coverage = f"over {len(results)} of {len(learner.streams)} streams"
    if learner.mean_shortfall is not None:
        yield check_at_most(f"Points below MOA, mean {coverage}", fmean(shortfalls), learner.mean_shortfall)
        yield check_at_most("Points below MOA, worst stream", max(shortfalls), STREAM_SHORTFALL)
    yield check_at_least(f"Times MOA, geometric mean {coverage}", geometric_mean(speedups), learner.speedup, "x")
    yield check_at_least("Times MOA, worst stream", min(speedups), learner.speedup / 2, "x")
