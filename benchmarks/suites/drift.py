"""Learners on long drifting streams: CVFDT against the Hoeffding tree, thread scaling, and ten million rows."""

import time
from collections.abc import Iterator

import driftline as dl
from benchmarks import markdown, streams
from benchmarks.markdown import Target, check_at_least, check_at_most
from benchmarks.options import Options
from benchmarks.suites.learners import LEARNERS
from driftline.generators import agrawal, hyperplane, join
from driftline.learners.tree.explain import TreeReader

MILLION = 1_000_000


def run_suite(options: Options) -> None:
    """Check the targets for long streams, with the models and data in `options`."""
    markdown.print_paragraph("## Long drifting streams")
    markdown.print_targets([*_check_cvfdt(options), _check_thread_scaling(options), *_check_long_stream(options)])


def _check_cvfdt(options: Options) -> Iterator[Target]:
    stationary = streams.load_stream(options.data_directory, streams.FILES["random-tree"])
    cases = {
        "random-tree": (stationary.features, stationary.labels),
        "hyperplane": hyperplane(MILLION).collect(),
        "agrawal": join(agrawal(MILLION, function=2), agrawal(MILLION, seed=1, function=5), every=250_000).collect(),
    }
    rows = []
    for name, (features, labels) in cases.items():
        models = dl.CVFDT(), dl.HoeffdingTree()
        accuracy, tree_accuracy = (
            100 * float((model.test_then_train(features, labels) == labels.to_numpy()).mean()) for model in models
        )
        nodes, tree_nodes = (len(list(TreeReader(model.pools[0], model.schema).iterate_nodes())) for model in models)
        rows.append([name, accuracy, tree_accuracy, nodes, tree_nodes])
        yield check_at_least(
            f"CVFDT's lead on {name}, points", accuracy - tree_accuracy, -0.2 if name == "random-tree" else 2
        )
        if name != "random-tree":
            yield check_at_most(f"CVFDT's nodes over the Hoeffding tree's, {name}", nodes / tree_nodes, 1)
    markdown.print_table(["Stream", "CVFDT", "Hoeffding tree", "CVFDT's nodes", "Hoeffding tree's nodes"], rows)


def _check_thread_scaling(options: Options) -> Target:
    stream = streams.load_stream(options.data_directory, streams.FILES["electricity"])

    def measure_wall_seconds(thread_count: int) -> float:
        start = time.perf_counter()
        dl.AdaptiveForest(trees=100, threads=thread_count).test_then_train(stream.features, stream.labels)
        return time.perf_counter() - start

    single_thread_seconds, two_thread_seconds = (
        min(measure_wall_seconds(thread_count) for _ in range(options.pass_count)) for thread_count in (1, 2)
    )
    return check_at_least(
        "100 trees on electricity, two threads over one", single_thread_seconds / two_thread_seconds, 1.7, "x"
    )


def _check_long_stream(options: Options) -> Iterator[Target]:
    rows = []
    for name in options.models:
        model, seconds, sizes, row_count = LEARNERS[name].factory(), [0.0] * 10, [0] * 10, 0
        for chunk in join(
            agrawal(10 * MILLION, function=2, noise=0.05), agrawal(seed=1, function=5, noise=0.05), every=400_000
        ):
            start = time.process_time()
            model.test_then_train(chunk.features, chunk.labels)
            seconds[row_count // MILLION] += time.process_time() - start
            sizes[row_count // MILLION] = max(sizes[row_count // MILLION], model.nbytes)
            row_count += len(chunk)
        rows.append([name, *(sizes[index] / 1e6 for index in (1, 4, 9)), 1000 / seconds[1], 1000 / seconds[9]])
        yield check_at_least(f"{name}: speed of the tenth million over the second", seconds[1] / seconds[9], 0.5)
    markdown.print_paragraph(
        "Agrawal with 5% noise, changing every 400,000 rows. Peak MB, and thousands of rows a second."
    )
    markdown.print_table(["Model", "MB, 2nd million", "5th", "10th", "Speed, 2nd million", "10th"], rows)
