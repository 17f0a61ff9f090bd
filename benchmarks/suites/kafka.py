"""`driftline consume` against a consumer that only parses and produces, on a real broker."""

import functools
import gc
import importlib.util
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks import markdown
from benchmarks.options import Options
from driftline import Monitor, checkpoint, generators
from driftline.catalog import build_model
from scripts.components import Broker, is_kafka_installed
lazy from benchmarks.peers import bare_consumer
lazy from driftline.connectors.kafka import KafkaConsumer, Topics
lazy from driftline.runtime.durable_runtime import DurableRuntime

ROW_COUNT, LABEL_DELAY = 200_000, 100
LOADS = {"every row labelled": 1, "1 row in 20 labelled": 20}
MODELS = ("hoeffding-tree", "auto")


def _generate_messages(rows: list[dict], labels: list, label_interval: int) -> Iterator[dict]:
    for index, row in enumerate(rows):
        yield {"id": f"r{index}", "features": row}
        if index >= LABEL_DELAY and index % label_interval == 0:
            yield {"id": f"r{index - LABEL_DELAY}", "label": labels[index - LABEL_DELAY]}


def _consume_topic(model: str, directory: Path, address: str, topic: str) -> int:
    monitor = Monitor(build_model(model, {}, window=1000))
    topics = Topics(topic, topic, *(f"{topic}.{name}" for name in ("predictions", "requests", "events", "dead")))
    state_directory = Path(tempfile.mkdtemp(dir=directory))  # a new one, because existing state would be resumed
    with DurableRuntime(state_directory, lambda: (monitor, {}), is_journaled=False) as runtime:
        KafkaConsumer(runtime, topics, {"bootstrap.servers": address}).run(bool, until_end=True)
    return monitor.counts["predicted"]


def _time_consumer(consume: Callable[[str, str], int], address: str, topic: str) -> tuple[float, float]:
    """Return the CPU seconds, including the client's threads, and the wall seconds of `consume`."""
    thresholds = gc.get_threshold()
    gc.collect()
    gc.set_threshold(100_000)  # as the command line does
    cpu, wall = time.process_time(), time.perf_counter()
    assert consume(address, topic) == ROW_COUNT
    seconds = time.process_time() - cpu, time.perf_counter() - wall
    gc.set_threshold(*thresholds)
    return seconds


def _measure_small_monitor(rows: list[dict], labels: list) -> list[str]:
    """Return a small monitor's checkpoint size, and its microseconds per single row and label."""
    monitor = Monitor(build_model("hoeffding-tree", {}, window=1000))
    monitor.predict(rows[:1000], range(1000))
    monitor.label(range(1000), labels[:1000])
    size, start = len(checkpoint.dump_checkpoint(monitor)), time.process_time()
    for index in range(1000, 2000):
        monitor.predict([rows[index]], [index])
        monitor.label([index], [labels[index]])
    return [f"{size:,}", f"{1000 * (time.process_time() - start):,.0f}"]


def run_suite(options: Options) -> None:
    """Measure each consumer's throughput, with the pass count in `options`."""
    if not (is_kafka_installed() and importlib.util.find_spec("confluent_kafka")):
        return markdown.print_paragraph("## Kafka\n\nNot measured: it needs `make components` and the extra `kafka`.")
    frame, classes = generators.random_tree(ROW_COUNT).collect()
    rows, labels = frame.to_dicts(), classes.to_list()
    with tempfile.TemporaryDirectory() as directory, Broker(directory) as broker:
        consumers = {"parse and produce": bare_consumer.consume_topic}
        consumers |= {model: functools.partial(_consume_topic, model, Path(directory)) for model in MODELS}
        topics = {
            f"every-{label_interval}": _generate_messages(rows, labels, label_interval)
            for label_interval in LOADS.values()
        }
        for topic, messages in {**topics, "warm-up": _generate_messages(rows[:20_000], labels, 1)}.items():
            broker.create_topic(topic)
            broker.create_topic(f"{topic}.predictions")
            broker.produce_messages(topic, messages)
        for consume in consumers.values():
            consume(broker.address, "warm-up")
        # Interleave the consumers, so that machine load affects all alike.
        measurements = [
            [[_time_consumer(consume, broker.address, topic) for topic in topics] for consume in consumers.values()]
            for _ in range(options.pass_count)
        ]
    rates = dict(zip(consumers, ROW_COUNT / np.mean(measurements, axis=0), strict=True))
    markdown.print_paragraph(
        f"## Kafka\n\nRows a second, for {ROW_COUNT:,} ten-column rows and their labels in one partition."
    )
    markdown.print_table(
        ["Consumer", *(f"{load}, {clock}" for load in LOADS for clock in ("CPU", "clock"))],
        [[name, *(f"{rate:,.0f}" for rate in row.flat)] for name, row in rates.items()],
    )
    columns = ["Bytes of a tree's monitor after 1,000 rows", "Microseconds for a single row and its label"]
    markdown.print_table(columns, [_measure_small_monitor(rows, labels)])
    ratios = zip(LOADS, (rates["hoeffding-tree"] / rates["parse and produce"])[:, 0], strict=True)
    markdown.print_targets(
        markdown.check_at_least(f"hoeffding-tree over parse and produce, {load}", ratio, 0.5) for load, ratio in ratios
    )
