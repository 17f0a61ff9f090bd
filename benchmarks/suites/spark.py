"""`monitor_by_key` against the same stateful job without a model, and the cost per key and micro-batch."""

import functools
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import driftline as dl
from benchmarks import BenchmarkError, markdown
from benchmarks.measure import time_best_call
from benchmarks.options import Options
from driftline import generators
from driftline.checkpoint import dump_checkpoint, parse_checkpoint
from tests.support import spark_cluster
lazy from benchmarks.peers.bare_spark import ConstantProcessor
lazy from driftline.connectors.spark import keyed, processor

# The key count, and the rows per key in a micro-batch.
LOADS = [(8, 10_000), (200, 10)]
LABEL_DELAY, BATCH_COUNT = 100, 4


def _generate_messages(row_count: int) -> pl.DataFrame:
    """Return one key's messages: `row_count` rows, each with its label `LABEL_DELAY` rows later."""
    frame, labels = generators.random_tree(row_count).collect()
    index = np.arange(row_count)
    label_messages = pl.DataFrame(
        {"id": index, "offset": 2 * (index + LABEL_DELAY) + 1, "label": labels.cast(pl.String)}
    )
    row_messages = frame.cast({pl.Enum: pl.String}).with_columns(id=index, offset=2 * index)
    return pl.concat([row_messages, label_messages], how="diagonal").sort("offset")


def _time_jobs(spark, directory: Path, key_count: int, row_count: int, pass_count: int) -> dict[str, float]:
    """Return each job's median seconds per micro-batch, in the best of `pass_count` interleaved passes."""
    messages = _generate_messages(row_count * BATCH_COUNT + LABEL_DELAY)[LABEL_DELAY:-LABEL_DELAY]
    keys = pl.DataFrame({"shop": range(key_count)})
    batches = [batch.join(keys, how="cross") for batch in messages.iter_slices(2 * row_count)]
    stream = spark_cluster.create_file_stream(spark, directory, batches)

    def time_job(processor_type: type) -> float:
        with mock.patch.object(keyed, "KeyedMonitor", processor_type):
            output = keyed.monitor_by_key(stream, dl.HoeffdingTree(), key="shop", order="offset")
        writer = output.writeStream.format("noop").option("checkpointLocation", tempfile.mkdtemp(dir=directory.parent))
        query = writer.trigger(availableNow=True).start()
        query.awaitTermination()
        return np.median([each.batchDuration for each in query.recentProgress[1:]]) / 1000

    measurements = [(time_job(ConstantProcessor), time_job(keyed.KeyedMonitor)) for _ in range(pass_count)]
    return dict(zip(("no model", "tree"), np.min(measurements, axis=0), strict=True))


def _measure_key_costs(pass_count: int) -> list[list]:
    """Time the processor outside Spark, on keys with existing state."""
    messages = _generate_messages(61_000)
    features = [name for name in messages.columns if name not in ("id", "offset", "label")]
    messages = messages.select(
        *(pl.col(name).alias(f"feature{index}") for index, name in enumerate(features)),
        id=pl.col("id").cast(pl.String),
        label=pl.col("label").fill_null(""),
        order="offset",
        is_row=pl.col("label").is_null(),
        error=pl.lit(""),
    ).to_pandas()

    def process_messages(state: bytes, start: int, row_count: int) -> bytes:
        key = processor.KeyedMonitor(state, features, ())
        key.state = mock.Mock(get=lambda: None)
        list(key.handleInputRows(("key",), iter([messages[2 * start : 2 * (start + row_count)]]), None))
        return key.state.update.call_args.args[0][0]

    table = []
    for pending_bytes, processed_count in [(keyed.PENDING_BYTES, 50_000), (100_000, 50_000), (100_000, 1000)]:
        monitor = dl.Monitor(dl.HoeffdingTree(max_bytes=keyed.MODEL_BYTES), pending_bytes=pending_bytes)
        state = process_messages(dump_checkpoint(monitor), 0, processed_count)
        monitor = parse_checkpoint(state).content
        functions = [functools.partial(parse_checkpoint, state), functools.partial(dump_checkpoint, monitor)]
        functions += [
            functools.partial(process_messages, state, processed_count, row_count) for row_count in (10, 10_000)
        ]
        costs = [1000 * time_best_call(3 * pass_count, function)[1] for function in functions]
        table.append(
            [f"{number:,}" for number in (pending_bytes, processed_count, len(monitor.store), len(state))] + costs
        )
    return table


def run_suite(options: Options) -> None:
    """Measure the cost per key and the throughput of whole jobs, with the pass count in `options`."""
    if reason := spark_cluster.find_missing_requirement():
        raise BenchmarkError(f"{reason}.")
    markdown.print_paragraph("## Spark\n\nOne key with the Hoeffding tree, outside Spark, in milliseconds of CPU time.")
    columns = ["pending_bytes", "Rows seen", "Rows held", "State, bytes", "Load", "Save"]
    markdown.print_table([*columns, "Micro-batch of 10 rows", "Of 10,000 rows"], _measure_key_costs(options.pass_count))

    with tempfile.TemporaryDirectory() as directory, spark_cluster.start_cluster(directory, compiler_level=4) as spark:
        jobs = [_time_jobs(spark, Path(directory, str(load[0])), *load, options.pass_count) for load in LOADS]
    markdown.print_paragraph(
        "Whole jobs on two executors of one core. Each row's label follows as a message of its own."
    )
    table = [
        [key_count, f"{row_count:,}", name, float(seconds), f"{key_count * row_count / seconds:,.0f}"]
        for (key_count, row_count), job in zip(LOADS, jobs, strict=True)
        for name, seconds in job.items()
    ]
    markdown.print_table(["Keys", "Rows a key", "Job", "Seconds a micro-batch", "Rows a second"], table)
    markdown.print_targets(
        markdown.check_at_least(
            f"The tree's rate over no model's, {key_count} keys of {row_count:,} rows",
            job["no model"] / job["tree"],
            0.5,
        )
        for (key_count, row_count), job in zip(LOADS, jobs, strict=True)
    )
