"""A job from Kafka, whose driver and executors are all killed at once."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal
from support.commands import wait_until
from support.reference_replay import replay_rows
from support.requirements import IS_SOAK_RUN, require_component
from support.spark_cluster import find_missing_requirement
from support.streams import generate_mixed_stream

import driftline as dl
from scripts.components import SPARK_JARS

KILL_COUNT = 10 if IS_SOAK_RUN else 1
BATCH_COUNT, ROW_COUNT, DELAY, SHOP_COUNT = 3 * KILL_COUNT + 1, 1500, 60, 4
TEST_DIRECTORY = Path(__file__).parents[1]


def generate_messages(shop):
    frame, labels = generate_mixed_stream(ROW_COUNT, seed=shop, flip_row=700)
    for index, row in enumerate(frame.iter_rows(named=True)):
        yield f"shop{shop}", {"id": f"r{index}", "features": row}
        if index >= DELAY:
            yield f"shop{shop}", {"id": f"r{index - DELAY}", "label": labels[index - DELAY]}


@contextlib.contextmanager
def start_job(*arguments):
    """Run the job with `arguments` in a process group of its own, which is killed at the end of the block."""
    command = [sys.executable, "-m", "support.spark_job", *map(str, arguments)]
    paths = filter(None, [str(TEST_DIRECTORY), str(TEST_DIRECTORY.parent), os.environ.get("PYTHONPATH")])
    process = subprocess.Popen(
        command, env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)}, start_new_session=True
    )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_killed_job_matches_an_uninterrupted_job(kafka, tmp_path):
    require_component(not (reason := find_missing_requirement()), reason)
    require_component(SPARK_JARS.is_dir(), "Spark's Kafka connector is not installed: run `make components`")
    messages = [each for group in zip(*map(generate_messages, range(SHOP_COUNT)), strict=True) for each in group]
    messages.insert(900, ("shop0", b"{torn"))
    kafka.create_topic("shops", 2)
    kafka.produce_messages("shops", messages)
    killed, uninterrupted, generator = tmp_path / "killed", tmp_path / "uninterrupted", np.random.default_rng(0)
    arguments = kafka.address, len(messages) // BATCH_COUNT + 2, killed

    def count_commits():
        return len(list(killed.glob("state/commits/[0-9]*")))

    def kill_after_next_commit():
        previous_count = count_commits()
        with start_job(*arguments) as process:
            wait_until(lambda: count_commits() > previous_count or process.poll() is not None, timeout=240)
            assert count_commits() > previous_count
            time.sleep(generator.uniform(0, 1))

    for _ in range(KILL_COUNT):
        kill_after_next_commit()
    count_at_last_kill = count_commits()
    with start_job(*arguments, uninterrupted) as process:
        assert process.wait(400) == 0
    assert count_commits() > count_at_last_kill >= KILL_COUNT

    actual, expected = (pl.read_parquet(path / "all.parquet").sort("key", "order") for path in (killed, uninterrupted))
    assert_frame_equal(actual, expected, check_exact=True, check_row_order=False)
    assert actual.filter(kind="error")["error"].to_list() == ["Unreadable: {torn"]
    assert actual["requested"].any()
    for shop in range(SHOP_COUNT):
        rows = generate_mixed_stream(ROW_COUNT, seed=shop, flip_row=700)
        predictions, _ = replay_rows(dl.AdaptiveTree(max_bytes=2_000_000), *rows, delay=DELAY)
        assert actual.filter(key=f"shop{shop}", kind="prediction")["prediction"].to_list() == predictions
